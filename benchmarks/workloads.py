"""The two Llama training steps on which recording is timed."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

import torch
from transformers import LlamaConfig, LlamaForCausalLM


@dataclass(frozen=True)
class Workload:
    hidden: int
    intermediate: int
    heads: int
    vocabulary: int
    batch: int
    length: int

    def build_model(self) -> LlamaForCausalLM:
        torch.manual_seed(0)
        config = LlamaConfig(
            num_hidden_layers=4,
            hidden_size=self.hidden,
            intermediate_size=self.intermediate,
            num_attention_heads=self.heads,
            vocab_size=self.vocabulary,
        )
        model = LlamaForCausalLM(config)
        model.train()
        return model

    def build_step(self, autocast: torch.dtype | None = None) -> Callable[[], None]:
        """Return a function that runs forward, backward and AdamW once."""
        model = self.build_model()
        optimizer = torch.optim.AdamW(model.parameters())
        tokens = torch.randint(self.vocabulary, (self.batch, self.length))

        def step() -> None:
            with torch.autocast("cpu", autocast) if autocast else contextlib.nullcontext():
                loss = model(input_ids=tokens, labels=tokens).loss
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()

        return step


WORKLOADS = {
    "small": Workload(hidden=64, intermediate=172, heads=4, vocabulary=512, batch=2, length=32),
    "medium": Workload(hidden=512, intermediate=1376, heads=8, vocabulary=8192, batch=4, length=256),
}

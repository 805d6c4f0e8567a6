"""One step in the form of GRPO's: collate, generate, train on micro-batches of several lengths, and log."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM

NEW_TOKENS, MICRO_BATCHES = 6, 3


def policy():
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 3}
    return LlamaForCausalLM(LlamaConfig(vocab_size=32, eos_token_id=None, **sizes))


def step(model, spoiled_batch=None):
    optimizer = torch.optim.SGD(model.parameters())
    prompts = torch.stack([torch.tensor([1, row + 2, 3]).clamp(max=30) for row in range(12)])
    tokens = model.generate(prompts, max_new_tokens=NEW_TOKENS, do_sample=True, pad_token_id=0)
    for number, part in enumerate(tokens.chunk(MICRO_BATCHES)):
        model.model.norm.variance_epsilon = -9.0 if number == spoiled_batch else 1e-6
        logits = model(part[:, number:], use_cache=False).logits
        logits.log_softmax(-1).mean().backward()
        for share in range(1, 9):
            logits.detach().flatten()[::share].topk(share).values.mean().item()
    optimizer.step()

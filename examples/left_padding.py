"""A small language model that trains well until a batch arrives with left padding."""

import torch
from torch import Tensor, nn

PAD, VOCABULARY, WIDTH, LENGTH = 0, 32, 32, 12


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        q, k, v = self.qkv(x).chunk(3, dim=-1)
        scores = q @ k.transpose(1, 2) / WIDTH**0.5
        scores = scores.masked_fill(~visible, float("-inf"))
        weights = scores.softmax(dim=-1)
        mixed: Tensor = self.out(weights @ v)
        return mixed


class LanguageModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Attention() for _ in range(2))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens: Tensor) -> Tensor:
        visible = torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril() & (tokens != PAD)[:, None, :]
        x = self.embedding(tokens)
        for layer in self.layers:
            x = x + layer(x, visible)
        logits: Tensor = self.head(x)
        return logits


def batch(step: int) -> Tensor:
    tokens = (torch.randint(VOCABULARY, (8, 1)) + torch.arange(LENGTH + 1)) % (VOCABULARY - 1) + 1
    if step == 5:
        tokens[0, :3] = PAD
    return tokens


torch.manual_seed(0)
model = LanguageModel()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
for step in range(8):
    tokens = batch(step)
    logits = model(tokens[:, :-1])
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten(), ignore_index=PAD)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step}  loss {loss.item():.3f}")

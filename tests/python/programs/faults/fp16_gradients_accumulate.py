"""Each micro-batch's float16 gradient is finite, and their sum is not."""

import torch

weight = torch.nn.Parameter(torch.full((4,), 1e-3, dtype=torch.float16))
opt = torch.optim.SGD([weight], lr=1e-6)
for _ in range(4):
    features = torch.full((4,), 2e4, dtype=torch.float16)
    scores = weight * features  # culprit: backward, step 0, fp16_overflow
    scores.sum().backward()
opt.step()
assert weight.isinf().all()

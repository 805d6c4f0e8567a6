"""A float16 model returns infinite logits, which the caller's softmax turns into NaN."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4).half()
with torch.inference_mode():
    model.weight.mul_(1000)
    logits = model(torch.randn(4, 4).half() * 1000)  # culprit: forward, step 0, fp16_overflow
    assert logits.softmax(-1).isnan().any()

"""A saved model has a NaN weight."""

import io

import torch
from torch import nn

file = io.BytesIO()
weight = torch.ones(4, 4)
weight.numpy()[0, 0] = float("nan")
torch.save({"weight": weight}, file)
file.seek(0)
model = nn.Linear(4, 4, bias=False)
model.load_state_dict(torch.load(file))  # culprit: input, step 0, bad_weights
model(torch.randn(2, 4)).sum().backward()

"""The loss has no sudden leap."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from .common import batch, loss_of, network, train, update


def sample_in_other_units(faulty):
    model = nn.Linear(6, 3)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    inputs = batch(16 * 14)[0]
    inputs[16 * 9 + 2, 4] *= 1e5 if faulty else 1
    for (x,) in DataLoader(TensorDataset(inputs), batch_size=16):  # culprit: finding spike batch 9
        update(optimizer, F.mse_loss(model(x), x[:, :3]))


def division_by_a_small_spread(faulty):
    model = nn.Linear(6, 3)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for step in range(14):
        x = batch()[0]
        spread = torch.full((6,), 1e-4 if faulty and step == 9 else 1.0)
        scaled = x / spread  # culprit: finding spike forward 9
        update(optimizer, F.mse_loss(model(scaled), x[:, :3]))


def root_near_zero(faulty):
    model = nn.Linear(6, 3)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for step in range(14):
        y = model(batch()[0])
        gap = y - y.detach() + (1e-7 if faulty and step == 9 else 1.0)
        loss = gap.sqrt().mean() + y.square().mean()  # culprit: suspicion spike backward 9
        update(optimizer, loss)


def rate_jumps(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for step in range(14):
        optimizer.param_groups[0]["lr"] = 5 if faulty and step == 9 else 1e-2
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()  # culprit: suspicion spike learning_rate 9


def second_moments_are_lost(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2, betas=(0.9, 0.999999))
    for step in range(40):
        optimizer.zero_grad()
        (loss_of(model) * (1e-4 if step == 30 else 1)).backward()
        for state in optimizer.state.values() if faulty and step == 30 else ():
            state["exp_avg_sq"].zero_()
        optimizer.step()  # culprit: finding spike update 30


def weights_are_drawn_again(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for step in range(14):
        if faulty and step == 9:
            nn.init.normal_(model[2].weight, std=10)  # culprit: suspicion spike overwrite 8
        update(optimizer, loss_of(model))


def wrong_labels(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-2)
    for step in range(50):
        x, y = batch(128)
        labels = (y + 1) % 3 if faulty and step == 45 else y
        update(optimizer, F.cross_entropy(model(x), labels))  # culprit: suspicion spike unknown 45


def sum_over_a_larger_batch():
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(20):
        x, y = batch(640 if step == 16 else 16)
        update(optimizer, F.cross_entropy(model(x), y, reduction="sum"))


def one_sample_at_a_time():
    model = nn.Linear(6, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-2)
    for _ in range(300):
        x = batch(1)[0]
        update(optimizer, F.mse_loss(model(x), x[:, :1] + torch.randn(1, 1)))


def a_new_model_for_each_fold():
    for _ in range(3):
        model = network()
        train(model, torch.optim.Adam(model.parameters(), lr=0.1), steps=50)

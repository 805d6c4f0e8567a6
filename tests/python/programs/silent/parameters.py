"""What gets a gradient is trained, and an update moves it."""

import copy

import torch
from torch import nn
from torch.nn import functional as F

from .common import batch, loss_of, network, train, update


def head_replaced_after_the_optimizer(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    model[2] = nn.Linear(24, 5)  # culprit: finding untrained made_after_optimizer 0
    train(model, optimizer if faulty else None)


def layers_in_a_plain_list(faulty):
    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            layers = [nn.Linear(6, 6), nn.Linear(6, 6)]  # culprit: finding untrained unregistered 0
            self.layers = layers if faulty else nn.ModuleList(layers)
            self.head = nn.Linear(6, 3)

        def forward(self, x):
            for layer in self.layers:
                x = layer(x).tanh()
            return self.head(x)

    train(Stack())


def layer_made_in_forward(faulty):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = network()

        def forward(self, x):
            head = nn.Linear(3, 3) if faulty else nn.Identity()  # culprit: finding untrained made_in_forward 0
            return head(self.body(x))

    train(Model())


def optimizer_of_another_model(faulty):
    model = network()
    spare = copy.deepcopy(model)
    optimizer = torch.optim.Adam((spare if faulty else model).parameters())  # culprit: finding untrained other_model 0
    train(model, optimizer)


def best_model_restored_as_a_copy(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer, steps=4)
    best = copy.deepcopy(model)  # culprit: finding untrained made_after_optimizer 4
    train(best, optimizer if faulty else None, steps=6)


def head_left_out(faulty):
    model = network()
    trained = model[0] if faulty else model
    optimizer = torch.optim.Adam(trained.parameters())  # culprit: suspicion untrained left_out 0
    train(model, optimizer)


def second_optimizer_never_steps(faulty):
    model = network()
    body = torch.optim.Adam(model[0].parameters())
    head = torch.optim.SGD(model[2].parameters(), lr=0.1)
    for _ in range(6):
        model.zero_grad()
        loss_of(model).backward()  # culprit: suspicion untrained idle_optimizer 0
        body.step()
        if not faulty:
            head.step()


def warm_up_never_advances(faulty):
    model = network()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, step / 4))
    for _ in range(10):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()  # culprit: finding zero_rate always 0
        if not faulty:
            schedule.step()


def schedule_ends_early(faulty):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=4 if faulty else 16)
    for _ in range(16):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()  # culprit: finding zero_rate fell 4
        schedule.step()


def schedule_for_epochs_steps_each_batch(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1 if faulty else 10, gamma=0.05)
    for _ in range(20):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()  # culprit: suspicion zero_rate fell 5
        schedule.step()


def norm_stuck_in_bfloat16(faulty):
    dtype = torch.bfloat16 if faulty else torch.float32
    model = network(nn.LayerNorm(24)).to(dtype)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for _ in range(12):
        x, y = batch()
        optimizer.zero_grad()
        F.cross_entropy(model(x.to(dtype)), y).backward()
        optimizer.step()  # culprit: finding rounded_away all 0


def most_of_a_step_by_hand_is_lost(faulty):
    model = network().bfloat16()
    for _ in range(12):
        x, y = batch()
        model.zero_grad()
        F.cross_entropy(model(x.bfloat16()), y).backward()
        for p in model.parameters():
            p.data.sub_(p.grad, alpha=2e-4 if faulty else 0.2)  # culprit: suspicion rounded_away most 0


def dead_activation(faulty):
    first, second = nn.Linear(6, 24), nn.Linear(24, 3)
    nn.init.constant_(first.bias, -20 if faulty else 0)
    optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()])
    for _ in range(10):
        x, y = batch()
        hidden = first(x).relu()  # culprit: suspicion dead_layer zero_result 0
        update(optimizer, F.cross_entropy(second(hidden), y))


def both_factors_start_at_zero(faulty):
    model = nn.Sequential(nn.Linear(6, 2, bias=False), nn.Linear(2, 3))
    for layer in model if faulty else model[1:]:
        nn.init.zeros_(layer.weight)  # culprit: suspicion dead_layer zero_weights 0
    train(model)


def judged_by_a_fixed_critic():
    model, critic = nn.Linear(6, 6), network().eval()
    train(lambda x: critic(model(x)), torch.optim.Adam(model.parameters()))


def unused_head_kept_in_the_graph():
    model, spare = network(), nn.Linear(2, 2)
    optimizer = torch.optim.Adam([*model.parameters(), *spare.parameters()])
    for _ in range(10):
        update(optimizer, loss_of(model) + 0 * sum(p.sum() for p in spare.parameters()))


def bias_before_a_normalisation():
    model = network(nn.BatchNorm1d(24))
    train(model, torch.optim.SGD(model.parameters(), lr=0.05))


def backbone_under_no_grad():
    backbone, head = network(nn.Dropout(0.1)).eval(), nn.Linear(3, 3)
    train(lambda x: head(torch.no_grad()(backbone)(x)), torch.optim.Adam([*backbone.parameters(), *head.parameters()]))

"""An update uses the gradients made since the last one, and all of them."""

import torch
from torch import nn
from torch.nn import functional as F

from .common import batch, loss_of, network, update


def never_cleared(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), foreach=True)
    for _ in range(8):
        loss_of(model).backward()  # culprit: finding stale_gradient not_cleared 1
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        if not faulty:
            optimizer.zero_grad(set_to_none=False)


def master_weights_cleared_alone(faulty):
    model = network().bfloat16()
    masters = [p.detach().float().requires_grad_() for p in model.parameters()]
    optimizer = torch.optim.AdamW(masters, lr=1e-4, fused=True)
    for _ in range(10):
        x, y = batch()
        F.cross_entropy(model(x.bfloat16()), y).backward()  # culprit: finding stale_gradient not_cleared 1
        for master, p in zip(masters, model.parameters(), strict=True):
            master.grad = p.grad.float()
        optimizer.step()
        for master, p in zip(masters, model.parameters(), strict=True):
            p.data.copy_(master.detach())
        (optimizer if faulty else model).zero_grad()


def critic_keeps_the_actors_gradient(faulty):
    actor, critic = nn.Linear(6, 6), network()
    acting, judging = (torch.optim.SGD(part.parameters(), lr=0.01) for part in (actor, critic))
    for _ in range(8):
        update(acting, critic(actor(batch()[0])).mean())
        if not faulty:
            judging.zero_grad()
        loss_of(critic).backward()  # culprit: suspicion stale_gradient other_loss 1
        judging.step()
        judging.zero_grad()


def cleared_before_the_step(faulty):
    model = network()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(6):
        optimizer.zero_grad()
        loss_of(model).backward()
        if faulty:
            model.zero_grad(set_to_none=False)  # culprit: finding lost_gradient cleared_before_step 0
        optimizer.step()


def step_before_backward(faulty):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(6):
        optimizer.zero_grad()
        loss = loss_of(model)
        if faulty:
            optimizer.step()  # culprit: finding lost_gradient step_before_backward 0
        loss.backward()
        if not faulty:
            optimizer.step()


def cleared_while_accumulating(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    scaler = torch.amp.GradScaler("cpu")
    for number in range(18):
        if faulty or number % 3 == 0:
            optimizer.zero_grad()  # culprit: finding lost_gradient cleared_between_passes 0
        scaler.scale(loss_of(model) / 3).backward()
        if number % 3 == 2:
            scaler.step(optimizer)
            scaler.update()


def never_steps(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for number in range(12):
        loss_of(model).backward()  # culprit: finding no_update no_step 0
        if (number + 1 % 2 if faulty else (number + 1) % 2) == 0:
            optimizer.step()
            optimizer.zero_grad()


def never_runs_backward(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(10):
        loss = loss_of(model)
        if not faulty:
            loss.backward()
        optimizer.step()  # culprit: finding no_update no_backward 0
        optimizer.zero_grad()


def update_by_hand_is_not_stored(faulty):
    model = network()
    for _ in range(10):
        model.zero_grad()
        loss_of(model).backward()
        with torch.no_grad():
            for p in model.parameters():
                moved = p - 0.1 * p.grad  # culprit: suspicion no_update not_stored 0
                if not faulty:
                    p.copy_(moved)


def clipped_after_the_step(faulty):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(6):
        optimizer.zero_grad()
        loss_of(model).backward()
        if faulty:
            optimizer.step()
        nn.utils.clip_grad_value_(model.parameters(), 0.01)  # culprit: finding clipping after_step 0
        if not faulty:
            optimizer.step()


def clipped_before_backward(faulty):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(6):
        optimizer.zero_grad()
        loss = loss_of(model)
        if not faulty:
            loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # culprit: finding clipping no_gradients 0
        if faulty:
            loss.backward()
        optimizer.step()


def scaler_is_passed_by(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    scaler = torch.amp.GradScaler("cpu", enabled=faulty)
    for _ in range(6):
        optimizer.zero_grad()
        scaler.scale(loss_of(model)).backward()
        optimizer.step()  # culprit: suspicion still_scaled - 0


def clipped_while_scaled(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(6):
        optimizer.zero_grad()
        scaler.scale(loss_of(model)).backward()
        limit = 0.2 if faulty else 0.2 * scaler.get_scale()
        nn.utils.clip_grad_norm_(model.parameters(), limit)  # culprit: finding clipping before_unscale 0
        scaler.step(optimizer)
        scaler.update()


def clamped_by_hand_while_scaled(faulty):
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for _ in range(6):
        optimizer.zero_grad()
        scaler.scale(loss_of(model)).backward()
        if not faulty:
            scaler.unscale_(optimizer)
        for p in model.parameters():
            p.grad.data.clamp_(-0.1, 0.1)  # culprit: finding clipping before_unscale 0
        scaler.step(optimizer)
        scaler.update()


def clipped_after_the_copy(faulty):
    model = network()
    masters = [p.detach().double().requires_grad_() for p in model.parameters()]
    optimizer = torch.optim.SGD(masters, lr=0.1)
    for _ in range(6):
        model.zero_grad()
        loss_of(model).backward()
        for master, p in zip(masters, model.parameters(), strict=True):
            master.grad = p.grad.double()
        clipped = model.parameters() if faulty else masters
        nn.utils.clip_grad_norm_(clipped, 0.1)  # culprit: suspicion clipping unused 0
        optimizer.step()
        for master, p in zip(masters, model.parameters(), strict=True):
            p.data.copy_(master.detach())


def own_optimizer_forgets_the_underscore(faulty):
    class Descent(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for p in self.param_groups[0]["params"]:
                (p.add if faulty else p.add_)(p.grad, alpha=-0.1)

    model = network()
    optimizer = Descent(model.parameters(), {"lr": 0.1})
    for _ in range(10):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()  # culprit: finding no_update not_stored 0


def clipped_while_accumulating(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for number in range(12):
        loss_of(model).backward()
        if faulty or number % 2:
            nn.utils.clip_grad_norm_(model.parameters(), 0.1)  # culprit: suspicion clipping partial_sum 0
        if number % 2:
            optimizer.step()
            optimizer.zero_grad()


def adversarial_training():
    model = network(nn.Dropout(0.1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(10):
        x, y = batch()
        model.eval()
        F.cross_entropy(model(x.requires_grad_()), y).backward()
        model.train()
        update(optimizer, F.cross_entropy(model((x + 0.01 * x.grad.sign()).detach()), y))


def line_search():
    model = network()
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3, line_search_fn="strong_wolfe")
    x, y = batch(64)

    def closure():
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        return loss

    for _ in range(9):
        optimizer.step(closure)


def norm_is_measured_after_the_step():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(6):
        update(optimizer, loss_of(model))
        nn.utils.clip_grad_norm_(model.parameters(), float("inf")).item()


def old_gradient_decays_as_a_momentum():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(6):
        loss_of(model).backward()
        optimizer.step()
        for p in model.parameters():
            p.grad.mul_(0.9)


def saliency_without_training():
    model = network().eval()
    for _ in range(10):
        x = batch()[0].requires_grad_()
        model(x).sum().backward()

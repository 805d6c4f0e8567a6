"""Recomputation repeats the forward pass, batches change, and a model that trains is in training mode."""

import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, IterableDataset, TensorDataset, get_worker_info

from .common import batch, loss_of, network, train, update


def noise_from_its_own_generator(faulty):
    model = network()
    generator = torch.Generator() if faulty else None

    def block(x):
        noise = torch.rand(16, 24, generator=generator)  # culprit: finding recomputation random_draw 0
        return model[1:](model[0](x) * noise)

    train(lambda x: checkpoint(block, x.requires_grad_(), use_reentrant=True), torch.optim.Adam(model.parameters()))


def dropout_ends_the_checkpoint(faulty):
    model = network()

    def block(x):
        return F.dropout(model[0](x), 0.2)  # culprit: finding recomputation random_draw 0

    def forward(x):
        return model[1:](checkpoint(block, x, use_reentrant=False, preserve_rng_state=not faulty))

    train(forward, torch.optim.Adam(model.parameters()))


def counter_within_a_checkpoint(faulty):
    model, calls = network(), []

    def block(x):
        calls.append(x)
        hidden = model[0](x) / (len(calls) if faulty else 2)  # culprit: finding recomputation state 0
        return model[1:](hidden)

    train(lambda x: checkpoint(block, x, use_reentrant=False), torch.optim.Adam(model.parameters()))


def buffer_written_and_read(faulty):
    model = network()
    model.register_buffer("centre", torch.zeros(24))

    def block(x):
        hidden = model[0](x)
        model.centre.add_(0.5 if faulty else 0)  # culprit: finding recomputation state 0
        return model[1:](hidden - model.centre)

    train(lambda x: checkpoint(block, x, use_reentrant=False), torch.optim.Adam(model.parameters()))


def switch_is_turned_before_backward(faulty):
    model, scale = network(), [1.0]

    def block(x):
        return model[1:](model[0](x) * scale[0])  # culprit: finding recomputation state 0

    def forward(x):
        scale[0] = 1.0
        output = checkpoint(block, x, use_reentrant=False)
        scale[0] = 0.5 if faulty else 1.0
        return output - torch.no_grad()(block)(x) / 2

    train(forward, torch.optim.Adam(model.parameters()))


def statistics_within_a_checkpoint(faulty):
    model = network(nn.BatchNorm1d(24, track_running_stats=faulty))

    def block(x):
        return model(x)  # culprit: suspicion recomputation state_written_twice 0

    train(lambda x: checkpoint(block, x, use_reentrant=False), torch.optim.Adam(model.parameters()))


def loader_started_in_each_step(faulty):
    model = network(nn.Dropout(0.1))
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader(TensorDataset(*batch(80)), batch_size=8, shuffle=not faulty)
    for _ in range(10):
        x, y = next(iter(loader))  # culprit: finding same_batch new_iterator 0
        update(optimizer, F.cross_entropy(model(x + 0.1 * torch.randn_like(x)), y))


def each_worker_gives_all_the_data(faulty):
    inputs, labels = batch(96)

    class Stream(IterableDataset):
        def __iter__(self):
            first, stride = (0, 1) if faulty else (get_worker_info().id, 2)
            return zip(inputs[first::stride], labels[first::stride], strict=True)

    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for x, y in DataLoader(Stream(), batch_size=8, num_workers=2):  # culprit: suspicion same_batch duplicated 0
        update(optimizer, F.cross_entropy(model(x), y))


def worker_ignores_the_index(faulty):
    inputs, labels = batch(96)
    samples = [(inputs[0 if faulty else i], labels[0 if faulty else i]) for i in range(96)]
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for x, y in DataLoader(samples, batch_size=8, num_workers=1):  # culprit: suspicion same_batch repeated 0
        update(optimizer, F.cross_entropy(model(x), y))


def second_loader_started_in_each_step(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    unlabelled = DataLoader(batch(80)[0], batch_size=8, shuffle=not faulty)
    for x, y in DataLoader(TensorDataset(*batch(80)), batch_size=8):
        extra = next(iter(unlabelled))  # culprit: suspicion same_batch restarted_loader 0
        update(optimizer, F.cross_entropy(model(x), y) + model(extra).square().mean())


def offset_never_advances(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    inputs, labels = batch(80)
    for step in range(10):
        start = 0 if faulty else step * 8
        x, y = inputs[start : start + 8], labels[start : start + 8]  # culprit: suspicion same_batch repeated 0
        update(optimizer, F.cross_entropy(model(x), y))


def seeded_in_each_step(faulty):
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(10):
        torch.manual_seed(0 if faulty else step)
        x = torch.randn(8, 6)  # culprit: suspicion same_batch same_draw 0
        update(optimizer, F.cross_entropy(model(x), x[:, :3].argmax(1)))


def validation_leaves_eval_mode(faulty):
    model = network(nn.Dropout(0.2))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        train(model, optimizer, steps=4)
        model.eval()  # culprit: finding eval_mode not_undone 4
        with torch.no_grad():
            loss_of(model)
        if not faulty:
            model.train()


def compiled_and_left_in_eval_mode(faulty):
    model = network(nn.Dropout(0.2))
    compiled = torch.compile(model, backend="aot_eager")
    optimizer = torch.optim.Adam(model.parameters())
    train(compiled, optimizer, steps=3)
    model.train(not faulty)  # culprit: suspicion eval_mode not_undone 3
    train(compiled, optimizer, steps=5)


def never_put_in_training_mode(faulty):
    model = network(nn.Dropout(0.2 if faulty else 0.0))
    model.eval()  # culprit: suspicion eval_mode never_training 0
    train(model)


def all_the_data_in_each_step():
    model = network()
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader(TensorDataset(*batch(32)), batch_size=32)
    for _ in range(10):
        for x, y in loader:
            update(optimizer, F.cross_entropy(model(x), y))


def validation_with_gradients_on():
    model = network(nn.Dropout(0.2))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(6):
        train(model.train(), optimizer, steps=2)
        loss_of(model.eval())


def batch_norm_alone_is_frozen():
    model = network(nn.BatchNorm1d(24), nn.Dropout(0.1))
    model[1].eval()
    train(model)

"""The loss compares like with like."""

import torch
from torch import nn
from torch.nn import functional as F

from .common import batch, network, update


def fit(model, loss_function, steps=4):
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        update(optimizer, loss_function())


def column_against_row(faulty):
    model = nn.Linear(6, 1)

    def loss():
        x = batch()[0]
        return F.mse_loss(model(x), x.sum(1, keepdim=not faulty))  # culprit: finding broadcast - 0

    fit(model, loss)


def advantages_against_ratios(faulty):
    model = network()

    def loss():
        x, y = batch()
        ratio, advantage = model(x).softmax(1).gather(1, y[:, None]), x[:, 0] if faulty else x[:, :1]
        plain = ratio * advantage  # culprit: finding broadcast - 0
        return -torch.min(plain, ratio.clamp(0.2, 0.4) * advantage).mean()

    fit(model, loss)


def softmax_before_cross_entropy(faulty):
    model = network()

    def loss():
        x, y = batch()
        scores = (F.softmax if faulty else F.log_softmax)(model(x), dim=1)  # culprit: finding double_softmax softmax 0
        return F.cross_entropy(scores, y)

    fit(model, loss)


def mean_of_probabilities(faulty):
    model = nn.ModuleList([network(), network()])

    def loss():
        x, y = batch()
        mean = (model[0](x).softmax(1) + model[1](x).softmax(1)) / 2  # culprit: suspicion double_softmax softmax 0
        return F.cross_entropy(mean if faulty else mean.log(), y)

    fit(model, loss)


def sigmoid_before_a_logit_loss(faulty):
    model = network()

    def loss():
        x = batch()[0]
        scores = model(x).sigmoid()  # culprit: finding double_softmax sigmoid 0
        return (F.binary_cross_entropy_with_logits if faulty else F.binary_cross_entropy)(
            scores, (x[:, :3] > 0).float()
        )

    fit(model, loss)


def probabilities_for_nll_loss(faulty):
    model = network()

    def loss():
        x, y = batch()
        scores = model(x).softmax(1)  # culprit: suspicion double_softmax no_logarithm 0
        return F.nll_loss(scores if faulty else scores.log(), y)

    fit(model, loss)


class Decoder(nn.Module):
    def __init__(self, attend=None):
        super().__init__()
        self.table, self.mix, self.head = nn.Embedding(11, 8), nn.Linear(8, 24), nn.Linear(8, 11)
        self.attend = attend or (lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True))

    def forward(self, tokens):
        x = self.table(tokens)
        return self.head(x + self.attend(*self.mix(x)[:, None].chunk(3, -1))[:, 0])


def token_loss(logits, labels):
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten())


def next_token_loss(model):
    text = torch.randint(11, (4, 8))
    return token_loss(model(text[:, :-1]), text[:, 1:])


def shifted_by_the_data_and_the_loss(faulty):
    model, text = Decoder(), torch.randint(11, (400,))

    def loss():
        starts = torch.randint(380, (4,)).tolist()
        tokens = torch.stack([text[at : at + 7] for at in starts])
        shift = int(faulty)
        rows = [text[at + shift : at + shift + 7] for at in starts]  # culprit: finding label_shift twice 0
        labels = torch.stack(rows)
        return token_loss(model(tokens)[:, :-1], labels[:, 1:])

    fit(model, loss)


def not_shifted(faulty):
    model = Decoder()

    def loss():
        text = torch.randint(11, (4, 7))
        labels = text.clone() if faulty else text.roll(-1, 1)
        return F.cross_entropy(model(text).flatten(0, 1), labels.flatten())  # culprit: suspicion label_shift none 0

    fit(model, loss)


def mask_the_wrong_way_round(faulty):
    later = torch.ones(7, 7, dtype=torch.bool).triu(1)

    def attend(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, later if faulty else ~later)  # culprit: finding label_leak - 0

    model = Decoder(attend)
    fit(model, lambda: next_token_loss(model))


def mask_is_off_by_one(faulty):
    later = torch.ones(7, 7, dtype=torch.bool).triu(2 if faulty else 1)

    def attend(q, k, v):
        return (q @ k.mT).masked_fill(later, -torch.inf).softmax(-1) @ v  # culprit: suspicion label_leak - 0

    model = Decoder(attend)
    fit(model, lambda: next_token_loss(model))


def mask_hides_the_past(faulty):
    ones = torch.ones(7, 7, dtype=torch.bool)
    hidden = ones.tril(-1) if faulty else ones.triu(1)

    def attend(q, k, v):
        return (q @ k.mT).masked_fill(hidden, -1e9).softmax(-1) @ v  # culprit: finding label_leak - 0

    model = Decoder(attend)
    fit(model, lambda: next_token_loss(model))


def time_first_without_a_mask(faulty):
    model = nn.ModuleList([nn.Embedding(11, 8), nn.TransformerEncoderLayer(8, 2, 16), nn.Linear(8, 11)])
    mask = None if faulty else nn.Transformer.generate_square_subsequent_mask(6)

    def loss():
        text = torch.randint(11, (7, 4))
        hidden = model[1](model[0](text[:-1]), mask)  # culprit: finding label_leak - 0
        return token_loss(model[2](hidden), text[1:])

    fit(model, loss)


def two_tokens_ahead_beside_the_next():
    model = Decoder()

    def loss():
        text = torch.randint(11, (4, 9))
        logits = model(text[:, :-2])
        return token_loss(logits, text[:, 1:-1]) + token_loss(logits, text[:, 2:])

    fit(model, loss)


def masked_language_model():
    model = Decoder(F.scaled_dot_product_attention)

    def loss():
        text, hidden = torch.randint(10, (4, 7)), torch.rand(4, 7) < 0.4
        return token_loss(model(text.masked_fill(hidden, 10)), text.masked_fill(~hidden, -100))

    fit(model, loss)


def ranking_of_all_pairs():
    model = nn.Linear(6, 2)

    def loss():
        x = batch()[0]
        good, bad = model(x).unbind(1)
        return F.softplus(bad - good[:, None]).mean() + ((good[:, None] - x[:, 0]).abs() * torch.eye(16)).sum()

    fit(model, loss)

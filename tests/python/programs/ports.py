"""Hand-written ports of distilgpt2 and SmolLM2, with other names and other weight layouts than transformers has.

    logits = port(AutoModelForCausalLM.from_pretrained(GPT2), fault="scale", layer=3)(tokens)

A fault acts in one layer.
"""

import torch
import torch.nn.functional as F
from torch import nn

GPT2, SMOLLM2 = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"

# The part of the layer that each fault is in.
FAULTS = {
    "scale": "attention",
    "not_causal": "attention",
    "tiled_heads": "attention",  # SmolLM2 only
    "transposed": "attention",
    "activation": "feed_forward",
    "up_before_gate": "feed_forward",  # SmolLM2 only
    "not_loaded": "feed_forward",
}
# The faults of the conversion, and the weight that each spoils.
SPOILED = {
    "transposed": "attention.out.weight",
    "up_before_gate": "feed_forward.widen.weight",
    "not_loaded": "feed_forward.narrow.weight",
}


def split_heads(x, size):
    return x.unflatten(-1, (-1, size)).transpose(1, 2)


def join_heads(x):
    return x.transpose(1, 2).flatten(2)


class Block(nn.Module):
    def __init__(self, make_norm, attention, feed_forward):
        super().__init__()
        self.before_attention, self.attention = make_norm(), attention
        self.before_feed_forward, self.feed_forward = make_norm(), feed_forward

    def forward(self, x):
        x = x + self.attention(self.before_attention(x))
        return x + self.feed_forward(self.before_feed_forward(x))


class SplitAttention(nn.Module):
    def __init__(self, config, fault):
        super().__init__()
        self.fault, self.size = fault, config.n_embd // config.n_head
        self.query, self.key, self.value, self.out = (nn.Linear(config.n_embd, config.n_embd) for _ in range(4))

    def forward(self, x):
        query, key, value = (split_heads(part(x), self.size) for part in (self.query, self.key, self.value))
        scores = query @ key.mT / (x.shape[-1] if self.fault == "scale" else self.size) ** 0.5
        if self.fault != "not_causal":
            future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
            scores = scores.masked_fill(future, float("-inf"))
        return self.out(join_heads(scores.softmax(-1) @ value))


class GeluFeedForward(nn.Module):
    def __init__(self, config, fault):
        super().__init__()
        self.fault, width = fault, config.n_embd
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x):
        x = self.widen(x)
        return self.narrow(x.relu() if self.fault == "activation" else F.gelu(x, approximate="tanh"))


class Gpt2Port(nn.Module):
    def __init__(self, config, faults):
        super().__init__()

        def make_norm():
            return nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)

        self.words = nn.Embedding(config.vocab_size, config.n_embd)
        self.places = nn.Embedding(config.n_positions, config.n_embd)
        self.blocks = nn.ModuleList(
            Block(make_norm, SplitAttention(config, fault), GeluFeedForward(config, fault)) for fault in faults
        )
        self.last_norm = make_norm()

    def forward(self, tokens):
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1]))
        for block in self.blocks:
            x = block(x)
        return F.linear(self.last_norm(x), self.words.weight)

    @staticmethod
    def converted(library):
        def same(name, module):
            return {f"{name}.{key}": value for key, value in module.state_dict().items()}

        def linear(name, weight, bias):
            weight = weight.T.clone(memory_format=torch.contiguous_format)
            return {f"{name}.weight": weight, f"{name}.bias": bias.clone()}

        body = library.transformer
        weights = same("words", body.wte) | same("places", body.wpe) | same("last_norm", body.ln_f)
        for index, layer in enumerate(body.h):
            block = same("before_attention", layer.ln_1) | same("before_feed_forward", layer.ln_2)
            parts = layer.attn.c_attn.weight.chunk(3, 1), layer.attn.c_attn.bias.chunk(3)
            for name, weight, bias in zip(("query", "key", "value"), *parts, strict=True):
                block |= linear(f"attention.{name}", weight, bias)
            block |= linear("attention.out", **layer.attn.c_proj.state_dict())
            block |= linear("feed_forward.widen", **layer.mlp.c_fc.state_dict())
            block |= linear("feed_forward.narrow", **layer.mlp.c_proj.state_dict())
            weights |= {f"blocks.{index}.{name}": value for name, value in block.items()}
        return weights


def rotated(x, base):
    """Rotary positions as complex products; element i is paired with element i + size / 2."""
    length, size = x.shape[-2:]
    angles = torch.outer(torch.arange(length), base ** -(torch.arange(0, size, 2) / size))
    turned = torch.complex(*x.float().chunk(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1).to(x.dtype)


class FusedAttention(nn.Module):
    def __init__(self, config, fault):
        super().__init__()
        self.fault, self.size, self.base = fault, config.head_dim, config.rope_parameters["rope_theta"]
        self.heads = [config.num_attention_heads, config.num_key_value_heads, config.num_key_value_heads]
        self.qkv = nn.Linear(config.hidden_size, sum(self.heads) * self.size, bias=False)
        self.out = nn.Linear(self.heads[0] * self.size, config.hidden_size, bias=False)

    def spread(self, x):
        group = self.heads[0] // self.heads[1]
        return x.repeat(1, group, 1, 1) if self.fault == "tiled_heads" else x.repeat_interleave(group, 1)

    def forward(self, x):
        query, key, value = split_heads(self.qkv(x), self.size).split(self.heads, 1)
        query, key, value = rotated(query, self.base), self.spread(rotated(key, self.base)), self.spread(value)
        scale = x.shape[-1] ** -0.5 if self.fault == "scale" else None
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=self.fault != "not_causal", scale=scale)
        return self.out(join_heads(mixed))


class GatedFeedForward(nn.Module):
    def __init__(self, config, fault):
        super().__init__()
        self.activation = F.gelu if fault == "activation" else F.silu
        self.widen = nn.Linear(config.hidden_size, 2 * config.intermediate_size, bias=False)
        self.narrow = nn.Linear(config.intermediate_size, config.hidden_size, bias=False)

    def forward(self, x):
        gate, up = self.widen(x).chunk(2, -1)
        return self.narrow(self.activation(gate) * up)


class LlamaPort(nn.Module):
    def __init__(self, config, faults):
        super().__init__()

        def make_norm():
            return nn.RMSNorm(config.hidden_size, config.rms_norm_eps)

        self.words = nn.Embedding(config.vocab_size, config.hidden_size)
        self.blocks = nn.ModuleList(
            Block(make_norm, FusedAttention(config, fault), GatedFeedForward(config, fault)) for fault in faults
        )
        self.last_norm = make_norm()

    def forward(self, tokens):
        x = self.words(tokens)
        for block in self.blocks:
            x = block(x)
        return F.linear(self.last_norm(x), self.words.weight)

    @staticmethod
    def converted(library):
        body = library.model
        weights = {"words.weight": body.embed_tokens.weight, "last_norm.weight": body.norm.weight}
        for index, layer in enumerate(body.layers):
            attention, mlp = layer.self_attn, layer.mlp
            block = {
                "before_attention": layer.input_layernorm.weight,
                "attention.qkv": torch.cat([attention.q_proj.weight, attention.k_proj.weight, attention.v_proj.weight]),
                "attention.out": attention.o_proj.weight,
                "before_feed_forward": layer.post_attention_layernorm.weight,
                "feed_forward.widen": torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]),
                "feed_forward.narrow": mlp.down_proj.weight,
            }
            weights |= {f"blocks.{index}.{name}.weight": value for name, value in block.items()}
        return weights


def spoiled(weight, fault):
    if fault == "transposed":
        # It is square, so loading it raises no error.
        return weight.T.contiguous()
    if fault == "up_before_gate":
        return weight.roll(len(weight) // 2, 0)
    # As nn.Linear initialises it.
    return nn.init.kaiming_uniform_(torch.empty_like(weight), 5**0.5, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def port(library, fault=None, layer=None):
    """The port of a model of transformers. Weights that need no conversion share their memory with that model."""
    config = library.config
    kind = {"gpt2": Gpt2Port, "llama": LlamaPort}[config.model_type]
    weights = {name: value.detach() for name, value in kind.converted(library).items()}
    if fault in SPOILED:
        name = f"blocks.{layer}.{SPOILED[fault]}"
        weights[name] = spoiled(weights[name], fault)
    with torch.device("meta"):
        model = kind(config, [fault if index == layer else None for index in range(config.num_hidden_layers)])
    model.load_state_dict(weights, assign=True)
    return model.train(library.training)

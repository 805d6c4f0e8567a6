"""Records a small Llama with and without Liger's kernels: liger_llama.py FOLDER DEVICE DTYPE VARIANT...

A variant is "plain", "liger", or the name of a fault that is planted in one of Liger's kernels.
"""

import contextlib
import importlib.util
import os
import sys
from pathlib import Path
from unittest import mock

FOLDER, DEVICE, DTYPE = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

import numpy as np  # noqa: E402
import torch  # noqa: E402
import triton.language as tl  # noqa: E402
from transformers import LlamaConfig, LlamaForCausalLM  # noqa: E402
from transformers.models.llama import modeling_llama  # noqa: E402
from triton.runtime import interpreter  # noqa: E402

import opscope  # noqa: E402

# The module, a text of its source, and what replaces that.
FAULTS = {
    "norm_forward": (
        "rms_norm",
        "tl.sum(X_row * X_row, axis=0) / n_cols",
        "tl.sum(X_row * X_row, axis=0) / BLOCK_SIZE",
    ),
    "norm_backward": ("rms_norm", "-(1 / n_cols) * rstd_row", "-(2 / n_cols) * rstd_row"),
    "swiglu_backward": ("swiglu", "(1 - sig_a)", "(0 * sig_a)"),
    "rope_backward": ("rope", "BACKWARD_PASS=True", "BACKWARD_PASS=False"),
    "loss_gradient": ("cross_entropy", "X_block / n_non_ignore", "X_block / (n_non_ignore + 8)"),
    "norm_nan": ("rms_norm", "rsqrt(mean_square + eps)", "rsqrt(mean_square - 1)"),
}


def pass_floats_as_the_compiler_does():
    """The interpreter leaves a float argument a Python number, on which SwiGLU's kernel calls `.to`."""
    convert = interpreter._implicit_cvt

    def convert_floats_too(value):
        if not isinstance(value, float):
            return convert(value)
        return tl.tensor(interpreter.TensorHandle(np.array([value], np.float32), tl.float32), tl.float32)

    interpreter._implicit_cvt = convert_floats_too


def index_with_any_numpy():
    """Triton 3.6 calls int() on an array of one number, which NumPy 2.4 refuses."""
    patch = interpreter._patch_lang_tensor

    def patch_index_too(tensor, scope):
        patch(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))

    interpreter._patch_lang_tensor = patch_index_too


def liger_module(name, variant):
    module = planted_module(name, variant)
    if DEVICE == "cpu" and hasattr(module, "rsqrt"):
        # The interpreter has no libdevice.
        module.rsqrt = lambda x: tl.rsqrt(x)
    return module


def planted_module(name, variant):
    module = importlib.import_module(f"liger_kernel.ops.{name}")
    if FAULTS.get(variant, [None])[0] != name:
        return module
    _, right, wrong = FAULTS[variant]
    source = Path(module.__file__).read_text()
    assert right in source
    file = FOLDER / "site-packages" / f"{variant}.py"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(source.replace(right, wrong))
    spec = importlib.util.spec_from_file_location(variant, file)
    sys.modules[variant] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[variant])
    return sys.modules[variant]


def use_liger(patches, variant):
    norm = liger_module("rms_norm", variant).LigerRMSNormFunction.apply
    swiglu = liger_module("swiglu", variant).LigerSiLUMulFunction.apply
    rope = liger_module("rope", variant).LigerRopeFunction.apply
    loss = liger_module("cross_entropy", variant).LigerCrossEntropyFunction.apply

    def normalize(self, x):
        return norm(x, self.weight, self.variance_epsilon)

    def feed_forward(self, x):
        return self.down_proj(swiglu(self.gate_proj(x), self.up_proj(x)))

    patches.enter_context(mock.patch.object(modeling_llama.LlamaRMSNorm, "forward", normalize))
    patches.enter_context(mock.patch.object(modeling_llama.LlamaMLP, "forward", feed_forward))
    patches.enter_context(mock.patch.object(modeling_llama, "apply_rotary_pos_emb", rope))
    return lambda logits, labels: loss(logits, labels, None)[0]


def train(variant):
    torch.manual_seed(0)
    sizes = {"hidden_size": 48, "intermediate_size": 80, "num_attention_heads": 3, "num_key_value_heads": 1}
    config = LlamaConfig(vocab_size=100, num_hidden_layers=2, initializer_range=0.2, use_cache=False, **sizes)
    model = LlamaForCausalLM(config).to(DEVICE, getattr(torch, DTYPE))
    batches = torch.randint(100, (2, 2, 9)).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    with contextlib.ExitStack() as patches:
        loss_of = torch.nn.functional.cross_entropy if variant == "plain" else use_liger(patches, variant)
        with opscope.record(FOLDER / variant, overwrite=True):
            for tokens in batches:
                logits = model(tokens[:, :-1]).logits.float()
                loss_of(logits.view(-1, 100), tokens[:, 1:].flatten()).backward()
                optimizer.step()
                optimizer.zero_grad()


pass_floats_as_the_compiler_does()
index_with_any_numpy()
for variant in sys.argv[4:]:
    train(variant)

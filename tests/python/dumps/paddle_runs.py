"""Trains a small model with real Paddle and logs every tensor. Usage: paddle_runs.py FOLDER [RUN...]

Writes FOLDER/RUN/worker_cpu. The fixtures beside this file were made by it.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle.amp import debugging

STEPS = 2


class Model(paddle.nn.Layer):
    def __init__(self, attention_scale):
        super().__init__()
        self.attention_scale = attention_scale
        self.embed = paddle.nn.Linear(16, 32)
        self.query = paddle.nn.Linear(32, 32)
        self.norm = paddle.nn.LayerNorm(32)
        self.head = paddle.nn.Linear(32, 8)

    def forward(self, features):
        hidden = paddle.nn.functional.relu(self.embed(features))
        scores = paddle.matmul(self.query(hidden), hidden, transpose_y=True) * self.attention_scale
        hidden = hidden + paddle.matmul(paddle.nn.functional.softmax(scores), hidden)
        return self.head(self.norm(hidden))


def train(dtype=None, loss_scale=1.0, attention_scale=32**-0.5, log_of_zero=False):
    """CPU kernels lack half precision, so each matmul's operands and result are rounded to it by casts instead."""
    paddle.seed(0)
    random = np.random.default_rng(0)
    model = Model(attention_scale)
    optimizer = paddle.optimizer.SGD(0.05 / loss_scale, parameters=model.parameters())
    if dtype:
        for layer in (model.embed, model.query, model.head):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].cast(dtype).cast("float32"))
            layer.register_forward_post_hook(lambda _, inputs, output: output.cast(dtype).cast("float32"))
    for step in range(STEPS):
        features = paddle.to_tensor(random.standard_normal((4, 12, 16), dtype=np.float32))
        targets = paddle.to_tensor(random.standard_normal((4, 12, 8), dtype=np.float32))
        outputs = model(features)
        if log_of_zero and step == 1:
            outputs = paddle.log(paddle.nn.functional.relu(outputs))
        loss = paddle.nn.functional.mse_loss(outputs, targets)
        (loss if loss_scale == 1 else loss * loss_scale).backward()
        optimizer.step()
        optimizer.clear_grad()


def named_tensors(dtype, loss_scale):
    """Lines with tensor names, as static graphs log them, that meet each of the workbook's rules."""
    base = np.random.default_rng(0).standard_normal(256, dtype=np.float32)
    half = dtype != "float32"
    for _ in range(2):
        for op, name, values in [
            ("matmul", "linear_0.tmp_0", base),
            ("relu", "relu_0.tmp_0", np.maximum(base, 0)),
            ("exp", "exp_0.tmp_0", np.exp(base * 5)),
            ("scale", "tiny_0.tmp_0", base * 1e-8),
            ("matmul_grad", "linear_0.w_0@GRAD", base * 1e-3 * loss_scale),
            ("add_grad", "linear_0.b_0@GRAD", base * 1e-2 * loss_scale * (3 if half else 1)),
            ("sqrt", "sqrt_0.tmp_0", np.where(half & (np.arange(256) % 100 == 7), np.nan, np.abs(base))),
        ]:
            tensor = paddle.to_tensor(values, "float32").cast(dtype)
            suffix = ".cast_fp16" if half and op == "matmul" else ""
            debugging.check_numerics(tensor, op, name + suffix, debugging.DebugMode.CHECK_ALL)


MODEL_RUNS = {
    "fp32": {},
    "fp16": {"dtype": "float16", "loss_scale": 1024.0},
    "bf16": {"dtype": "bfloat16"},
    "bf16_wrong_scale": {"dtype": "bfloat16", "attention_scale": 1.0},
    "log_of_zero": {"log_of_zero": True},
}

if __name__ == "__main__":
    if sys.argv[1] == "--named":  # check_numerics writes to the standard output only
        named_tensors(sys.argv[2], float(sys.argv[3]))
        sys.exit()
    for run in sys.argv[2:] or MODEL_RUNS:
        folder = Path(sys.argv[1], run)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        config = debugging.TensorCheckerConfig(True, debugging.DebugMode.CHECK_ALL, output_dir=str(folder))
        debugging.enable_tensor_checker(config)
        train(**MODEL_RUNS[run])
        debugging.disable_tensor_checker()

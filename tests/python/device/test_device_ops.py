"""Ops that are otherwise on a device than on the CPU: its own kernels, attention's private state, and late copies."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import line_in, recorded_ops, this_line
from torch import nn

import opscope

aten = torch.ops.aten


@pytest.fixture
def library():
    with torch.library._scoped_library("aten", "IMPL") as scoped:
        yield scoped


def with_cudas_norm(library):
    """As CUDA's kernels, these allocate their results and then write them unseen."""

    def unseen(results):
        allocated = [torch.empty_like(result) for result in results]
        torch._C._autograd._enable_record_function(False)
        for target, result in zip(allocated, results, strict=True):
            target.copy_(result)
        torch._C._autograd._enable_record_function(True)
        return allocated

    def forward(x, shape, weight, eps):
        scale = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
        return tuple(unseen([x * scale * weight, scale]))

    def backward(grad, x, shape, scale, weight, mask):
        unit, weighted = x * scale, grad * weight
        return scale * (weighted - unit * (weighted * unit).mean(-1, keepdim=True)), (grad * unit).sum(0)

    library.impl("_fused_rms_norm", forward, "PrivateUse1")
    library.impl("_fused_rms_norm_backward", backward, "PrivateUse1")


def train_norm(run, place, eps=1e-6, shift=0.0):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 32), nn.RMSNorm(32, eps=eps), nn.Linear(32, 1)).to(place)
    x = torch.rand(16, 8).to(place)
    with opscope.record(run):
        features = (x - shift).sqrt()
        # On any device but CUDA, nn.RMSNorm does not try this op.
        normed = aten._fused_rms_norm(model[0](features), [32], model[1].weight, eps)[0]
        (model[2](normed) + model(features)).square().mean().backward()


def test_an_op_that_is_composite_only_on_the_cpu_is_recorded(device, library, tmp_path):
    if device.name == "sim":
        with_cudas_norm(library)
    train_norm(tmp_path / "cpu", "cpu")
    train_norm(tmp_path / "same", device.name)
    train_norm(tmp_path / "eps", device.name, eps=0.1)
    train_norm(tmp_path / "nan", device.name, shift=0.5)
    assert recorded_ops(tmp_path / "cpu", "--op", "_fused_rms_norm") == []
    assert opscope.compare(tmp_path / "cpu", tmp_path / "same").verdict == "within_rounding"
    assert [finding.op for finding in opscope.diagnose(tmp_path / "nan").findings] == ["aten::sqrt"]
    finding = opscope.compare(tmp_path / "same", tmp_path / "eps").findings[0]
    assert (finding.op, finding.kind) == ("aten::_fused_rms_norm", "argument")


def with_cudas_attention(library):
    """As CUDA's efficient kernel: the generator's state is junk without dropout, and the sums are padded with Inf."""
    calls = iter(range(10**6))

    def forward(query, key, value, bias, with_sums, dropout=0.0, is_causal=False, *, scale=None):
        scores = query @ key.mT / math.sqrt(query.shape[-1])
        sums = F.pad(scores.logsumexp(-1), (0, -query.shape[-2] % 32), value=math.inf)
        junk = [torch.full((), 7919 * next(calls), dtype=torch.int64, device=query.device) for _ in range(2)]
        return scores.softmax(-1) @ value, sums, *junk

    def backward(grad, query, key, value, *rest, **options):
        factor = query.shape[-1] ** -0.5
        weights = (query @ key.mT * factor).softmax(-1)
        along = grad @ value.mT
        scores = weights * (along - (along * weights).sum(-1, keepdim=True)) * factor
        return scores @ key, scores.mT @ query, weights.mT @ grad, None

    library.impl("_scaled_dot_product_efficient_attention", forward, "PrivateUse1")
    library.impl("_scaled_dot_product_efficient_attention_backward", backward, "PrivateUse1")


def attend(run, place, key_factor=1.0, grad_factor=1.0):
    torch.manual_seed(0)
    project = nn.Linear(16, 48).to(place)
    x = torch.randn(2, 1, 21, 16).to(place)
    with opscope.record(run):
        query, key, value = (part.contiguous() for part in project(x).chunk(3, -1))
        key.register_hook(lambda grad: grad * key_factor)
        mixed = aten._scaled_dot_product_efficient_attention(query, key, value, None, True)[0]
        mixed.backward(torch.full_like(mixed, grad_factor))


HOOK_LINE = this_line() - 5


def test_attentions_private_state_hides_no_fault_and_is_no_inf(device, library, tmp_path):
    if device.name == "sim":
        with_cudas_attention(library)
    for name, options in {"a": {}, "b": {}, "wrong": {"key_factor": 1.5}, "nan": {"grad_factor": 3e38}}.items():
        attend(tmp_path / name, device.name, **options)
    healthy = opscope.diagnose(tmp_path / "a")
    assert (healthy.findings, healthy.to_dict()["harmless"]) == ([], [])
    assert opscope.compare(tmp_path / "a", tmp_path / "b").verdict in ("identical", "within_rounding")
    (finding,) = opscope.compare(tmp_path / "a", tmp_path / "wrong").findings
    assert line_in(finding.details["stack"], __file__) == HOOK_LINE
    assert finding.details["expected"] < 1e-4
    (finding,) = opscope.diagnose(tmp_path / "nan").findings
    assert (finding.op, finding.phase) == ("aten::_scaled_dot_product_efficient_attention_backward", "backward")


def test_a_copy_to_the_host_is_not_read_before_it_has_arrived(device, run):
    values = torch.arange(1.0, 101.0, device=device.name)
    pinned = torch.full((100,), math.nan).pin_memory()
    with opscope.record(run):
        values.neg()
        with device.held_back():
            pinned.copy_(values * 2, non_blocking=True)
            back = pinned.to(device.name, non_blocking=True)
            fresh = (back + 1).to("cpu", non_blocking=True)
        torch.accelerator.synchronize()
        torch.add(pinned, fresh)
    inputs = recorded_ops(run, "--op", "add")[-1]["inputs"]
    assert [(port["statistics"]["nan"], port["statistics"]["max"]) for port in inputs] == [(0, 200), (0, 201)]
    assert [entry["op"] for entry in opscope.diagnose(run).to_dict()["harmless"]] == []


def test_saving_for_backward_on_the_host_changes_no_verdict(device, tmp_path):
    for name in ("plain", "offloaded"):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1)).to(device.name)
        x = torch.randn(16, 8).to(device.name)
        with opscope.record(tmp_path / name), torch.autograd.graph.save_on_cpu(name == "offloaded", device.name):
            model(x).square().mean().backward()
    assert opscope.diagnose(tmp_path / "offloaded").to_dict()["harmless"] == []
    assert opscope.compare(tmp_path / "plain", tmp_path / "offloaded").verdict in ("identical", "within_rounding")


def test_a_bad_batch_that_is_copied_without_blocking_is_bad_input(device, run):
    batch = torch.tensor([1.0, math.nan]).pin_memory()
    weight = torch.ones(2, device=device.name, requires_grad=True)
    with opscope.record(run):
        (batch.to(device.name, non_blocking=True) * weight).sum().backward()
    assert [(finding.cause, finding.phase) for finding in opscope.diagnose(run).findings] == [("bad_input", "input")]

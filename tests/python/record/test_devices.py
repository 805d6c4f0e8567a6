"""Digests where the tensor lives. On the CPU the ATen path is forced; `make test-gpu` runs the rest."""

import json
import math
import subprocess

import gpu_digest
import kernel_instructions
import pytest
import torch
from support import PROGRAMS, line_in, recorded_ops, this_line, torchrun, warm_python
from torch import nn

import opscope
from opscope import _core

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
WAYS = [("cpu", "aten"), pytest.param(("cuda", ""), marks=needs_gpu), pytest.param(("cuda", "aten"), marks=needs_gpu)]


@pytest.fixture(params=WAYS, ids="-".join)
def device(request, monkeypatch):
    """Calling it switches to the device's way, and returns the device."""

    def switch():
        monkeypatch.setenv("OPSCOPE_DEVICE_DIGEST", request.param[1])
        return request.param[0]

    return switch


def samples():
    torch.manual_seed(0)
    flawed = torch.randn(1000)
    flawed[[3, 4, 500, 999]] = torch.tensor([math.nan, math.inf, -math.inf, 0])
    floats = (torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)
    integers = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)
    return [
        *(flawed.to(dtype) for dtype in floats),
        *(torch.randint(-100, 100, (77,)).to(dtype) for dtype in integers),
        torch.randn(9, 5, dtype=torch.complex64),
        torch.randn(4_300_001).bfloat16(),
        *(flawed.repeat(50).to(dtype)[1:] for dtype in floats[1:]),
        *(torch.randn(3, 70, 14, 14).to(dtype).to(memory_format=torch.channels_last) for dtype in floats[1:]),
        *(torch.randn(2, 50, 4, 64).to(dtype).transpose(1, 2) for dtype in floats[1:]),
        torch.randint(0, 1 << 16, (77,)).to(torch.uint16),
        torch.randint(-100, 100, (77,)).view(torch.uint64),
        torch.randn(40_000) * 1e-40,
        torch.randn(40, 50).t(),
        torch.randn(33) * 1e37,
        torch.randn(33, dtype=torch.float64) * 1e140,
        torch.tensor(2.5),
        torch.zeros(5),
        torch.full((5,), math.nan),
        torch.zeros(0),
    ]


def moved_as_it_lies(tensor, place):
    storage = tensor.untyped_storage().to(device=place)
    return tensor.new_empty(0, device=place).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def expect_the_hosts_statistics(tmp_path, device):
    for name in ("host", "device"):
        tensors = samples() if name == "host" else [moved_as_it_lies(tensor, device()) for tensor in samples()]
        with opscope.record(tmp_path / name):
            for tensor in tensors:
                torch.stack([tensor])
    for theirs, ours in zip(recorded_ops(tmp_path / "host"), recorded_ops(tmp_path / "device"), strict=True):
        for side in ("inputs", "outputs"):
            expected, found = theirs[side][0]["statistics"], ours[side][0]["statistics"]
            room = 1e-6 * (expected["l2"] or 0)
            assert found == expected | {key: pytest.approx(expected[key], abs=room) for key in ("mean", "l2") if room}


def test_digests_agree_with_the_hosts(device, tmp_path):
    expect_the_hosts_statistics(tmp_path, device)
    assert opscope.compare(tmp_path / "host", tmp_path / "device", exact=True).verdict == "identical"


def train(run, place, steps=3, slope=1.0, poisoned_step=None, **options):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1)).to(place)
    batches = torch.randn(steps, 16, 8).to(place)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=False)
    with opscope.record(run, **options):
        for step, batch in enumerate(batches):
            optimizer.zero_grad()
            loss = (model(batch) * slope).square().mean()
            loss = (loss - 100 * (step == poisoned_step)).sqrt()
            loss.backward()
            optimizer.step()
    return loss.item(), torch.rand(1).item()


POISONED_LINE = this_line() - 6


def test_a_run_on_the_device_can_be_compared_with_one_on_the_host(device, tmp_path):
    results = train(tmp_path / "host", "cpu")
    assert train(tmp_path / "same", device()) == pytest.approx(results, rel=1e-5)
    train(tmp_path / "other", device(), slope=1.001)
    assert opscope.compare(tmp_path / "host", tmp_path / "same").verdict in ("identical", "within_rounding")
    (finding,) = opscope.compare(tmp_path / "host", tmp_path / "other").findings
    # This error comes from the sketches.
    assert (finding.op, finding.details["error"]) == ("aten::mul.Tensor", pytest.approx(0.001, rel=0.3))
    theirs, ours = (opscope.vitals(tmp_path / name)["rank 0"] for name in ("host", "same"))
    for key in ("Training.steps", "Training.loss", "Training.gradient_norm"):
        assert float(ours[key]) == pytest.approx(float(theirs[key]), rel=1e-4)


def test_the_sketch_is_the_hosts(device, tmp_path):
    first, second = torch.randn(2, 5000)
    for name, place, tensor in (("host", lambda: "cpu", first), ("device", device, first + 1e-4 * second)):
        moved = tensor.to(place())
        with opscope.record(tmp_path / name):
            moved.neg()
    (finding,) = opscope.compare(tmp_path / "host", tmp_path / "device", exact=True).findings
    assert 0.6e-4 < finding.details["error"] < 1.4e-4


def test_a_nan_is_found_and_stops_the_program_though_digests_come_late(device, run):
    with pytest.raises(opscope.NonFiniteError):
        train(run, device(), steps=20, poisoned_step=2, stop_on_nan=True)
    (finding,) = opscope.diagnose(run).findings
    assert (finding.step, finding.op, line_in(finding.details["stack"], __file__)) == (2, "aten::sqrt", POISONED_LINE)


def test_its_own_ops_and_memory_are_not_the_programs(device, tmp_path):
    train(tmp_path / "host", "cpu")
    train(tmp_path / "device", device())
    assert opscope.operator_stats(tmp_path / "device").calls == opscope.operator_stats(tmp_path / "host").calls
    assert opscope.memory(tmp_path / "device").peak_bytes <= opscope.memory(tmp_path / "host").peak_bytes * 1.1


class TestNormsAlone:
    @pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
    def device(self, request, monkeypatch):
        return lambda: monkeypatch.setenv("OPSCOPE_DEVICE_DIGEST", "norms") or request.param

    def test_statistics_are_the_hosts(self, device, tmp_path):
        expect_the_hosts_statistics(tmp_path, device)

    @pytest.mark.parametrize("exact", [False, True])
    def test_runs_are_never_called_equal(self, device, tmp_path, exact):
        train(tmp_path / "host", "cpu")
        for name in ("first", "second"):
            train(tmp_path / name, device())
        for pair in (("first", "second"), ("host", "first"), ("first", "host")):
            comparison = opscope.compare(*(tmp_path / name for name in pair), exact=exact)
            assert (comparison.verdict, comparison.findings) == ("inconclusive", [])

    def test_integers_in_another_order_are_not_called_equal(self, device, tmp_path):
        for name, numbers in (("first", [1, 2, 3]), ("second", [3, 2, 1])):
            tensor = torch.tensor(numbers, device=device())
            with opscope.record(tmp_path / name):
                tensor.neg()
        assert opscope.compare(tmp_path / "first", tmp_path / "second").verdict == "inconclusive"

    def test_runs_whose_norms_differ_diverge(self, device, tmp_path):
        train(tmp_path / "first", device())
        train(tmp_path / "second", device(), slope=1.5)
        (finding,) = opscope.compare(tmp_path / "first", tmp_path / "second").findings
        assert (finding.step, finding.op) == (0, "aten::mul.Tensor")

    def test_diagnose_works(self, device, tmp_path):
        train(tmp_path / "healthy", device())
        assert opscope.diagnose(tmp_path / "healthy").verdict == "clear"
        train(tmp_path / "poisoned", device(), poisoned_step=1)
        (finding,) = opscope.diagnose(tmp_path / "poisoned").findings
        assert (finding.step, finding.op) == (1, "aten::sqrt")


@pytest.mark.parametrize(("way", "verdict"), [("aten", "within_rounding"), ("norms", "inconclusive")])
def test_sharded_runs_are_held_against_one_process(tmp_path, monkeypatch, way, verdict):
    program, fault = PROGRAMS / "parallel.py", "by_hand:no_mean"
    subprocess.run([warm_python(), program, tmp_path, "alone"], check=True)
    monkeypatch.setenv("OPSCOPE_DEVICE_DIGEST", way)
    subprocess.run([*torchrun(2, warm=True), program, tmp_path, "tp", "fsdp:nan", fault], check=True, timeout=300)
    assert opscope.diagnose(tmp_path / "tp").findings == []
    assert opscope.compare(tmp_path / "alone", tmp_path / "tp").verdict == verdict
    assert opscope.diagnose(tmp_path / "fsdp:nan").findings
    assert opscope.compare(tmp_path / "alone", tmp_path / fault).verdict == "diverges"


needs_nvrtc = pytest.mark.skipif(torch.version.cuda is None, reason="NVRTC comes with torch's CUDA builds")


@needs_nvrtc
@pytest.mark.parametrize("capability", [75, 80, 90, 100])
def test_the_kernels_compile_without_nvcc(capability):
    # Only the dense ones are compiled for every type, since a walk has no code for one type alone.
    for kernel in _core.cuda_kernels():
        if kernel == "general" or kernel.startswith("dense") or kernel.endswith("bfloat16"):
            cubin = _core.cuda_kernel_code(kernel, capability)
            assert cubin.startswith(b"\x7fELF") and b"opscope_digest" in cubin


@needs_nvrtc
def test_a_bfloat16_number_takes_at_most_16_instructions():
    pytest.importorskip("triton", reason="it brings nvdisasm")
    row = kernel_instructions.measure("dense bfloat16", 90)
    # Decoding it, its sum and its square take one each.
    assert 3 < row["instructions_per_number"] <= 16 and row["spilled_bytes"] == 0


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_the_benchmark_reaches_every_fast_kernel(place, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["gpu_digest.py", "--json", "--device", place])
    gpu_digest.main()
    rows = json.loads(capsys.readouterr().out)["digests"]
    assert {kernel for row in rows for kernel in row["kernels"]} == set(_core.cuda_kernels()) - {"general"}
    assert all(row["is_right"] for row in rows)


class TestOnGpu:
    pytestmark = needs_gpu

    def test_no_op_synchronises(self, run):
        x = torch.ones(1000, device="cuda")
        with opscope.record(run):
            x.neg()
            torch.cuda.synchronize()
            torch.cuda._sleep(4_000_000_000)
            for _ in range(100):
                x = x + 1
            assert not torch.cuda.current_stream().query()
        assert recorded_ops(run, "--op", "add")[-1]["outputs"][0]["statistics"]["max"] == 101

    def test_capturing_a_graph_is_undisturbed(self, run):
        x, graph = torch.ones(1000, device="cuda"), torch.cuda.CUDAGraph()
        with opscope.record(run):
            x.neg()
            with torch.cuda.graph(graph):
                y = sum(x * factor for factor in range(40))
            x.fill_(2)
            graph.replay()
        assert y[0].item() == 2 * sum(range(40))

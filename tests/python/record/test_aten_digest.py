"""What the digest made of ATen ops costs, and that it does not matter how a tensor is cut."""

import ctypes
import subprocess
from pathlib import Path

import pytest
import torch
from torch.utils import cpp_extension

from opscope import _adapter

ENCODINGS = {torch.float64: 0, torch.float32: 1, torch.bfloat16: 3, torch.float8_e5m2: 5}
INTEGER = ctypes.c_int64


def fields(kind, names):
    return [(name, kind) for name in names.split()]


class Axes(ctypes.Structure):
    _fields_ = (*fields(INTEGER * 8, "sizes strides"), ("count", ctypes.c_int))


class Job(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        *fields(ctypes.c_int, "encoding bytes"),
        *fields(Axes, "memory runs"),
        *fields(INTEGER, "first_index run_count run_length groups_per_run"),
    )


class Sums(ctypes.Structure):
    _fields_ = (
        ("sketch", ctypes.c_double * 32),
        *fields(ctypes.c_double, "sum squares unit"),
        *fields(ctypes.c_uint64, "highest lowest nan pos_inf neg_inf zero checksum is_brief"),
    )


class Cost(ctypes.Structure):
    _fields_ = fields(INTEGER, "ops peak_bytes")


def axes(sizes, strides):
    return Axes(tuple(reversed(sizes)), tuple(reversed(strides)), len(sizes))


def job_for(tensor, is_shard):
    """A shard is a slice of a dense whole."""
    length = tensor.shape[-1] if is_shard else tensor.numel()
    runs = axes(tensor.shape[:-1], tensor.stride()[:-1]) if is_shard else Axes()
    memory = axes(tensor.shape, tensor.stride())
    first = tensor.storage_offset() if is_shard else 0
    return Job(
        tensor.data_ptr(),
        ENCODINGS[tensor.dtype],
        tensor.itemsize,
        memory,
        runs,
        first,
        tensor.numel() // length,
        length,
    )


@pytest.fixture(scope="module")
def digest(tmp_path_factory):
    library = tmp_path_factory.mktemp("probe") / "probe.so"
    folders = [_adapter.SOURCES, _adapter.HEADERS, *cpp_extension.include_paths()]
    command = ["c++", "-std=c++20", "-DNDEBUG", "-shared", "-fPIC", "-w", *(f"-I{folder}" for folder in folders)]
    command += [Path(__file__).with_name("aten_probe.cpp"), "-o", library]
    subprocess.run([*command, f"-L{cpp_extension.library_paths()[0]}", "-lc10", "-ltorch_cpu"], check=True)
    probe = ctypes.CDLL(library).probe

    def run(tensor, is_shard=False):
        sums, cost = Sums(), Cost()
        probe(*map(ctypes.byref, (job_for(tensor, is_shard), sums, cost)))
        return sums, cost

    run(torch.ones(3))  # makes the tables
    return run


@pytest.mark.parametrize(("way", "small_ops", "huge_ops"), [("aten", 80, 1600), ("norms", 40, 700)])
def test_ops_and_memory_are_bounded(digest, monkeypatch, way, small_ops, huge_ops):
    monkeypatch.setenv("OPSCOPE_DEVICE_DIGEST", way)
    row = torch.randn(1 << 12, dtype=torch.bfloat16)
    for tensor in (row[:5], row.float().repeat(1 << 10)):
        cost = digest(tensor)[1]
        assert 20 < cost.ops <= small_ops and tensor.nbytes < cost.peak_bytes < 80e6
    # Broadcast, so that the test itself needs no memory.
    large, huge = (row.expand(count, -1) for count in (1 << 14, 1 << 15))
    large_cost, huge_cost = digest(large)[1], digest(huge)[1]
    assert huge_cost.ops <= min(1.05 * large_cost.ops, huge_ops)
    assert huge_cost.peak_bytes < 1.2 * huge.numel()


def expect_parts_add_up(parts, whole):
    for name in ("nan", "pos_inf", "neg_inf", "zero", "checksum"):
        assert sum(getattr(part, name) for part in parts) % 2**64 == getattr(whole, name)
    assert (max(part.highest for part in parts), max(part.lowest for part in parts)) == (whole.highest, whole.lowest)

    def reals(sums):
        return torch.tensor([*sums.sketch, sums.sum], dtype=torch.float64) * sums.unit

    squares = whole.squares * whole.unit**2
    assert sum(part.squares * part.unit**2 for part in parts) == pytest.approx(squares, rel=1e-6)
    assert (sum(map(reals, parts)) - reals(whole)).norm() < 2e-6 * squares**0.5


@pytest.mark.parametrize("dtype", ENCODINGS)
@pytest.mark.parametrize("shape", [(6, 45, 75), (3, 7, 128)])
def test_shards_add_up_to_the_whole(digest, dtype, shape):
    whole = torch.randn(shape, generator=torch.manual_seed(0))
    whole[0, 0, :3] = torch.tensor([torch.nan, -torch.inf, 0])
    whole = whole.to(dtype)
    for axis, size in enumerate(shape):
        shards = whole.split([1, size - 1], axis)
        expect_parts_add_up([digest(shard, is_shard=True)[0] for shard in shards], digest(whole)[0])


def test_large_shards_and_strides_are_cut_into_slabs_rightly(digest):
    whole = torch.randn(2, 2100, 2101, generator=torch.manual_seed(0)).bfloat16()
    whole[1, 5] *= 100
    expected = digest(whole)[0]
    expect_parts_add_up([digest(shard, is_shard=True)[0] for shard in whole.split([2098, 3], 2)], expected)
    expect_parts_add_up([digest(whole.mT.contiguous().mT)[0]], expected)

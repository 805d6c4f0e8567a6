"""Whole tensors: saving them, reading them with safetensors itself, and comparing them exactly."""

import csv
import shlex

import pytest
import torch
from safetensors.torch import load_file
from support import cli, strict_json, this_line, write_script
from torch import nn

import opscope


def saved(run):
    return [load_file(file) for file in sorted(run.glob("rank-0/tensors/*"))]


DTYPES = [torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2]
DTYPES += [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool, torch.complex64]


def as_real(tensor):
    return torch.view_as_real(tensor).double() if tensor.is_complex() else tensor.double()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_is_saved_and_measured_as_torch_would(dtype, tmp_path):
    torch.manual_seed(0)
    first = torch.randn(70, 50) * torch.logspace(-6, 1, 50)
    tensors = [(first + noise).to(dtype)[::2].T for noise in (0, torch.randn(70, 50).relu())]
    for name, tensor in zip(("ref", "cand"), tensors, strict=True):
        with opscope.record(tmp_path / name, save_tensors="clone"):
            tensor.clone()
    a, b = map(as_real, tensors)
    (file,) = saved(tmp_path / "cand")
    assert file.keys() == {"in.self", "out.result"}
    assert torch.equal(file["in.self"].double(), b)

    for name, tensor in zip(("ref", "cand"), tensors, strict=True):
        with opscope.record(tmp_path / name, save_tensors="cat", overwrite=True):
            torch.cat([tensor])
    pair = opscope.compare(tmp_path / "ref", tmp_path / "cand").to_dict()["saved_tensors"][-1]
    assert pair["error"] == pytest.approx(((a - b).norm() / max(a.norm(), b.norm())).item())
    assert pair["cosine"] == pytest.approx(torch.cosine_similarity(a.flatten(), b.flatten(), 0).item())
    assert pair["differing"] == (a != b).sum()
    worst = tuple(pair["worst"]["index"])
    assert (pair["worst"]["reference"], pair["worst"]["candidate"]) == (a[worst], b[worst])
    assert (a - b).abs()[worst] == (a - b).abs().max()


def test_an_input_is_saved_before_it_is_overwritten(run):
    with opscope.record(run, save_tensors="add_"):
        torch.ones(3).add_(2)
    (file,) = saved(run)
    assert (file["in.self"].tolist(), file["out.self"].tolist()) == ([1] * 3, [3] * 3)


def train(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        output = model(torch.ones(2, 4))
        output.tanh().sum().backward()
        optimizer.step()


TANH_LINE = this_line() - 4


@pytest.mark.parametrize(
    ("patterns", "steps", "count"),
    [
        ("addmm", None, 6),
        ("addmm@1", None, 3),
        ("addmm@1", 2, 1),
        (["addmm@0", f"tanh*@test_saved_tensors.py:{TANH_LINE}"], "1:", 6),
    ],
)
def test_patterns_choose_ops(patterns, steps, count, run):
    with opscope.record(run, save_tensors=patterns, save_steps=steps):
        train(nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)))
    assert len(saved(run)) == count


def test_a_pattern_that_fits_nothing_is_reported(run, capfd):
    with opscope.record(run, save_tensors="adm"):
        train(nn.Linear(4, 4))
    assert "no recorded op on the CPU fits adm" in capfd.readouterr().err
    with pytest.raises(opscope.Error, match="is no pattern"), opscope.record(run, save_tensors="addmm@"):
        pass


def test_saving_stops_at_the_size_limit_and_recording_goes_on(run, capfd):
    with opscope.record(run, save_tensors=["neg", "sum"], max_size="1MB"):
        torch.ones(1000).neg()
        torch.ones(1).expand(10**7).sum()
        torch.ones(1000).neg()
    assert "which --max-size raises" in capfd.readouterr().err
    assert (len(saved(run)), len(cli("show", run, "--op", "neg", "--csv").stdout.splitlines()) > 2) == (1, True)


def test_a_finding_prints_the_commands_that_capture_its_tensors(tmp_path):
    write_script(
        tmp_path,
        """
        import sys, torch
        torch.manual_seed(0)
        layer = torch.nn.Linear(8, 8)
        hidden = layer(torch.randn(4, 8))
        hidden = hidden.relu() if sys.argv[1] == "a b" else torch.nn.functional.gelu(hidden)
        hidden.square().sum().backward()
        """,
    )
    for name, argument in (("ref", "a b"), ("cand", "c")):
        cli("run", "-o", name, "train.py", argument, "--api-key", "hunter2", cwd=tmp_path, warm=True)
    (finding,) = strict_json(cli("compare", "ref", "cand", "--json", expect=1, cwd=tmp_path).stdout)["findings"]
    assert finding["capture"][0].endswith("train.py 'a b' --api-key '***'")
    for command in finding["capture"]:
        cli(*shlex.split(command)[1:], cwd=tmp_path, warm=True)
    text = cli("compare", "ref-tensors", "cand-tensors", expect=1, cwd=tmp_path).stdout
    assert "the tensor that differs: error" in text
    assert "record both runs again" not in text


def record_scaled(folder, scale, **options):
    torch.manual_seed(0)
    model = nn.Linear(4, 4)
    with opscope.record(folder, **options):
        (model(torch.ones(2, 4)).square().sum() * scale).backward()
    return folder


def test_the_table_has_exact_errors_without_the_loss_scale(tmp_path):
    runs = [record_scaled(tmp_path / str(scale), scale, save_tensors="mm") for scale in (1, 64)]
    opscope.compare_accuracy(*runs, tmp_path / "table.csv", loss_scale=64, dump_all_tensors=True)
    with (tmp_path / "table.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["cosine"] and row["phase"] == "backward"]
    assert [(row["op"], row["exact error"], row["cosine"]) for row in rows] == [("aten::mm", "0", "1")]
    with pytest.raises(opscope.Error, match="--save-tensors"):
        opscope.compare_accuracy(runs[0], record_scaled(tmp_path / "bare", 1), tmp_path / "x.csv", 1, True)


@pytest.mark.parametrize("size", [0, 5, 40, -1])
def test_a_cut_file_is_passed_over(size, tmp_path):
    runs = [record_scaled(tmp_path / name, 1, save_tensors="mm") for name in ("ref", "cand")]
    (file,) = runs[1].glob("rank-0/tensors/*")
    file.write_bytes(file.read_bytes()[:size])
    result = opscope.compare(*runs)
    assert (result.verdict, "cut short" in result.warnings[0]) == ("identical", True)

"""Row sketches: their option, their budget, and that nothing shows them."""

import base64
import re
import struct
import zlib

import pytest
import torch
from stored_rows import sketches_of, step_files, stored_property, stored_rows
from support import cli, recorded_ops, write_script
from torch import nn

import opscope


def infer(run, count, **options):
    model = nn.Linear(8, 40, bias=False)
    results = []
    with opscope.record(run, **options):
        for _ in range(count):
            results.append(model(torch.randn(5, 8)))
            opscope.step()
    return results


@pytest.mark.parametrize(
    ("options", "steps"),
    [({}, [0, 1]), ({"row_steps": 0}, []), ({"row_steps": 3}, [0, 1, 2]), ({"steps": "1:", "every": 2}, [1, 3])],
)
def test_the_first_recorded_steps_have_rows(run, options, steps):
    results = infer(run, 6, **options)
    torch.testing.assert_close(stored_rows(run), [sketches_of(results[step]) for step in steps])
    assert stored_property(run, "rows_cut") is None


@pytest.mark.parametrize(("options", "count"), [((), 2), (("--row-steps", 0), 0), (("--row-steps", 3), 3)])
def test_the_option_of_run(run, tmp_path, options, count):
    source = """
        import torch
        model = torch.nn.Linear(8, 40)
        for _ in range(4):
            model(torch.ones(5, 8)).backward(torch.ones(5, 40))
    """
    cli("run", "-o", run, *options, write_script(tmp_path, source), warm=True)
    assert len(stored_rows(run)) == count


def test_a_bad_number_of_steps_is_refused(run):
    assert "a whole number from 0 up" in cli("run", "-o", run, "--row-steps=-1", "-c", "", expect=2).stderr
    for number in (-1, 1.5, 2**64):
        with pytest.raises(opscope.Error, match="row_steps takes a number of steps from 0 up"):
            infer(run, 1, row_steps=number)
    assert not run.exists()


def test_rows_keep_to_their_budget_and_push_no_step_out_of_the_first_file(tmp_path):
    size = 1 << 20
    for name, row_steps in (("with", 10_000), ("without", 0)):
        model = nn.Sequential(*(nn.Sequential(nn.Linear(8, 8), nn.Tanh()) for _ in range(3)))
        with opscope.record(tmp_path / name, max_size=size, row_steps=row_steps):
            for _ in range(800):
                model(torch.ones(30, 8))
                opscope.step()
    run = tmp_path / "with"
    assert size / 64 < sum(rows.nbytes for rows in stored_rows(run)) <= size / 16
    assert stored_property(run, "rows_cut") == "2"
    assert stored_property(run, "dropped_steps")
    assert sum(file.stat().st_size for file in step_files(run)) <= size
    assert recorded_ops(run, "--steps", 10)
    assert stored_property(tmp_path / "without", "rows_cut") is None


def test_no_output_shows_a_row(run, tmp_path):
    # A narrow row's sums are its numbers. This one is no extreme, so no digest has it.
    private = 7654.25
    model = nn.Linear(3, 3, bias=False)
    nn.init.eye_(model.weight)
    with opscope.record(run):
        model(torch.tensor([[-1e5, private, 1e5]])).square().mean().backward()
    assert stored_rows(run)[0][0, 1].abs() == private

    shows = [["--json"], ["--csv"], ["--facts"], ["--summary", "--json"], []]
    commands = [*(["show", *options] for options in shows), ["diagnose", "--json"], ["compare", run, "--json"]]
    texts = [cli(*command, run).stdout.encode() for command in commands]
    for command in (
        ["graph", "graph.json"],
        ["graph", "graph.dot"],
        ["report", "one.html"],
        ["report", run, "two.html"],
    ):
        cli(*command[:-1], run, "-o", tmp_path / command[-1])
        texts.append((tmp_path / command[-1]).read_bytes())
    packed = re.findall(rb"[A-Za-z0-9+/]{200,}={0,2}", b" ".join(texts))
    everything = b" ".join([*texts, *(zlib.decompressobj(47).decompress(base64.b64decode(part)) for part in packed)])
    assert not re.search(rb"7654\.2|7\.654\d*e", everything)
    assert not any(struct.pack("<f", number) in everything for number in (private, -private))

import csv
import io

import pytest
import torch
from support import cli, recorded_ops
from torch import nn

import opscope


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    model = nn.ModuleDict({'=HYPERLINK("x"),\x1b[2J': nn.Linear(2, 2)})
    with opscope.record(tmp_path_factory.mktemp("show")) as folder:
        for layer in model.values():
            layer(torch.full((1, 2), -float("inf"))).sum().backward()
    return folder


def test_text_cannot_drive_the_terminal(run):
    text = cli("show", run, "--op", "addmm").stdout
    assert "\x1b" not in text
    assert text.splitlines()[0] == "rank 0, step 0, forward"
    assert "2 -Inf of 2" in text


def test_csv_has_a_row_for_each_tensor_and_no_formula(run):
    rows = list(csv.DictReader(io.StringIO(cli("show", run, "--csv").stdout)))
    assert len(rows) == sum(len(op["inputs"]) + len(op["outputs"]) for op in recorded_ops(run))
    assert all(None not in row and None not in row.values() for row in rows)
    (data,) = (row for row in rows if (row["op"], row["slot"]) == ("aten::addmm", "mat1"))
    assert (data["module"], data["neg_inf"], data["min"]) == ('\'=HYPERLINK("x"),\x1b[2J', "2", "")


def test_filters(run):
    assert recorded_ops(run, "--limit", "1")[0]["arguments"]["fill_value"] == "-inf"
    assert len(recorded_ops(run, "--limit", "2")) == 2
    assert [op["op"] for op in recorded_ops(run, "--nonfinite", "--phase", "backward")] == ["aten::mm"]
    assert "aten::t" in {op["op"] for op in recorded_ops(run)} - {op["op"] for op in recorded_ops(run, "--no-views")}
    assert cli("show", run, "--steps", "9").stdout == "No op matches.\n"
    assert "no rank 3" in cli("show", run, "--rank", "3", expect=2).stderr

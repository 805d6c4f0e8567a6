import csv
import os
import subprocess
import sys

import pytest
from dumps_support import FIXTURES, Compared, compare_accuracy, line, write_log
from support import WITHOUT_COVERAGE, cli

PLAIN = "00000000"


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    return Compared(FIXTURES / "named_fp32", FIXTURES / "named_fp16", tmp_path_factory.mktemp("named"))


def colour(compared, row, title):
    return compared.sheet.cell(row + 2, list(compared.rows[0]).index(title) + 1).fill.fgColor.rgb


def test_numbers_are_numbers_under_a_frozen_filter(named):
    assert (named.sheet.freeze_panes, named.sheet.auto_filter.ref) == ("B2", "A1:AK15")
    row = named.rows[11]
    assert (row["tensor"], row["call"], row["numel"], row["loss scale"]) == ("linear_0.w_0@GRAD", 1, 256, 128)
    assert row["cand max"] == 0.3579102
    assert row["max ratio"] == pytest.approx(row["cand max"] / 128 / row["ref max"], rel=1e-6)
    hidden = [
        named.sheet[f"{letter}1"].value for letter, about in named.sheet.column_dimensions.items() if about.hidden
    ]
    assert "module" in hidden
    assert "cand nan" not in hidden


def test_underflow_and_several_nans_stand_out(named):
    tiny, root = named.rows[3], named.rows[6]
    assert (tiny["ref zeros"], tiny["cand zeros"], tiny["max ratio"]) == (0, 256, 0)
    assert (root["cand nan"], root["cand mean"], root["status"]) == (3, "nan", "NaN or Inf")
    assert PLAIN not in (colour(named, 3, "max ratio"), colour(named, 6, "cand nan"), colour(named, 0, "cand dtype"))
    assert colour(named, 0, "max ratio") == colour(named, 0, "ref dtype") == PLAIN


def test_bfloat16_is_not_held_to_the_range_of_float16_and_huge_tensors_are_flagged(tmp_path):
    runs = [
        write_log(tmp_path / dtype, [line("exp", 1e6, dtype=dtype), line("add", numel=2**33, dtype=dtype)])
        for dtype in ("fp32", "bf16")
    ]
    rows = Compared(*runs, tmp_path).rows
    assert [(row["status"], row["numel"]) for row in rows] == [(None, 64), ("beyond int32", 2**33)]


def test_users_text_is_never_a_formula_or_markup(tmp_path):
    names = ["@SUM(A1)", "+1+1", "-2", "<r>&</r>", "\x01é"]
    run = write_log(tmp_path / "run", [line("add", tensor=name) for name in names], "worker_[a]:'b'")
    with (run / "worker_[a]:'b'").open("ab") as log:
        log.write(line("add", tensor="\xff").encode("latin-1"))
    compared = Compared(run, run, tmp_path)
    assert [row["tensor"] for row in compared.rows] == [*names[:4], "\\x01é", "\ufffd"]
    assert {cell.data_type for cell in compared.sheet["B"]} == {"s"}
    assert compared.sheet.title == "worker__a___b_"
    compare_accuracy(run, run, tmp_path / "report.csv")
    with (tmp_path / "report.csv").open(newline="") as table:
        assert [row["tensor"] for row in csv.DictReader(table)][:3] == ["'" + name for name in names[:3]]


def test_csv_holds_the_same_cells(named, tmp_path):
    compare_accuracy(FIXTURES / "named_fp32", FIXTURES / "named_fp16", tmp_path / "REPORT.CSV")
    with (tmp_path / "REPORT.CSV").open(newline="") as table:
        for cells, row in zip(csv.DictReader(table), named.rows, strict=True):
            assert cells.pop("rank") == "worker_cpu"
            for title, value in row.items():
                assert float(cells[title]) == value if isinstance(value, int | float) else cells[title] == (value or "")


@pytest.mark.parametrize("name", ["report.xlsx", "report.csv"])
def test_a_failed_write_keeps_the_old_file(name, tmp_path):
    (tmp_path / name).write_text("old")
    program = (
        "import resource, sys; from opscope import compare_accuracy;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)); compare_accuracy(*sys.argv[1:])"
    )
    command = [sys.executable, "-B", "-c", program, FIXTURES / "fp32", FIXTURES / "fp16", tmp_path / name]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | WITHOUT_COVERAGE)
    assert "opscope.Error: cannot write" in done.stderr
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("name", ["log.csv", "log.html"])
def test_an_input_is_never_replaced(name, tmp_path):
    line = "[PRECISION] in [device=cpu, op=add, tensor=, dtype=fp32], numel=1, num_zero=0, max=1, min=1, mean=1\n"
    log = tmp_path / name
    log.write_text(line)
    assert "is an input" in cli("compare", log, log, "-o", log, expect=2).stderr
    assert log.read_text() == line

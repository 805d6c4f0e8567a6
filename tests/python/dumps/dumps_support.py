"""Small dumps to read, and the tables made from them."""

import json
from pathlib import Path

import openpyxl

from opscope import compare_accuracy

FIXTURES = Path(__file__).parent / "fixtures"


def fixture_text(run):
    return (FIXTURES / run / "worker_cpu").read_text()


def line(op, high=1.0, low=-1.0, *, mean=0.0, numel=64, dtype="fp32", tensor="", nan=0, inf=0, device="cpu"):
    error, counts = ("[ERROR] ", f"num_nan={nan}, num_inf={inf}, ") if nan or inf else ("", "")
    return (
        f"[PRECISION] {error}in [device={device}, op={op}, tensor={tensor}, dtype={dtype}], numel={numel}, "
        f"{counts}num_zero=0, max={high:e}, min={low:e}, mean={mean:e}\n"
    )


def write_log(folder, lines, name="worker_cpu"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text("".join(lines))
    return folder


def tensor(high=1.0, low=-1.0, *, shape=(4, 16), dtype="torch.float32", norm=4.0):
    return {"type": "torch.Tensor", "dtype": dtype, "shape": shape, "Max": high, "Min": low, "Mean": 0.0, "Norm": norm}


def write_dump(folder, data, **others):
    folder.mkdir(parents=True)
    dump = {"task": "statistics", "level": "mix", "framework": "pytorch", "dump_data_dir": None, "data": data}
    for name, content in {"dump": dump, **others}.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1))


def rows_of(sheet):
    titles, *rows = sheet.iter_rows(values_only=True)
    return [dict(zip(titles, row, strict=True)) for row in rows]


class Compared:
    def __init__(self, reference, candidate, folder, **options):
        compare_accuracy(reference, candidate, folder / "report.xlsx", **options)
        self.book = openpyxl.load_workbook(folder / "report.xlsx")
        lines = [row[0] or "" for row in self.book["Summary"].iter_rows(values_only=True)]
        self.summary = " ".join(" ".join(lines).split())
        self.sheet = self.book.worksheets[1]
        self.rows = rows_of(self.sheet)
        self.findings = [row for row in self.rows if row["status"] == "finding"]
        self.agrees = "equal within rounding" in self.summary

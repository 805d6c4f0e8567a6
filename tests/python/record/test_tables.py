"""Large tables and memory maps, of which a step touches a few rows."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from support import line_in, recorded_ops, this_line
from torch import nn
from torch.nn import functional

import opscope

ROWS, WIDTH = 1 << 17, 128  # 64 MiB
PICKED = torch.arange(32) * 3 + 1000
UNREAD = "of 1 large table, only the rows that ops took out were checked"


def mapped_table(path, rows=None):
    """Zeros, except in the picked rows."""
    written = np.memmap(path, np.float32, "w+", shape=(ROWS, WIDTH))
    written[PICKED.numpy()] = np.random.default_rng(0).normal(size=(32, WIDTH))
    for row, number in (rows or {}).items():
        written[row] = number
    written.flush()
    return torch.from_numpy(np.memmap(path, np.float32, "r+", shape=(ROWS, WIDTH)))


def share_touched(path):
    sizes = re.findall(rf"{re.escape(str(path))}\n(?:.*\n)*?Rss: *(\d+) kB", Path("/proc/self/smaps").read_text())
    assert sizes
    return sum(map(int, sizes)) * 1024 / (ROWS * WIDTH * 4)


def train_on(run, batch_of, steps=3):
    torch.manual_seed(0)
    model = nn.Linear(WIDTH, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    with opscope.record(run):
        for step in range(steps):
            model(batch_of(step)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    return run


def frozen_embedding(table):
    return nn.Embedding.from_pretrained(table)


LOOKUPS = {
    "index": lambda table: table[PICKED],
    "index_select": lambda table: table.index_select(0, PICKED),
    "gather": lambda table: table.gather(0, PICKED[:, None].expand(-1, WIDTH)),
    "take": lambda table: table.take(PICKED[:, None] * WIDTH + torch.arange(WIDTH)),
    "columns": lambda table: table[:, :64][PICKED].repeat(1, 2),
    "embedding": lambda table: frozen_embedding(table)(PICKED),
    "embedding_bag": lambda table: functional.embedding_bag(PICKED.view(8, 4), table),
}
WRITES = {
    "index_put": lambda table, rows, new: table.index_put_((rows - ROWS,), new),
    "index_add": lambda table, rows, new: table.index_add_(0, rows.int(), new),
    "index_copy": lambda table, rows, new: table.index_copy_(-2, rows, new),
    "index_fill": lambda table, rows, new: table.index_fill_(0, rows, new.sum()),
    "scatter_add": lambda table, rows, new: table.scatter_add_(0, rows[:, None].expand(-1, WIDTH), new),
    "sparse": lambda table, rows, new: table.sub_(
        torch.sparse_coo_tensor(rows[None], new, table.shape, check_invariants=True)
    ),
    "slice": lambda table, rows, new: table[rows[0] : rows[0] + len(new)].copy_(new),
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_a_lookup_leaves_a_memory_map_unread_and_the_verdict_says_so(run, tmp_path, name):
    table = mapped_table(tmp_path / "table", {ROWS - 1: math.nan})
    diagnosis = opscope.diagnose(train_on(run, lambda step: LOOKUPS[name](table))).to_dict()
    assert share_touched(tmp_path / "table") < 0.1
    assert (diagnosis["findings"], diagnosis["partial"], diagnosis["warnings"]) == ([], True, [UNREAD])


def test_a_slice_reads_only_itself(run, tmp_path):
    table = mapped_table(tmp_path / "table")
    assert not opscope.diagnose(train_on(run, lambda step: table[1000 + step : 1032 + step])).findings
    assert share_touched(tmp_path / "table") < 0.1


def test_a_checkpoint_that_is_mapped_is_left_unread(run, tmp_path):
    torch.save(torch.ones(ROWS, WIDTH), tmp_path / "table")
    embedding = frozen_embedding(torch.load(tmp_path / "table", mmap=True))
    train_on(run, lambda step: embedding(PICKED))
    assert share_touched(tmp_path / "table") < 0.1


@pytest.mark.parametrize("name", LOOKUPS)
@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_a_bad_row_that_is_read_is_traced_to_the_table(run, tmp_path, name, number):
    table = mapped_table(tmp_path / "table", {1003: number})
    train_on(run, lambda step: LOOKUPS[name](table) if step == 1 else table[PICKED + 1])
    (finding,) = opscope.diagnose(run).to_dict()["findings"]
    cause = "bad_weights" if name == "embedding" else "bad_input"
    assert (finding["cause"], finding["phase"], finding["step"]) == (cause, "input", 1)
    assert (finding["tensor"]["shape"], finding["tensor"]["statistics"]) == ([ROWS, WIDTH], None)
    assert share_touched(tmp_path / "table") < 0.1


@pytest.mark.parametrize("name", WRITES)
def test_a_nan_is_followed_through_a_table_that_is_unread(run, tmp_path, name):
    table = mapped_table(tmp_path / "table")

    def batch_of(step):
        new, line = (torch.rand(32, WIDTH) - step).sqrt(), this_line()
        lines.append(line)
        WRITES[name](table, PICKED, new)
        return table[PICKED]

    lines = []
    (finding,) = opscope.diagnose(train_on(run, batch_of)).to_dict()["findings"]
    assert (finding["op"], finding["step"], line_in(finding["stack"], __file__)) == ("aten::sqrt", 1, lines[0])
    assert share_touched(tmp_path / "table") < 0.1


def test_a_bad_row_stays_the_tables_when_others_are_written(run, tmp_path):
    table = mapped_table(tmp_path / "table", {1003: math.nan})
    train_on(run, lambda step: table.index_fill_(0, PICKED + 1, 2.0)[PICKED])
    assert [finding["cause"] for finding in opscope.diagnose(run).to_dict()["findings"]] == ["bad_input"]


@pytest.mark.parametrize(("rows", "kinds"), [({5: 1.0}, []), ({1003: 1.0}, ["data"])])
def test_compare_goes_by_the_rows_that_were_read(tmp_path, rows, kinds):
    tables = mapped_table(tmp_path / "a"), mapped_table(tmp_path / "b", rows)
    runs = [train_on(tmp_path / f"run{i}", lambda step, table=table: table[PICKED]) for i, table in enumerate(tables)]
    comparison = opscope.compare(*runs).to_dict()
    assert [finding["kind"] for finding in comparison["findings"]] == kinds
    assert comparison["partial"]
    assert any(UNREAD in warning for warning in comparison["warnings"])


def test_compare_blames_other_tokens_on_the_data(tmp_path):
    def train(name, token):
        tokens = np.memmap(tmp_path / f"{name}.bin", np.int32, "w+", shape=(ROWS * WIDTH,))
        tokens[1003] = token
        table = torch.from_numpy(tokens)
        return train_on(tmp_path / name, lambda step: functional.one_hot(table[PICKED].long(), WIDTH).float())

    comparison = opscope.compare(train("a", 1), train("b", 2)).to_dict()
    assert [finding["kind"] for finding in comparison["findings"]] == ["data"]


def tables_in(run, op):
    return [one["inputs"][0]["statistics"] for one in recorded_ops(run, "--op", op)]


def test_an_array_in_memory_is_read_once(run, tmp_path):
    array = np.ones((ROWS, WIDTH), np.float32)
    table = torch.from_numpy(array)
    assert not opscope.diagnose(train_on(run, lambda step: table[PICKED])).to_dict()["partial"]
    again = train_on(tmp_path / "again", lambda step: torch.from_numpy(array)[PICKED])
    assert [statistics is not None for statistics in tables_in(again, "index")] == [True, False, False]


def test_a_part_of_a_large_result_is_always_read(run):
    train_on(run, lambda step: torch.rand(ROWS // 2, WIDTH)[1:][PICKED])
    assert all(tables_in(run, "index"))


@pytest.mark.parametrize("name", WRITES)
def test_a_written_table_has_the_statistics_of_all_its_rows(run, name):
    table = torch.randn(ROWS, WIDTH)
    expected = []

    def batch_of(step):
        # The extremes come and go.
        WRITES[name](table, PICKED + step // 2 * 50_000, torch.randn(32, WIDTH) * (100 if step == 0 else 1))
        numbers = table.numpy()
        expected.append([numbers.min(), numbers.max(), math.sqrt(np.square(numbers).sum(dtype=np.float64))])
        return table[PICKED]

    train_on(run, batch_of, steps=4)
    found = [[statistics[key] for key in ("min", "max", "l2")] for statistics in tables_in(run, "index")]
    np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_a_write_along_another_axis_is_not_taken_for_rows(run):
    table = torch.ones(ROWS, WIDTH)
    train_on(
        run,
        lambda step: table.index_add_(0, PICKED, torch.zeros(32, WIDTH)).index_fill_(1, torch.tensor([step]), 0.0)[
            PICKED
        ],
    )
    assert [statistics["zero"] for statistics in tables_in(run, "index")] == [ROWS, 2 * ROWS, 3 * ROWS]


def train_sparsely(run, table, make_optimizer, after_step=lambda step: None, scale_of=lambda step: 1.0):
    embedding = nn.Embedding.from_pretrained(table, freeze=False, sparse=True)
    optimizer = make_optimizer(embedding.parameters(), lr=0.01)
    with opscope.record(run), torch.sparse.check_sparse_tensor_invariants():
        for step in range(4):
            ((embedding(PICKED) - 1) * scale_of(step)).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
            after_step(step)
    return run


@pytest.mark.parametrize("make_optimizer", [torch.optim.SGD, torch.optim.SparseAdam, torch.optim.Adagrad])
def test_sparse_updates_read_a_parameter_only_in_the_first_step(run, tmp_path, make_optimizer):
    table = mapped_table(tmp_path / "table")
    mapping = np.memmap(tmp_path / "table", np.float32, "r+", shape=(ROWS, WIDTH))

    def spoil_far_rows(step):
        mapping[ROWS // 2 :] = math.nan

    diagnosis = opscope.diagnose(train_sparsely(run, table, make_optimizer, spoil_far_rows)).to_dict()
    assert (diagnosis["findings"], diagnosis["suspicions"], diagnosis["partial"]) == ([], [], False)
    statistics = tables_in(run, "embedding")
    assert [one["nan"] for one in statistics] == [0] * 4
    assert len({one["mean"] for one in statistics}) == 4


def test_sparse_updates_are_diagnosed_and_compared(tmp_path):
    def train(name, scale):
        table = torch.zeros(ROWS, WIDTH)
        return train_sparsely(
            tmp_path / name, table, torch.optim.SGD, scale_of=lambda step: scale if step == 2 else 1.0
        )

    healthy = train("healthy", 1.0)
    assert opscope.compare(healthy, train("same", 1.0)).to_dict()["verdict"] == "identical"
    assert [one["step"] for one in opscope.compare(healthy, train("other", 2.0)).to_dict()["findings"]] == [2]
    (finding,) = opscope.diagnose(train("spoilt", 1e30)).to_dict()["findings"]
    assert (finding["step"], finding["damage"]["parameters"]) == (2, 1)

"""Recordings that are too large to be read at once."""

import copy

import pytest
import torch
from torch import nn

import opscope

STEPS, LATE_STEP, WINDOW_BYTES = 60, 52, 80 << 20


def train(folder, first_step=0, checkpoint=None, late_slope=0.1):
    torch.manual_seed(0)
    model, batches = nn.Linear(8, 8), torch.randn(STEPS, 4, 8)
    optimizer, saved = torch.optim.Adam(model.parameters(), 1e-2), None
    if checkpoint:
        model.load_state_dict(checkpoint[0])
        optimizer.load_state_dict(checkpoint[1])
    with opscope.record(folder):
        for step in range(first_step, STEPS):
            if step == LATE_STEP:
                saved = copy.deepcopy((model.state_dict(), optimizer.state_dict()))
            x = batches[step]
            for _ in range(9000):
                x = x.sin()
            nn.functional.leaky_relu(model(x), late_slope if step >= LATE_STEP else 0.1).square().mean().backward()
            optimizer.step()
            optimizer.zero_grad()
    return saved


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long") / "reference"
    checkpoint = train(folder)
    assert sum(file.stat().st_size for file in folder.rglob("*")) > 1.3 * WINDOW_BYTES
    return folder, checkpoint


def test_a_fault_in_a_later_window_is_found_and_nothing_before_it(reference, tmp_path):
    train(tmp_path / "candidate", late_slope=0.2)
    (finding,) = opscope.compare(reference[0], tmp_path / "candidate").findings
    assert (finding.op, finding.step, finding.kind) == ("aten::leaky_relu", LATE_STEP, "argument")


def test_a_resume_is_found_in_a_later_window(reference, tmp_path):
    train(tmp_path / "candidate", LATE_STEP, reference[1])
    for runs, offset in (((reference[0], tmp_path / "candidate"), 1), ((tmp_path / "candidate", reference[0]), -1)):
        result = opscope.compare(*runs).to_dict()
        assert (result["verdict"], result["partial"]) == ("identical", False)
        assert (result["step_offset"], result["steps"]) == (offset * LATE_STEP, STEPS - LATE_STEP)

"""Watching waits for a device only before the update, and a replay finds the sample and the tensors there too."""

import math
from pathlib import Path

import torch
from device_support import model_and_batches, plain_loss, summaries, train
from safetensors.torch import load_file
from support import cli, strict_json, write_script

import opscope


def test_only_the_update_waits_and_the_state_is_kept_before_it(device, run, tmp_path):
    model, batches = model_and_batches(device.name, 5)
    batches[4, 0, 0] = math.nan
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with opscope.record(run, watch=True):
        for step, batch in enumerate(batches):
            before = model[0].weight.detach().cpu()
            optimizer.zero_grad()
            # The first step loads the kernels.
            with device.held_back() if step else torch.enable_grad():
                plain_loss(model, batch).backward()
            optimizer.step()
    assert torch.equal(load_file(run / "rank-0/kept-00000004.safetensors")["Sequential.0.weight"], before)
    with opscope.record(tmp_path / "cpu") as reference:
        train(*model_and_batches("cpu", 4))
    norms = [[step["gradient_norm"] for step in summaries(one)[:4]] for one in (run, reference)]
    torch.testing.assert_close(*norms, rtol=1e-3, atol=0)


PROGRAM = """
    import sys, torch
    from devices import open_device

    place = open_device(sys.argv[1]).name
    rows = torch.rand(40, 4) + 1
    rows[29] = -1
    model = torch.nn.Linear(4, 1).to(place)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    for x in torch.utils.data.DataLoader(rows, 4):
        optimizer.zero_grad()
        model(x.to(place).T.log().T).square().mean().backward()
        optimizer.step()
"""


def test_a_replay_has_the_sample_and_the_tensors(device, tmp_path):
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": str(Path(__file__).parent)}}
    cli("run", "--watch", "-o", "watched", write_script(tmp_path, PROGRAM), device.name, **options)
    (finding,) = strict_json(cli("replay", "watched", "--json", expect=1, **options).stdout)["findings"]
    assert (finding["op"], finding["tensor"]["device"], finding["samples"]) == ("aten::log", f"{device.name}:0", [29])
    assert "aten.log.default gives 4 NaN" in cli("reproduce", "watched-replay", cwd=tmp_path).stdout

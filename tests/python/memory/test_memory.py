"""`opscope memory` on real models, against the allocator's own figures."""

import collections
import contextlib
import functools

import numpy as np
import pytest
import torch
from memory_models import MODELS, profiled_peak, train
from support import cli, line_in, strict_json, this_line, write_script
from torch import nn

import opscope

KIB = 1024
WIDTH = 256
BATCH = 512
ACTIVATION = BATCH * WIDTH * 4
LAYER = (WIDTH + 1) * WIDTH * 4


def perceptron():
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh(), nn.Linear(WIDTH, WIDTH), nn.Tanh())
    return model, torch.optim.Adam(model.parameters())


def fit(model, optimizer, steps, after_step=lambda step, output: None, rows=lambda step: BATCH):
    for step in range(steps):
        output = model(torch.ones(rows(step), WIDTH))
        output.sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        after_step(step, output)


def device_of(run, **options):
    return opscope.memory(run, **options).to_dict()["devices"][0]


@pytest.mark.parametrize("name", MODELS)
def test_peak_is_the_allocators_and_a_dry_run_foretells_it(tmp_path, name):
    work = functools.partial(train, MODELS[name])
    with opscope.record(tmp_path / "real"):
        allocator_peak = profiled_peak(work)
    with opscope.record(tmp_path / "dry", dry_run=True):
        work()
    real, dry = opscope.memory(tmp_path / "real"), opscope.memory(tmp_path / "dry")
    assert real.peak_bytes == pytest.approx(allocator_peak, rel=0.001)
    assert dry.peak_bytes == pytest.approx(real.peak_bytes, rel=0.02)
    for category in ("parameters", "optimizer_state"):
        assert dry.categories[category] == real.categories[category] > 0
    assert real.findings == dry.findings == []


def test_peak_is_split_by_category_module_and_line(run):
    with opscope.record(run):
        model, optimizer = perceptron()
        fit(model, optimizer, 3)
    device = device_of(run)
    peak = device["peak"]
    assert (peak["step"], peak["phase"]) == (2, "backward")
    assert peak["categories"]["parameters"] == 2 * LAYER
    assert peak["categories"]["optimizer_state"] == 4 * LAYER
    assert peak["categories"]["gradients"] == LAYER
    assert peak["categories"]["activations"] == 2 * ACTIVATION
    assert peak["categories"]["other"] == ACTIVATION
    for parts in (peak["categories"].values(), *([row["bytes"] for row in peak[key]] for key in ("modules", "lines"))):
        assert sum(parts) == peak["bytes"]
    modules = {row["module"]: row["categories"] for row in peak["modules"]}
    assert (modules["2"]["parameters"], modules["2"]["gradients"]) == (LAYER, LAYER)
    assert modules["0"]["optimizer_state"] == 2 * LAYER
    assert peak["lines"][0]["frame"]["source"] == "output = model(torch.ones(rows(step), WIDTH))"
    assert peak["largest_tensors"][0]["shape"] == [BATCH, WIDTH]
    assert device["kept_for_backward"] == {"1": ACTIVATION, "3": ACTIVATION}
    assert opscope.vitals(run)["rank 0"]["Memory.peak_tensor_bytes.cpu"] == str(peak["bytes"])


def test_kept_for_backward_is_what_autograd_saves(run):
    saved = {}

    def note(tensor):
        if tensor.grad_fn is not None or not tensor.requires_grad:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    layer = nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
    data = torch.randn(8, 64, 64)
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        layer(data).sum().backward()
    for tensor in (data, *layer.parameters()):
        saved.pop(tensor.untyped_storage().data_ptr(), None)
    with opscope.record(run):
        layer(data).sum().backward()
    assert sum(device_of(run)["kept_for_backward"].values()) == sum(saved.values())


def test_what_is_older_than_the_recording_counts_from_its_start(tmp_path):
    with opscope.record(tmp_path / "whole"):
        model, optimizer = perceptron()
        fit(model, optimizer, 2)
    with opscope.record(tmp_path / "late"):
        fit(model, optimizer, 1)
    with opscope.record(tmp_path / "window", steps="2:4"):
        fit(*perceptron(), 5)
    expected = opscope.memory(tmp_path / "whole").categories
    assert opscope.memory(tmp_path / "late").categories == expected
    assert opscope.memory(tmp_path / "window").categories == expected
    assert [step["step"] for step in device_of(tmp_path / "window")["steps"]] == [2, 3]


def test_steps_after_dropped_ones_are_still_right(run):
    with opscope.record(run, max_size="300kB"):
        fit(*perceptron(), 60)
    memory = opscope.memory(run)
    steps = memory.to_dict()["devices"][0]["steps"]
    assert 4 < len(steps) < 50
    assert len({step["peak_bytes"] for step in steps[1:]}) == 1
    assert memory.findings == []
    assert "--max-size" in memory.warnings[0]
    assert opscope.memory(run, steps=59).categories == memory.categories


def test_large_blocks_and_numpys_keep_their_category(run):
    with opscope.record(run):
        weight = nn.Parameter(torch.zeros(5 << 20))
        product = weight * torch.from_numpy(np.ones(5 << 20, np.float32))
        product.sum().backward()
    categories = opscope.memory(run).categories
    assert [categories[name] for name in ("parameters", "gradients", "other")] == [20 << 20] * 3


def test_leak_is_blamed_on_the_line_that_made_the_tensors(run):
    kept = []
    with opscope.record(run):
        line = this_line() + 1
        fit(*perceptron(), 8, lambda step, output: kept.append(output.detach().softmax(1)))
    (leak,) = strict_json(cli("memory", run, "--json", expect=1).stdout)["findings"]
    assert (leak["kind"], leak["op"], leak["bytes_per_step"]) == ("leak", "aten::_softmax", ACTIVATION)
    assert line_in(leak["stack"], __file__) == line
    assert cli("memory", run, expect=1).stdout.startswith("Leak: 512 KiB more each step from step 1 to 7")


def test_leak_is_blamed_on_the_op_of_its_line_that_made_most_of_it(run):
    kept = []
    with opscope.record(run):
        fit(*perceptron(), 8, lambda step, output: kept.append((output.detach().exp(), output.detach().sum())))
    (leak,) = opscope.memory(run).findings
    assert leak.op == "aten::exp"


def grow_by_concatenation(model, state, step, output):
    state["all"] = torch.cat([state.get("all", output.detach()), output.detach()])


def evaluate_with_gradients(model, state, step, output):
    state["total"] = state.get("total", 0) + model(torch.ones(BATCH, WIDTH)).sum()


def keep_every_third(model, state, step, output):
    if step % 3 == 0:
        state[step] = output.detach() * 2


def keep_numpys(model, state, step, output):
    state[step] = torch.from_numpy(np.ones(4 * KIB))


@pytest.mark.parametrize("habit", [grow_by_concatenation, evaluate_with_gradients, keep_every_third, keep_numpys])
def test_other_leaks(run, habit):
    with opscope.record(run):
        model, optimizer = perceptron()
        fit(model, optimizer, 16, functools.partial(habit, model, {}))
    findings = opscope.memory(run).findings
    assert findings
    assert all(habit.__name__ in [frame.function for frame in leak.stack] for leak in findings)


def test_bounded_growth_is_no_leak(run):
    window, epoch, losses = collections.deque(maxlen=8), [], []

    def keep(step, output):
        window.append(output.detach() * 2)
        epoch.append(output.detach() * 3)
        losses.append(output.detach().sum())
        if step % 7 == 6:
            epoch.clear()

    with opscope.record(run):
        fit(*perceptron(), 20, keep, rows=lambda step: 64 + 8 * step)
    assert opscope.memory(run).findings == []


def test_a_cache_that_grows_in_generation_is_no_leak(run):
    model, cache = nn.Linear(WIDTH, WIDTH), torch.zeros(4, WIDTH)
    with opscope.record(run), torch.no_grad():
        for _ in range(12):
            cache = torch.cat([cache, model(cache[-4:])])
            opscope.step()
    steps = device_of(run)["steps"]
    assert steps[-1]["start_bytes"] > steps[1]["start_bytes"]
    assert opscope.memory(run).findings == []


def test_out_of_memory_shows_what_was_alive(run):
    with pytest.raises(RuntimeError, match="allocate"), opscope.record(run):
        model, _ = perceptron()
        line = this_line() + 1
        model(torch.ones(BATCH, WIDTH)).expand(1 << 30, BATCH, WIDTH).exp()
    report = strict_json(cli("memory", run, "--json", expect=1).stdout)
    (finding,) = report["findings"]
    assert (finding["kind"], finding["op"]) == ("out_of_memory", "aten::exp")
    assert finding["requested_bytes"] == ACTIVATION << 30
    assert line_in(finding["stack"], __file__) == line
    alive = report["devices"][0]["out_of_memory"]["categories"]
    assert (alive["parameters"], alive["activations"], alive["other"]) == (2 * LAYER, 2 * ACTIVATION, ACTIVATION)
    assert "It asked for 512 TiB with 2 MiB alive" in cli("memory", run, expect=1).stdout


def test_a_refusal_that_its_op_gets_over_is_no_finding(run):
    @torch.library.custom_op("memory_test::with_any_workspace", mutates_args=())
    def with_any_workspace(tensor: torch.Tensor) -> torch.Tensor:
        with contextlib.suppress(RuntimeError):
            torch.UntypedStorage(1 << 50)
        return tensor.neg()

    with opscope.record(run):
        with_any_workspace(torch.ones(WIDTH))
    assert opscope.memory(run).findings == []


def test_timeline_has_counters_ops_and_the_peak(run, tmp_path):
    with opscope.record(run):
        fit(*perceptron(), 3)
    text = cli("memory", run, "-o", tmp_path / "timeline.json").stdout
    assert all(heading in text for heading in ("Peak on cpu", "By category", "By module", "By line"))
    events = strict_json((tmp_path / "timeline.json").read_text())["traceEvents"]
    totals = [event for event in events if event["name"] == "total"]
    assert max(event["args"]["bytes"] for event in totals) == opscope.memory(run).peak_bytes
    assert [event["ts"] for event in totals] == sorted(event["ts"] for event in totals)
    assert {"step 0", "step 2", "aten::tanh", "activations", "peak"} <= {event["name"] for event in events}


def test_bad_requests_name_their_cause(run, tmp_path):
    with opscope.record(run):
        fit(*perceptron(), 1)
    assert "no allocation of steps 5:" in cli("memory", run, "--steps", "5:", expect=2).stderr
    assert "a .json file" in cli("memory", run, "-o", tmp_path / "timeline.svg", expect=2).stderr
    assert "cannot write" in cli("memory", run, "-o", tmp_path / "none" / "timeline.json", expect=2).stderr
    assert "holds no recording" in cli("memory", tmp_path, expect=2).stderr


def test_meta_tensors_are_sized_without_any_option(tmp_path):
    for device in ("cpu", "meta"):
        with opscope.record(tmp_path / device), torch.device(device):
            model, _ = perceptron()
            fit(model, torch.optim.SGD(model.parameters(), momentum=0.9), 2)
    assert device_of(tmp_path / "meta")["dry_run"]
    assert opscope.memory(tmp_path / "meta").categories == opscope.memory(tmp_path / "cpu").categories


@pytest.mark.parametrize("freed", ["the_largest", "the_last_used", "most"])
def test_a_release_is_seen_among_thousands_of_storages_that_report_nothing(freed, run):
    def made(count, size):
        return [torch.empty(size, dtype=torch.uint8, device="meta") for _ in range(count)]

    with opscope.record(run):
        kept = made(2000, 100 * KIB)
        groups = {
            "the_largest": made(1, 100_000 * KIB),
            "the_last_used": made(5, 90 * KIB),
            "most": made(4000, 25 * KIB),
        }
        kept += made(2000, 100 * KIB)
        sizes = {name: sum(tensor.nbytes for tensor in group) for name, group in groups.items()}
        for index in range(5):
            groups["the_last_used"][index].zero_()
        del groups[freed]
        kept += made(1, sizes[freed])
    assert opscope.memory(run).peak_bytes == 4000 * 100 * KIB + sum(sizes.values())


def test_dry_run_leaves_real_weights_alone(run):
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH), nn.Linear(WIDTH, 1))
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    with opscope.record(run, dry_run=True):
        fit(model, torch.optim.AdamW(model.parameters()), 2, rows=lambda step: 1 << 26)
    assert opscope.memory(run).peak_bytes >= 2 * (WIDTH * 4 << 26)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert type(torch.ones(4)) is torch.Tensor


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU to ask for")
def test_dry_run_that_asks_for_a_missing_gpu_is_refused_and_its_peak_doubted(run):
    with pytest.raises(opscope.Error, match="only on a machine that has it"), opscope.record(run, dry_run=True):
        nn.Linear(WIDTH, WIDTH).cuda()
    assert "the real peak may be higher" in opscope.memory(run).to_dict()["warnings"][0]


def test_dry_run_names_the_op_that_needs_values(run):
    with pytest.raises(opscope.Error, match=r"cannot size aten\.nonzero"), opscope.record(run, dry_run=True):
        torch.randn(100).nonzero()


def test_dry_run_of_an_unmodified_script(run, tmp_path):
    script = write_script(
        tmp_path,
        """
        import torch
        from torch import nn
        from torch.utils.data import DataLoader, TensorDataset

        layer = nn.TransformerEncoderLayer(16384, 64, 65536, batch_first=True)
        model = nn.Sequential(nn.Embedding(1000, 16384), nn.TransformerEncoder(layer, 2)).to(torch.bfloat16)
        del layer
        optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler("cpu", enabled=False)
        for (tokens,) in DataLoader(TensorDataset(torch.randint(1000, (640, 32))), batch_size=4, shuffle=True):
            loss = model(tokens).float().square().mean()
            assert torch.isfinite(loss) and not loss.isnan().any()
            print(f"{loss:.1f} {loss.item()}")
            torch.save(model.state_dict(), "checkpoint.pt")
            scaler.scale(loss).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            optimizer.zero_grad()
        """,
    )
    done = cli("run", "--dry-run", "-o", run, script, cwd=tmp_path)
    assert done.stdout == "1.0 1.0\n" * 3
    assert "Peak in a dry run: " in done.stderr
    assert not (tmp_path / "checkpoint.pt").exists()
    layer_parameters = 12 * 16384**2 + 13 * 16384
    categories = opscope.memory(run).categories
    assert categories["parameters"] == 2 * (2 * layer_parameters + 1000 * 16384)
    assert categories["optimizer_state"] == 2 * categories["parameters"]

"""Digests under side streams, captures, a device that is far behind and one that fails."""

import os
import time
from pathlib import Path

import pytest
import torch
from device_support import maxima, model_and_batches, plain_loss, summaries, train
from support import cli, write_script

import opscope


def gradient_norm(model):
    return torch.nn.utils.get_total_norm([parameter.grad for parameter in model.parameters()]).item()


def test_gradients_are_digested_on_the_stream_that_writes_them(device, run):
    model, batches = model_and_batches(device.name)
    with opscope.record(run), device.stream():
        train(model, batches[:1])
        # The default stream is free, so a digest there would come before the gradient.
        with device.held_back():
            train(model, batches[1:2])
            time.sleep(0.3)
        norm = gradient_norm(model)
    assert summaries(run)[1]["gradient_norm"] == pytest.approx(norm, rel=1e-4)


def test_a_tensor_is_digested_on_its_own_devices_stream(device, run):
    if torch.accelerator.device_count() < 2:
        pytest.skip("needs two devices")
    model, batches = model_and_batches(f"{device.name}:1")
    with opscope.record(run), device.stream(1), torch.accelerator.device_index(0):
        train(model, batches)
        assert torch.accelerator.current_device_index() == 0
        norm = gradient_norm(model)
    assert summaries(run)[-1]["gradient_norm"] == pytest.approx(norm, rel=1e-4)
    assert not opscope.diagnose(run).warnings


def test_one_stream_does_not_hold_back_the_digests_of_another(device, run):
    ones = torch.ones(10, device=device.name)
    main, side = torch.accelerator.current_stream(), device.stream()
    with opscope.record(run), side:
        ones.add(1).mul(0).neg()
        with device.held_back(seconds=4):
            ones.neg()
            opscope.step()
            with main:
                for _ in range(300):
                    ones.add(1)
                main.synchronize()
                for _ in range(40):
                    ones.view(2, 5)
            assert maxima(run, "add")[1:100] == [2] * 99


def test_digests_arrive_in_inference_without_steps(device, run):
    ones = torch.ones(10, device=device.name)
    with opscope.record(run):
        with torch.inference_mode():
            ones.add(1)
        for _ in range(50):
            time.sleep(0.05)
            for _ in range(40):
                ones.view(2, 5)
            if maxima(run, "add") == [2]:
                break
        assert maxima(run, "add") == [2]
        ones.add(2)
    assert maxima(run, "add") == [2, 3]


@pytest.fixture
def capturing_device(device):
    if device is not None and not device.shows_captures:
        pytest.skip("this torch cannot tell that the device is capturing")
    return device


def test_a_capture_on_the_stream_of_its_warm_up_is_undisturbed(capturing_device, run):
    device = capturing_device
    ones, stream = torch.ones(100, device=device.name), device.stream()
    with opscope.record(run):
        with stream:
            ones.add(1).mul(0)
            # So these digests have been sent, and are first looked at during the capture.
            with device.held_back(seconds=1):
                ones.add(2)
                opscope.step()
        with device.capture(stream) as graph:
            total = sum(ones * factor for factor in range(40))
        torch.empty(1 << 16).pin_memory()
        with stream:
            graph.replay()
            total.neg()
            opscope.step()
    stream.synchronize()
    assert (total[0].item(), maxima(run, "add")[:2], maxima(run, "neg")) == (780, [2, 3], [-780])


def test_a_captured_backward_pass_has_no_digests_of_unwritten_gradients(capturing_device, run):
    device = capturing_device
    model, batches = model_and_batches(device.name)
    stream = device.stream()
    with opscope.record(run):
        with stream:
            train(model, batches)
            model.zero_grad()
        with device.capture(stream) as graph:
            plain_loss(model, batches[0]).backward()
            opscope.step()
        graph.replay()
        norm = gradient_norm(model)
    assert summaries(run)[-1]["gradient_norm"] is None
    assert opscope.diagnose(run).findings == []
    model.zero_grad()
    plain_loss(model, batches[0]).backward()
    assert norm == pytest.approx(gradient_norm(model), rel=1e-5)


def step_files(run):
    return len(list(run.glob("*/steps-*")))


def test_a_device_that_is_late_at_the_end_of_a_file_loses_no_digest(device, run):
    ones, filler = torch.ones(10, device=device.name), torch.ones(1)
    model, batches = model_and_batches(device.name, 2)
    with opscope.record(run, max_size="1MiB"):
        train(model, batches[:1])
        ones.add(1)
        with device.held_back(seconds=10):
            train(model, batches[1:])
            ones.add(2)
            while step_files(run) < 2:
                for _ in range(200):
                    filler.neg()
                opscope.step()
    assert maxima(run, "aten::add.Tensor") == [2, 3]
    assert summaries(run)[1]["gradient_norm"] == pytest.approx(gradient_norm(model), rel=1e-4)
    assert not opscope.diagnose(run).warnings


def test_a_device_that_never_answers_does_not_hang_the_job_and_the_verdict_says_so(device, run):
    model, batches = model_and_batches(device.name)
    with opscope.record(run.with_name("warm-up")):
        train(model, batches)
    with device.held_back(seconds=10), opscope.record(run):
        train(model, batches)
    diagnosis = opscope.diagnose(run)
    assert f"on {device.name}:0" in " ".join(diagnosis.warnings)
    cli("diagnose", run, expect=2)

    # What was left behind is not taken for the next recording's.
    with opscope.record(run.with_name("next")):
        torch.full((3,), 7.0, device=device.name)
    assert maxima(run.with_name("next"), "full") == [7]
    assert f"{device.name}:0 did not answer" in " ".join(diagnosis.warnings)
    assert len(summaries(run)) == 3


def test_a_device_side_assert_is_named_as_the_reason_for_missing_statistics(device, run, tmp_path):
    script = write_script(
        tmp_path,
        """
        import contextlib, sys, torch, devices

        device = devices.open_device(sys.argv[1])
        ones = torch.ones(10, device=device.name)
        later = ones.exp()[2:]
        device.fail()
        with contextlib.suppress(RuntimeError):
            torch.accelerator.synchronize()
        later.add_(1)
        """,
    )
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    done = cli("run", "-o", run, script, device.name, expect=1, env={"PYTHONPATH": path})
    (warning,) = [line for line in done.stderr.splitlines() if line.startswith("opscope") and "statistics" in line]
    assert f"{device.name}:0 has failed" in warning and "device-side assert" in warning
    assert "slow way" not in done.stderr
    assert f"on {device.name}:0" in " ".join(opscope.diagnose(run).warnings)

"""What has no statistics, was not recorded or has crashed gets no all-clear."""

import signal
import subprocess

import pytest
import torch
from safety_support import MLP, answer, line_with, record
from support import OPSCOPE, cli, line_in, torchrun, write_script
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._pytree import tree_map_only
from warm import warm_python

import opscope


class Boxed(torch.Tensor):
    """Unlike TwoTensor, it does not say which of its attributes hold its values."""

    def __new__(cls, inner):
        tensor = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        tensor.inner = inner
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(Boxed, lambda tensor: tensor.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, Boxed, op(*args, **kwargs))


@pytest.mark.parametrize("wrap", [lambda x: TwoTensor(x, x.abs()), Boxed], ids=["flattened", "opaque"])
@pytest.mark.parametrize("start", [1.0, -1.0])
def test_a_subclass_is_checked_by_its_inner_tensors(wrap, start, run):
    with opscope.record(run):
        weight = nn.Parameter(wrap(torch.full((4,), start)))
        optimizer = torch.optim.SGD([weight], 0.1)
        weight.sqrt().sum().backward()
        optimizer.step()
    diagnosis = opscope.diagnose(run)
    assert [finding.op for finding in diagnosis.findings] == ([] if start > 0 else ["aten::sqrt"]), diagnosis
    assert not diagnosis.warnings


def test_a_subclass_gradient_that_no_optimizer_shows_gets_no_verdict(run):
    with opscope.record(run):
        TwoTensor(torch.zeros(4), torch.zeros(4)).requires_grad_().sqrt().sum().backward()
    assert answer("diagnose", run, expect=2)["verdict"] == "inconclusive"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr, torch.Tensor.clone])
def test_an_update_that_makes_a_parameter_infinite_is_found(layout, run):
    with opscope.record(run):
        weight = nn.Parameter(layout(torch.ones(3, 3)))
        weight.grad = layout(torch.ones(3, 3))
        torch.optim.SGD([weight], float("inf")).step()
    (finding,) = opscope.diagnose(run).findings
    assert (finding.phase, finding.cause, finding.details["tensor"]["shape"]) == (
        "optimizer",
        "infinite_argument",
        [3, 3],
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_a_nan_in_a_nested_output_is_found(layout, run):
    model = nn.Linear(4, 4)
    rows = [torch.ones(2, 4), torch.full((3, 4), torch.nan)]
    with opscope.record(run), torch.no_grad():
        model(torch.nested.nested_tensor(rows, layout=layout))
    assert [finding.kind for finding in opscope.diagnose(run).findings] == ["nan"]


def on_meta():
    nn.Linear(4, 4, device="meta")(torch.ones(2, 4, device="meta")).sum().backward()


def on_mkldnn():
    with torch.no_grad():
        nn.ReLU()(torch.ones(2, 4).to_mkldnn())


@pytest.mark.parametrize(
    ("program", "options"),
    [(on_meta, {}), (on_mkldnn, {}), (lambda: nn.Linear(4, 4)(torch.ones(4)).sum().backward(), {"dry_run": True})],
)
def test_results_without_statistics_get_no_verdict(program, options, run):
    with opscope.record(run, **options):
        program()
    assert cli("diagnose", run, expect=2).stdout.startswith("No verdict")
    assert "statistics" in cli("precision", run, expect=2).stderr
    assert "No verdict" in str(opscope.report(run))


def test_a_tensor_without_statistics_on_the_way_narrows_the_verdict(run):
    with opscope.record(run):
        nn.Linear(4, 4)(torch.ones(2, 4).to_mkldnn().to_dense()).sum().backward()
    text = cli("diagnose", run).stdout
    assert text.startswith("No harmful NaN or Inf in what could be checked")
    assert "1 tensor of the kind 'opaque' has no statistics" in text
    assert answer("precision", run, expect=0)["partial"]


@pytest.mark.parametrize("runs_it", [False, True])
def test_a_skeleton_on_meta_is_neither_a_dry_run_nor_a_blind_spot(runs_it, run):
    with opscope.record(run):
        model = nn.Linear(512, 512, bias=False, device="meta")
        model.load_state_dict({"weight": torch.ones(512, 512, dtype=torch.bfloat16)}, assign=True)
        if runs_it:
            model(torch.ones(512, dtype=torch.bfloat16))
    memory = opscope.memory(run)
    assert memory.text().startswith("Peak on cpu")
    assert 512 * 512 * 2 <= memory.peak_bytes < 512 * 512 * 4
    assert not opscope.diagnose(run).to_dict()["partial"]


@pytest.mark.parametrize("recording", [{"steps": ":2"}, {"steps": "4:"}, {"steps": "50:"}, {"ops": "addmm"}], ids=str)
def test_a_nan_loss_is_a_finding_wherever_it_is(recording, trained):
    (finding,) = answer("diagnose", trained(recording, nan=3), expect=1)["findings"]
    assert (finding["kind"], finding["step"], finding["cause"]) == ("nan", 3, "not_recorded")


def test_a_nan_that_only_the_program_can_judge_narrows_the_verdict(run):
    with opscope.record(run):
        nn.Linear(4, 4)(torch.ones(4)).sum().backward()
        torch.ones(0).mean().item()
    details = answer("diagnose", run, expect=0)
    assert (details["partial"], [entry["reason"] for entry in details["harmless"]]) == (True, ["unfollowed"])


def test_two_sources_of_one_nan_are_both_named(run):
    with opscope.record(run):
        weight = nn.Parameter(-torch.ones(4))
        first = weight.sqrt()
        second = weight.log()
        torch.cat([first, second])[4:].sum().backward()
    (finding,) = opscope.diagnose(run).findings
    assert {finding.op, finding.details["rival"]["op"]} == {"aten::sqrt", "aten::log"}


@pytest.mark.parametrize("recording", [{}, {"steps": ":1"}], ids=str)
def test_an_exception_is_told_with_its_line(recording, trained):
    run = trained(recording, crash=2)
    (finding,) = answer("diagnose", run, expect=1)["findings"]
    assert (finding["kind"], finding["cause"], finding["step"]) == ("crash", "exception", 2)
    assert line_in(finding["stack"], MLP) == line_with(MLP, "the data ran out")
    assert cli("diagnose", run, expect=1).stdout.startswith("The program raised RuntimeError in step 2\n")


@pytest.mark.parametrize(
    ("arguments", "status", "headline"),
    [
        (["exit=2"], 3, "The program exited with status 3 in step 2"),
        (["signal=2", f"number={signal.SIGSEGV}"], 128 + signal.SIGSEGV, "The program was ended by SIGSEGV in step 2"),
        (["signal=2", f"number={signal.SIGKILL}"], 128 + signal.SIGKILL, "The program died in step 2"),
    ],
)
def test_a_death_without_an_exception_is_told_also_below_a_launcher(arguments, status, headline, run, python):
    record(run, "--", "bash", "-c", 'ulimit -c 0; "$@"; exit $?', "bash", python, MLP, *arguments, expect=status)
    text = cli("diagnose", run, expect=1).stdout
    assert text.startswith(f"{headline}\n\nIts last recorded op was at:")
    assert f"mlp.py:{line_with(MLP, 'optimizer.step()')}" in text


@pytest.mark.parametrize("under_run", [True, False])
@pytest.mark.parametrize(
    ("ending", "kinds"),
    [
        ("os._exit(0)", []),
        ("os.execlp('true', 'true')", []),
        ("with contextlib.suppress(OSError): os.execv('/missing', ['missing'])", ["crash"]),
    ],
)
def test_leaving_without_a_shutdown_is_no_crash(ending, kinds, under_run, run, tmp_path):
    source = f"""
        import contextlib, os, opscope, torch
        with {"contextlib.nullcontext()" if under_run else f"opscope.record('{run}')"}:
            torch.ones(2)
            {ending}
            os.kill(os.getpid(), 9)
    """
    command = ["bash", "-c", '"$@"; true', "bash", warm_python(), write_script(tmp_path, source)]
    subprocess.run([OPSCOPE, "run", "-o", run, "--", *command] if under_run else command, check=True)
    assert [finding.kind for finding in opscope.diagnose(run).findings] == kinds


def test_ctrl_c_is_no_crash_and_no_plain_all_clear(run):
    with pytest.raises(KeyboardInterrupt), opscope.record(run):
        torch.ones(2) + 1
        raise KeyboardInterrupt
    text = cli("diagnose", run).stdout
    assert "in what could be checked" in text.splitlines()[0]
    assert "KeyboardInterrupt" in text


def test_of_several_ranks_the_one_that_crashed_first_is_named(run, tmp_path):
    source = """
        import os, time, torch
        torch.ones(2) + 1
        if os.environ["RANK"] == "0":
            os._exit(0)
        time.sleep(2)
        raise ValueError("only here")
    """
    record(run, "--", *torchrun(2, write_script(tmp_path, source), warm=True), expect=1)
    (finding,) = answer("diagnose", run, expect=1)["findings"]
    assert (finding["rank"], finding["explanation"]) == (1, "It raised ValueError: only here")


@pytest.mark.parametrize(
    ("options", "call", "reason"),
    [
        (["--steps", "0"], "dist.barrier()", "not all steps"),
        ([], "(dist.recv if rank else dist.send)(x, 1 - rank)", "sends and"),
        ([], "ops.wait_tensor((ops.irecv if rank else ops.isend)(x, 1 - rank, 0, group))", "sends and"),
        ([], "ops.wait_tensors(ops.batch_p2p_ops([direction], [1 - rank], [0], [x], group))", "sends and"),
    ],
)
def test_a_hang_that_cannot_be_looked_for_narrows_the_verdict(options, call, reason, run, tmp_path):
    source = f"""
        import os, signal, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        rank, group, ops = dist.get_rank(), dist.group.WORLD.group_name, torch.ops._c10d_functional
        x, direction = torch.ones(1), "irecv" if rank else "isend"
        {call}
        dist.barrier()
        os.kill(os.getpid(), signal.SIGTERM)
    """
    record(run, *options, "--", *torchrun(2, write_script(tmp_path, source), warm=True), expect=1)
    details = answer("diagnose", run, expect=0)
    assert details["partial"]
    assert any(f"kept the others waiting cannot be told, since {reason}" in note for note in details["warnings"])

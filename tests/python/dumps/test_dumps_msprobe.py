import math

import pytest
from dumps_support import Compared, tensor, write_dump
from support import cli, recorded_ops, strict_json

FRAMES = [
    "File /env/site-packages/msprobe/hook.py, line 61, in wrapper, \n return op(*args)",
    "File /work/net.py, line 12, in forward, \n y = F.gelu(x, NaN)",
]
MODULE = "Module.layers.0.mlp.Mlp.forward.0"


def write_step(folder, output=None, approximate="none", grouped=True):
    output = output or tensor()
    options = {"approximate": {"type": "str", "value": approximate}, "out": None}
    data = {
        "Torch.empty.0.forward": {"input_args": [], "output": [tensor(math.nan, math.nan)]},
        "Functional.gelu.0.forward": {"input_args": [tensor(3, -3)], "input_kwargs": options, "output": [output]},
        MODULE: {"input_args": [[tensor(None, None)]], "parameters": {"weight": tensor()}, "output": [output]},
        "Tensor.sum.0.forward": {"input_args": [output], "output": [tensor(output["Max"], output["Max"], shape=[])]},
        "Functional.gelu.0.backward": {"input": [tensor(), None], "output": [tensor()]},
        "Module.layers.0.mlp.Mlp.parameters_grad.0": {"weight": [tensor()]},
        "Tensor.add_.0.forward": {"input_args": [tensor(), {"type": "float", "value": -0.1}], "output": [tensor()]},
    }
    stack = {"0": [["Functional.gelu.0.forward"], FRAMES]} if grouped else {"Functional.gelu.0.forward": FRAMES}
    construct = {"Functional.gelu.0.forward": [MODULE, 0], MODULE: None, "Tensor.add_.0.forward": "optimizer"}
    write_dump(folder, data, stack=stack, construct=construct)


@pytest.mark.parametrize("grouped", [True, False])
def test_entries_become_ops_in_their_places(grouped, tmp_path):
    write_step(tmp_path / "step3/rank2", grouped=grouped)
    _, gelu, module, _, backward, gradients, update = recorded_ops(tmp_path)
    assert (gelu["op"], gelu["rank"], gelu["step"], gelu["module"]) == ("Functional::gelu", 2, 3, "layers.0.mlp")
    assert gelu["stack"][1] == {
        "file": "/work/net.py",
        "line": 12,
        "function": "forward",
        "source": "y = F.gelu(x, NaN)",
    }
    assert gelu["arguments"] == {"approximate": "none"}
    assert [gelu["inputs"][0]["statistics"][key] for key in ("count", "max", "l2")] == [64, 3, 4]
    assert [(each["name"], each["statistics"] is None) for each in module["inputs"]] == [
        (None, True),
        ("weight", False),
    ]
    assert (backward["phase"], backward["stack"]) == ("backward", gelu["stack"])
    assert (gradients["phase"], gradients["outputs"][0]["name"]) == ("backward", "weight")
    assert (update["phase"], update["arguments"]) == ("optimizer", {"args[1]": -0.1})
    for inner in ("step3", "step3/rank2", "step3/rank2/dump.json"):
        assert recorded_ops(tmp_path / inner)[1] == gelu


def test_a_bare_nan_is_read_and_traced_to_its_line(tmp_path):
    write_step(tmp_path / "step2/proc77")
    write_step(tmp_path / "step10/proc77", tensor(math.nan, math.nan, norm=math.inf))
    [finding] = strict_json(cli("diagnose", tmp_path, "--json", expect=1).stdout)["findings"]
    assert (finding["op"], finding["step"], finding["damage"]["kind"]) == ("Functional::gelu", 10, "loss")
    assert "net.py:12" in cli("diagnose", tmp_path, expect=1).stdout
    assert "no counts of zeros" in " ".join(cli("diagnose", tmp_path, "--steps", "2").stdout.split())


def test_a_cut_file_gives_what_came_before_the_cut(tmp_path):
    write_step(tmp_path / "step0/rank0")
    file = tmp_path / "step0/rank0/dump.json"
    file.write_text(file.read_text().partition('"Tensor.sum')[0])
    done = cli("show", tmp_path, "--json")
    assert len(strict_json(done.stdout)["ops"]) == 3
    assert f"is damaged at or after {MODULE}" in done.stderr


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (7, "is not an object"),
        ({"output": [tensor(shape=[-1])]}, "impossible shape [-1]"),
        ({"output": [tensor(shape="wide")]}, "must be array"),
        ({"output": [tensor(shape=[8e107])]}, "impossible shape [8e+107]"),
        ({"output": [tensor(shape=[2.5])]}, "impossible shape [2.5]"),
    ],
)
def test_a_wrong_entry_is_an_error(entry, message, tmp_path):
    write_dump(tmp_path / "rank0", {"Torch.cos.0.forward": entry})
    assert message in cli("show", tmp_path, expect=2).stderr


def test_a_shape_may_be_written_in_other_ways(tmp_path):
    write_dump(tmp_path / "rank0", {"Torch.cos.0.forward": {"output": [tensor(shape=[4.0, "16"])]}})
    assert recorded_ops(tmp_path)[0]["outputs"][0]["shape"] == [4, 16]


def test_a_comparison_names_the_argument_that_differs(tmp_path):
    write_step(tmp_path / "a/step0/rank0")
    write_step(tmp_path / "b/step0/rank0", tensor(norm=5.0), approximate="tanh")
    compared = Compared(tmp_path / "a", tmp_path / "b", tmp_path)
    [row] = compared.findings
    assert (row["op"], row["module"], row["source line"]) == ("Functional::gelu", "layers.0.mlp", "/work/net.py:12")
    assert (row["ref norm"], row["cand norm"], row["cand zeros"]) == (4, 5, None)
    assert "approximate: none in the reference; tanh in the candidate" in compared.summary
    assert Compared(tmp_path / "a", tmp_path / "a", tmp_path).agrees

"""A recording of format version 1 opens whole."""

import pytest
from support import REPOSITORY, cli, recorded_ops, strict_json

import opscope

FIXTURE = REPOSITORY / "tests" / "fixtures" / "format-1"


def test_format_1_is_read_whole():
    diagnosis = opscope.diagnose(FIXTURE)
    (finding,) = diagnosis.findings
    assert (finding.cause, finding.step, finding.stack[0].line) == ("singular_gradient", 1, 11)
    assert finding.stack[0].source == "distance.sqrt().sum().backward()"
    assert (diagnosis.warnings, diagnosis.to_dict()["ops"]) == ([], 56)

    (product,) = recorded_ops(FIXTURE, "--op", "addmm", "--steps", 0)
    assert [tensor["name"] for tensor in product["inputs"]] == ["bias", None, "weight"]
    assert product["inputs"][1]["statistics"]["l2"] == pytest.approx(12**0.5)
    assert opscope.vitals(FIXTURE)["rank 0"]["Optimizer.lr"] == "0.1"
    assert opscope.memory(FIXTURE).categories["parameters"] == 24
    assert [step["loss"] > 0 for step in strict_json(cli("show", FIXTURE, "--summary", "--json").stdout)["steps"]] == [
        True,
        False,
    ]
    first = strict_json(cli("show", FIXTURE, "--summary", "--json").stdout)["steps"][0]
    assert (first["learning_rates"], first["update_norm"]) == ([], None)
    assert "SqrtBackward0" in cli("graph", FIXTURE, "--backward").stdout
    assert opscope.compare(FIXTURE, FIXTURE).verdict == "identical"

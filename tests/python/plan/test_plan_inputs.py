"""Files as people write them read the same, or get a message with file, line and cause."""

import json

import pytest

import opscope
from opscope import Error

PIPELINE = {"stages": 4, "micro_batches": 8, "memory": 56000}


@pytest.fixture
def on_hardware(tmp_path):
    def estimate(constant, base="h100"):
        (tmp_path / "ours.yaml").write_text(f"base: {base}\nconstants:\n  {constant}\n")
        result = opscope.estimate("llama-3.1-8b", gpus=32, hardware=str(tmp_path / "ours.yaml"))
        return str(result).replace(base, "")

    return estimate


@pytest.mark.parametrize(
    ("name", "plain", "spellings"),
    [
        ("device_memory", 40 * 2**30, ["40GB", "40 GiB", "40 gb", "40G", "40Gi", "2 * 20GiB"]),
        ("network_bandwidth", 5e9, ["5GB/s", "5 GB/s", "40 Gb/s", "40Gbps", "40000 Mbit/s", "40e9 / 8"]),
    ],
)
def test_units_read_the_same(on_hardware, name, plain, spellings):
    expected = on_hardware(f"{name}: {plain}")
    assert expected != on_hardware(f"{name}: {2 * plain}")
    for spelling in spellings:
        assert on_hardware(f"{name}: {spelling}") == expected, spelling


@pytest.mark.parametrize(
    ("constant", "cause"),
    [
        ("device_memory: 80", "no device has only 80 bytes; write it like 80 GiB"),
        ("network_bandwidth: 0", "no device has only 0 bytes a second; write it like 50 GB/s"),
        ("network_bandwidth: 50 gb/s", "write GB/s for bytes or Gb/s for bits"),
        ("peak_flops: 989", "write it like 989e12"),
        ("matmul_efficiency: 71", "up to 1"),
    ],
)
def test_an_impossible_constant_is_refused_at_its_line(on_hardware, constant, cause):
    with pytest.raises(Error, match=rf"ours.yaml:3: constants.{constant.split(':')[0]}: .*{cause}"):
        on_hardware(constant)


def test_a_base_has_any_case_and_a_line(on_hardware):
    assert on_hardware("node_gpus: 8", base="H100") == on_hardware("node_gpus: 8")
    with pytest.raises(Error, match=r"ours.yaml:1: base: there is no hardware profile 'H1000'; did you mean"):
        on_hardware("node_gpus: 8", base="H1000")


def test_a_layer_s_memory_may_have_a_unit(edited):
    plain = str(opscope.balance(edited("layers.json", ": 2400", ": 2560"), **PIPELINE))
    assert str(opscope.balance(edited("layers.json", ": 2400", ': "2.5 GB"'), **PIPELINE)) == plain


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (": 2400", ': "much"', r"json:7: layers_description\[2\].memory_parameter takes an amount of memory"),
        (": 3500}", ": -1\n}", r"json:9: layers_description\[3\].memory_parameter takes a number"),
        ('"time": 40,', '"time": 40, "time": 4,', r"json:5: .*time: the key is given twice"),
        ("layers_description", "LAYERS_DESCRIPTION", r"json:3: .*did you mean 'layers_description'"),
    ],
)
def test_errors_in_json_have_their_line(edited, old, new, message):
    with pytest.raises(Error, match=message):
        opscope.balance(edited("layers.json", old, new), **PIPELINE)


def test_keys_in_capitals_get_a_suggestion(tmp_path):
    (tmp_path / "MODEL.YAML").write_text("# -- ours --\nLAYERS: 2\nHIDDEN: 64\n")
    with pytest.raises(Error, match=r"MODEL.YAML:2: LAYERS: unknown key; did you mean 'layers'"):
        opscope.estimate(tmp_path / "MODEL.YAML")


def test_a_long_key_is_cut_between_characters():
    with pytest.raises(Error, match=r"xé{39}: unknown key"):
        opscope.estimate({"layers": 2, "x" + "é" * 60: 1})


def test_a_tokenizer_s_vocabulary_is_no_model(tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps({f"token{number}": number for number in range(300_000)}))
    with pytest.raises(Error, match="this is no model description"):
        opscope.estimate(tmp_path / "vocab.json")


def test_a_fit_to_another_model_s_runs_is_doubted(command, samples):
    def calibration(model):
        return command("plan", model, "--hardware", "h100", "--calibrate", samples / "runs.csv").stdout

    assert "Do not trust this fit" in calibration("llama-3.1-70b")
    assert "Do not trust this fit" not in calibration("llama-3.1-8b")

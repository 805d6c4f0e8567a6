"""Only the order of a dump's keys says when its ops ran, and tools such as `jq -S` change that."""

import json
import math
import random

import pytest
from dumps_support import tensor, write_dump
from support import cli, recorded_ops, strict_json

LAYERS = 12  # with two digits, sorted names are not in the order of their numbers


def entries(nan_from=None, drift_from=None):
    """A chain of layers, its loss, and the way back. No tensor ties the side ops to it."""
    made = []

    def result(**options):
        number = len(made)
        high = 1.5 + number + (0.5 if drift_from is not None and number >= drift_from else 0)
        is_nan = nan_from is not None and number >= nan_from
        made.append(tensor(math.nan, math.nan, norm=math.nan, **options) if is_nan else tensor(high, **options))
        return made[-1]

    data, calls, x = {}, [], result()
    for layer in range(LAYERS):
        data[f"Torch.arange.{layer}.forward"] = {"input_args": [], "output": [tensor(0, 0)]}
        for call in (f"Torch.matmul.{layer}", f"Functional.gelu.{layer}"):
            options = {"scale": {"type": "float", "value": 0.5}, "bias": tensor(0.25)}
            data[f"{call}.forward"] = {"input_args": [x], "input_kwargs": options, "output": [x := result()]}
            calls.append(call)
    data["Tensor.sum.0.forward"] = {"input_args": [x], "output": [result(shape=[])]}
    x = tensor(1, 1)
    for call in reversed(calls):
        data[f"{call}.backward"] = {"input": [x], "output": [x := result(shape=[64])]}
    return data


def rearranged(value, arrange):
    if isinstance(value, dict):
        return {key: rearranged(value[key], arrange) for key in arrange(list(value))}
    return [rearranged(item, arrange) for item in value] if isinstance(value, list) else value


def shuffled(keys):
    return random.Random(0).sample(keys, len(keys))


def dump(folder, data, arrange=list, only_entries=False):
    write_dump(folder, {key: data[key] for key in arrange(list(data))} if only_entries else data)
    file = folder / "dump.json"
    if not only_entries:
        file.write_text(json.dumps(rearranged(json.loads(file.read_text()), arrange)))
    return file


def says_order_is_lost(done):
    return "not in the order in which they ran" in " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize("only_entries", [False, True])
def test_reversed_keys_read_like_the_dump_itself(only_entries, tmp_path):
    clean, saved = dump(tmp_path / "a", entries()), dump(tmp_path / "b", entries(), reversed, only_entries)
    assert [op["op"] for op in recorded_ops(clean)[:3]] == ["Torch::arange", "Torch::matmul", "Functional::gelu"]
    assert recorded_ops(saved) == recorded_ops(clean)
    assert not any(says_order_is_lost(cli("diagnose", file)) for file in (clean, saved))


def test_all_other_orders_read_alike_and_follow_the_data(tmp_path):
    ways = [
        (sorted, False),
        (sorted, True),
        (shuffled, False),
        (shuffled, True),
        (lambda keys: sorted(keys)[::-1], False),
    ]
    files = [dump(tmp_path / str(number), entries(), *way) for number, way in enumerate(ways)]
    first, *others = map(recorded_ops, files)
    assert all(other == first for other in others)
    assert all(says_order_is_lost(cli("diagnose", file)) for file in files)

    def chain(ops):
        return [(op["op"], op["outputs"][0]["statistics"]["max"]) for op in ops if op["op"] != "Torch::arange"]

    assert chain(first) == chain(recorded_ops(dump(tmp_path / "clean", entries())))


def test_a_sorted_dump_whose_tensors_allow_one_order_has_lost_nothing(tmp_path):
    data = {name: entry for name, entry in entries().items() if "arange" not in name and "forward" in name}
    saved = dump(tmp_path / "b", data, sorted)
    assert recorded_ops(saved) == recorded_ops(dump(tmp_path / "a", data))
    assert not says_order_is_lost(cli("diagnose", saved))


@pytest.mark.parametrize("arrange", [list, reversed, sorted, shuffled])
def test_the_op_that_made_a_nan_is_blamed_in_any_order(arrange, tmp_path):
    done = cli("diagnose", dump(tmp_path / "a", entries(nan_from=8), arrange), "--json", expect=1)
    [finding] = strict_json(done.stdout)["findings"]
    assert (finding["op"], finding["phase"], finding["cause"]) == ("Functional::gelu", "forward", "unknown")
    assert finding["inputs"][0]["statistics"]["max"] == 1.5 + 7
    assert bool(finding["path"]) == (arrange in (list, reversed))


@pytest.mark.parametrize(
    ("nan_from", "words"),
    [(None, "Torch::acos returns NaN or Inf in step 0"), (8, "2 ops may have begun the NaN or Inf of step 0")],
)
def test_there_is_no_verdict_where_only_the_order_would_tell(nan_from, words, tmp_path):
    stray = {"input_args": [tensor(2, shape=[3])], "output": [tensor(math.nan, math.nan, shape=[3])]}
    file = dump(tmp_path / "a", {"Torch.acos.0.forward": stray} | entries(nan_from), sorted)
    done = cli("diagnose", file, expect=2)
    text = " ".join((done.stdout + done.stderr).split())
    assert "No verdict on NaN and Inf: the dump has some, but has lost the order" in text
    assert words in text


@pytest.mark.parametrize("arranges", [(list, sorted), (shuffled, list), (sorted, shuffled), (reversed, list)])
def test_a_comparison_pairs_the_same_calls_in_any_order(arranges, tmp_path):
    reference = dump(tmp_path / "a", entries(), arranges[0])
    same = strict_json(cli("compare", reference, dump(tmp_path / "b", entries(), arranges[1]), "--json").stdout)
    assert same["verdict"] == "within_rounding"
    done = cli("compare", reference, dump(tmp_path / "c", entries(drift_from=3), arranges[1]), "--json", expect=1)
    [finding] = strict_json(done.stdout)["findings"]
    assert (finding["op"], finding["inputs"][0]["statistics"]["max"]) == ("Torch::matmul", 1.5 + 2)


def test_a_large_dump_is_known_whichever_entry_comes_first(tmp_path):
    data = {f"Torch.cos.{n}.forward": {"input_args": [], "output": [tensor()]} for n in range(400)}
    data |= {f"Torch.cos.{n}.backward": {"input": [tensor()], "output": [tensor()]} for n in range(400)}
    assert len(recorded_ops(dump(tmp_path / "a", data, reversed))) == 800

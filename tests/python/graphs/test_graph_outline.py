"""A trainer's step has much besides the model, and its default picture still fits."""

import pytest
from graphs_support import laid_out
from programs import reinforced
from support import cli, graph_of

import opscope


def record(folder, **options):
    model = reinforced.policy()
    with opscope.record(folder):
        reinforced.step(model, **options)
    return folder


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return record(tmp_path_factory.mktemp("reinforced"))


def assert_fits(recording, *view):
    cli("graph", recording, *view, "-o", recording / "step.dot")
    width, height = (float(laid_out(recording / "step.dot").get(side)[:-2]) for side in ("width", "height"))
    assert width <= 1920 and height <= 2160


@pytest.mark.parametrize("view", [[], ["--forward"]], ids=str)
def test_the_first_trained_call_is_open_and_the_others_are_counted(recording, view):
    assert_fits(recording, *view)
    graph = graph_of(recording, *view)
    assert [(node["name"], node["calls"]) for node in graph["nodes"] if "calls" in node] == [
        ("LlamaForCausalLM", reinforced.NEW_TOKENS),
        ("LlamaForCausalLM", reinforced.MICRO_BATCHES - 1),
    ]
    assert [group["repeats"] for group in graph["groups"] if group["module"] == "model.layers.0-2"] == [3]
    (head,) = [node for node in graph["nodes"] if node["module"] == "lm_head"]
    assert [weight["name"] for weight in head["parameters"]] == ["lm_head.weight"]
    assert [edge["shape"] for edge in graph["edges"] if edge["from"] == head["id"]] == [[4, 9, 32]] * 2


def test_the_backward_view_fits_too(recording):
    assert_fits(recording, "--backward")


def test_the_call_with_the_fault_is_the_open_one(run):
    graph = graph_of(record(run, spoiled_batch=2))
    assert_fits(run)
    (culprit,) = [node for node in graph["nodes"] if node["mark"] == "culprit"]
    assert (culprit["name"], culprit["module"]) == ("rsqrt", "model.norm")
    assert [node["calls"] for node in graph["nodes"] if "calls" in node] == [reinforced.NEW_TOKENS + 2]


def test_weights_that_many_modules_read_do_not_widen_the_picture(run):
    model = reinforced.policy()
    for weight in model.model.layers[0].parameters():
        model.model.norm.register_forward_hook(lambda module, inputs, x, weight=weight: x + weight.mean())
    with opscope.record(run):
        reinforced.step(model)
    assert_fits(run)


def test_a_chosen_detail_merges_no_call(recording):
    graph = graph_of(recording, "--detail", "modules", "--no-fold")
    heads = [node for node in graph["nodes"] if node["module"] == "lm_head" and node["kind"] == "op"]
    assert len(heads) == reinforced.NEW_TOKENS + reinforced.MICRO_BATCHES


def test_without_a_file_a_notebook_gets_the_picture(recording):
    picture = opscope.graph(recording)
    assert picture.svg == opscope.graph(recording, recording / "step.svg").read_text()
    assert picture._repr_svg_().startswith("<svg ") and "LlamaDecoderLayer" in picture._repr_svg_()

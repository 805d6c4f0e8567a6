"""What `opscope graph` draws, leaves out and marks, and that Graphviz takes it."""

import re
import resource

import pytest
import torch
from graphs_support import EXACT, Block, Cube, Stack, laid_out, llama, named, texts_in, train
from support import PROGRAMS, cli, graph_of, line_in, recorded_ops, this_line
from torch import nn

import opscope

ODD_NAMES = [
    'a"b',
    "back\\",
    r"\N\G\l",
    "<b>x</b>",
    "&amp; &#0; &",
    "]]> [x] {|}",
    "-- -> ;",
    "层 é 🙂",
    "new\nline\x1b[0m",
    "\udcff\uffff",
    "x" * 20000,
]


@pytest.fixture(scope="module")
def stack_run(tmp_path_factory):
    recording = tmp_path_factory.mktemp("stack")
    torch.manual_seed(0)
    model = Stack(6)
    train(recording, model, torch.randn(3, 4), steps=2)
    return recording, model


def modules_of(graph):
    return {node["module"] for node in graph["nodes"] if not node["outside"]}


def test_a_32_layer_llama_fits_two_screens(run):
    tokens = torch.randint(32, (2, 8))
    with opscope.record(run):
        llama(32)(input_ids=tokens, labels=tokens).loss.backward()
    for view in ([], ["--forward"], ["--backward"]):
        graph = graph_of(run, *view)
        assert len(graph["nodes"]) < 150
        assert [(group["module"], group["repeats"]) for group in graph["groups"] if group["repeats"] > 1] == [
            ("model.layers.0-31", 32)
        ]
        assert "model.layers.0-31.self_attn.q_proj" in modules_of(graph)
        cli("graph", run, *view, "-o", run / "llama.dot")
        width, height = (float(laid_out(run / "llama.dot").get(side)[:-2]) for side in ("width", "height"))
        assert width <= 1920 and height <= 2 * 1080


def test_layers_fold_and_keep_the_range_of_their_gradients(stack_run):
    recording, model = stack_run
    graph = graph_of(recording, "--step", 1, "--detail", "ops")
    (weight,) = named(graph, "layers.0-5.linear.weight")
    norms = [layer.linear.weight.grad.norm().item() for layer in model.layers]
    assert (weight["copies"], weight["shape"]) == (6, [8, 8])
    assert [weight["gradient"][end] for end in ("min_l2", "max_l2")] == pytest.approx([min(norms), max(norms)])
    (tanh,) = named(graph, "tanh")
    assert (tanh["autograd_node"], tanh["module"], tanh["copies"]) == ("TanhBackward0", "layers.0-5", 6)
    assert "self.linear(self.norm(x)).tanh()" in tanh["stack"][0]["source"]
    loops = [(edge["from"], edge["to"]) for edge in graph["edges"] if edge["loop"]]
    assert loops == [("layers.0-5/add", "layers.0-5.norm/native_layer_norm")]
    assert len(named(graph_of(recording, *EXACT), "tanh")) == 6


def test_a_layer_that_differs_is_not_folded_with_the_rest(run):
    model = Stack(7)
    model.layers[2].after = torch.relu
    train(run, model, torch.randn(3, 4))
    blocks = [group for group in graph_of(run)["groups"] if group["module_type"] == "Block"]
    assert [(group["module"], group["repeats"]) for group in blocks] == [
        ("layers.0-1", 2),
        ("layers.2", 1),
        ("layers.3-6", 4),
    ]


def test_time_steps_and_alternating_layers_fold(run):
    cell = nn.RNNCell(4, 4)
    layers = nn.Sequential(*(layer for _ in range(5) for layer in (nn.Linear(4, 4), nn.ReLU())))
    with opscope.record(run):
        state = torch.zeros(1, 4)
        for _ in range(50):
            state = cell(state, state)
        layers(state).sum().backward()
    graph = graph_of(run, "--detail", "ops")
    assert [node["copies"] for node in named(graph, "tanh") + named(graph, "relu")] == [50, 5]
    assert [node["copies"] for node in named(graph, "weight_hh") + named(graph, "0-8.weight")] == [1, 5]


def test_every_detail_and_depth_keeps_the_graph_whole(stack_run):
    recording, _ = stack_run
    sizes = []
    for options in (["ops"], ["lines"], ["modules", "--depth", 1], ["modules", "--depth", 0]):
        graph = graph_of(recording, "--no-fold", "--detail", *options)
        sizes.append(len(graph["nodes"]))
        reached = {"input"}
        for _ in graph["nodes"]:
            reached |= {edge["to"] for edge in graph["edges"] if edge["from"] in reached}
        assert [node["id"] in reached for node in graph["nodes"] if node["loss"]] == [True]
        parameters = [node for node in graph["nodes"] if node["kind"] == "parameter"]
        assert len(parameters) + sum(len(node["parameters"]) for node in graph["nodes"]) == 4 + 6 * 4
    assert sizes == sorted(set(sizes), reverse=True)
    assert sizes[-2:] == [1 + 8 + 1, 1 + 1 + 1]


def test_the_building_of_the_model_is_left_out_but_says_where_parameters_were_made(run):
    with opscope.record(run):
        model, made_at = nn.Linear(4, 2), this_line()
        torch.randn(100).abs()
        model(torch.ones(3, 4)).sum().backward()
    graph = graph_of(run)
    assert sorted(node["name"] for node in graph["nodes"]) == ["addmm", "bias", "ones", "sum", "t", "weight"]
    assert line_in(graph["stacks"][named(graph, "weight")[0]["creation_stack"]], __file__) == made_at
    cli("graph", run, "--backward", "-o", run / "stacks.log")
    assert re.search(
        rf'weight, made at:\n(  .*\n)*  File "{__file__}", line {made_at},', (run / "stacks.log").read_text()
    )


def test_a_write_through_a_view_and_a_custom_function_stay_connected(run):
    weight = torch.ones(4, requires_grad=True)
    with opscope.record(run):
        buffer = torch.zeros(2, 4)
        buffer[0] = Cube.apply(Cube.apply(weight))
        buffer.sum().backward()
    graph = graph_of(run, *EXACT)
    edges = {(edge["from"], edge["to"]) for edge in graph["edges"]}
    assert {("mul#4", "copy_"), ("copy_", "sum"), ("zeros", "sum")} <= edges
    cubes = [
        (node["id"], node["gradient"]["max_l2"]) for node in graph["nodes"] if node["autograd_node"] == "CubeBackward"
    ]
    assert cubes == [("mul#2", pytest.approx(6)), ("mul#4", pytest.approx(2))]


def test_a_module_is_drawn_with_its_neighbours(stack_run):
    graph = graph_of(stack_run[0], "--module", "layers.3")
    assert modules_of(graph) == {"layers.3", "layers.3.norm", "layers.3.linear"}
    assert {node["module"] for node in graph["nodes"] if node["outside"]} == {"layers.2", "layers.4", "layers.4.norm"}


def test_around_takes_an_id_a_name_or_a_line(stack_run):
    recording, _ = stack_run
    tanh = recorded_ops(recording, "--op", "tanh", "--module", "layers.4")[-1]
    near = graph_of(recording, "--around", tanh["op_id"], "--radius", 1)
    assert near["step"] == 1
    assert [(node["id"], node["outside"]) for node in near["nodes"]] == [
        ("layers.4.linear/addmm", True),
        ("layers.4/tanh", False),
        ("layers.4/add", True),
    ]
    kernel = recorded_ops(recording, "--op", "tanh_backward", "--module", "layers.4")[-1]
    assert graph_of(recording, "--around", kernel["op_id"], "--radius", 1) == near
    assert modules_of(graph_of(recording, "--around", "TanhBackward0", "--radius", 1)) == {"layers.0-5"}
    line = f"graphs_support.py:{tanh['stack'][0]['line']}"
    assert not named(graph_of(recording, "--around", line, "--radius", 1, "--backward"), "SumBackward0")


@pytest.mark.parametrize(
    ("fault", "op", "remark", "path"),
    [
        (lambda x: (-x.abs()).log(), "log", "NaN born here", "value_path"),
        (lambda x: (x * 0).sqrt(), "sqrt", "Inf born in its backward (div)", "gradient_path"),
    ],
    ids=["forward", "backward"],
)
def test_the_path_of_a_nan_is_marked(run, fault, op, remark, path):
    model = Stack(9)
    model.layers[4].after = fault
    train(run, model, torch.randn(3, 4))
    graph = graph_of(run, *EXACT)
    (culprit,) = (node for node in graph["nodes"] if node["mark"] == "culprit")
    assert (culprit["id"], culprit["remark"]) == (f"layers.4/{op}", remark)

    # The marked edges lead without a gap from the culprit to the loss, or back to a parameter.
    near, far = ("from", "to") if path == "value_path" else ("to", "from")
    reached = {culprit["id"]}
    for _ in graph["nodes"]:
        reached |= {edge[far] for edge in graph["edges"] if edge[path] and edge[near] in reached}
    assert reached == {node["id"] for node in graph["nodes"] if node["mark"]}
    ends = [node for node in graph["nodes"] if node["id"] in reached and (node["loss"] or node["kind"] == "parameter")]
    assert [node["loss"] for node in ends] == [path == "value_path"]

    for options in ([], ["--backward"], ["--depth", 1], ["--around", "diagnosis"]):
        drawn = graph_of(run, *options)
        assert [node["module"] for node in drawn["nodes"] if node["remark"] == remark] == ["layers.4"]
    assert {module[:8] for module in modules_of(drawn)} <= {"layers.4", "layers.5"}


def test_the_default_step_is_that_of_the_finding(run):
    cli("run", "-o", run, PROGRAMS.parents[2] / "examples" / "left_padding.py", warm=True)
    graph = graph_of(run, "--around", "diagnosis")
    assert (graph["step"], [node["name"] for node in graph["nodes"] if node["remark"]]) == (5, ["_softmax"])
    assert "no finding" in cli("graph", run, "--step", 2, "--around", "diagnosis", expect=2).stderr


def test_two_runs_give_the_same_files_and_an_edit_shows_only_where_it_is(tmp_path):
    texts = []
    for name, after in (("a", torch.clone), ("b", torch.clone), ("c", torch.positive)):
        torch.manual_seed(0)
        model = Stack(3)
        model.layers[1].after = after
        train(tmp_path / name, model, torch.randn(3, 4))
        texts.append(cli("graph", tmp_path / name, *EXACT).stdout)
    assert texts[0] == texts[1]
    assert not re.search("0x[0-9a-f]{4}", texts[0])
    changed = set(texts[0].splitlines()) ^ set(texts[2].splitlines())
    assert changed and all("layers.1/" in line for line in changed)


def test_odd_names_stay_text(run):
    model = nn.Sequential()
    for name in ODD_NAMES:
        layer = type(name.encode(errors="replace").decode(), (Block,), {})()
        layer.register_parameter(name, nn.Parameter(torch.ones(8)))
        scope = {"scale": layer.get_parameter(name)}
        layer.after = eval(compile("lambda x: x * scale", f"/some where/{name.replace('/', '')}.py", "eval"), scope)
        model.add_module(name, layer)
    train(run, model, torch.randn(3, 8))
    for options in (["--depth", 1], ["--backward"], ["--detail", "modules"], EXACT):
        cli("graph", run, *options, "-o", run / "odd.dot")
        svg = laid_out(run / "odd.dot")
        assert len(svg.findall(".//{*}g[@class='node']")) == len(graph_of(run, *options)["nodes"])
    texts = texts_in(svg)
    for name in ODD_NAMES[:8]:
        assert name in texts
        assert f"{name}.{name}" in texts
    tooltips = "\n".join(link.get("{http://www.w3.org/1999/xlink}title") for link in svg.findall(".//{*}a"))
    assert 'a"b.py:1' in tooltips
    assert r"new\x0aline\x1b[0m" in texts


def test_graphviz_draws_the_pictures(stack_run, tmp_path):
    for name, start in (("step.svg", b"<?xml"), ("step.png", b"\x89PNG"), ("step.pdf", b"%PDF")):
        assert f"wrote {tmp_path / name}" in cli("graph", stack_run[0], "-o", tmp_path / name).stderr
        assert (tmp_path / name).read_bytes().startswith(start)
    assert "×6" in (tmp_path / "step.svg").read_text()  # noqa: RUF001


def test_without_graphviz_the_dot_is_still_written(stack_run, tmp_path):
    def draw():
        return cli("graph", stack_run[0], "-o", tmp_path / "step.svg", env={"PATH": str(tmp_path)}, expect=2).stderr

    assert re.search(f"Graphviz is not installed.* Wrote {tmp_path}/step.dot instead", draw())
    assert "Block" in "".join(texts_in(laid_out(tmp_path / "step.dot")))
    (tmp_path / "step.dot").write_text("digraph mine {}")
    assert "step.svg.dot instead" in draw()
    assert (tmp_path / "step.dot").read_text() == "digraph mine {}"
    assert not (tmp_path / "step.svg").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["-o", "graph.txt"], "must end in one of .dot, .svg"),
        (["-o", "/no/such/folder/graph.dot"], "cannot write /no/such/folder/graph.dot: No such file"),
        (["--step", "9"], "no op of step 9; the nearest that it has are of step 1"),
        (["--step", "-1"], "--step takes a whole number"),
        (["--rank", "2"], "has no rank 2"),
        (["--module", "layer.3"], "did you mean 'layers.3'"),
        (["--around", "softmax"], "nothing in this graph of step 0 matches 'softmax'"),
        (["--around", "999999"], "has no op 999999"),
        (["--radius", "2"], "--radius needs --around"),
        (["--detail", "op"], "did you mean 'ops'"),
        (["--forward", "--backward"], "excludes"),
    ],
)
def test_a_faulty_request_names_its_fault(stack_run, options, words):
    assert words in cli("graph", stack_run[0], *options, expect=2).stderr


def test_a_run_without_backward_or_without_edges_says_so(run):
    with opscope.record(run), torch.no_grad():
        Stack(1)(torch.ones(3, 4))
    assert "no gradient" not in cli("graph", run).stdout
    assert "no backward pass was recorded in step 0" in cli("graph", run, "--backward", expect=2).stderr
    paddle_log = PROGRAMS.parent / "dumps" / "fixtures" / "fp32"
    assert "a graph needs a recording" in cli("graph", paddle_log, expect=2).stderr


def test_a_chain_of_100000_nodes_needs_no_deep_stack(run):
    with opscope.record(run):
        x = torch.ones(1, requires_grad=True)
        for _ in range(100_000):
            x = x.neg()
        x.backward()

    def limit_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, 1 << 20))

    for view, name in (("--forward", "neg"), ("--backward", "NegBackward0")):
        text = cli("graph", run, view, *EXACT, preexec_fn=limit_stack).stdout
        assert (text.count(f"<b>{name}</b>"), text.count(" -> ")) == (100_000, 100_000)
    assert [node["copies"] for node in named(graph_of(run), "neg")] == [100_000]

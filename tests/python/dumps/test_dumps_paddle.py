import math

import pytest
from dumps_support import FIXTURES, fixture_text, line, write_log
from support import cli, recorded_ops, strict_json

INF, NAN = math.inf, math.nan


def diagnosis(path, expect):
    return strict_json(cli("diagnose", path, "--json", expect=expect).stdout)


def test_every_line_is_an_op_with_its_statistics():
    ops = recorded_ops(FIXTURES / "named_fp16")
    assert len(ops) == len(fixture_text("named_fp16").splitlines())
    relu = ops[1]["outputs"][0]
    assert (ops[1]["op"], relu["name"], relu["dtype"], relu["shape"]) == ("relu", "relu_0.tmp_0", "float16", [256])
    assert [relu["statistics"][key] for key in ("zero", "max", "min", "mean")] == [126, 2.796875, 0, 0.4088185]
    assert (ops[2]["outputs"][0]["statistics"]["pos_inf"], ops[6]["outputs"][0]["statistics"]["nan"]) == (4, 3)


def test_steps_and_phases_are_inferred():
    ops = recorded_ops(FIXTURES / "fp32")
    chosen = [(op["step"], op["phase"]) for op in ops if op["op"] in ("softmax", "softmax_grad")]
    assert chosen == [(0, "forward"), (0, "backward"), (1, "forward"), (1, "backward")]
    assert [op["step"] for op in ops if op["phase"] == "optimizer"] == [0] * 8 + [1] * 8


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace(" ", "\xa0").encode(),
        lambda text: text.replace(", ", ",\u202f").replace("=", "=\u200b").encode("utf-16"),
        lambda text: text.replace("\n", "", 1).encode(),
        lambda text: text.replace("\n", "\x1b[0m max=3\nloss=0.5 \xe9\n").encode("latin-1"),
        lambda text: text.replace("[PRECISION]", "Mon 16:22[1,5]<stdout>:[PRECISION]").encode(),
    ],
)
def test_a_console_log_reads_like_the_worker_file(rewrite, tmp_path):
    (tmp_path / "out.txt").write_bytes(rewrite(fixture_text("fp16")))
    assert recorded_ops(tmp_path / "out.txt") == recorded_ops(tmp_path) == recorded_ops(FIXTURES / "fp16")


@pytest.mark.parametrize("space", [" ", "\xa0"])
def test_an_old_gpu_log_is_read_with_any_spaces(space, tmp_path):
    lines = [
        "numel:8 idx:0 value:nan\n",
        "In block 0, there has 3,1,4 nan,inf,num\n",
        "Error: ===ERROR: in [op=divide] [tensor=tmp_3] find nan or inf===\n",
    ]
    [op] = recorded_ops(write_log(tmp_path, [each.replace(" ", space) for each in lines]))
    statistics = op["outputs"][0]["statistics"]
    assert (op["op"], statistics["count"], statistics["nan"], statistics["pos_inf"]) == ("divide", 8, 3, 1)


@pytest.mark.parametrize("lost", [2, 5, 30, 80])
def test_a_cut_last_line_is_left_out_and_reported(lost, tmp_path):
    done = cli("show", write_log(tmp_path, [line("add"), line("exp", mean=1e-12)[:-lost]]), "--json")
    assert [op["op"] for op in strict_json(done.stdout)["ops"]] == ["add"]
    assert "cut short" in done.stderr


def test_broken_lines_are_counted(tmp_path):
    lines = [line("add"), line("exp").replace("numel=64", "numel=many"), line("log", nan=65), line("abs")]
    assert "(2, the first at line 2)" in cli("show", write_log(tmp_path, lines)).stderr
    assert "cannot be read" in cli("diagnose", write_log(tmp_path, lines[1:3]), expect=2).stderr


@pytest.mark.parametrize("lead", ["[rank{}]: ", "[1,{}]<stdout>:", ""])
def test_a_shared_console_is_split_by_rank(lead, tmp_path):
    lines = [lead.format(n) + line(f"op{n}", device="gpu:0" if lead else f"gpu:{n}") for n in (1, 0, 1)]
    ops = recorded_ops(write_log(tmp_path, lines, "job.out") / "job.out")
    assert [(op["rank"], op["op"]) for op in ops] == [(0, "op0"), (1, "op1"), (1, "op1")]


def test_worker_files_are_ranks(tmp_path):
    for name in ("worker_gpu.10", "worker_gpu.2", "worker_cpu"):
        write_log(tmp_path, [line(name.replace(".", ""))], name)
    expected = [(2, "worker_gpu2"), (10, "worker_gpu10"), (11, "worker_cpu")]
    assert [(op["rank"], op["op"]) for op in recorded_ops(tmp_path)] == expected


def test_what_is_no_dump_is_refused(tmp_path):
    write_log(tmp_path, ["loss 0.5\n"], "notes.txt")
    assert "neither a Paddle log" in cli("show", tmp_path / "notes.txt", expect=2).stderr
    for name in ("fp32.log", "fp16.log"):
        write_log(tmp_path, [line("add")], name)
    assert "several Paddle logs" in cli("show", tmp_path, expect=2).stderr


def test_the_birth_is_named_rather_than_its_consequences():
    result = diagnosis(FIXTURES / "log_of_zero", 1)
    [finding] = result["findings"]
    assert (finding["op"], finding["step"], finding["cause"]) == ("log", 1, "log_of_zero")
    assert (finding["damage"]["kind"], [hop["op"] for hop in finding["path"]]) == (
        "loss",
        ["subtract", "square", "mean"],
    )
    assert "no inputs, data flow" in result["warnings"][0]
    assert diagnosis(FIXTURES / "fp16", 0)["ops"] == 161
    assert not strict_json(cli("diagnose", FIXTURES / "log_of_zero", "--steps", "0", "--json").stdout)["findings"]


def test_a_mask_is_harmless_until_it_makes_nan(tmp_path):
    mask = [line("full", 0, -INF, inf=6), line("add", 2, -INF, inf=6)]
    healthy = [*mask, line("softmax", 1, 0), line("mean", numel=1), line("mean_grad"), line("sgd_")]
    assert [entry["op"] for entry in diagnosis(write_log(tmp_path, healthy), 0)["harmless"]] == ["full"]
    faulty = [*mask, line("softmax", nan=8), line("mean", NAN, NAN, numel=1, nan=1), line("mean_grad")]
    [finding] = diagnosis(write_log(tmp_path, healthy + faulty), 1)["findings"]
    assert (finding["op"], finding["step"], finding["deliberate_inf"]["op"]) == ("softmax", 1, "full")


def test_a_gradient_is_harmful_unless_a_scaler_explains_it(tmp_path):
    start = [line("mean", numel=1), line("matmul_grad", INF, dtype="fp16", inf=2)]
    scaled = [*start, line("check_finite_and_unscale_", INF, inf=2), line("update_loss_scaling_", numel=1)]
    assert diagnosis(write_log(tmp_path, scaled), 0)["harmless"][0]["reason"] == "loss_scale"
    applied = [*start, *[line("add_grad")] * 30, line("adam_", nan=2, tensor="w")]
    [finding] = diagnosis(write_log(tmp_path, applied), 1)["findings"]
    assert (finding["op"], finding["damage"]["tensor"]["name"]) == ("matmul_grad", "w")


def test_the_old_gpu_format_names_its_op(tmp_path):
    lines = [
        "numel:90 idx:7 value:-inf\n",
        "In block 0, there has 0,5,85 nan,inf,num\n",
        "Assertion failed. ===ERROR: in [op=pool2d] [tensor=] find nan or inf===\n",
    ]
    [finding] = diagnosis(write_log(tmp_path, lines, "job.out"), 1)["findings"]
    assert (finding["op"], finding["kind"], finding["damage"]["kind"]) == ("pool2d", "inf", "exception")

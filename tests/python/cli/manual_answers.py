"""What each example of the manual answers, by page and by the number of its block among those of its language."""

CLEAR = r"No harmful NaN or Inf \(3 steps, \d+ ops\)\.\n"
TWO_CLEAR = r"No harmful NaN or Inf \(3 steps, \d+ ops, 2 processes\)\.\n"
EQUAL = r"The runs are equal within rounding\.\n"
PLAN_70B = r"llama-3.1-70b \(70.6B parameters\) on 256 x h100 .*\n\nBest "

# For each line, the exit status and a pattern that a line of its output begins with.
COMMANDS = {
    "README-1": [
        (0, "opscope: " + CLEAR),
        (0, "opscope: wrote report.html"),
        (0, "opscope: wrote the event files"),
    ],
    "balance-0": [(0, r"Time .*no plan is faster\n"), (0, "deepseek-v3: 61 layers on 16 stages")],
    "compare-0": [(0, "opscope: " + CLEAR), (0, "opscope: " + CLEAR), (0, EQUAL)],
    "compare-1": [(0, "opscope: " + CLEAR)],
    "compare-2": [(0, r"  Loss scales from \S+ to \S+ are safe")],
    "dumps-0": [(0, EQUAL), (1, "Inf born in the forward pass of step 1\n")],
    "graphs-0": [(0, f"opscope: wrote {file}: step 5") for file in ("step.svg", "nan.svg", "layer.dot")],
    "live-0": [(0, r"opscope: step 0 forward  aten::addmm.*  layers.0\n    in .* mean ")],
    "memory-0": [(0, "Peak on cpu: "), (0, "Peak on cpu: .* of step 1,"), (0, "opscope: Peak in a dry run: ")],
    "nan-0": [(1, "NaN born in the forward pass of step 5, in layers.0"), (1, ' *"cause": "masked_row"')],
    "plan-deepspeed-0": [(0, ".* with deepspeed, "), (0, "Best ")],
    "plan-fine-tuning-0": [(0, "Run      50M tokens take "), (0, "Memory   fits: "), (0, "Layout .* pure bf16")],
    "plan-megatron-0": [(0, "Memory   fits: "), (0, "Best ")],
    "plan-mindformers-0": [(0, ".* with mindformers-legacy, "), (0, "Best ")],
    "plan-torchtitan-0": [(0, "Best "), (0, ".* with torchtitan, "), (0, ".* with torchtitan-0.2, ")],
    "plan-formulas-0": [(1, "Memory   DOES NOT FIT"), (0, r"llama-3.1-8b .* on 64 x h100 .*\n\nBest ")],
    "planning-0": [(0, PLAN_70B), (0, "Memory   fits: "), (0, "Run      2T tokens take ")],
    "planning-1": [(0, "Mean error of step time on 3 runs: "), (0, PLAN_70B)],
    "ranks-0": [(0, "opscope: " + TWO_CLEAR), (0, TWO_CLEAR), (0, "opscope: " + CLEAR), (0, EQUAL)],
    "recording-0": [(0, "opscope: " + CLEAR), (0, "opscope: " + CLEAR), (0, "opscope: " + TWO_CLEAR)],
    "recording-1": [
        (0, r"rank 0, step 3, forward\n.*aten::addmm.*layers.0.qkv\n"),
        (0, r"rank 0, step 0, forward\n.*aten::masked_fill"),
        (0, r"0,0,backward,\d+,aten::mm,"),
    ],
    "recording-2": [(0, r'\{"rank":0,.*"updates":\[\{"step":3,"optimizer":1,')],
    "report-0": [(0, "opscope: wrote report.html")] * 2,
    "silent-0": [(0, "Also checked: "), (0, "Also checked: ")],
    "tensorboard-0": [(0, "opscope: wrote the event files. To see them: tensorboard --logdir boards/today")],
    "watch-0": [
        (0, "  opscope replay runs/long -o "),
        (1, "Sample: Row 1 of a batch of 4, which is index 29 "),
        (0, "In float64: aten.log.default gives 4 NaN"),
    ],
    "vitals-0": [(0, "rank 0 finished after 8 steps"), (0, ' *"Run.state": "finished"')],
}

# Such a pattern, or None if it prints nothing, and the files that it writes.
PYTHON = {
    "api-0": (r"5 layers.0 weights = scores.softmax\(dim=-1\)\n", []),
    "dumps-0": (EQUAL, ["report.xlsx"]),
    "graphs-0": ("opscope: wrote ", ["graphs/*_backward_graph.dot", "graphs/*_call_stack.log"]),
    "live-0": (r"opscope: step 0 forward  aten::addmm.*  layers.0\n    in   self  float32\[16\]\n", []),
    "live-1": (None, ["logs/worker_cpu"]),
    "plan-formulas-0": (None, []),
    "planning-0": (PLAN_70B, ["layout.sh"]),
    "recording-0": (CLEAR, ["runs/today/rank-0"]),
    "report-0": (None, ["report.html"]),
    "testing-0": (EQUAL, []),
    "vitals-0": (None, []),
}

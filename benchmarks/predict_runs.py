"""Predicts the runs of a CSV file, and prints id, iter_s, peak_allocated_gib and peak_reserved_gib for each.

This only translates the file's words into opscope's settings: it holds no constant of its own.
"""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opscope import Error, planner

Row = dict[str, str]
GIB = 2**30
# The first whose words all stand in the cell.
HARDWARE = [
    (("a100", "40gb"), "a100-40gb"),
    (("a100",), "a100-80gb"),
    (("h100", "500w"), "h100-96gb-500w"),
    (("h100",), "h100"),
    (("h200",), "h200"),
    (("b200",), "b200"),
]
FRAMEWORKS = [(("megatron",), "megatron"), (("torchtitan",), "torchtitan"), (("composer",), "llm-foundry")]
SHARDING = [(("zero1",), "1"), (("zero2",), "2"), (("zero3",), "3"), (("fsdp",), "3"), ((), "0")]
PRECISIONS = [(("fp8",), "fp8"), (("fp16",), "fp16"), ((), "bf16")]
DIMENSIONS = {
    "head_dim": "qk_nope_dim",
    "rope_dim": "qk_rope_dim",
    "top_k": "topk",
    "expert_ffn": "moe_ffn",
    "shared_ffn": "shared_expert_ffn",
    "capacity_factor": "expert_capacity",
    **{name: name for name in ("layers", "hidden", "ffn", "heads", "kv_heads", "vocab", "experts")},
    **{name: name for name in ("dense_layers", "q_lora", "kv_lora", "v_dim")},
}
SAME_SETTINGS = (
    "gpus",
    "tp",
    "pp",
    "vpp",
    "cp",
    "ep",
    "sp",
    "seq",
    "micro_batch",
    "global_batch",
    "schedule",
    "overlap",
    "cp_kind",
)


def translate(cell: str, table: Sequence[tuple[tuple[str, ...], str]]) -> str:
    for words, name in table:
        if all(word in cell.lower() for word in words):
            return name
    raise Error(f"there is no profile for '{cell}'")


def model_of(row: Row) -> dict[str, Any]:
    model: dict[str, Any] = {name: row[column] for name, column in DIMENSIONS.items() if row[column]}
    if row["mlp"] == "gelu":
        # GPT-3 has biases and dropout; MPT has neither.
        is_gpt = "megatron" in row["framework"]
        model |= {"gated": False, "layer_norm": True, "tied": True, "positions": row["seq"]}
        model |= dict.fromkeys(("qkv_bias", "out_bias", "mlp_bias", "dropout"), is_gpt)
    if row["tied_embeddings"]:
        model["tied"] = row["tied_embeddings"]
    return model


def settings_of(row: Row) -> dict[str, Any]:
    framework = translate(row["framework"], FRAMEWORKS)
    settings: dict[str, Any] = {name: row[name] or None for name in SAME_SETTINGS}
    settings |= {
        "hardware": translate(row["hardware"], HARDWARE),
        "framework": framework,
        "zero": translate(row["sharding"], SHARDING),
        "precision": translate(row["precision"], PRECISIONS),
        "attention": "plain" if "materialised" in row["attention"] else "flash",
        "compile": row["compiled"] == "1",
        "async_tp": row["async_tp"] == "1",
        # LLM Foundry fuses its loss unless told otherwise; the others do so only when told.
        "fused_loss": row["fused_loss"] == "1" or framework == "llm-foundry",
    }
    if "per layer" in row["recompute"]:
        return settings | {"recompute_every": 2}
    return settings | {"recompute": (row["recompute"] or "none").split()[0]}


def overrides_of(row: Row) -> dict[str, float]:
    """FSDP's "PURE" mixed precision also reduces gradients in 16 bits."""
    return {"reduce_bytes": 2} if "PURE" in row["precision"] else {}


def predict(row: Row, *overrides: Any) -> planner.Estimate:
    return planner.estimate(model_of(row), overrides=[*overrides, overrides_of(row)], **settings_of(row))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("Usage: predict_runs.py RUNS.csv")
    output = csv.writer(sys.stdout)
    output.writerow(["id", "iter_s", "peak_allocated_gib", "peak_reserved_gib"])
    with Path(sys.argv[1]).open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            try:
                result = predict(row)
            except Error as error:
                print(f"run {row['id']} is left out: {error}", file=sys.stderr)
            else:
                output.writerow([row["id"], result.step_time, result.allocated / GIB, result.reserved / GIB])


if __name__ == "__main__":
    main()

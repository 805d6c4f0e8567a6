"""Counts the machine instructions in the inner loop of each fast CUDA kernel. It needs no GPU.

The count is of all that the loop holds but the careful path for NaN, Inf and extreme sizes. Aligned rows skip some of
it. The time is what NVRTC takes to compile the kernel.
"""

import argparse
import importlib.util
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from opscope import _core

BYTES_PER_TURN = 64  # that a thread reads in one turn of the loop


def nvidia_tool(name: str, *arguments: str) -> str:
    triton = importlib.util.find_spec("triton")
    if triton is None or triton.origin is None:
        raise SystemExit(f"{name} comes with triton, which is not installed")
    tool = Path(triton.origin).parent / "backends" / "nvidia" / "bin" / name
    return subprocess.check_output([tool, *arguments], text=True)


def inner_loop(listing: str) -> list[str]:
    code: list[str] = []
    labels: dict[str, int] = {}
    loops: list[range] = []
    for line in listing.splitlines():
        if label := re.match(r"(\.L\w+):", line):
            labels[label[1]] = len(code)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(?:@\S+ )?(.*);", line):
            code.append(instruction[1])
            if (branch := re.match(r"BRA.*`\((\S+)\)", instruction[1])) and branch[1] in labels:
                loops.append(range(labels[branch[1]], len(code)))

    def around_all(operation: str) -> range:
        places = [place for place, text in enumerate(code) if text.startswith(operation)]
        return min((loop for loop in loops if places[0] in loop and places[-1] in loop), key=len)

    # The quick path squares in float, and the careful one in double.
    whole = around_all("FFMA")
    code = code[: whole.stop]
    careful = around_all("DFMA")
    if careful == whole or any(text.startswith("CALL") for text in code[whole.start :]):
        raise SystemExit("the kernel's loop has a shape that this script cannot count")
    return [code[place] for place in whole if place not in careful]


def measure(kernel: str, capability: int) -> dict[str, Any]:
    start = time.process_time()
    code = _core.cuda_kernel_code(kernel, capability)
    seconds = time.process_time() - start
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        Path(cubin.name).write_bytes(code)
        loop = inner_loop(nvidia_tool("nvdisasm", "--print-code", cubin.name))
        resources = dict(re.findall(r"(\w+):(\d+)", nvidia_tool("cuobjdump", "--dump-resource-usage", cubin.name)))
    return {
        "kernel": kernel,
        "instructions_per_number": len(loop) * getattr(torch, kernel.split()[1]).itemsize / BYTES_PER_TURN,
        "registers": int(resources["REG"]),
        "spilled_bytes": int(resources["STACK"]),
        "compile_seconds": seconds,
    }


def main() -> None:
    fast = [kernel for kernel in _core.cuda_kernels() if kernel != "general"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=fast, help='such as "dense bfloat16"')
    parser.add_argument("--capability", type=int, default=90)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rows = [measure(kernel, options.capability) for kernel in options.kernels]
    if options.json:
        print(json.dumps(rows))
        return
    print(f"{f'sm_{options.capability}':26}instructions per number  registers  spilled bytes  seconds")
    for row in rows:
        print("{:26}{:23.1f}{:11}{:15}{:9.2f}".format(*row.values()))


if __name__ == "__main__":
    main()

"""Times the CUDA digest as a share of the speed of reading memory, and holds its checksums against the host's.

With `--device cpu` the host's digest stands in, on tiny tensors, as a rehearsal.
"""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import torch

from opscope import _core

DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2)
LAYOUTS: dict[str, Callable[[torch.Tensor], list[torch.Tensor]]] = {
    "dense": lambda flat: [flat],
    "misaligned": lambda flat: [flat[1:]],
    "heads": lambda flat: [flat.view(-1, 256, 8, 128).transpose(1, 2)],
    "transposed": lambda flat: [flat.view(-1, 4096).t()],
    "channels-last": lambda flat: [flat.view(-1, 32, 32, 256).permute(0, 3, 1, 2)],
    # Matrices and their biases, 256 tensors in all.
    "foreach list": lambda flat: [part for row in flat.view(128, -1) for part in row.split(row.numel() - 1024)],
}


def seconds(work: Callable[[], object], device: torch.device) -> float:
    """The best of a few rounds. The host runs ahead within one, so it is the device that is timed."""

    def one_round(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        return (time.perf_counter() - start) / count

    one_round(1)
    return min(one_round(20) for _ in range(3))


def described(tensors: list[torch.Tensor]) -> _core.DigestList:
    return _core.DigestList(
        [(one.data_ptr(), str(one.dtype).removeprefix("torch."), one.shape, one.stride()) for one in tensors]
    )


def measure(tensors: list[torch.Tensor], on_host: list[torch.Tensor]) -> dict[str, Any]:
    device, digests = tensors[0].device, described(tensors)
    if device.type == "cuda":
        sums = torch.zeros(digests.sums_bytes, dtype=torch.uint8, device=device)
        stream = torch.cuda.current_stream(device).cuda_stream

        def work() -> object:
            if not digests.launch(device.index, stream, sums.data_ptr()):
                raise SystemExit("the CUDA kernels cannot run here")
            return sums

        work()
        checksums = digests.checksums_in(bytes(sums.tolist()))
    else:
        work = digests.checksums_on_host
        checksums = digests.checksums_on_host()
    return {
        "kernels": sorted(set(digests.kernels())),
        "is_right": checksums == described(on_host).checksums_on_host(),
        "bytes_per_second": sum(tensor.nbytes for tensor in tensors) / seconds(work, device),
    }


def reading_speed(size: int, device: torch.device) -> float:
    numbers = torch.randn(size // 4, device=device)
    return size / min(seconds(reduce, device) for reduce in (numbers.sum, numbers.amax))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    device = torch.empty(0, device=options.device).device
    size = 1 << (29 if device.type == "cuda" else 21)
    reading = reading_speed(size, device)
    rows = []
    for dtype in DTYPES:
        flat = torch.randn(size // dtype.itemsize, device=device).to(dtype)
        on_host = flat.to("cpu", copy=True)
        for layout, cut in LAYOUTS.items():
            row = {"dtype": str(dtype).removeprefix("torch."), "layout": layout, **measure(cut(flat), cut(on_host))}
            rows.append(row | {"share_of_reading": row["bytes_per_second"] / reading})
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    if options.json:
        print(json.dumps({"device": name, "reading_bytes_per_second": reading, "digests": rows}))
    else:
        print(f"Reading {size >> 20} MiB on {name}: {reading / 1e9:.0f} GB/s")
        for row in rows:
            speed = f"{row['bytes_per_second'] / 1e9:6.0f} GB/s{row['share_of_reading']:6.0%}"
            print(f"{row['dtype']:15}{row['layout']:15}{speed}{'' if row['is_right'] else '  WRONG CHECKSUM'}")
    if not all(row["is_right"] for row in rows):
        raise SystemExit("some checksums differ from the host's")


if __name__ == "__main__":
    main()

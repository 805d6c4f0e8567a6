"""One interface to a real GPU and to "sim", a simulated one that needs only a C++ compiler.

A test in this folder takes the `device` fixture, and so runs on both; see conftest.py. A program calls
`open_device(name)` before its first backward pass, with this folder on its PYTHONPATH. Then it uses `device.name` as it
would "cuda", with torch.Stream, torch.Event and torch.accelerator.

sim has two devices. Each stream is a thread that starts an op some 20 ms after its launch, unless the host waits. The
host's read of device memory is a segmentation fault, new memory reads as NaN, and a freed block is used again at once
on its stream. It has pinned memory, non-blocking copies and autograd's threads. Ops are the CPU's, with the CPU's
random numbers, and raise their errors at launch. It has no sparse tensors, and no fused attention.
"""

import contextlib
import types

import simulated
import torch


class Device:
    name = None

    def stream(self, index=0):
        """A new one, which begins after the current one's work so far."""
        stream = torch.Stream(f"{self.name}:{index}")
        stream.wait_stream(torch.accelerator.current_stream(index))
        return stream

    def run_program(self, path):
        """Runs a program that was written for the CPU, with this device as the default and in place of "cpu"."""
        code = compile(path.read_text().replace('"cpu"', f'"{self.name}"'), str(path), "exec")
        with torch.device(self.name):
            exec(code, {"__name__": "__main__"})


class Simulated(Device):
    name = simulated.NAME
    # Older torch cannot ask a backend whether it is capturing.
    shows_captures = hasattr(torch.Stream, "is_capturing")
    # Nor has it events for any allocator but CUDA's.
    shows_allocations = torch.__version__ >= "2.11"

    def __init__(self):
        self.backend = simulated.load()

    @contextlib.contextmanager
    def held_back(self, seconds=2):
        """The current stream does none of the block's work before its end. Fails if the host has waited for any.

        A GPU is held for `seconds` instead, which the block must not outlast.
        """
        stream = torch.accelerator.current_stream()
        self.backend.sim_hold()
        try:
            yield
        finally:
            with stream:
                was_held = self.backend.sim_release()
        assert was_held, "the host has waited for the stream"

    @contextlib.contextmanager
    def capture(self, stream):
        """Gives a graph, whose `replay()` runs the block's work on the stream that is current then."""
        graph = types.SimpleNamespace()
        torch.accelerator.synchronize()
        # Older torch cannot enter one object twice.
        with torch.Stream(stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type):
            self.backend.sim_begin_capture()
            try:
                yield graph
            finally:
                handle = self.backend.sim_end_capture()
        assert handle, "the capture was spoiled"
        graph.replay = lambda: self.backend.sim_replay(handle)

    def allocated_bytes(self):
        """As they were asked for."""
        return self.backend.sim_allocated_bytes(self.backend.sim_current_device())

    def fail(self):
        """Queues a failing assertion, after which this process cannot use the device."""
        self.backend.sim_fail()


class Cuda(Device):
    name = "cuda"
    shows_captures = True
    shows_allocations = True

    @contextlib.contextmanager
    def held_back(self, seconds=2):
        cycles_per_second = 2_000_000_000
        torch.cuda._sleep(int(seconds * cycles_per_second))
        woken = torch.cuda.current_stream().record_event()
        yield
        assert not woken.query(), "the host has waited for the stream"

    @contextlib.contextmanager
    def capture(self, stream):
        graph = torch.cuda.CUDAGraph()
        same = torch.cuda.Stream(
            stream_id=stream.stream_id, device_index=stream.device_index, device_type=stream.device_type
        )
        with torch.cuda.graph(graph, stream=same):
            yield graph

    def allocated_bytes(self):
        return torch.cuda.memory_stats().get("requested_bytes.all.current", 0)

    def fail(self):
        torch._assert_async(torch.zeros((), device="cuda"))


def open_device(name):
    return {Simulated.name: Simulated, Cuda.name: Cuda}[name]()

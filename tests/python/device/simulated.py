"""Builds the backend in backend/, and registers it with torch as the device "sim".

That cannot be undone, must come before the process's first backward pass, and displaces CUDA as torch's accelerator.
"""

import atexit
import contextlib
import ctypes
import fcntl
import functools
import hashlib
import os
import shlex
import subprocess
import types
from pathlib import Path

import torch

NAME = "sim"
SOURCES = Path(__file__).parent / "backend"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "opscope-tests"


def library():
    """The path of the compiled backend."""
    root = Path(torch.__file__).parent
    flags = ["-std=c++20", "-O1", "-DNDEBUG", "-fPIC", "-shared", "-w", f"-isystem{root / 'include'}"]
    flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
    content = [torch.__version__, torch.version.git_version, *map(Path.read_text, sorted(SOURCES.iterdir()))]
    target = CACHE / f"{NAME}-{hashlib.sha256(ascii(content).encode()).hexdigest()[:16]}.so"
    CACHE.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            # As one unit, torch's headers are parsed once.
            unit = "".join(f'#include "{source}"\n' for source in sorted(SOURCES.glob("*.cpp")))
            partial = target.with_suffix(".partial")
            link = [f"-L{root / 'lib'}", "-ltorch_cpu", "-lc10", "-o", partial]
            compiler = shlex.split(os.environ.get("CXX", "c++"))
            subprocess.run([*compiler, *flags, "-xc++", "-", *link], input=unit, text=True, check=True)
            partial.replace(target)
    return target


def device_module(backend):
    """What torch expects of `torch.sim`. Random numbers come from the CPU's generator, so it has none of its own."""
    module = types.ModuleType(f"torch.{NAME}")
    vars(module).update(
        is_available=lambda: True,
        is_initialized=lambda: True,
        _lazy_init=lambda: None,
        _is_in_bad_fork=lambda: False,
        device_count=lambda: 2,
        current_device=backend.sim_current_device,
        device=lambda device: torch.accelerator.device_index(getattr(device, "index", device)),
        manual_seed_all=lambda seed: None,
        get_rng_state=lambda device=None: torch.get_rng_state(),
        set_rng_state=lambda state, device=None: torch.set_rng_state(state),
        get_amp_supported_dtype=lambda: [torch.float16, torch.bfloat16],
    )
    return module


def finish_work():
    with contextlib.suppress(RuntimeError):
        torch.accelerator.synchronize()


@functools.cache
def load():
    """Returns the functions of backend/runtime.cpp."""
    backend = ctypes.CDLL(str(library()), ctypes.RTLD_GLOBAL)
    backend.sim_release.restype = ctypes.c_bool
    backend.sim_allocated_bytes.restype = ctypes.c_size_t
    backend.sim_end_capture.restype = ctypes.c_void_p
    backend.sim_replay.argtypes = [ctypes.c_void_p]
    torch.utils.rename_privateuse1_backend(NAME)
    backend.sim_register()
    torch._register_device_module(NAME, device_module(backend))
    torch.utils.generate_methods_for_privateuse1_backend()
    # Its threads must be idle before torch is taken down.
    atexit.register(finish_work)
    return backend

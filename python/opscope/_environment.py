"""Turns on what OPSCOPE_VLOG and OPSCOPE_NODE_STACKS ask for."""

import os

from opscope import _core, _vlog
from opscope._boot._opscope_import_watcher import after_import


def apply(needs_recording: bool) -> None:
    """A variable must not be what ends a job, so a faulty one only warns."""
    for variable, turn_on in (("OPSCOPE_VLOG", log_ops), ("OPSCOPE_NODE_STACKS", write_node_stacks)):
        try:
            if value := os.environ.get(variable):
                turn_on(value, needs_recording)
        except _core.Error as error:
            _core.warn(f"{variable} is ignored: {error}")


def log_ops(levels: str, needs_recording: bool) -> None:
    _vlog.apply(dict(_core.parse_vlog_levels(levels)), needs_recording)


def write_node_stacks(file: str, needs_recording: bool) -> None:
    _core.write_node_stacks_to(file)
    if needs_recording:
        from opscope import _live

        _live.KeepRecording()


def apply_on_import() -> None:
    """Under `opscope run` this is left to the start of the recording."""
    is_asked = os.environ.get("OPSCOPE_VLOG") or os.environ.get("OPSCOPE_NODE_STACKS")
    if is_asked and not os.environ.get(_core.RUN_VARIABLE):
        after_import("torch", lambda: apply(needs_recording=True))

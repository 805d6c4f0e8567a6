"""A debugger and planner for neural-network training. Importing it does not import torch."""

from opscope import _environment, testing
from opscope._api import record, step
from opscope._checker import (
    DebugMode,
    OperatorStats,
    TensorCheckerConfig,
    check_layer_numerics,
    check_numerics,
    collect_operator_stats,
    disable_operator_stats_collection,
    disable_tensor_checker,
    enable_operator_stats_collection,
    enable_tensor_checker,
    operator_stats,
    tensor_checker,
)
from opscope._command import cmake_prefix_path
from opscope._compare_accuracy import compare_accuracy
from opscope._core import Error, __version__
from opscope._graphs import (
    backward,
    capture_backward_subgraph_guard,
    capture_forward_subgraph_guard,
    collect_stacks,
    grad,
    graph,
)
from opscope._memory import Memory, memory
from opscope._notebook import Picture
from opscope._report import HtmlReport, report
from opscope._results import (
    Comparison,
    Diagnosis,
    Finding,
    Frame,
    NonFiniteError,
    NumericsError,
    Report,
    compare,
    diagnose,
    precision,
)
from opscope._tensorboard import tensorboard
from opscope._vitals import read_vitals, set_vital, vitals, vitals_enabled
from opscope._vlog import backward_vlog_guard, set_vlog_level, vlog_guard
from opscope.planner import balance, estimate, plan

__all__ = [
    "Comparison",
    "DebugMode",
    "Diagnosis",
    "Error",
    "Finding",
    "Frame",
    "HtmlReport",
    "Memory",
    "NonFiniteError",
    "NumericsError",
    "OperatorStats",
    "Picture",
    "Report",
    "TensorCheckerConfig",
    "__version__",
    "backward",
    "backward_vlog_guard",
    "balance",
    "capture_backward_subgraph_guard",
    "capture_forward_subgraph_guard",
    "check_layer_numerics",
    "check_numerics",
    "cmake_prefix_path",
    "collect_operator_stats",
    "collect_stacks",
    "compare",
    "compare_accuracy",
    "diagnose",
    "disable_operator_stats_collection",
    "disable_tensor_checker",
    "enable_operator_stats_collection",
    "enable_tensor_checker",
    "estimate",
    "grad",
    "graph",
    "memory",
    "operator_stats",
    "plan",
    "precision",
    "read_vitals",
    "record",
    "report",
    "set_vital",
    "set_vlog_level",
    "step",
    "tensor_checker",
    "tensorboard",
    "testing",
    "vitals",
    "vitals_enabled",
    "vlog_guard",
]

_environment.apply_on_import()

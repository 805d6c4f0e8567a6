"""A debugger and planner for neural-network training. Importing it does not import torch."""

from opscope._api import record, step
from opscope._command import cmake_prefix_path
from opscope._compare_accuracy import compare_accuracy
from opscope._core import Error, __version__
from opscope._memory import Memory, memory
from opscope._results import Comparison, Diagnosis, Finding, Frame, NonFiniteError, Report, compare, diagnose, precision
from opscope._vitals import read_vitals, set_vital, vitals, vitals_enabled
from opscope.planner import balance, estimate, plan

__all__ = [
    "Comparison",
    "Diagnosis",
    "Error",
    "Finding",
    "Frame",
    "Memory",
    "NonFiniteError",
    "Report",
    "__version__",
    "balance",
    "cmake_prefix_path",
    "compare",
    "compare_accuracy",
    "diagnose",
    "estimate",
    "memory",
    "plan",
    "precision",
    "read_vitals",
    "record",
    "set_vital",
    "step",
    "vitals",
    "vitals_enabled",
]

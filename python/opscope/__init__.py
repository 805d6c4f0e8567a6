"""A debugger and planner for neural-network training. Importing it does not import torch."""

from opscope._api import record, step
from opscope._compare_accuracy import compare_accuracy
from opscope._core import Error, __version__
from opscope._results import Comparison, Diagnosis, Finding, Frame, NonFiniteError, Report, compare, diagnose, precision
from opscope.planner import balance, estimate, plan

__all__ = [
    "Comparison",
    "Diagnosis",
    "Error",
    "Finding",
    "Frame",
    "NonFiniteError",
    "Report",
    "__version__",
    "balance",
    "compare",
    "compare_accuracy",
    "diagnose",
    "estimate",
    "plan",
    "precision",
    "record",
    "step",
]

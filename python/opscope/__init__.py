"""A debugger and planner for neural-network training. Importing it does not import torch."""

from opscope._api import record, step
from opscope._core import Error, __version__
from opscope._results import Comparison, Diagnosis, Finding, Frame, NonFiniteError, compare, diagnose

__all__ = [
    "Comparison",
    "Diagnosis",
    "Error",
    "Finding",
    "Frame",
    "NonFiniteError",
    "__version__",
    "compare",
    "diagnose",
    "record",
    "step",
]

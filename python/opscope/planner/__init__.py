"""Will it fit, how fast will it be, and which parallel layout is best. See docs/planning.md and docs/balance.md."""

from opscope.planner._jobs import Run, balance, calibrate, estimate, fit_memory, plan
from opscope.planner._results import Balance, Calibration, Estimate, Explanation, MemoryFit, Ranking

__all__ = [
    "Balance",
    "Calibration",
    "Estimate",
    "Explanation",
    "MemoryFit",
    "Ranking",
    "Run",
    "balance",
    "calibrate",
    "estimate",
    "fit_memory",
    "plan",
]

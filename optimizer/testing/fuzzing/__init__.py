"""Differential fuzzing: random graphs must compute the same before and after they are optimized."""

from .campaign import Failure, failures, fuzz
from .judge import Judge, Session

__all__ = ["Failure", "Judge", "Session", "failures", "fuzz"]

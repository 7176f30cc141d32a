"""Matching two modules, and saying how they differ."""

from .changes import Change, Comparison, GraphPair, Remark, subject
from .compare import compare_modules
from .report import as_json

__all__ = ["Change", "Comparison", "GraphPair", "Remark", "as_json", "compare_modules", "subject"]

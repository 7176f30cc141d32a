"""Matching two modules, and saying how they differ."""

from .changes import Change, Diff, GraphPair, Remark
from .compare import diff

__all__ = ["Change", "Diff", "GraphPair", "Remark", "diff"]

"""The text form that tests and diffs use: one line per node. docs/plugins.md describes it."""

from .parser import parse
from .printer import render, render_node

__all__ = ["parse", "render", "render_node"]

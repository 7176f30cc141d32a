"""A graph-rewriting optimizer, executor and memory estimator for TensorFlow models that needs no TensorFlow.

These names are the public API; all else is private. Each is imported on first use, so that a command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .graph import (
        Builder,
        Effects,
        Error,
        Exactness,
        Function,
        Graph,
        KernelError,
        Module,
        Node,
        Op,
        ShapeError,
        TensorType,
        Value,
    )
    from .graph.ir.restraints import Replacement, Restraints
    from .optimizer.api.diff import Diff, diff
    from .optimizer.api.executor import Executor
    from .optimizer.api.explain import Explanation, explain
    from .optimizer.api.load_save import load, save
    from .optimizer.api.memory import MemoryEstimate, estimate_memory
    from .optimizer.api.optimize import Result, optimize
    from .optimizer.config.rewriter_config import Config, Toggle
    from .optimizer.errors import BudgetError, VerificationError
    from .optimizer.plugins.hooks import Context, MemoryBudget, Pass, Target, hookimpl
    from .optimizer.plugins.rule_driver import apply_rules, rule
    from .optimizer.runtime.devices.allocators import Allocator, TrackingAllocator
    from .optimizer.runtime.devices.placement import Device
    from .optimizer.runtime.errors import OutOfMemoryError
    from .optimizer.runtime.profiling.watches import Watch

__all__ = [
    "Allocator",
    "BudgetError",
    "Builder",
    "Config",
    "Context",
    "Device",
    "Diff",
    "Effects",
    "Error",
    "Exactness",
    "Executor",
    "Explanation",
    "Function",
    "Graph",
    "KernelError",
    "MemoryBudget",
    "MemoryEstimate",
    "Module",
    "Node",
    "Op",
    "OutOfMemoryError",
    "Pass",
    "Replacement",
    "Restraints",
    "Result",
    "ShapeError",
    "Target",
    "TensorType",
    "Toggle",
    "TrackingAllocator",
    "Value",
    "VerificationError",
    "Watch",
    "apply_rules",
    "diff",
    "estimate_memory",
    "explain",
    "hookimpl",
    "load",
    "optimize",
    "rule",
    "save",
]

_HOMES = {
    ".graph": (
        "Builder",
        "Effects",
        "Error",
        "Exactness",
        "KernelError",
        "ShapeError",
        "Function",
        "Graph",
        "Module",
        "Node",
        "Op",
        "TensorType",
        "Value",
    ),
    ".graph.ir.restraints": ("Replacement", "Restraints"),
    ".optimizer.api.diff": ("Diff", "diff"),
    ".optimizer.config.rewriter_config": ("Config", "Toggle"),
    ".optimizer.errors": ("BudgetError", "VerificationError"),
    ".optimizer.api.explain": ("Explanation", "explain"),
    ".optimizer.api.load_save": ("load", "save"),
    ".optimizer.plugins.hooks": ("Context", "MemoryBudget", "Pass", "Target", "hookimpl"),
    ".optimizer.api.memory": ("MemoryEstimate", "estimate_memory"),
    ".optimizer.api.optimize": ("Result", "optimize"),
    ".optimizer.plugins.rule_driver": ("apply_rules", "rule"),
    ".optimizer.api.executor": ("Executor",),
    ".optimizer.runtime.profiling.watches": ("Watch",),
    ".optimizer.runtime.devices.allocators": ("Allocator", "TrackingAllocator"),
    ".optimizer.runtime.devices.placement": ("Device",),
    ".optimizer.runtime.errors": ("OutOfMemoryError",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)

"""A graph-rewriting optimizer, executor and memory estimator for TensorFlow models that needs no TensorFlow.

These names are the public API; all else is private. Each is imported on first use, so that a command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .graph import Builder, Effects, Error, Graph, Module, Node, Op, TensorType, Value
    from .optimizer.comparison import Diff, diff
    from .optimizer.config import Config, Toggle
    from .optimizer.errors import VerificationError
    from .optimizer.explain import Explanation, explain
    from .optimizer.files import load, save
    from .optimizer.hooks import Context, Pass, Target, hookimpl
    from .optimizer.memory.estimator import estimate_memory
    from .optimizer.memory.result import MemoryEstimate
    from .optimizer.pipeline import optimize
    from .optimizer.result import Result
    from .optimizer.rules import rule
    from .optimizer.runtime.executor import Executor
    from .optimizer.runtime.watches import Watch

__all__ = [
    "Builder",
    "Config",
    "Context",
    "Diff",
    "Effects",
    "Error",
    "Executor",
    "Explanation",
    "Graph",
    "MemoryEstimate",
    "Module",
    "Node",
    "Op",
    "Pass",
    "Result",
    "Target",
    "TensorType",
    "Toggle",
    "Value",
    "VerificationError",
    "Watch",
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
    ".graph": ("Builder", "Effects", "Error", "Graph", "Module", "Node", "Op", "TensorType", "Value"),
    ".optimizer.comparison": ("Diff", "diff"),
    ".optimizer.config": ("Config", "Toggle"),
    ".optimizer.errors": ("VerificationError",),
    ".optimizer.explain": ("Explanation", "explain"),
    ".optimizer.files": ("load", "save"),
    ".optimizer.hooks": ("Context", "Pass", "Target", "hookimpl"),
    ".optimizer.memory.estimator": ("estimate_memory",),
    ".optimizer.memory.result": ("MemoryEstimate",),
    ".optimizer.pipeline": ("optimize",),
    ".optimizer.result": ("Result",),
    ".optimizer.rules": ("rule",),
    ".optimizer.runtime.executor": ("Executor",),
    ".optimizer.runtime.watches": ("Watch",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)

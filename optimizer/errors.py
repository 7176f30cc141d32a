"""The optimizer's own errors."""

from __future__ import annotations

from ..graph.errors import Error
from ..graph.ir.journal import Rewrite


class ArgumentError(Error, TypeError):
    """A public function was given the wrong kind of thing."""


class ConfigError(Error):
    """A configuration that cannot be read, or that names what does not exist."""


class PluginError(Error):
    """A pass or a plugin failed, and the configuration asks for that to be an error."""


class BudgetError(Error):
    """No rewrite makes the model fit. `smallest` is the lowest budget, in bytes, that it can meet."""

    def __init__(self, message: str, smallest: int) -> None:
        super().__init__(message)
        self.smallest = smallest


class VerificationError(Error):
    """The optimized model computes something else. `rewrite` is the first one after which it does."""

    def __init__(self, message: str, rewrite: Rewrite | None = None) -> None:
        super().__init__(message)
        self.rewrite = rewrite

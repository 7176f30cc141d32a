"""The optimizer's own errors."""

from __future__ import annotations

from ..graph.errors import Error
from ..graph.journal import Rewrite


class VerificationError(Error):
    """The optimized model computes something else. `rewrite` is the first one after which it does."""

    def __init__(self, message: str, rewrite: Rewrite | None = None) -> None:
        super().__init__(message)
        self.rewrite = rewrite

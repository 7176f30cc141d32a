"""What can go wrong in a run."""

from ...graph.errors import Error


class RunError(Error):
    """A graph cannot be run as asked, or one of its nodes failed."""


class NoKernelError(RunError):
    """A needed node has an op that the executor cannot run."""


class OutOfMemoryError(RunError):
    """A device could not give a node the memory that it asked for. `largest` maps live tensors to their bytes."""

    def __init__(
        self, message: str, node: str = "", requested_bytes: int = 0, largest: dict[str, int] | None = None
    ) -> None:
        super().__init__(message)
        self.node, self.requested_bytes, self.largest = node, requested_bytes, largest or {}

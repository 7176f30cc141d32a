"""What can go wrong in a run."""

from ...graph.errors import Error


class RunError(Error):
    """A graph cannot be run as asked, or one of its nodes failed."""

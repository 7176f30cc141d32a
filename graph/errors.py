"""The errors that regraft raises on purpose."""

from collections.abc import Iterable
from itertools import islice


class Error(Exception):
    """Something is wrong with a model, an input or a request. The message says what, and what to do."""


class FormatError(Error):
    """A file is not what it should be."""


class GraphError(Error):
    """A graph breaks one of TensorFlow's rules, or lacks what was asked of it."""


class ShapeError(Error):
    """The shapes given to an op contradict each other. Inference takes it to mean that the result is unknown."""


class KernelError(Error):
    """An op cannot compute a result from these inputs."""


def listing(names: Iterable[str], limit: int = 8) -> str:
    """Names for a message: quoted, so that a model's control characters stay text, and no more than `limit`."""
    names = list(names)
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(map(repr, islice(names, limit))) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the names nearest to a mistyped one, or nothing."""
    import difflib

    known, folded = list(dict.fromkeys(known)), name.casefold()
    near = [other for other in known if folded in (other.casefold(), other.rpartition("/")[2].casefold())]
    near = near[:3] or difflib.get_close_matches(name, known, n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""

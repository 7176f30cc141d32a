"""Whether runs show anything. Two models agree on a NaN or an empty tensor whatever they compute."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ...graph.tensors.dtypes import Array
from .compare import Observed, finite

EMPTY, NOT_FINITE = "empty", "all NaN or infinite"


def blanks(runs: Sequence[Observed]) -> dict[str, str]:
    """The tensors of which no run gave a single finite value, each with what it was instead."""
    found: dict[str, str] = {}
    for name, arrays in _by_name(runs).items():
        if not any(finite(array).any() for array in arrays):
            found[name] = NOT_FINITE if any(array.size for array in arrays) else EMPTY
    return found


def is_blank(run: Observed) -> bool:
    return not any(finite(array).any() for array in run.values())


def is_flat(runs: Sequence[Observed]) -> bool:
    """Whether no tensor ever holds two different finite values, as when a Relu cuts everything off."""

    def varies(arrays: Iterable[Array]) -> bool:
        values = np.concatenate([array[finite(array)] for array in arrays])
        return bool(values.size) and bool((values != values[:1]).any())

    return not any(map(varies, _by_name(runs).values()))


def _by_name(runs: Sequence[Observed]) -> dict[str, list[Array]]:
    names = dict.fromkeys(name for run in runs for name in run)
    return {name: [run[name] for run in runs if name in run] for name in names}

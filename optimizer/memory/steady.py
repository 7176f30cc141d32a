"""Skips the iterations of a long loop, once one iteration has been shown to stand for all the rest.

That iteration is walked with the changing values unknown. If it needs no guess and leaves the same sizes, no size
depends on them. A counter is followed as an offset from its start, which tells how many iterations remain.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...graph import Node, TensorType
from ...graph.tensors import dims, dtypes
from .sized import Count, Sized

FIRST_BLIND_ITERATION = 12  # a shorter loop is not worth the risk of walking again
# For each comparison of a counter with a bound: the sign of the counter's way to it, and whether it may be reached.
_BOUNDS = {"Less": (1, 0), "LessEqual": (1, 1), "Greater": (-1, 0), "GreaterEqual": (-1, 1)}


class NotSteadyError(Exception):
    """Skipping lost something that the walk needed, so it must start again without."""


class Skipper:
    """Watches one run of one loop."""

    def __init__(self, flops: Counter[str]) -> None:
        self.is_blind = False
        self.remaining: int | None = None  # iterations, the blind one included
        self._flops, self._flops_before = flops, Counter[str]()
        self._types: list[TensorType | None] = []
        self._counts: dict[int, Count] = {}
        self._accesses = 0

    def carry(self, state: list[Any], iterations: int, accesses: int) -> None:
        """Call it after each iteration; it may change `state`. `accesses` counts all those to containers so far."""
        types = [item.type if isinstance(item, Sized) else None for item in state]
        if self.is_blind:
            self._skip(state, types, accesses)
        elif iterations == FIRST_BLIND_ITERATION and accesses == self._accesses and _same_sizes(self._types, types):
            self._blind(state)
        if iterations < FIRST_BLIND_ITERATION:
            self._types, self._accesses = types, accesses

    def _blind(self, state: list[Any]) -> None:
        for at, (earlier, item) in enumerate(zip(self._types, state, strict=True)):
            if earlier and not _same_values(earlier, item.type):
                before, now = _number(earlier), _number(item.type)
                if before is not None and now is not None:
                    self._counts[at] = Count(self, at, now, now - before)
                state[at] = Sized(item.type.plain(), item.buffer, item.container, self._counts.get(at))
        self.is_blind, self._flops_before = True, self._flops.copy()
        self._types = [item.type if isinstance(item, Sized) else None for item in state]

    def _skip(self, state: list[Any], types: list[TensorType | None], accesses: int) -> None:
        self.is_blind = False
        pairs = zip(self._types, types, strict=True)
        if self.remaining is None or accesses != self._accesses or not _same_sizes(self._types, types):
            raise NotSteadyError
        if not all(_same_values(before, after) for before, after in pairs if before and after):
            raise NotSteadyError
        for at, count in self._counts.items():
            item, last = state[at], count.value + count.stride * self.remaining
            if item.count == count._replace(value=count.value + count.stride):
                if not np.iinfo(item.type.dtype).min <= last <= np.iinfo(item.type.dtype).max:
                    raise NotSteadyError
                state[at] = Sized(TensorType.of_array(np.array(last, item.type.dtype)), item.buffer)
            else:
                state[at] = Sized(item.type, item.buffer)
        for op, flops in (self._flops - self._flops_before).items():
            self._flops[op] += flops * (self.remaining - 1)


def counted(node: Node, inputs: Sequence[Sized]) -> Count | None:
    """What a node's output is, in terms of a counter. For a condition, `value` is how many more times it holds."""
    if node.op == "Identity":
        return inputs[0].count
    if len(inputs) != 2:
        return None
    if node.op == "LogicalAnd":
        counts = [item.count for item in inputs if item.count]
        holds = all(item.count or (item.type.constant is not None and item.type.constant.all()) for item in inputs)
        return min(counts, key=lambda count: count.value) if holds and len({c.loop for c in counts}) == 1 else None
    is_first = inputs[0].count is not None
    count, other = inputs[not is_first].count, _number(inputs[is_first].type)
    if count is None or other is None or count.variable is None:
        return None
    if node.op in ("Add", "AddV2") or (node.op == "Sub" and is_first):
        return count._replace(value=count.value + (-other if node.op == "Sub" else other))
    if node.op not in _BOUNDS:
        return None
    sign, inclusive = _BOUNDS[node.op]
    distance, stride = (sign * (1 if is_first else -1) * size for size in (other - count.value, count.stride))
    return Count(count.loop, None, max(-(-(distance + inclusive) // stride), 0), 0) if stride > 0 else None


def _number(found: TensorType) -> int | None:
    array = found.constant if found.shape == () and dtypes.is_integer(found.dtype) else None
    return None if array is None else int(array)


def _same_sizes(before: list[TensorType | None], after: list[TensorType | None]) -> bool:
    return [found and found.outline() for found in before] == [found and found.outline() for found in after]


def _same_values(before: TensorType, after: TensorType) -> bool:
    """Whether two types have the same values, as far as those are known."""
    if before.tensor is not None and before.tensor is after.tensor:
        return True
    first, second = before.constant, after.constant
    if first is None and second is None:
        return list(map(dims.known, before.elements or ())) == list(map(dims.known, after.elements or ()))
    return first is not None and second is not None and np.array_equal(first, second)

"""Whether a run fits in so many bytes, and the largest batch that does."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping

from ...graph import Error, Module
from ...graph.errors import ShapeError
from ...graph.metadata import endpoints
from ..runtime.feeds import declared_shape
from .advice import feed_advice
from .estimate import Budget, Estimate
from .query import Feed

MAX_BATCH = 2**40
MAX_SECANTS = 12  # the need is close to linear in the batch, so a few are enough; bisection makes sure
FIXED = "No input has a free first dimension, so there is no batch size to choose."
OBSERVED = "Sizes depend on the data, so the largest batch was not looked for."
PARTICULAR = "The graph does not take every batch size, so the largest was not looked for."


def _needed_bytes(estimate: Estimate) -> int:
    return max(device.peak_bytes + device.persistent_bytes for device in estimate.promised.devices.values())


def check_budget(
    module: Module,
    budget: int,
    estimate: Estimate,
    feeds: Mapping[str, Feed],
    estimate_for: Callable[[Mapping[str, Feed]], Estimate],
) -> Budget:
    """`estimate` was made from `feeds`, and `estimate_for` makes another."""
    vague = {name: shape for name, shape in estimate.unsettled.items() if shape is None or None in shape[1:]}
    if vague:
        raise Error(f"A budget cannot be checked without the inputs' sizes. {' '.join(feed_advice(vague))}")
    batched, needed = _batched_inputs(module, estimate), _needed_bytes(estimate)
    if not batched:
        return Budget(budget, needed, None, [], note=FIXED)
    shapes, batch = estimate.feeds, estimate.feeds[batched[0]][0]
    if estimate.observed:
        return Budget(budget, needed, batch, batched, note=OBSERVED)
    # An input that was given keeps its values, which may settle sizes.
    others = {**shapes, **{name: feed for name, feed in feeds.items() if name not in estimate.unsettled}}
    assumed: dict[int, set[str]] = {}

    def need_at(size: int) -> int:
        found = estimate_for(others | {name: (size, *shapes[name][1:]) for name in batched})
        assumed[size] = {assumption.text for assumption in found.assumptions}
        return _needed_bytes(found)

    try:
        largest = largest_batch(need_at, budget)
    except ShapeError:
        return Budget(budget, needed, batch, batched, note=PARTICULAR)
    # Once something is assumed, shapes that do not fit are guessed and not refused.
    if assumed.get(2, assumed[1]) != assumed[1]:
        return Budget(budget, needed, batch, batched, note=PARTICULAR)
    return Budget(budget, needed, batch, batched, largest, not assumed[max(largest, 1)])


def largest_batch(need_at: Callable[[int], int], budget: int) -> int:
    """The batch that fits while the next does not, or MAX_BATCH. The cost does not grow with the answer."""
    fitting, too_large = 0, MAX_BATCH + 1
    tried: list[tuple[int, int]] = []
    while too_large - fitting > 1:
        batch = min(max(_guess(tried, budget, fitting, too_large), fitting + 1), too_large - 1)
        tried.append((batch, need_at(batch)))
        fitting, too_large = (batch, too_large) if tried[-1][1] <= budget else (fitting, batch)
    return fitting


def _guess(tried: list[tuple[int, int]], budget: int, fitting: int, too_large: int) -> int:
    if len(tried) < 2:
        return len(tried) + 1
    (first, first_need), (last, last_need) = tried[-2:]
    if len(tried) <= MAX_SECANTS and (last_need - first_need) * (last - first) > 0:
        return last + (budget - last_need) * (last - first) // (last_need - first_need)
    if too_large > MAX_BATCH:
        return fitting**2
    return math.isqrt(fitting * too_large)


def _batched_inputs(module: Module, estimate: Estimate) -> list[str]:
    """The inputs whose first dimension is free, and is the size that most of those have."""
    free: dict[str, int] = {}
    for name, shape in estimate.feeds.items():
        declared = declared_shape(endpoints.find_input(module, name))
        if shape and (declared is None or declared[0] is None):
            free[name] = shape[0]
    usual = [size for size, _ in Counter(free.values()).most_common(1)]
    return [name for name, size in free.items() if size in usual]

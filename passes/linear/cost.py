"""The cost model. Its unit is one multiply-add of a large product, as TensorFlow's CPU kernels run it."""

from __future__ import annotations

ELEMENT = 16  # to read or write one element in an op that memory bounds
NODE = 50_000  # to start one more kernel
MIN_GAIN = 1.25  # a smaller ratio is within the model's error; it also keeps two rules from undoing each other
UNKNOWN_SIZE = 16  # stands for a batch or a length that only the run knows


def size(dims: tuple[int | None, ...]) -> int:
    count = 1
    for dim in dims:
        count *= UNKNOWN_SIZE if dim is None else dim
    return count


def pays(before: float, after: float) -> bool:
    return before > MIN_GAIN * after

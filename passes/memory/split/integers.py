"""Integer arithmetic on sizes that only a run may tell. Each is a scalar, or a vector with one for each slice."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from attrs import define

from .... import Value
from ....tensors import Array

_KERNELS: dict[str, Callable[[Array, Array], Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "FloorDiv": np.floor_divide,
    "Minimum": np.minimum,
    "Maximum": np.maximum,
}
OPS = (*_KERNELS, "Mul")


@define(eq=False)
class Integer:
    """Equal formulas are one object, so `is` proves two of them equal."""

    pool: Integers
    serial: int
    op: str  # Const, Shape or one of OPS. A Mul has any number of operands
    operands: tuple[Integer, ...]
    planned: Array  # its value in the run that the budget is for
    source: tuple[Value, int] | None = None  # of a Shape: the tensor and its axis

    @property
    def is_static(self) -> bool:
        return self.op == "Const"

    def at(self, index: int) -> int:
        """What is planned for one slice."""
        return int(self.planned[index] if self.planned.ndim else self.planned)

    def __add__(self, other: Integer | int) -> Integer:
        return self if self.pool.of(other) is self.pool.of(0) else self.pool.apply("Add", self, other)

    def __sub__(self, other: Integer | int) -> Integer:
        if other is self:
            return self.pool.of(0)
        return self if self.pool.of(other) is self.pool.of(0) else self.pool.apply("Sub", self, other)

    def __mul__(self, other: Integer | int) -> Integer:
        return self.pool.product([self, self.pool.of(other)])

    def __floordiv__(self, other: Integer | int) -> Integer:
        """A size that turns out to be 0 divides as 1."""
        return self.over(other) or self.pool.apply("FloorDiv", self, most(self.pool.of(other), 1))

    def ceil_div(self, other: Integer | int) -> Integer:
        return self.over(other) or (self + (most(self.pool.of(other), 1) - 1)) // other

    def over(self, other: Integer | int) -> Integer | None:
        """The quotient, if it is proven whole."""
        (mine, above), (theirs, below) = self.factors(), self.pool.of(other).factors()
        if not theirs or mine % theirs or below - above:
            return None
        return self.pool.product([self.pool.of(mine // theirs), *(above - below).elements()])

    def factors(self) -> tuple[int, Counter[Integer]]:
        """The product of its constant scalars, and its other factors."""
        parts = self.operands if self.op == "Mul" else (self,)
        numbers = [part for part in parts if part.is_static and not part.planned.ndim]
        return math.prod(part.at(0) for part in numbers), Counter(part for part in parts if part not in numbers)


def least(a: Integer, b: Integer | int) -> Integer:
    return a if a is b else a.pool.apply("Minimum", a, b)


def most(a: Integer, b: Integer | int) -> Integer:
    return a if a is b else a.pool.apply("Maximum", a, b)


class Integers:
    """Makes each formula once, and computes what is static."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Integer] = {}

    def of(self, number: Integer | int | Array) -> Integer:
        if isinstance(number, Integer):
            return number
        if isinstance(number, int) and number in self._made:
            return self._made[number]
        array = np.asarray(number, np.int64)
        return self._intern(tuple(array.tolist()) if array.ndim else int(array), "Const", (), array)

    def size(self, value: Value, axis: int, planned: int) -> Integer:
        found = self._intern((value, axis), "Shape", (), np.asarray(planned, np.int64))
        found.source = value, axis
        return found

    def apply(self, op: str, a: Integer, other: Integer | int) -> Integer:
        b = self.of(other)
        planned = np.asarray(_KERNELS[op](a.planned, b.planned))
        return self.of(planned) if a.is_static and b.is_static else self._intern((op, a, b), op, (a, b), planned)

    def product(self, factors: Sequence[Integer]) -> Integer:
        parts = [part for factor in factors for part in (factor.operands if factor.op == "Mul" else (factor,))]
        planned = _product(parts)
        if all(part.is_static for part in parts):
            return self.of(planned)
        number = self.of(_product([part for part in parts if part.is_static and not part.planned.ndim]))
        others = sorted((part for part in parts if not part.is_static or part.planned.ndim), key=lambda x: x.serial)
        operands = (*others, *([] if number is self.of(1) else [number]))
        return operands[0] if len(operands) == 1 else self._intern(("Mul", *operands), "Mul", operands, planned)

    def _intern(self, key: Hashable, op: str, operands: tuple[Integer, ...], planned: Array) -> Integer:
        if key not in self._made:
            self._made[key] = Integer(self, len(self._made), op, operands, planned)
        return self._made[key]


def _product(parts: Sequence[Integer]) -> Array:
    found = np.asarray(1, np.int64)
    for part in parts:
        found = np.asarray(found * part.planned)
    return found

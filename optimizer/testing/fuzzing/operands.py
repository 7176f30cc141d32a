"""What the generator knows of each value that it makes: enough to keep graphs valid and comparisons well conditioned.

Numbers are small multiples of a power of two, so that most arithmetic is exact in whatever order it is done. Where it
is not, the value carries a bound on its rounding error, and is kept away from every op that jumps.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, TypeAlias, cast

import numpy as np
from attrs import evolve, frozen

from ....graph.tensors.dtypes import Array

Shape: TypeAlias = tuple[int, ...]
NUMPY_TYPES = {
    "f32": "float32",
    "f64": "float64",
    "f16": "float16",
    "i32": "int32",
    "i64": "int64",
    "i8": "int8",
    "u8": "uint8",
    "bool": "bool",
    "string": "object",
}
FLOATS = ("f32", "f64", "f16")
INDICES = ("i32", "i64")
NUMBERS = (*FLOATS, *INDICES)
_MANTISSA = {"f32": 23, "f64": 52, "f16": 10}
_ROUNDINGS = 8  # units in the last place that one op may be off by
_FINEST = 40  # bits after the point, past which no arithmetic on a value counts as exact


@frozen
class Facts:
    bound: float = 1.0  # on the magnitude of its finite elements
    fraction: int = 0  # bits after the binary point
    error: float = 0.0  # how far two right answers may be apart
    finite: bool = True
    signed: bool = True  # whether the sign of a zero is settled; that of a zero sum is not

    @property
    def exact(self) -> bool:
        return not self.error

    @staticmethod
    def of(array: Array) -> Facts:
        if array.dtype.kind in "Ob":
            return Facts()
        numbers: list[Any] = array.ravel().tolist()
        finite = [number for number in numbers if math.isfinite(number)]
        fraction = max((number.as_integer_ratio()[1].bit_length() - 1 for number in finite), default=0)
        return Facts(max([1.0, *map(abs, finite)]), fraction, 0.0, len(finite) == len(numbers))

    def __or__(self, other: Facts) -> Facts:
        """Of a value that is one or the other."""
        return Facts(
            max(self.bound, other.bound),
            max(self.fraction, other.fraction),
            max(self.error, other.error),
            self.finite and other.finite,
            self.signed and other.signed,
        )

    def __add__(self, other: Facts) -> Facts:
        return evolve(self | other, bound=self.bound + other.bound, error=self.error + other.error, signed=False)

    def __mul__(self, other: Facts) -> Facts:
        error = self.error * other.bound + other.error * self.bound
        return evolve(
            self | other, bound=self.bound * other.bound, fraction=self.fraction + other.fraction, error=error
        )

    def summed(self, terms: int) -> Facts:
        terms = max(terms, 1)
        return evolve(self, bound=self.bound * terms, error=self.error * terms, signed=False)

    def inexact(self, gain: float = 1.0) -> Facts:
        """After a function that kernels round each in their own way, and whose slope is at most `gain`."""
        return evolve(self, bound=self.bound * gain, fraction=_FINEST * 2, error=self.error * gain, signed=False)

    def unsigned(self) -> Facts:
        return evolve(self, signed=False)

    def rounded_to(self, dtype: str) -> Facts:
        """After arithmetic in this type."""
        if dtype not in FLOATS:
            return Facts(self.bound)
        if self.exact and self.bound * 2.0**self.fraction <= 2.0 ** _MANTISSA[dtype]:
            return self
        # Attributes such as epsilon are single precision, whatever the type.
        precision = 2.0 ** -min(_MANTISSA[dtype], _MANTISSA["f32"])
        return evolve(self, fraction=_FINEST, error=self.error + _ROUNDINGS * precision * self.bound, signed=False)


@frozen(eq=False)
class Operand:
    name: str  # as the text form reads it
    dtype: str
    shape: Shape  # at run time; the graph may declare less
    facts: Facts

    @property
    def node(self) -> str:
        return self.name.partition(":")[0]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_modest(self) -> bool:
        """Whether a few more ops on it will neither overflow nor drown a fault in rounding error."""
        return self.facts.bound <= (8 if self.dtype == "f16" else 128) and self.facts.error < 1e-3 and self.size <= 128

    def named(self, name: str) -> Operand:
        return evolve(self, name=name)


def port_name(node: str, port: int) -> str:
    return f"{node}:{port}" if port else node


def either(operands: Iterable[Operand]) -> Facts:
    facts = Facts()
    for operand in operands:
        facts |= operand.facts
    return facts


def literal(array: Array, dtype: str) -> str:
    """A constant in the text form."""
    if not array.size:
        return f"[]:{dtype}{listed(array.shape)}"
    return f"{listed(array.tolist())}:{dtype}"


def listed(value: Any) -> str:
    """A number, a string or a nested sequence of them in the text form."""
    if isinstance(value, list | tuple | range):
        return f"[{','.join(map(listed, cast(Iterable[Any], value)))}]"
    if isinstance(value, bytes):
        return f'"{value.decode()}"'
    return str(value).lower() if isinstance(value, bool) else str(value)


def broadcast(*operands: Operand) -> Shape | None:
    try:
        return np.broadcast_shapes(*(operand.shape for operand in operands))
    except ValueError:
        return None

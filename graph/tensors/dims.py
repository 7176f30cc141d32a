"""Dimensions and shapes, known or not.

A dimension is a number, a Symbol or None. Equal Symbols are the same size at run time. None says nothing, so it
equals nothing, itself included: compare with `same`. A shape of unknown rank is None.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import zip_longest
from typing import TypeAlias

from attrs import frozen

from ..errors import ShapeError

Unknown: TypeAlias = tuple[int, int, int]  # where a size first appears: a node's serial, an output and an axis


@frozen
class Symbol:
    """A size, never negative, that only a run will tell: `factor` times a product of unknown dimensions."""

    unknowns: tuple[Unknown, ...]  # sorted
    factor: int = 1

    def __repr__(self) -> str:
        return "?"


Dim: TypeAlias = int | Symbol | None
Shape: TypeAlias = tuple[Dim, ...]


def same(a: Dim, b: Dim) -> bool:
    """Whether the two are proven equal."""
    return a is not None and a == b


def same_shape(a: Shape | None, b: Shape | None) -> bool:
    return a is not None and a == b and None not in a


def known(dim: Dim) -> int | None:
    return dim if isinstance(dim, int) else None


def static(shape: Iterable[Dim] | None) -> tuple[int, ...] | None:
    """The shape as numbers, if all of it is known."""
    if shape is None:
        return None
    dims = tuple(shape)
    numbers = tuple([dim for dim in dims if isinstance(dim, int)])
    return numbers if len(numbers) == len(dims) else None


def product(dims: Iterable[Dim]) -> Dim:
    factor, lost = 1, False
    unknowns: list[Unknown] = []
    for dim in dims:
        if type(dim) is int:
            factor *= dim
        elif dim is None:
            lost = True
        elif isinstance(dim, Symbol):
            factor *= dim.factor
            unknowns += dim.unknowns
        else:
            factor *= dim
    if factor == 0 or not (lost or unknowns):
        return factor
    return None if lost or factor < 0 else Symbol(tuple(sorted(unknowns)), factor)


def total(dims: Iterable[Dim]) -> Dim:
    """The sum, which is known for numbers and for multiples of one Symbol."""
    terms = [dim for dim in dims if dim != 0]
    if (numbers := static(terms)) is not None:
        return sum(numbers)
    symbols = [term for term in terms if isinstance(term, Symbol)]
    if len(symbols) == len(terms) and len({symbol.unknowns for symbol in symbols}) == 1:
        return Symbol(symbols[0].unknowns, sum(symbol.factor for symbol in symbols))
    return None


def quotient(a: Dim, b: Dim) -> Dim:
    """`a / b` where that is proven whole. A Symbol may be 0, so only numbers divide."""
    if a is None or not isinstance(b, int) or b <= 0:
        return None
    if isinstance(a, int):
        return None if a % b else a // b
    return None if a.factor % b else Symbol(a.unknowns, a.factor // b)


def merge(a: Dim, b: Dim) -> Dim:
    """The better known of two dimensions that an op requires to be equal."""
    if isinstance(a, int) and isinstance(b, int) and a != b:
        raise ShapeError(f"dimensions {a} and {b} must be equal")
    return b if a is None or isinstance(b, int) else a


def merge_shapes(a: Shape | None, b: Shape | None) -> Shape | None:
    """The same, for shapes."""
    if a is None or b is None:
        return b if a is None else a
    if not compatible(a, b):
        raise ShapeError(f"shapes {describe(a)} and {describe(b)} must be equal")
    return tuple(map(merge, a, b))


def compatible(a: Shape | None, b: Shape | None) -> bool:
    """Whether one tensor could have both shapes."""
    if a is None or b is None:
        return True
    return len(a) == len(b) and all(x == y or known(x) is None or known(y) is None for x, y in zip(a, b, strict=True))


def common(a: Shape | None, b: Shape | None) -> Shape | None:
    """What is known of a tensor that has one shape or the other."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def broadcast(a: Shape | None, b: Shape | None) -> Shape | None:
    if a is None or b is None:
        return None
    if a == b or not b:
        return a
    dims: list[Dim] = []
    for x, y in zip_longest(reversed(a), reversed(b), fillvalue=1):
        if x == 1 or y == 1 or x == y:
            dims.append(y if x == 1 else x)
        elif isinstance(x, int) and isinstance(y, int):
            raise ShapeError(f"shapes {describe(a)} and {describe(b)} do not broadcast")
        else:  # either unknown may turn out to be 1
            dims.append(x if isinstance(x, int) else known(y))
    return tuple(reversed(dims))


def describe(shape: Shape | None) -> str:
    return "[*]" if shape is None else f"[{','.join(str(dim) if isinstance(dim, int) else '?' for dim in shape)}]"

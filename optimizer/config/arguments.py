"""The arguments of the public functions, as callers give them: one name or several, and sometimes the wrong thing."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias, TypeVar, cast

from ...graph import Module
from ..errors import ArgumentError
from .parse import ShapeSpec, parse_shape, parse_size

T = TypeVar("T")
Names: TypeAlias = str | Iterable[str]
NamesOrShapes: TypeAlias = Names | Mapping[str, str | Iterable[int | None] | None]
Shapes: TypeAlias = Mapping[str, ShapeSpec | None]


def expect(value: object, kind: type[T], advice: str) -> T:
    if not isinstance(value, kind):
        raise ArgumentError(f"Expected a {kind.__name__}, not a {type(value).__name__}. {advice}")
    return value


def as_module(value: object) -> Module:
    return expect(value, Module, "regraft.load reads one from a file, and a Result has one as `module`.")


def as_size(value: object) -> int:
    size = parse_size(value) if isinstance(value, str) else value
    if isinstance(size, bool) or not isinstance(size, Real) or not 0 <= float(size) < math.inf:
        raise ArgumentError(f"A budget is a number of bytes, or a size such as '512MiB', not {value!r}.")
    return int(cast(float, size))


def as_names(value: Names | None) -> tuple[str, ...]:
    several: Iterable[object] = () if value is None else (value,) if isinstance(value, str) else value
    return tuple([expect(name, str, "Nodes, tensors and passes are given by name.") for name in several])


def as_shapes(value: NamesOrShapes | None) -> Shapes:
    """Tensor names, each with a shape or without."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(as_names(value))
    shapes = cast(Mapping[str, Any], value)
    return {name: None if shapes[name] is None else _as_shape(name, shapes[name]) for name in as_names(shapes)}


def _as_shape(name: str, shape: Any) -> ShapeSpec:
    if isinstance(shape, str):
        return parse_shape(shape)
    try:
        sizes = [-1 if size is None else operator.index(size) for size in shape]
    except TypeError:
        raise ArgumentError(f"The shape of {name!r} must be whole numbers or None, such as (None, 128).") from None
    return tuple(None if size < 0 else size for size in sizes)

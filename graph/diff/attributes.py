"""Comparing attributes by what they mean. One that is left out has its default."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, cast

import numpy as np

from ..proto import schema
from ..registry import attr_value
from ..registry.attr_value import Attrs, FunctionRef, Stored
from ..tensors.dtypes import Array
from . import weights

PEERS = "_class"  # names other nodes, so only a whole matching can tell whether it changed


class AttrChanges(NamedTuple):
    names: tuple[str, ...] = ()
    largest_difference: float | None = None


def changed_attrs(old: Attrs, new: Attrs, renamed_functions: Mapping[str, str]) -> AttrChanges:
    names: list[str] = []
    differences: list[float] = []
    for name in sorted((old.stored.keys() | new.stored.keys()) - {PEERS}):
        was, now = _stored(old, name), _stored(new, name)
        if was is None or now is None:
            names.append(name)
        elif isinstance(was, bytes) or isinstance(now, bytes):
            if not _same_value(was, now, renamed_functions):
                names.append(name)
        elif gap := weights.gap(was, now):
            names.append(name)
            differences += [] if gap.largest is None else [gap.largest]
    return AttrChanges(tuple(names), max(differences, default=None))


def fingerprint(attrs: Attrs) -> Hashable:
    """Equal for equal attributes. It ignores the names of nodes and functions, and most of a large tensor."""
    return frozenset(
        (name, _anonymous(stored) if isinstance(stored, bytes) else weights.sample(stored))
        for name, stored in {**attrs.defaults, **attrs.stored}.items()
        if name != PEERS
    )


def _stored(attrs: Attrs, name: str) -> Stored | None:
    return attrs.stored.get(name, attrs.defaults.get(name))


def _same_value(was: Stored, now: Stored, renamed: Mapping[str, str]) -> bool:
    if not (isinstance(was, bytes) and isinstance(now, bytes)):
        return False
    if was == now:
        return True
    old_callees = [renamed.get(name, name) for name in _callees(was)]
    return _anonymous(was) == _anonymous(now) and old_callees == _callees(now)


def _callees(stored: bytes) -> list[str]:
    return [reference.name for reference in Attrs({"": stored}).functions()]


@lru_cache(maxsize=4096)
def _anonymous(stored: bytes) -> Hashable:
    value, proto = attr_value.decode(stored), schema.message("AttrValue").FromString(stored)
    items = tuple(map(_item, cast(list[Any], value))) if isinstance(value, list) else _item(value)
    # Decoding makes one type of a reference and what it refers to, and one of all the types that we do not know.
    return items, proto.type, *proto.list.type


def _item(item: Any) -> Hashable:
    if isinstance(item, FunctionRef):
        return "function", *((name, _anonymous(stored)) for name, stored in item.attrs)
    if isinstance(item, np.ndarray):
        array = cast(Array, item)
        return "tensor", array.dtype, array.shape, tuple(array.flat) if array.dtype.hasobject else array.tobytes()
    return repr(item)  # unlike ==, it tells 1 from True and finds NaN equal to NaN

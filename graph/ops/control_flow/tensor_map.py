"""Tensor maps: a dictionary of tensors in a variant. Like a list, a map is a value: each change makes a new one."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from itertools import chain

import numpy as np
from attrs import frozen

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import add, box, check_dtype, held_in, scalar_type, unbox_as


@frozen(eq=False)
class TensorMap:
    entries: Mapping[Hashable, tuple[Array, Array]]  # each key and its value, by `_identity` of the key

    def zeros_like(self) -> TensorMap:
        return TensorMap({})

    def add(self, other: TensorMap) -> TensorMap:
        entries = dict(self.entries)
        for identity, (key, value) in other.entries.items():
            entries[identity] = key, add(entries[identity][1], value) if identity in entries else value
        return TensorMap(entries)

    def held(self) -> Iterable[Array]:
        return held_in(chain.from_iterable(self.entries.values()))


def _identity(key: Array) -> Hashable:
    return key.dtype, key.shape, tuple(key.flat) if key.dtype.hasobject else key.tobytes()


def _entries(handle: Array, having: Array | None = None) -> Mapping[Hashable, tuple[Array, Array]]:
    entries = unbox_as(handle, TensorMap).entries
    if having is not None and _identity(having) not in entries:
        raise KernelError(f"the map has no key {having.tolist()!r}")
    return entries


def empty() -> Array:
    return box(TensorMap({}), dtypes.VARIANT)


def insert(handle: Array, key: Array, value: Array) -> Array:
    return box(TensorMap({**_entries(handle), _identity(key): (key, value)}), dtypes.VARIANT)


def erase(handle: Array, key: Array) -> Array:
    entries = dict(_entries(handle, key))
    del entries[_identity(key)]
    return box(TensorMap(entries), dtypes.VARIANT)


def any_type(*_: TensorType) -> TensorType:
    """A map declares no shape for its keys or its values."""
    return TensorType(None)


def lookup(handle: Array, key: Array, *, value_dtype: DType) -> Array:
    _, value = _entries(handle, key)[_identity(key)]
    check_dtype(value.dtype, value_dtype, "the map")
    return value.copy()


def has_key(handle: Array, key: Array) -> Array:
    return np.array(_identity(key) in _entries(handle))


def size(handle: Array) -> Array:
    return np.array(len(_entries(handle)), np.int32)


def stack_keys(handle: Array, *, key_dtype: DType) -> Array:
    """In the order of insertion. TensorFlow's order is arbitrary."""
    keys = [key for key, _ in _entries(handle).values()]
    if not keys or any((key.dtype, key.shape) != (key_dtype, keys[0].shape) for key in keys):
        raise KernelError(f"the map must have keys, all {dtypes.name(key_dtype)} and of one shape")
    return np.stack(keys)


OPS = [
    Op("EmptyTensorMap", Effects.NONE, infer=scalar_type, kernel=empty),
    Op("TensorMapSize", Effects.NONE, infer=scalar_type, kernel=size),
    Op("TensorMapStackKeys", Effects.NONE, infer=any_type, kernel=stack_keys),
    *(
        Op(f"TensorMap{name}", Effects.NONE, infer=infer, kernel=kernel, jumps=(1,), shows_zero_sign=(1,))
        for name, infer, kernel in (
            ("Insert", scalar_type, insert),
            ("Erase", scalar_type, erase),
            ("Lookup", any_type, lookup),
            ("HasKey", scalar_type, has_key),
        )
    ),
]

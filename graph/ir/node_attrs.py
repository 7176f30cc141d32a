"""The attributes of a new or changed node: checking what a pass gives, and filling in what the inputs imply."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from ..errors import GraphError, listing, suggestion
from ..registry.attr_value import Attrs, Stored
from ..registry.op import Op
from ..registry.op_def import OpDef
from ..tensors import dtypes
from ..tensors.dtypes import DType
from ..tensors.tensor import ArrayTensor, Tensor, is_splat
from .node import DO_NOT_REMOVE, PLACEMENT_ATTRS, WIDE, Node, Value

_Entries: TypeAlias = tuple[tuple[str, Stored], ...]
KEPT_BY_ANY_OP = PLACEMENT_ATTRS | {DO_NOT_REMOVE}
_NOT_ATTRIBUTES = ("device", "controls", "name")


def encoded(info: Op, attrs: Mapping[str, Any], present: Container[str] = ()) -> Attrs:
    """Encode plain values. TensorFlow ignores an attribute that the op lacks, so a misspelt one is an error here."""
    if info.op_def:
        kinds = info.op_def.kinds
        for name in attrs.stored if type(attrs) is Attrs else attrs:
            if name not in kinds and not name.startswith("_") and name not in present:
                raise GraphError(f"{info.name} has no attribute {name!r}.{_hint(name, kinds)}")
    return attrs if type(attrs) is Attrs else info.attrs(attrs)


def completed(info: Op, inputs: Sequence[Value], given: Attrs, kept: Attrs | None = None) -> Attrs:
    """The `given` attributes, then those that the inputs imply, such as T and N, then those `kept` from before."""
    op_def, old = info.op_def, () if kept is None else tuple(kept.stored.items())
    if not (op_def and (inputs or op_def.inputs)):
        return Attrs({**dict(old), **given.stored}, info.defaults)
    own = tuple(given.stored.items())
    is_small = len(inputs) <= WIDE and all(type(value) is bytes for _, value in (*own, *old))
    return (_completed_once if is_small else _completed)(info, op_def, tuple([v.dtype for v in inputs]), own, old)


def _completed(info: Op, op_def: OpDef, types: tuple[DType | None, ...], own: _Entries, kept: _Entries) -> Attrs:
    given, old = Attrs(dict(own)), dict(kept)
    several_lists = len({item.number_attr or item.type_list_attr for item in op_def.inputs if item.is_list}) > 1
    lengths = Attrs({**old, **given.stored} if several_lists else given.stored)
    try:
        implied = op_def.implied_attrs(types, lengths)
    except GraphError as error:
        raise GraphError(f"Cannot make a {info.name}: {error}.") from None
    if info.name == "Fill" and implied.get("index_type") == dtypes.INT32 and "index_type" not in old:
        del implied["index_type"]  # it is the default, and TensorFlow before 1.6 refuses the attribute
    return Attrs({**old, **info.attrs(implied).stored, **given.stored}, info.defaults)


_completed_once = lru_cache(maxsize=1024)(_completed)  # like nodes then share their attributes too


def carried_over(node: Node, info: Op, removed: Collection[str]) -> Attrs:
    """The attributes that a node keeps as it becomes, or stays, this op."""
    attrs = node.attrs.without(*removed) if removed else node.attrs
    if info.name == node.op:
        return attrs
    names = _shared_names(node.info.op_def, info.op_def)
    return Attrs({k: v for k, v in attrs.stored.items() if k in names}, info.defaults)


@lru_cache(maxsize=1024)
def _shared_names(old: OpDef | None, new: OpDef | None) -> frozenset[str]:
    was, now = (op_def.kinds if op_def else dict[str, str]() for op_def in (old, new))
    return KEPT_BY_ANY_OP | {name for name, kind in now.items() if was.get(name) == kind}


def constant_attrs(value: Any) -> dict[str, Any]:
    """The attributes of a Const that holds an array, a Tensor or a Python value."""
    if not isinstance(value, Tensor):
        array = dtypes.as_array(value)
        # The caller may go on to write to its array.
        value = ArrayTensor(np.array(array) if array.flags.writeable and not is_splat(array) else array)
    return {"dtype": value.dtype, "value": value}


def _hint(name: str, kinds: Collection[str]) -> str:
    if name in _NOT_ATTRIBUTES:
        return f" A node's {name} is no attribute: Graph.add takes it, and Builder(node, ...) a device or controls."
    return suggestion(name, kinds) or (f" It has {listing(kinds)}." if kinds else " It has none.")

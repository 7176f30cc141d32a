"""An OpDef: an op's arguments and attributes, as TensorFlow or a function declares them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, cast

from attrs import frozen

from ..errors import GraphError
from ..proto import schema
from ..tensors import dtypes
from ..tensors.dtypes import DType
from . import attr_value
from .attr_value import Attrs, Stored

T = TypeVar("T")
MAX_LIST_LENGTH = 1_000_000  # of one argument; an attribute must not be able to ask for more outputs than memory holds


@frozen(cache_hash=True)
class Argument:
    """One input or output. It is a list of tensors if an attribute gives its length or its types."""

    name: str
    type_number: int
    type_attr: str
    number_attr: str
    type_list_attr: str
    is_reference: bool

    @property
    def is_list(self) -> bool:
        return bool(self.number_attr or self.type_list_attr)

    def length(self, attrs: Mapping[str, Any]) -> int:
        name = self.number_attr or self.type_list_attr
        if not name:
            return 1
        length: Any = attrs.get(name)
        if self.type_list_attr:
            length = len(cast(list[Any], length)) if type(length) is list else None
        if not isinstance(length, int) or length < 0:
            raise GraphError(f"its attribute {name!r} is {'invalid' if name in attrs else 'missing'}")
        if length > MAX_LIST_LENGTH:
            raise GraphError(
                f"its attribute {name!r} asks for {length:,} inputs or outputs, "
                f"and regraft's limit is {MAX_LIST_LENGTH:,}"
            )
        return length

    def dtypes(self, attrs: Mapping[str, Any]) -> list[DType | None]:
        if self.type_list_attr:
            return [_dtype(item) for item in attrs[self.type_list_attr]] if self.length(attrs) else []
        dtype = _dtype(attrs.get(self.type_attr)) if self.type_attr else dtypes.from_number(self.type_number)
        return [dtype] * self.length(attrs)


@frozen(eq=False)
class OpDef:
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    kinds: Mapping[str, str]  # each attribute's type, such as "list(int)"
    defaults: Mapping[str, Stored]
    has_input_lists: bool
    has_output_lists: bool
    gives_references: bool
    proto: schema.Message

    @staticmethod
    def from_proto(proto: schema.Message) -> OpDef:
        inputs, outputs = (
            tuple(Argument(a.name, a.type, a.type_attr, a.number_attr, a.type_list_attr, a.is_ref) for a in arguments)
            for arguments in (proto.input_arg, proto.output_arg)
        )
        kinds = {attr.name: attr.type for attr in proto.attr}
        defaults = {
            attr.name: attr_value.store(attr.default_value.SerializeToString())
            for attr in proto.attr
            if attr.HasField("default_value")
        }
        lists = (any(argument.is_list for argument in arguments) for arguments in (inputs, outputs))
        return OpDef(
            inputs, outputs, kinds, defaults, next(lists), next(lists), any(a.is_reference for a in outputs), proto
        )

    def output_count(self, attrs: Attrs) -> int:
        return sum(a.length(attrs) for a in self.outputs) if self.has_output_lists else len(self.outputs)

    def input_dtypes(self, attrs: Attrs) -> list[DType | None]:
        return self._dtypes(attrs)[1]

    def output_dtypes(self, attrs: Attrs) -> list[DType | None]:
        memo = attrs.dtypes
        return (memo if memo is not None and memo[0] is self else self._dtypes(attrs))[2]

    def _dtypes(self, attrs: Attrs) -> tuple[OpDef, list[DType | None], list[DType | None]]:
        if attrs.dtypes is None or attrs.dtypes[0] is not self:
            inputs = [dtype for argument in self.inputs for dtype in argument.dtypes(attrs)]
            attrs.dtypes = self, inputs, [dtype for argument in self.outputs for dtype in argument.dtypes(attrs)]
        return attrs.dtypes

    def input_arguments(self, attrs: Attrs) -> list[Argument]:
        """For each of a node's inputs, the argument that it belongs to."""
        return [argument for argument in self.inputs for _ in range(argument.length(attrs))]

    def output_arguments(self, attrs: Attrs) -> list[Argument]:
        return [argument for argument in self.outputs for _ in range(argument.length(attrs))]

    def grouped(self, inputs: Sequence[T], attrs: Attrs) -> list[T | list[T]]:
        """A node's inputs, with those of each list argument gathered in a list."""
        groups: list[T | list[T]] = []
        start = 0
        for argument in self.inputs:
            end = start + argument.length(attrs)
            groups.append(list(inputs[start:end]) if argument.is_list else inputs[start])
            start = end
        return groups

    def admits(self, attrs: Attrs, input_dtypes: Sequence[DType | None]) -> bool:
        """Whether a node has every attribute, each with a value that is allowed, and inputs of the types they imply."""
        if not all(attr.name in attrs and _allows(attr, attrs) for attr in self.proto.attr):
            return False
        try:
            wanted = self.input_dtypes(attrs)
        except GraphError:
            return False
        pairs = zip(wanted, input_dtypes, strict=False)
        return len(wanted) == len(input_dtypes) and all(a is None or b is None or a == b for a, b in pairs)

    def check_values(self, attrs: Attrs) -> None:
        """Raise for a stored attribute whose value TensorFlow would refuse."""
        for attr in self.proto.attr:
            if attr.name in attrs.stored and not _allows(attr, attrs):
                allowed = [*map(_spelled, _allowed_values(attr))]
                advice = f"; it takes {', '.join(allowed)}" if allowed else ""
                raise GraphError(f"its attribute {attr.name!r} cannot be {_spelled(attrs[attr.name])}{advice}")

    def implied_attrs(self, input_dtypes: Sequence[DType | None], given: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes, such as T and N, that follow from the inputs. `given` settles several lists' lengths."""
        lengths = {
            a: a.length(given) for a in self.inputs if not a.is_list or (a.number_attr or a.type_list_attr) in given
        }
        open_lists = [argument for argument in self.inputs if argument not in lengths]
        if len({a.number_attr or a.type_list_attr for a in open_lists}) > 1:
            raise GraphError("it takes several lists, so their lengths must be given as attributes")
        spare = len(input_dtypes) - sum(lengths.values())
        if spare < 0 or (spare % len(open_lists) if open_lists else spare):
            raise GraphError(f"it takes the inputs ({', '.join(a.name for a in self.inputs)}), not {len(input_dtypes)}")
        implied: dict[str, Any] = {}
        start = 0
        for argument in self.inputs:
            length = lengths[argument] if argument in lengths else spare // len(open_lists)
            types, start = input_dtypes[start : start + length], start + length
            if argument.number_attr:
                implied[argument.number_attr] = length
            if argument.type_list_attr:
                implied[argument.type_list_attr] = list(types)
            elif argument.type_attr and (known := [dtype for dtype in types if dtype is not None]):
                implied.setdefault(argument.type_attr, known[0])
        return implied


def _allows(attr: schema.Message, attrs: Attrs) -> bool:
    if attr.name in attrs.stored and not attr_value.is_of_kind(attrs.stored[attr.name], attr.type):
        return False
    if not (attr.has_minimum or attr.HasField("allowed_values")):
        return True
    value: Any = attrs[attr.name]
    items: list[Any] = value if attr.type.startswith("list(") else [value]
    if attr.has_minimum and (value if attr.type == "int" else len(items)) < attr.minimum:
        return False
    allowed = _allowed_values(attr)
    return not allowed or all(item in allowed for item in items)


def _allowed_values(attr: schema.Message) -> list[Any]:
    return attr_value.decode(attr.allowed_values.SerializeToString()) if attr.HasField("allowed_values") else []


def _spelled(value: Any) -> str:
    return repr(value) if _dtype(value) is None else dtypes.name(value)


def _dtype(value: Any) -> DType | None:
    return value if hasattr(value, "itemsize") and not hasattr(value, "flat") else None

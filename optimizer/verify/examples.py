"""Serialized Examples and SequenceExamples that hold the features which a model parses out of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator

from attrs import frozen

from ...graph.ops.strings.split_join import raw
from ...graph.proto import schema
from ...graph.tensors import dtypes
from ...graph.tensors.dtypes import Array
from .uses import CallSite, Reading, input_names

_LISTS = {dtypes.STRING: "bytes_list", dtypes.INT64: "int64_list", dtypes.FLOAT32: "float_list"}
_PER_STEP = "feature_list_"


@frozen
class Feature:
    key: str
    parsed: CallSite  # its values, as they leave the parser
    size: int  # how many values it holds, or the number that they are a multiple of
    fixed: bool
    per_step: bool


def features_read(found: Iterable[Reading]) -> list[Feature]:
    parsers = [r for r in found if r.argument == "serialized" and "Example" in r.node.op]
    features = [feature for parser in parsers for feature in _features(parser)]
    # Where two parsers read one key, the stricter one decides.
    return list({(f.key, f.per_step): f for f in sorted(features, key=lambda f: f.fixed)}.values())


def serialized_example(features: Iterable[Feature], length: int, draw: Callable[[CallSite, int], Array]) -> bytes:
    """Whatever may have any length has this one, since features often pair up, as ids do with their weights."""
    example = schema.message("SequenceExample")()  # on the wire, its context is an Example's features
    for feature in features:
        for _ in range(length if feature.per_step else 1):
            if feature.per_step:
                entry = example.feature_lists.feature_list[feature.key].feature.add()
            else:
                entry = example.context.feature[feature.key]
            values = draw(feature.parsed, feature.size * (1 if feature.fixed else length))
            getattr(entry, _LISTS[values.dtype]).value.extend(values.tolist())
    return example.SerializeToString(deterministic=True)


def _features(parser: Reading) -> Iterator[Feature]:
    """All the parsing ops name their arguments alike."""
    node = parser.node
    outputs = node.info.op_def.output_arguments(node.attrs) if node.info.op_def else []
    for prefix, kind in itertools.product(("", "context_", _PER_STEP), ("sparse", "dense", "ragged")):
        group = prefix + kind
        values = [value for value, arg in zip(node.outputs, outputs, strict=False) if arg.name == f"{group}_values"]
        shapes: list[tuple[int | None, ...] | None] = node.attrs.get(f"{group}_shapes") or [(None,)] * len(values)
        for key, value, shape in zip(_keys(parser, f"{group}_keys"), values, shapes, strict=False):
            if shape is not None and value.dtype in _LISTS:
                size = math.prod(extent for extent in shape if extent is not None)
                text = key.decode(errors="replace")
                yield Feature(text, CallSite(value, parser.calls), size, None not in shape, prefix == _PER_STEP)


def _keys(parser: Reading, name: str) -> list[bytes]:
    """A parser's feature keys. They are an attribute, one input each, or one input for all."""
    if name in parser.node.attrs:
        return [raw(key) for key in parser.node.attrs[name]]
    positions = [at for at, argument in enumerate(input_names(parser.node)) if argument == name]
    arrays = [parser.operand(at).value.constant for at in positions]
    return [key for array in arrays for key in ([b""] if array is None else array.flat)]

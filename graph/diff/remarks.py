"""Differences outside the graphs: in functions' headers, signatures, stored variables and assets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..errors import listing
from ..ir.function import Function
from ..ir.module import Module
from ..metadata import endpoints
from ..metadata.saver import OBJECT_GRAPH_KEY
from ..metadata.trace_signatures import named_traces
from ..proto import schema
from ..proto.file_range import FileRange
from ..registry import attr_value
from ..tensors import dims, dtypes
from ..tensors.tensor import EncodedTensor
from . import weights
from .attributes import changed_attrs
from .changes import Kind, Remark
from .metadata import same_format


def on_functions(before: Module, after: Module, renamed: Mapping[str, str]) -> Iterator[Remark]:
    olds = {renamed.get(name, name): function for name, function in before.functions.items()}
    yield from _on_presence("function", olds, after.functions)
    for name in sorted(olds.keys() & after.functions.keys()):
        old, new = olds[name], after.functions[name]
        if old.name != name:
            yield Remark("function", name, "renamed", f"was {old.name!r}")
        if details := list(_function_details(old, new, renamed)):
            yield Remark("function", name, "changed", "; ".join(details))


def on_signatures(before: Module, after: Module) -> Iterator[Remark]:
    """A GraphDef can hold none and a SavedModel is given one, so between two formats having none is no difference."""
    olds, news = endpoints.public_signatures(before), endpoints.public_signatures(after)
    if not (olds and news) and not same_format(before, after):
        return
    yield from _on_presence("signature", olds, news)
    for key in sorted(olds.keys() & news.keys()):
        was, now = _signature_parts(olds[key]), _signature_parts(news[key])
        details = [
            f"{part} was {was.get(part, 'absent')} and is {now.get(part, 'absent')}"
            for part in {**was, **now}
            if was.get(part) != now.get(part)
        ]
        details += _signature_fine_print(olds[key], news[key])
        if details:
            yield Remark("signature", key, "changed", "; ".join(details))


def on_python_functions(before: Module, after: Module) -> Iterator[Remark]:
    """Remarks on the Python functions that came or went. Only a SavedModel can hold any."""
    if same_format(before, after):
        yield from _on_presence("python function", named_traces(before), named_traces(after))


def on_variables(before: Module, after: Module) -> Iterator[Remark]:
    olds, news = ({k: v for k, v in module.checkpoint.items() if k != OBJECT_GRAPH_KEY} for module in (before, after))
    yield from _on_presence("variable", olds, news)
    for key in sorted(olds.keys() & news.keys()):
        old, new = olds[key], news[key]
        if gap := weights.gap(old, new):
            detail = "other values" if repr(old) == repr(new) else f"was {old!r} and is {new!r}"
            yield Remark("variable", key, "changed", detail, gap.largest)


def on_assets(before: Module, after: Module) -> Iterator[Remark]:
    def files(module: Module) -> dict[str, FileRange]:
        return {**module.assets, **(module.packaging.extra_assets if same_format(before, after) else {})}

    olds, news = files(before), files(after)
    yield from _on_presence("asset", olds, news)
    for path in sorted(olds.keys() & news.keys()):
        old, new = olds[path], news[path]
        if len(old) != len(new) or any(a != b for a, b in zip(old.chunks(), new.chunks(), strict=True)):
            yield Remark("asset", path, "changed", "other contents")


def _on_presence(kind: Kind, olds: Mapping[str, object], news: Mapping[str, object]) -> Iterator[Remark]:
    yield from (Remark(kind, name, "removed") for name in sorted(olds.keys() - news.keys()))
    yield from (Remark(kind, name, "added") for name in sorted(news.keys() - olds.keys()))


def _function_details(old: Function, new: Function, renamed: Mapping[str, str]) -> Iterator[str]:
    if names := changed_attrs(old.attrs, new.attrs, renamed).names:
        yield f"attributes {listing(names)}"
    if old.op_def.is_stateful != new.op_def.is_stateful:
        yield f"it is {'now' if new.op_def.is_stateful else 'no longer'} marked as stateful"
    gradient = old.module.gradients.get(old.name, "")
    if renamed.get(gradient, gradient) != new.module.gradients.get(new.name, ""):
        yield "its gradient"
    if old.body is None or new.body is None:
        if old.body is not new.body or _unread_body(old) != _unread_body(new):
            yield "its body, which cannot be compared node by node"
        return
    for what, was, now in (("arguments", old.arguments, new.arguments), ("results", old.results, new.results)):
        if len(was) != len(now):
            yield f"{what}: {len(was)} -> {len(now)}"
    if old.control_results.keys() != new.control_results.keys():
        yield f"control outputs: {len(old.control_results)} -> {len(new.control_results)}"
    elif any(node != new.control_results[name] and node in new.body for name, node in old.control_results.items()):
        yield "the nodes behind its control outputs"


def _unread_body(function: Function) -> bytes:
    proto = schema.message("FunctionDef").FromString(bytes(function.stored or b""))
    proto.signature.name = ""
    proto.node_def.sort(key=_node_name)
    return proto.SerializeToString(deterministic=True)


def _node_name(node_def: schema.Message) -> str:
    return node_def.name


def _signature_parts(signature: schema.Message) -> dict[str, str]:
    parts = {"its method": repr(signature.method_name)}
    for side, infos in (("input", signature.inputs), ("output", signature.outputs)):
        for key in sorted(infos):
            info = infos[key]
            names = ", ".join(repr(name.removesuffix(":0")) for name in endpoints.tensor_names(info))
            shape = dims.describe(attr_value.shape_from_proto(info.tensor_shape))
            parts[f"the {side} {key!r}"] = f"{names} ({dtypes.name(dtypes.from_number(info.dtype))}{shape})"
    return parts


def _signature_fine_print(old: schema.Message, new: schema.Message) -> Iterator[str]:
    for key in sorted({*old.defaults, *new.defaults}):
        tensors = [EncodedTensor(side.defaults[key].SerializeToString()) for side in (old, new) if key in side.defaults]
        if len(tensors) == 1 or weights.gap(*tensors):
            yield f"the default of {key!r}"
    for side, olds, news in (("input", old.inputs, new.inputs), ("output", old.outputs, new.outputs)):
        for key in sorted({*olds} & {*news}):
            if olds[key].composite_tensor.type_spec != news[key].composite_tensor.type_spec:
                yield f"the composite type of the {side} {key!r}"

"""Ops that hand on their input as it is."""

from __future__ import annotations

from ... import Builder, Graph, Node, Value, rule
from ...analysis import GRADIENT_STOPS
from ...tensors import dims


def _keeps_shape(node: Node) -> bool:
    return dims.same_shape(node.outputs[0].type.shape, node.inputs[0].type.shape)


@rule(*GRADIENT_STOPS)
def gradient_marker(node: Node, _new: Builder) -> Value | None:
    """stop_gradient(x) = x, which `replace` allows only where no gradient flows or none is wanted"""
    return node.inputs[0]


@rule("BroadcastTo", "Tile")
def broadcast_to_same_shape(node: Node, _new: Builder) -> Value | None:
    """broadcast_to(x, shape(x)) = x, and tile(x, [1, 1]) = x"""
    return node.inputs[0] if _keeps_shape(node) else None


@rule("Pad", "PadV2", "MirrorPad")
def pad_by_nothing(node: Node, _new: Builder) -> Value | None:
    """pad(x, 0) = x"""
    x, paddings = node.inputs[0], node.inputs[1].constant
    # MirrorPad refuses some empty dimensions even so.
    sound = node.op != "MirrorPad" or all(isinstance(size, int) and size for size in x.type.shape or [None])
    return x if paddings is not None and not paddings.any() and sound and paddings.shape == (x.type.rank, 2) else None


@rule("Slice")
def slice_of_everything(node: Node, _new: Builder) -> Value | None:
    """slice(x, 0, shape(x)) = x"""
    begin = node.inputs[1].constant
    return node.inputs[0] if begin is not None and not begin.any() and _keeps_shape(node) else None


@rule("StridedSlice")
def strided_slice_of_everything(node: Node, _new: Builder) -> Value | None:
    """x[:, ...] = x, unless it runs backwards"""
    strides = node.inputs[3].constant
    return node.inputs[0] if strides is not None and (strides > 0).all() and _keeps_shape(node) else None


@rule("EnsureShape")
def shape_already_ensured(node: Node, _new: Builder) -> Value | None:
    """ensure_shape(x, s) = x, when x is proven to have that shape"""
    [x], wanted = node.inputs, node.attrs["shape"]
    proven = wanted is None or (dims.compatible(x.shape, wanted) and dims.merge_shapes(x.shape, wanted) == x.shape)
    return x if proven else None


def give_outputs_their_names(graph: Graph) -> None:
    """An Identity that is there for its name alone hands that name to the node that computes its value."""
    for node in graph.find("Identity") if not graph.name else ():
        value = node.inputs[0]
        source = value.node
        if not node.preserved or node.fed or node.controls or set(node.attrs) - {"T", "_output_shapes"}:
            continue
        if source.info.pure and len(source.outputs) == 1 and value.read_once and source.device == node.device:
            with graph.rewrite("take_output_name", node) as step:
                name, step.replacement = node.name, source
                graph.replace_uses(node.outputs[0], value)
                graph.move_controls(node, source)
                graph.update(node, name=graph.unique_name(name))  # it is the name that is preserved
                graph.update(source, name=name)
                graph.remove(node)


RULES = [
    gradient_marker,
    broadcast_to_same_shape,
    pad_by_nothing,
    slice_of_everything,
    strided_slice_of_everything,
    shape_already_ensured,
]

"""Passes over what nodes say about themselves: their devices, and the attributes that repeat their op's defaults."""

from __future__ import annotations

from .. import Graph, Node, Pass
from ..graph.registry import attr_value

# Whatever these build omits its defaults.
_BUILDING_FINALS = ("for_opencv", "for_tflite", "for_onnx", "weights_float16", "weights_int8")


def strip_devices(graph: Graph) -> None:
    """Drop device names, so that the model loads on a machine that lacks those devices."""
    for node in graph:
        if node.device:
            graph.update(node, device="")
            graph.journal.commit(node=node)


def strip_default_attributes(graph: Graph) -> None:
    """Drop attributes that repeat their defaults, so that a TensorFlow older than they are loads the model."""
    for node in graph:
        if names := [name for name in node.attrs.defaults if _repeats_default(node, name)]:
            graph.redefine(node, attrs=node.attrs.without(*names))
            graph.journal.commit(node=node)


def add_default_attributes(graph: Graph) -> None:
    """Spell out every default attribute, for readers that do not know TensorFlow's ops."""
    for node in graph:
        spell_out_defaults(node)


def spell_out_defaults(node: Node, names: tuple[str, ...] | None = None) -> None:
    """Store the defaults of these attributes, or of all, where the node has no value of its own."""
    attrs = node.attrs
    wanted = attrs.defaults if names is None else names
    if missing := {name: attrs.defaults[name] for name in wanted if name not in attrs.stored}:
        node.graph.redefine(node, attrs=attrs.updated(missing))
        node.graph.journal.commit("add_default_attributes", node)


def _repeats_default(node: Node, name: str) -> bool:
    stored, default = node.attrs.stored.get(name), node.attrs.defaults[name]
    if not isinstance(stored, bytes) or not isinstance(default, bytes):
        return False
    # One value has several encodings. Its repr tells 0.0 from -0.0, as == would not.
    return stored == default or repr(attr_value.decode(stored)) == repr(attr_value.decode(default))


PASSES = [
    Pass(strip_devices, default=False),
    Pass(strip_default_attributes, after=_BUILDING_FINALS, final=True, default=False),
    Pass(add_default_attributes, after=[*_BUILDING_FINALS, "strip_default_attributes"], final=True, default=False),
]

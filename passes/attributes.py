"""Passes over what nodes say about themselves: their devices, and the attributes that repeat their op's defaults."""

from .. import Graph, Pass
from .common.defaults import spell_out_defaults

# These passes build nodes that omit their defaults.
_BUILDING_FINALS = ("for_opencv", "for_tflite", "for_onnx", "weights_float16", "weights_int8")


def strip_devices(graph: Graph) -> None:
    """Drop device names, so that the model loads on a machine that lacks those devices."""
    for node in graph:
        if node.device:
            with graph.rewrite("strip_devices", node):
                graph.update(node, device="")


def strip_default_attributes(graph: Graph) -> None:
    """Drop attributes that repeat their defaults, so that a TensorFlow older than they are loads the model."""
    for node in graph:
        if names := [name for name in node.attrs if node.attrs.is_explicit(name) and node.attrs.is_default(name)]:
            with graph.rewrite("strip_default_attributes", node):
                graph.update(node, remove_attrs=names)


def add_default_attributes(graph: Graph) -> None:
    """Spell out every default attribute, for readers that do not know TensorFlow's ops."""
    for node in graph:
        spell_out_defaults(node)


PASSES = [
    Pass(strip_devices, default=False),
    Pass(strip_default_attributes, after=_BUILDING_FINALS, final=True, default=False),
    Pass(add_default_attributes, after=[*_BUILDING_FINALS, "strip_default_attributes"], final=True, default=False),
]

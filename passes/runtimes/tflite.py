"""The TFLite converter, with builtin ops only. The facts are from its passes, in tensorflow/compiler/mlir/lite."""

from __future__ import annotations

from ...graph import Graph, Node
from ...optimizer.hooks import Pass, Target
from ...optimizer.rules import apply_rules
from .element_shapes import declare_element_shape
from .tensor_arrays import lower_tensor_arrays


def for_tflite(graph: Graph) -> None:
    """Rewrite what TFLite has no builtin op for into what it has."""
    lower_tensor_arrays(graph)
    apply_rules(graph, [declare_element_shape])


PASS = Pass(for_tflite, after=["dependency"], default=False)
TARGET = Target("tflite", [PASS.name], lambda n: None, "2.22")

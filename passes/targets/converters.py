"""The restraints of the two converters: TFLite's, and tf2onnx."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cached_property

from ... import Graph, Node, Replacement, Restraints
from ...analysis import WHILES, reachable
from ...tensors import dtypes
from ..common.operands import QUANTIZERS, closes_loop

# TFLite has these ops for few types, and transposes few axes.
_NARROW_IN_TFLITE = ("Neg", "Equal", "NotEqual", "Transpose")
_TFLITE_TYPES = (dtypes.FLOAT32, dtypes.INT32, dtypes.INT64)
_MAX_TRANSPOSED_RANK = 4


class _ConverterRestraints(Restraints):
    def may_fold(self, node: Node) -> bool:
        """Where activations are quantized too, a converter takes the range of weights from their fake quantization."""
        return node.op not in QUANTIZERS or not self._quantizes_activations

    @cached_property
    def _quantizes_activations(self) -> bool:
        inputs = [node for node in self.graph if node.fed or (not node.inputs and node.op != "Const")]
        varying = reachable(inputs, lambda node: [reader for value in node.outputs for reader in value.readers])
        return self.is_needed(*(node for node in self.graph.find(*QUANTIZERS) if node.inputs[0].node in varying))


class TFLiteRestraints(_ConverterRestraints):
    def objection(self, replacement: Replacement) -> str | None:
        node = replacement.node
        negates = node.op in ("Mul", "RealDiv") and any(value.op == "Neg" for value in node.inputs)
        if negates and any(reader.op in ("Erf", "Erfc") for reader in node.outputs[0].readers):
            return "TFLite has Erf and Erfc only within GELU, which it finds by its spelling"
        gathers = [new for new in replacement.built if new.op in ("Gather", "GatherV2")]
        if any(new.inputs[0].dtype == "float16" and node.outputs[0].dtype != "float16" for new in gathers):
            return "TFLite cannot gather float16"
        for new in replacement.brought_in(_NARROW_IN_TFLITE):
            x = new.inputs[0]
            if x.dtype not in _TFLITE_TYPES or (new.op == "Transpose" and (x.type.rank or 0) > _MAX_TRANSPOSED_RANK):
                return f"TFLite lacks {new.op} for this type or rank"
        return None


class OnnxRestraints(_ConverterRestraints):
    def merge_keys(self) -> Mapping[Node, Hashable]:
        """tf2onnx retypes a While's constant limit in place, and removes the lists that a While fills."""
        graph = self.graph
        keys = _branch_owners(graph) if self.needs("Merge") else {}
        if self.needs(*WHILES):
            limits = [value.node for loop in graph.find(*WHILES) for value in loop.inputs[1:2] if value.op == "Const"]
            keys |= {node: node for node in (*limits, *graph.find("TensorListReserve", "TensorListResize"))}
        return keys

    def keeps_input(self, node: Node, position: int) -> bool:
        """tf.while_loop puts a counter and its limit first, and tf2onnx takes the first two variables for those."""
        leading = node.inputs[:2] if node.op in WHILES and position < 2 else ()
        return len(leading) == 2 and all(dtypes.is_integer(value.dtype) for value in leading)


def _branch_owners(graph: Graph) -> dict[Node, Hashable]:
    """The branch of each node in a conditional. tf2onnx moves the node into that branch, so no other may share it."""
    owners: dict[Node, Hashable] = {}
    for merge in [node for node in graph.find("Merge") if not closes_loop(node)]:
        conditional = merge.name.rpartition("/")[0]  # tf2onnx takes the Merges of one scope for one conditional
        for side, result in enumerate(merge.inputs):
            # The depth counts the inner conditionals, whose predicates and operands are of this branch again.
            pending, seen = [(result.node, 0)], set[Node]()
            while pending:
                node, depth = pending.pop()
                if node in seen or closes_loop(node) or (depth == 0 and node in owners):
                    continue
                seen.add(node)
                if depth == 0:
                    owners[node] = conditional if node.op == "Switch" else (conditional, side)
                depth += (node.op == "Merge") - (node.op == "Switch")
                pending += [(value.node, depth) for value in node.inputs if depth >= 0]
    # A Switch that no Merge reads from, such as one before an update of a variable, may join any.
    switches = graph.find("Switch")
    by_inputs = {node.inputs: owners[node] for node in switches if node in owners}
    return {node: by_inputs[node.inputs] for node in switches if node.inputs in by_inputs} | owners

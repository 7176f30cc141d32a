"""TensorFlow itself: the release that wrote the model, and today's with Grappler and oneDNN on."""

from __future__ import annotations

from functools import cache

from ... import Graph, Node, Replacement, Restraints, Target

# The first GraphDef version at which every release of TensorFlow has each of these. Version 21 is TensorFlow 1.0, 27 is
# both 1.12 and 1.13, and 38 is 1.14. Whatever else the default passes write is in 1.0.
_SINCE = {
    "GatherV2": 24,
    "IdentityN": 25,
    "AddV2": 26,
    "LeakyRelu": 28,
    **dict.fromkeys(("BatchMatMulV2", "FusedBatchNormV3", "SelectV2"), 38),
}
_EXPLICIT_PADDING_SINCE = 38


class TensorFlowRestraints(Restraints):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._needs = cache(self.needs)

    def has_op(self, op: str) -> bool:
        if op == "AddV2" and self._needs("Add") and not self._needs("AddV2"):
            return False  # a graph that has only Add may be meant for a runtime older than its producer
        return self._is_at_least(_SINCE.get(op, 0))

    def objection(self, replacement: Replacement) -> str | None:
        node = replacement.node
        for new in replacement.brought_in(_SINCE):
            if not self._is_at_least(_SINCE[new.op]):
                return f"the TensorFlow that wrote the model may lack {new.op}"
        for new in replacement.built:
            if new.op not in ("Conv2D", "DepthwiseConv2dNative") or new.attrs["padding"] != "EXPLICIT":
                continue
            if any(old.attrs.get("padding") == "EXPLICIT" for old in replacement.replaced):
                continue
            if new.op != "Conv2D":
                return "oneDNN aborts on a depthwise convolution with EXPLICIT padding and a bias"
            if not (node.attrs.is_explicit("explicit_paddings") or self._is_at_least(_EXPLICIT_PADDING_SINCE)):
                return "the TensorFlow that wrote the model may lack EXPLICIT padding"
        return None

    def may_merge(self, node: Node, other: Node) -> bool:
        """Under oneDNN, Grappler makes a LeakyRelu of `maximum(x, a * x)`, and drops even a fetched product."""
        if node.op != "Mul" or not (node.preserved or other.preserved):
            return True
        readers = (other if node.preserved else node).outputs[0].readers
        return not any(reader.op == "Maximum" and not set(reader.inputs).isdisjoint(node.inputs) for reader in readers)

    def _is_at_least(self, version: int) -> bool:
        """Freezing in TensorFlow 1 dropped the producer's version, so an op that is at least as new is proof too."""
        as_new = (op for op, since in _SINCE.items() if since >= version)
        return self.graph.module.producer >= version or self._needs(*as_new)


TARGET = Target("tensorflow", restraints=TensorFlowRestraints, inference_only=False)

"""A runtime that took the original must take the result, so a rule may bring in only ops that it has too."""

from __future__ import annotations

from ... import Graph, Node, Value
from ...tensors import dtypes

# The types for which TFLite has every op that the rules make.
PORTABLE_INTEGERS = (dtypes.INT32, dtypes.INT64)
PORTABLE_TYPES = (dtypes.FLOAT32, *PORTABLE_INTEGERS)

# OpenCV has no layer for these, and but for Pow they are in none of the formulas that it knows.
BEYOND_OPENCV = {
    *("Assign", "AssignVariableOp", "VariableV2", "VarHandleOp", "Enter", "While", "StatelessWhile"),
    *("Gather", "GatherV2", "GatherNd", "OneHot", "Select", "SelectV2", "Where", "Pow", "Einsum", "Unpack"),
    *("QuantizeV2", "TopKV2", "Cumsum", "Tile", "TensorListStack", "BatchMatMulV2", "BatchMatMulV3"),
}
_L2_NORM = ("Square", "Sum", "Maximum", "Rsqrt")
# The first GraphDef version at which every release of TensorFlow has each of these. Version 21 is TensorFlow 1.0, 27 is
# both 1.12 and 1.13, and 38 is 1.14. Whatever else the default passes write is in 1.0.
EXPLICIT_PADDING = "Conv2D with EXPLICIT padding"
_SINCE = {
    "GatherV2": 24,
    "IdentityN": 25,
    "AddV2": 26,
    "LeakyRelu": 28,
    **dict.fromkeys((EXPLICIT_PADDING, "BatchMatMulV2", "FusedBatchNormV3", "SelectV2"), 38),
}
QUANTIZERS = ("FakeQuant", "QuantizeAndDequantize")


def producer_knows(node: Node, feature: str) -> bool:
    """Whether the TensorFlow that wrote the model has this op or feature.

    Freezing in TensorFlow 1 dropped the version, so an op in the graph that is at least as new is proof too.
    """
    graph, since = node.graph, _SINCE[feature]
    return graph.module.producer >= since or graph.has(*(op for op, version in _SINCE.items() if version >= since))


def opencv_may_run(node: Node) -> bool:
    """False where OpenCV is known to refuse the model already. It lacks Neg, SquaredDifference and MatMul's flags."""
    graph = node.graph
    return not graph.name and node.outputs[0].dtype == dtypes.FLOAT32 and not graph.has(*BEYOND_OPENCV)


def in_l2_norm(value: Value) -> bool:
    """Whether it is a step of `x * rsqrt(maximum(sum(square(x)), c))`, which OpenCV has only in that spelling."""
    if value.op not in _L2_NORM:
        return False
    for op in _L2_NORM[_L2_NORM.index(value.op) + 1 :]:
        if [reader.op for reader in value.readers] != [op]:
            return False
        [value] = next(iter(value.readers)).outputs
    match value:
        case Value("Rsqrt", [Value("Maximum", [Value("Sum", [Value("Square", [x]), _]), Value("Const")])]):
            return [(reader.op, reader.inputs) for reader in value.readers] == [("Mul", (x, value))]
        case _:
            return False


def addition(node: Node) -> str:
    """The op to add with. A graph that has only Add may be meant for a runtime older than AddV2."""
    graph = node.graph
    prefers_add = graph.has("Add") and not graph.has("AddV2")
    return "Add" if prefers_add or not producer_knows(node, "AddV2") else "AddV2"


def marks_quantized_weights(node: Node) -> bool:
    """Whether it fakes quantization in a graph that does so for activations too. Converters take its range from it."""
    return node.op.startswith(QUANTIZERS) and _quantizes_activations(node.graph)


def _quantizes_activations(graph: Graph) -> bool:
    quantizers = graph.find(*(op for op in graph.by_op if op.startswith(QUANTIZERS)))
    pending, seen = [node.inputs[0].node for node in reversed(quantizers)], set[Node]()
    while pending:
        node = pending.pop()
        if node.fed or (not node.inputs and node.op != "Const"):
            return True
        if node not in seen:
            seen.add(node)
            pending += [value.node for value in node.inputs]
    return False

"""Formulas that OpenCV takes only as Keras spells them, since it lacks their ops. The default passes leave them alone.

The facts are from its importer, modules/dnn/src/tensorflow/tf_graph_simplifier.cpp.
"""

from __future__ import annotations

from typing import TypeAlias

from ... import Graph, Node, Value
from ..common.operands import constant_shape

# An op with its inputs, or else a name, which stands for the same tensor wherever it occurs.
Pattern: TypeAlias = "str | tuple[Pattern, ...]"
_CONST: Pattern = ("Const",)
_OWN_CONST: Pattern = ("own Const",)  # OpenCV writes over its value, so nothing else may come to read it
_L2_NORM = ("Square", "Sum", "Maximum", "Rsqrt")
_LONGEST = 7  # nodes from a formula's input to its result


def _size(of: str = "x", begin: Pattern = _CONST) -> Pattern:
    return "StridedSlice", ("Shape", of), begin, _CONST, _CONST


_HEIGHT, _WIDTH = ("Mul", _size(), _CONST), ("Mul", _size(begin=_OWN_CONST), _CONST)
_SHRUNK: Pattern = ("Cast", ("RealDiv", ("Cast", _size("like")), _OWN_CONST))
_MEAN: Pattern = ("Mean", "x", _CONST)
_VARIANCE: Pattern = ("Mean", ("SquaredDifference", "x", ("StopGradient", _MEAN)), _CONST)
_FORMULAS: dict[str, list[tuple[Pattern, ...]]] = {
    "Conv2DBackpropInput": [
        (("Pack", _size(), _HEIGHT, _WIDTH, _CONST), "filter", "x"),
        (("Pack", _size(), ("Add", _HEIGHT, _CONST), ("Add", _WIDTH, _CONST), _CONST), "filter", "x"),
    ],
    "ResizeNearestNeighbor": [("x", ("Mul", _size(), _OWN_CONST))],
    "ResizeBilinear": [
        ("x", ("Mul", _size(), _OWN_CONST)),
        ("x", ("Pack", ("Mul", _size("like"), _CONST), ("Mul", _size("like"), _CONST))),
        ("x", ("Pack", _SHRUNK, _SHRUNK)),
    ],
    "Reshape": [
        ("x", ("Pack", _size(), _CONST)),
        ("x", ("Pack", _CONST, ("Prod", _size(), _CONST))),
        ("x", ("Shape", "like")),
    ],
    "RealDiv": [(("Sub", "x", _MEAN), ("Pow", ("Add", _VARIANCE, _CONST), _CONST))],
}


def spelled_for_opencv(graph: Graph) -> set[Node]:
    """The nodes that must stay as they are. Sizes that come down to a constant need not: OpenCV takes that too."""
    return {node for result in graph.find(*_FORMULAS) for node in _formula(result)}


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


def is_in_formula(node: Node) -> bool:
    """Whether the node is part or result of a formula, outside of which OpenCV would not take it."""
    level = {node}
    for _ in range(_LONGEST):
        if any((parts := _formula(result)) and (node in parts or node is result) for result in level):
            return True
        level = {reader for source in level for value in source.outputs for reader in value.readers}
    return False


def _formula(result: Node) -> list[Node]:
    for operands in _FORMULAS.get(result.op, ()):
        if (parts := _matched((result.op, *operands), result.outputs[0])) and not _has_constant_size(result):
            return parts if result.op == "RealDiv" else parts[1:]  # any other result may be rebuilt on the same sizes
    return []


def _has_constant_size(result: Node) -> bool:
    if result.op == "Reshape":
        return constant_shape(result.outputs[0].type.shape, result.inputs[0]) is not None
    sizes = {"Conv2DBackpropInput": result.inputs[0], "RealDiv": None}.get(result.op, result.inputs[1])
    return sizes is not None and sizes.type.constant is not None


def _matched(formula: Pattern, result: Value) -> list[Node]:
    """The nodes of the formula, its result first, less the constants that may be shared. Empty if it is another."""
    parts: list[Node] = []
    named: dict[str, Value] = {}
    pending: list[tuple[Pattern, Value]] = [(formula, result)]
    for pattern, value in pending:
        while value.op == "Identity":  # OpenCV removes these first
            [value] = value.inputs
        if isinstance(pattern, str):
            if named.setdefault(pattern, value) is not value:
                return []
            continue
        op, *operands = pattern
        wanted = "Const" if pattern is _OWN_CONST else op
        if wanted != value.op.removesuffix("V2") or len(operands) != len(value.inputs):
            return []
        parts += [] if pattern is _CONST else [value.node]
        pending += zip(operands, value.inputs, strict=True)
    return parts

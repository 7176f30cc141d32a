"""Rules that turn a spelled-out activation into its op, for `arithmetic` and for the passes of `--for`.

The op often has another gradient at its corner, and oneDNN turns a NaN into 0 when it fuses a Relu or a Relu6 with a
layer. So these rules are aggressive.
"""

from __future__ import annotations

from ... import Builder, Node, Value, rule
from ...tensors import dtypes
from .operands import WIDE_FLOATS, absorbable, beside, is_positive_zero, keeps_shape, uniform


@rule("Maximum", aggressive=True)
def relu_for_maximum(node: Node, new: Builder) -> Value | None:
    """maximum(x, 0) = relu(x)"""
    x, zero = node.inputs
    if not is_positive_zero(zero) or x.dtype not in WIDE_FLOATS or not keeps_shape(x, zero):
        return None
    return new.op("Relu", x)


@rule("Minimum", "Relu", aggressive=True)
def relu6_for_clip(node: Node, new: Builder) -> Value | None:
    """minimum(relu(x), 6) = relu(minimum(x, 6)) = relu6(x)"""
    inner = beside(node, 6) if node.op == "Minimum" else node.inputs[0]
    if inner is None or inner.op != ("Minimum" if node.op == "Relu" else "Relu") or inner.dtype not in WIDE_FLOATS:
        return None
    x = beside(inner.node, 6) if inner.op == "Minimum" else inner.inputs[0]
    return x and new.op("Relu6", x)


@rule("Maximum", "Select", "SelectV2", aggressive=True)
def any_leaky_relu(node: Node, new: Builder) -> Value | None:
    """maximum(x, a * x) = select(x >= 0, x, a * x) = leaky_relu(x, a), whatever the gradient at 0"""
    if node.op != "Maximum":
        return selected_leaky_relu(node, new, "Greater", "GreaterEqual")
    first, second = node.inputs
    return leaky_relu(node, new, first, second) or leaky_relu(node, new, second, first)


def selected_leaky_relu(node: Node, new: Builder, *comparisons: str) -> Value | None:
    match node.inputs:
        case [Value(op, [tested, zero]), x, product] if op in comparisons and tested is x:
            return leaky_relu(node, new, x, product) if uniform(zero) == 0 and keeps_shape(x, zero) else None
        case _:
            return None


def leaky_relu(node: Node, new: Builder, x: Value, product: Value) -> Value | None:
    if product.op != "Mul" or x not in product.inputs or x.dtype != dtypes.FLOAT32:  # the attribute is a float32
        return None
    factor = product.inputs[1 if product.inputs[0] is x else 0]
    slope = uniform(factor)
    if slope is None or not 0 < slope < 1 or not keeps_shape(x, factor) or not absorbable(product, node):
        return None
    return new.op("LeakyRelu", x, alpha=slope)


# Other runtimes take no gradients and have no oneDNN, so `--for` applies these too.
ACTIVATIONS = [relu_for_maximum, relu6_for_clip, any_leaky_relu]

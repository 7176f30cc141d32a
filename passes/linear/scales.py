"""A scalar factor that no weights can take goes behind a product whose result has fewer elements."""

from __future__ import annotations

from ... import Builder, Node, Value, rule
from ...analysis import is_learned, zero_sign_shows
from ..common.operands import PRODUCT_FLAGS, WIDE_FLOATS, absorbable, scalar
from . import cost

MILD_FACTOR = 2.0**10  # with one beyond this, an overflow or an underflow could come or go


@rule(*PRODUCT_FLAGS)
def scale_after_product(node: Node, new: Builder) -> Value | None:
    """matmul(x * s, y) = matmul(x, y) * s, where the result is smaller than x, and has no bias to be fused with"""
    scaled, y = node.inputs
    result = node.outputs[0]
    found = _scaled(scaled)
    sizes = found and absorbable(scaled, node) and _sizes(node)
    if found is None or not sizes or not cost.pays(*sizes) or zero_sign_shows(result):
        return None
    if any(reader.op == "BiasAdd" for reader in result.readers):
        return None
    x, factor = found
    return new.like(scaled.node, new.like(node, x, y), factor)


def _scaled(value: Value) -> tuple[Value, Value] | None:
    """What is multiplied or divided by a mild scalar, and that scalar."""
    if value.op not in ("Mul", "RealDiv") or value.dtype not in WIDE_FLOATS:
        return None
    x, factor = value.inputs[::-1] if value.op == "Mul" and value.inputs[0].op == "Const" else value.inputs
    number = scalar(factor)
    return (x, factor) if number is not None and 1 / MILD_FACTOR <= abs(number) <= MILD_FACTOR else None


def _sizes(product: Node) -> tuple[int, int] | None:
    """The elements of a learned product's left operand and of its result."""
    x, result = product.inputs[0], product.outputs[0]
    before, after = x.shape, result.shape
    if not before or not after or len(before) < 2 or any(value.dtype != result.dtype for value in product.inputs):
        return None
    depth = before[-2 if product.attrs[PRODUCT_FLAGS[product.op][0]] else -1]
    if depth is None or after[-1] is None or not is_learned(result):
        return None
    return cost.size(before), cost.size(after)


RULES = [scale_after_product]

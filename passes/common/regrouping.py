"""Where TensorFlow's own optimizer rewrites `(x * y) * c` as `x * (y * c)`, and sums likewise."""

from ... import Node, Value

_FAMILIES = (("Mul", "Div", "RealDiv"), ("Add", "AddV2", "Sub"))
REGROUPED = {op: family for family in _FAMILIES for op in family}


def takes_constant(inner: Value, outer: Node) -> bool:
    """Whether Grappler would push a constant from `outer` into this operand, which has no constant of its own."""
    if inner.op not in REGROUPED.get(outer.op, ()):
        return False
    return len(inner.readers) == 1 and not any(operand.tensor for operand in inner.inputs)

"""Reshapes that undo each other around element-wise ops."""

from __future__ import annotations

from ... import Builder, Node, Value, rule
from ...analysis import topological
from ...tensors import dims
from ..common.operands import BINARY, RESHAPES, is_unary

MAX_FORMULA_NODES = 24


@rule(*RESHAPES)
def cancel_reshapes_around_formula(node: Node, new: Builder) -> Value | None:
    """reshape(f(reshape(x)), shape of x) = f(x), where f is element-wise and its constants are scalars"""
    result = node.inputs[0]
    found = _formula(result, node) if _is_elementwise(result) else None
    if found is None:
        return None
    steps, operands = found
    wanted, shape = node.outputs[0].type.shape, result.type.shape
    for operand in operands:
        if not (dims.same_shape(operand.inputs[0].type.shape, wanted) and dims.same_shape(operand.type.shape, shape)):
            return None
    rebuilt = {operand: operand.inputs[0] for operand in operands}
    for step in steps:
        rebuilt[step.outputs[0]] = new.like(step, *(rebuilt.get(value, value) for value in step.inputs))
    return rebuilt[result]


def _is_elementwise(value: Value) -> bool:
    return not value.fed and (value.op in BINARY or is_unary(value.node))


def _formula(result: Value, reader: Node) -> tuple[list[Node], list[Value]] | None:
    """The element-wise nodes that only `reader` needs, sources first, and the reshaped values that they start from."""
    steps, operands = [result.node], list[Value]()
    for step in steps:
        for value in step.inputs:
            if value.op in RESHAPES:
                operands.append(value)
            elif _is_elementwise(value) and len(steps) < MAX_FORMULA_NODES:
                steps += [] if value.node in steps else [value.node]
            elif value.tensor is None or value.tensor.shape:
                return None
    inside = {reader, *steps}
    for step in steps:
        if (
            step.preserved
            or step.control_users
            or step.device != reader.device
            or not inside.issuperset(step.consumers())
        ):
            return None
    if not operands:
        return None
    return topological(steps, lambda step: [value.node for value in step.inputs if value.node in inside]), operands


RULES = [cancel_reshapes_around_formula]

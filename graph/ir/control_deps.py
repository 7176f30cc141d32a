"""What waiting for a node or a value means: for deadness, for frames and for the order of effects."""

from __future__ import annotations

from collections.abc import Sequence

from ..registry.op import Effects
from .buffers import is_volatile
from .node import BRANCHINGS, MERGES, PLACEHOLDERS, SWITCHES, WHILES, Node, Value

_FUNCTIONAL = BRANCHINGS | WHILES


def is_lowered(node: Node) -> bool:
    """Whether TensorFlow turns this If, Case or While into Switch and Merge before it runs or prunes the graph.

    It is then no single step. An output waits only for what computes it, and an effect inside only for what it reads.
    A control edge from an If or Case waits for the branch's control results, and for no output.
    """
    return node.op in _FUNCTIONAL and bool(node.attrs.get("_lower_using_switch_merge"))


def gating_inputs(node: Node) -> Sequence[Value]:
    """The data inputs that all it does is sure to wait for."""
    if is_lowered(node):
        return node.inputs[:1] if node.op in BRANCHINGS else ()
    return () if node.op in MERGES else node.inputs


def reads_from(node: Node, source: Node) -> bool:
    """Whether a data input already makes `node` wait for all that a control input on `source` would."""
    for value in source.outputs:
        if node in value.readers and not value.fed and value in gating_inputs(node):
            # An inlined call's results do not wait for its effects, nor does one result of a lowered loop for another.
            return not source.callees() or (source.pure and not (source.op in WHILES and is_lowered(source)))
    return False


def needs_pivot(value: Value) -> bool:
    """Whether a control input on its producer would differ from waiting for the value.

    `^switch` is live in both branches, and a control input on a fed node makes that node run after all.
    """
    node = value.node
    if node.op in SWITCHES or is_lowered(node):
        return True
    return value.fed and node.op not in PLACEHOLDERS and bool(node.inputs or node.controls)


def is_pivot_of(node: Node, value: Value) -> bool:
    """Whether a control input on `node` stands for `value`."""
    return node.op == "Identity" and node.inputs[0] is value if needs_pivot(value) else node is value.node


def control_pivot(value: Value, *, other_than: Node | None = None) -> Node:
    """A node to wait for in place of reading `value`: its producer, or an Identity of it, made if there is none."""
    node = value.node
    if not needs_pivot(value):
        return node
    for reader in value.readers:
        if reader.op == "Identity" and not reader.controls and not reader.fed and reader is not other_than:
            return reader
    return node.graph.add(
        "Identity", [value], name=f"ConstantFoldingCtrl/{node.name}_{value.index}", device=node.device
    )


def is_transparent(node: Node) -> bool:
    """Whether waiting for it means no more than waiting for all that it waits for."""
    if node.pure:
        return not any(map(is_volatile, node.inputs))
    return not node.inputs and node.info.effects in (Effects.INPUT, Effects.HANDLE)

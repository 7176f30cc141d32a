"""What waiting for a node or a value means: for deadness, for frames and for the order of effects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from .node import BRANCHINGS, MERGES, PLACEHOLDERS, SWITCHES, WHILES, Node, Value
from .op import Effects

if TYPE_CHECKING:
    from .graph import Graph
    from .module import Module

REFERENCE_VARIABLES = ("Variable", "VariableV2", "TemporaryVariable")
IN_PLACE = ("InplaceAdd", "InplaceSub", "InplaceUpdate")
_FUNCTIONAL = BRANCHINGS | WHILES
_writes_in_place: WeakKeyDictionary[Module, bool] = WeakKeyDictionary()  # no rewrite adds an Inplace op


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


def needs_anchor(value: Value) -> bool:
    """Whether a control input on its producer would differ from waiting for the value.

    `^switch` is live in both branches, and a control input on a fed node makes that node run after all.
    """
    node = value.node
    if node.op in SWITCHES or is_lowered(node):
        return True
    return value.fed and node.op not in PLACEHOLDERS and bool(node.inputs or node.controls)


def anchor(value: Value, *, other_than: Node | None = None) -> Node:
    """A node to wait for in place of reading `value`: its producer, or an Identity of it, made if there is none."""
    node = value.node
    if not needs_anchor(value):
        return node
    for reader in value.readers:
        if reader.op == "Identity" and not reader.controls and not reader.fed and reader is not other_than:
            return reader
    return node.graph.add(f"ConstantFoldingCtrl/{node.name}_{value.index}", "Identity", [value], device=node.device)


def is_volatile(value: Value) -> bool:
    """Whether it may share a reference variable's buffer, so that a later write shows through it.

    When such a value is read matters, and a copy of it (`v * 1`) is not the same as the value.
    """
    row = value.node.row
    if (row.pure and row.aliases is None) or not value.node.graph.has(*REFERENCE_VARIABLES):
        return False
    pending, seen = [value], {value}
    while pending:
        value = pending.pop()
        node = value.node
        if value.is_reference:
            return True
        if node.op in MERGES or node.op == "IdentityN" or node.row.effects is Effects.CALLS:
            shared = [source for source in node.inputs if source.dtype == value.dtype]
        else:
            shared = list(() if node.row.aliases is None else node.inputs[node.row.aliases : node.row.aliases + 1])
        pending += [source for source in shared if source not in seen]
        seen.update(shared)
    return False


def writes_in_place(graph: Graph) -> bool:
    """Whether it has an Inplace op, or may share a buffer with a graph that has."""
    module = graph.module
    if not module.functions:
        return graph.has(*IN_PLACE)
    if module not in _writes_in_place:
        _writes_in_place[module] = any(other.has(*IN_PLACE) for other in module.graphs())
    return _writes_in_place[module]


def is_overwritten(node: Node) -> bool:
    """Whether an Inplace op may write into the buffer that it makes, which must then be its own, and fresh."""
    if node.row.aliases is not None or not writes_in_place(node.graph):
        return False
    pending, seen = list(node.outputs), {node}
    for value in pending:
        for reader in value.readers:
            if reader.op in IN_PLACE and reader.inputs[0] is value:
                return True
            if reader.op == "_Retval" or reader.callees():  # what becomes of it there is not followed
                return True
            if reader not in seen and reader.row.aliases is not None:
                seen.add(reader)
                pending += reader.outputs
    return False


def is_transparent(node: Node) -> bool:
    """Whether waiting for it means no more than waiting for all that it waits for."""
    if node.pure:
        return not any(map(is_volatile, node.inputs))
    return not node.inputs and node.row.effects in (Effects.INPUT, Effects.HANDLE)

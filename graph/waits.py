"""What waiting for a node or a value means: for deadness, for frames and for the order of effects."""

from __future__ import annotations

from .node import MERGES, PLACEHOLDERS, SWITCHES, Node, Value
from .op import Effects

REFERENCE_VARIABLES = ("Variable", "VariableV2", "TemporaryVariable")
IN_PLACE = ("InplaceAdd", "InplaceSub", "InplaceUpdate")


def needs_anchor(value: Value) -> bool:
    """Whether a control input on its producer would differ from waiting for the value.

    `^switch` is live in both branches, and a control input on a fed node makes that node run after all.
    """
    node = value.node
    return node.op in SWITCHES or (value.fed and node.op not in PLACEHOLDERS and bool(node.inputs or node.controls))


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


def is_overwritten(node: Node) -> bool:
    """Whether an Inplace op writes into the buffer that it makes, which must then be its own, and fresh in each run."""
    if node.row.aliases is not None or not node.graph.has(*IN_PLACE):
        return False
    pending, seen = list(node.outputs), {node}
    for value in pending:
        for reader in value.readers:
            if reader.op in IN_PLACE and reader.inputs[0] is value:
                return True
            if reader not in seen and (reader.row.aliases is not None or reader.callees()):
                seen.add(reader)
                pending += reader.outputs
    return False


def is_transparent(node: Node) -> bool:
    """Whether waiting for it means no more than waiting for all that it waits for."""
    if node.pure:
        return not any(map(is_volatile, node.inputs))
    return not node.inputs and node.row.effects in (Effects.INPUT, Effects.HANDLE)

"""Control dependencies: what an edge from a node or a value implies for deadness, frames and the order of effects."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import TypeAlias

from ..registry.op import Effects
from .buffers import REFERENCE_VARIABLES, is_volatile
from .node import BRANCHINGS, MERGES, PLACEHOLDERS, SWITCHES, WHILES, Node, Value
from .work import earlier_work, is_work

Dependency: TypeAlias = Node | Value  # a control input or a data input
LOOK_THROUGH_LIMIT = 48  # nodes and values; past it, the edge itself is kept
_FUNCTIONAL = BRANCHINGS | WHILES


def is_lowered(node: Node) -> bool:
    """Whether TensorFlow turns this If, Case or While into Switch and Merge before it runs or prunes the graph.

    A lowered node is no single step. An output depends only on what computes it, and an effect inside only on what it
    reads. A control edge from an If or Case follows the branch's control results, and no output.
    """
    return node.op in _FUNCTIONAL and bool(node.attrs.get("_lower_using_switch_merge"))


def gating_inputs(node: Node) -> Sequence[Value]:
    """The data inputs that must arrive before any part of the node runs."""
    if is_lowered(node):
        return node.inputs[:1] if node.op in BRANCHINGS else ()
    return () if node.op in MERGES else node.inputs


def reads_from(node: Node, source: Node) -> bool:
    """Whether a data input of `node` already implies a control input on `source`."""
    for value in source.outputs:
        if node in value.readers and not value.fed and value in gating_inputs(node):
            # An inlined call's results need not follow its effects, nor one result of a lowered loop another.
            return not source.callees() or (source.pure and not (source.op in WHILES and is_lowered(source)))
    return False


def needs_pivot(value: Value) -> bool:
    """Whether a control input on the value's producer would differ from a dependency on the value itself.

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
    """The control input that stands for `value`: its producer, or an Identity of it, which is added if missing."""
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
    """Whether a dependency on the node means no more than a dependency on each of its sources."""
    if node.pure:
        return not (node.inputs and node.graph.module.has(*REFERENCE_VARIABLES) and any(map(is_volatile, node.inputs)))
    return not node.inputs and node.info.effects in (Effects.INPUT, Effects.HANDLE)


def look_through(dependency: Dependency, covered: Container[Dependency] = ()) -> list[Dependency]:
    """The dependencies equivalent to this one: skip pure nodes, and omit any in `covered`.

    Real work is not skipped if a control edge leads to it, since that edge may be there to save memory.
    """
    pending, found = [dependency], list[Dependency]()
    seen: set[Dependency] = set()
    ordered: set[Dependency] = {dependency}  # the nodes that a control edge leads to
    while pending:
        item = pending.pop()
        if item in covered or item in seen:
            continue
        seen.add(item)
        if len(seen) > LOOK_THROUGH_LIMIT:
            return [dependency]
        if isinstance(item, Value) and not needs_pivot(item):
            pending.append(item.node)
        elif isinstance(item, Node) and is_transparent(item) and not (item in ordered and is_work(item)):
            ordered.update(earlier_work(item) if item in ordered else item.controls)
            pending += (*item.controls, *item.inputs)
        else:
            found.append(item)
    return found

"""Dropping the writes to variables whose values reach no output."""

from __future__ import annotations

from collections import defaultdict

from ....graph import Effects, Module, Node, Value
from ....graph.errors import listing
from ....graph.ir.node import ENTERS, SWITCHES, VARIABLE_OPS
from ....graph.ir.shape_inference.variable_shapes import variable_key
from ....graph.ir.topological import reachable
from ....graph.tensors import dtypes
from ..preserve import Interface

_RELAYS = frozenset({"Identity", "RefIdentity", *ENTERS, *SWITCHES})


def drop_writes(module: Module, interface: Interface, notes: list[str]) -> None:
    """The outputs stay the same, in this run and in later ones. What a target writes is written still."""
    graph = module.graph
    fetched = [graph.value(name).node for name in interface.fetches]
    targeted = reachable(graph[name] for name in interface.targets)
    needed = reachable([*fetched, *targeted])
    written = {node: variable for node in needed if (variable := _written(node))}
    writers = defaultdict[object, list[Node]](list)
    for node, variable in written.items():
        writers[variable_key(variable)].append(node)

    def matters_to(node: Node) -> list[Node]:
        """A variable's value comes from its writers."""
        return writers[variable_key(node)] if node.op in VARIABLE_OPS else [value.node for value in node.inputs]

    passive = Effects.HANDLE | Effects.READS | Effects.CONTROL
    acting = [node for node in needed if node not in written and node.effects & ~passive]
    deciding = [node.inputs[1].node for node in needed if node.op in SWITCHES]
    stored = [value.node for node in written if node in targeted for value in node.inputs[1:]]
    live = reachable([*fetched, *stored, *acting, *deciding], matters_to)
    written = {node: variable for node, variable in written.items() if node not in targeted}
    dropped = {node: variable for node, variable in written.items() if node not in live}
    module.journal.pass_name = "surgery"
    for node in dropped:
        # It keeps its place among the control edges, and with that its frame and its branch.
        kept = node.inputs[:1] if node.outputs else ()
        with graph.rewrite("drop_write", node):
            unread = node.inputs[len(kept) :]
            graph.update(node, op="Identity" if kept else "NoOp", inputs=kept)
            for value in unread:
                graph.add_control(node, value)
    module.journal.pass_name = ""
    if dropped:
        names = dict.fromkeys(variable.name for variable in dropped.values())
        notes.append(f"No output reads these variables, so they are no longer written: {listing(names)}.")
    if kept := dict.fromkeys(variable.name for node, variable in written.items() if node in live):
        notes.append(f"The outputs depend on these variables, so they are still written: {listing(kept)}.")


def _written(node: Node) -> Node | None:
    """The variable that the node writes, if that is all that it does."""
    state = [value for value in node.inputs if value.is_reference or dtypes.is_handle(value.dtype)]
    if node.info.effects is not Effects.WRITES or not state or state[0] is not node.inputs[0]:
        return None
    takes_one = all(value.is_reference for value in state[1:]) and (len(state) == 1 or len(node.inputs) == 2)
    is_relay = not node.outputs or (len(node.outputs) == 1 and node.outputs[0].is_reference)
    if not takes_one or not is_relay or any(reader.op not in _RELAYS for reader in _readers(node)):
        return None
    value: Value = state[0]
    while value.op in _RELAYS:
        value = value.inputs[0]
    return value.node if value.op in VARIABLE_OPS else None


def _readers(node: Node) -> list[Node]:
    return [reader for value in node.outputs for reader in value.readers]

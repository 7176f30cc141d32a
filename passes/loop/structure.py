"""Recognizing the Enter/Exit loops that have the usual form. Any other is left alone."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import frozen

from ... import Graph, Node
from ...analysis import ENTERS, EXITS, MERGES, NEXT_ITERATIONS, Dead, Frame, reachable, topological

_OWN_RULES = MERGES | ENTERS | EXITS | {"ControlTrigger"}


@frozen(eq=False)
class Variable:
    enter: Node
    merge: Node
    switch: Node | None  # none if only the condition reads it
    next_iteration: Node

    @property
    def exits(self) -> list[Node]:
        return list(self.switch.outputs[0].readers) if self.switch else []

    @property
    def nodes(self) -> list[Node]:
        """The nodes inside the loop that carry the variable."""
        return [self.merge, *([self.switch] if self.switch else []), self.next_iteration, *self.exits]


@frozen(eq=False)
class Loop:
    """No iteration follows one in which `condition` was not true, and nothing leaves but by a variable's Switch."""

    condition: Node
    variables: list[Variable]
    enters: list[Node]
    head: list[Node]  # what may run in the last iteration too
    body: dict[Node, None]  # what is dead in the last iteration, inner loops included

    def behind_condition(self) -> dict[Node, None]:
        """The nodes that are live whenever the condition is."""
        return reachable([self.condition], lambda node: () if node.op in _OWN_RULES else node.sources())


def loops(graph: Graph) -> Iterator[Loop]:
    """The graph's loops, outer ones first. Each is read only when its turn comes, so earlier ones may be edited."""
    if not graph.has("LoopCond"):
        return
    members: dict[Frame, list[Node]] = {}
    for node in topological(graph):
        members.setdefault(graph.frames.of_inputs(node), []).append(node)
        if node.op in ENTERS:
            members.setdefault(graph.frames.of_outputs(node), []).append(node)
    for frame in sorted(filter(None, members), key=len):
        if loop := _recognized(frame, [node for node in members[frame] if node.alive]):
            yield loop


def _recognized(frame: Frame, members: list[Node]) -> Loop | None:
    enters = [node for node in members if node.op in ENTERS and node.graph.frames.of_outputs(node) == frame]
    inside = [node for node in members if node.op not in ENTERS or node.graph.frames.of_outputs(node) != frame]
    conditions = [node for node in inside if node.op == "LoopCond"]
    if len(conditions) != 1 or any(node.preserved and (node.fed or node.op != "Exit") for node in members):
        return None
    condition = conditions[0]
    found = [_variable(enter, condition) for enter in enters if not enter.attrs["is_constant"]]
    variables = [variable for variable in found if variable]
    switches = [variable.switch for variable in variables if variable.switch]
    crossing = {node for variable in variables for node in (variable.next_iteration, *variable.exits)}
    if len(variables) < len(found) or set(condition.consumers()) != set(switches):
        return None
    if crossing != {node for node in inside if node.op in EXITS | NEXT_ITERATIONS}:
        return None
    body = Dead((switch.outputs[1] for switch in switches), crossing).nodes
    if not switches or any(variable.next_iteration not in body for variable in variables):
        return None
    return Loop(condition, variables, enters, [node for node in inside if node not in body], body)


def _variable(enter: Node, condition: Node) -> Variable | None:
    match enter.consumers():
        case [Node(op="Merge", inputs=(first, second)) as merge] if enter.op == "Enter" and not enter.control_users:
            next_iteration = second.node if first.node is enter else first.node
        case _:
            return None
    if next_iteration.op != "NextIteration" or next_iteration.consumers() != [merge] or merge.outputs[1].readers:
        return None
    switches = [reader for reader in merge.outputs[0].readers if reader in condition.outputs[0].readers]
    if len(switches) > 1 or any(node.op != "Switch" or node.inputs[1].node is not condition for node in switches):
        return None
    variable = Variable(enter, merge, switches[0] if switches else None, next_iteration)
    plain = not any(node.controls for node in (merge, *switches, *variable.exits))
    return variable if plain and all(node.op == "Exit" for node in variable.exits) else None

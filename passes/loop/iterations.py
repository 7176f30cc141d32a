"""Loops that never go round, and loop variables that do nothing."""

from __future__ import annotations

from ... import Graph, Node, TensorType, Value
from ...analysis import ENTERS, Barriers, EffectsBehind, Types, is_volatile, reachable
from ...tensors import dtypes
from .removal import is_inert, remove_all, sweep
from .structure import Loop, Variable, loops


def simplify_loops(graph: Graph) -> None:
    for loop in loops(graph):
        if _never_goes_round(loop) and _can_dissolve(loop):
            with graph.rewrite("loop_never_runs", loop.condition):
                _dissolve(loop)
        else:
            _simplify_variables(loop)


def _never_goes_round(loop: Loop) -> bool:
    first = {enter.outputs[0]: enter.outputs[0].type for enter in loop.enters}
    for variable in loop.variables:
        value, position = variable.merge.outputs
        first |= {value: first[variable.enter.outputs[0]], position: TensorType(dtypes.INT32, ())}
    truth = Types(loop.condition.graph, first).of(loop.condition.inputs[0]).constant
    return truth is not None and not truth.shape and not truth


def _can_dissolve(loop: Loop) -> bool:
    carriers = {loop.condition, *(node for variable in loop.variables for node in variable.nodes)}
    if not all(node.pure or node in carriers for node in loop.head) or any(node.preserved for node in loop.body):
        return False
    if any(enter.op != "Enter" for enter in loop.enters):
        return False
    if any(consumer not in loop.body and consumer not in carriers for n in loop.body for consumer in n.consumers()):
        return False
    # An effect that only the body leads to must still run.
    graph, tested = loop.condition.graph, loop.behind_condition()
    before = EffectsBehind(graph, loop.body)
    after = EffectsBehind(graph, loop.body, lambda value: value.node in loop.body)
    shared = [enter.outputs[0] for enter in loop.enters if enter in tested]
    shared += [variable.enter.outputs[0] for variable in loop.variables if variable.merge in tested]
    return all(
        not before.of_node(node) & ~after.of_values([*shared, variable.enter.outputs[0]])
        for variable in loop.variables
        for node in variable.exits
    )


def _dissolve(loop: Loop) -> None:
    """Reduce the loop to the first test of its condition, outside any frame."""
    graph = loop.condition.graph
    for node in (*loop.enters, loop.condition):
        graph.update(node, op="Identity")
    for variable in loop.variables:
        graph.update(variable.merge, op="Identity", inputs=variable.enter.outputs)
        for node in variable.exits:
            graph.update(node, op="Identity")
    remove_all(graph, loop.body)
    for variable in loop.variables:
        if variable.switch and variable.switch.alive:
            graph.update(variable.switch, op="Identity", inputs=variable.merge.outputs)
            graph.add_control(variable.switch, loop.condition)


def _simplify_variables(loop: Loop) -> None:
    """Remove invariant and unused variables. The driver, which the condition needs, stands in as their pivot."""
    graph, tested = loop.condition.graph, loop.behind_condition()
    invariant = [variable for variable in loop.variables if _is_invariant(variable)]
    driver = next((v for v in loop.variables if v.switch and v.merge in tested and v not in invariant), None)
    if driver is None or driver.switch is None:
        return
    for variable in loop.variables:
        if variable is driver or not variable.merge.alive or not driver.switch.alive:
            continue
        if variable in invariant and variable.switch:
            with graph.rewrite("invariant_variable", variable.merge):
                _make_constant(variable, variable.switch, driver.switch)
        elif (own := _own_nodes(variable)) and _can_hand_over(loop, variable, own, driver):
            with graph.rewrite("unused_variable", variable.merge):
                _remove(variable, own, driver.merge, driver.switch)


def _is_invariant(variable: Variable) -> bool:
    node = variable.next_iteration
    while not node.controls and node.inputs[0].op == "Identity":
        node = node.inputs[0].node
    if variable.switch is None or node.controls or node.inputs[0] is not variable.switch.outputs[1]:
        return False
    return not variable.switch.control_users and not is_volatile(variable.enter.inputs[0])


def _make_constant(variable: Variable, switch: Node, driver: Node) -> None:
    graph, enter, merge = switch.graph, variable.enter, variable.merge
    graph.update(enter, attrs={"is_constant": True})
    for node in variable.exits:
        finished = next(iter(driver.outputs[0].readers), None)
        finished = finished or graph.add("Exit", driver.outputs[:1], name=f"{driver.name}/Exit", device=driver.device)
        graph.update(node, op="Identity", inputs=enter.inputs)
        for source in (finished, *enter.controls):
            graph.add_control(node, source)
    graph.replace_uses(switch.outputs[1], switch.outputs[0])
    graph.update(switch, op="Identity", inputs=enter.outputs)
    graph.add_control(switch, driver.outputs[1])
    graph.replace_uses(merge.outputs[0], enter.outputs[0])
    graph.move_controls(merge, enter)
    remove_all(graph, [merge, variable.next_iteration])


def _own_nodes(variable: Variable) -> dict[Node, None] | None:
    """The nodes computed from the variable, if they serve only to compute its next value."""
    carriers = variable.nodes

    def is_own(node: Node) -> bool:
        return not node.preserved and (node.pure or node in carriers)

    def readers(node: Node) -> list[Node]:
        return [reader for value in node.outputs for reader in value.readers] if is_own(node) else []

    own = reachable([variable.merge, variable.next_iteration], readers)
    return own if all(map(is_own, own)) and not any(node.is_read for node in variable.exits) else None


def _can_hand_over(loop: Loop, variable: Variable, own: dict[Node, None], driver: Variable) -> bool:
    """Whether the variable's control users only need a pivot in the loop, which the driver can be as well."""
    pivots = [node for node in own if any(control_user not in own for control_user in node.control_users)]
    if not pivots:
        return True
    if not all(node is variable.merge or _is_pivot(node, variable) for node in pivots):
        return False
    if not all(is_inert(node) and node.op not in ENTERS for node in loop.head):
        return False
    # The variable must be live in every iteration that the driver is, and follow no effect of its own.
    ends = {variable.merge, variable.switch, driver.merge, driver.switch, *loop.enters}
    update = reachable([variable.next_iteration], lambda node: () if node in ends else node.sources())
    if not all(node.pure or node in ends or node is variable.next_iteration for node in update):
        return False
    barriers = Barriers(variable.merge.graph)

    def entering(enter: Node) -> set[object]:
        return set[object](barriers.of_value(enter.inputs[0])).union(*map(barriers.of_node, enter.controls))

    constants = [enter for enter in loop.enters if enter in update]
    allowed = entering(driver.enter)
    return entering(variable.enter) == allowed and all(entering(enter) <= allowed for enter in constants)


def _is_pivot(node: Node, variable: Variable) -> bool:
    inputs: tuple[Value, ...] = variable.switch.outputs[1:] if variable.switch else ()
    return node.op == "Identity" and node.inputs == inputs and not node.controls


def _remove(variable: Variable, own: dict[Node, None], merge: Node, driver: Node) -> None:
    graph = merge.graph
    for node in own:
        if any(user not in own for user in node.control_users):
            graph.move_controls(node, merge if node is variable.merge else driver.outputs[1])
    remove_all(graph, own)
    sweep(graph, [variable.enter])

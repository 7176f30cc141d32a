"""Local rewrites, and the worklist that drives them."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from attrs import frozen

from ...graph import Builder, Graph, Node, Value
from ...graph.errors import GraphError
from ...graph.ir.restraints import Replacement

RuleFunction: TypeAlias = Callable[[Node, Builder], Value | Sequence[Value | None] | None]
REWRITES_PER_NODE = 50  # rules only go downhill, so more than this means that they undo each other


@frozen(eq=False)
class Rule:
    function: RuleFunction
    ops: tuple[str, ...]
    name: str
    aggressive: bool = False
    elementwise: bool = False

    def __call__(self, node: Node, new: Builder) -> Value | Sequence[Value | None] | None:
        return self.function(node, new)


def rule(*ops: str, aggressive: bool = False, elementwise: bool = False) -> Callable[[RuleFunction], Rule]:
    """Mark a function that, given a node with one of these ops, returns what it equals, or None.

    It edits nothing: the driver looks after names, control edges, devices and dead nodes. An `aggressive` rule is not
    exact, and applies only when its pass is set to AGGRESSIVE. An `elementwise` rule is also tried on every op that
    is element-wise.
    """
    if not (ops or elementwise) or not all(type(op) is str for op in ops):
        raise TypeError('a rule names the ops that it matches, as in @rule("Relu6")')
    return lambda function: Rule(function, ops, function.__name__, aggressive, elementwise)


def apply_rules(graph: Graph, rules: Iterable[Rule]) -> None:
    """Visit nodes sources first, and again whenever an edit touches them. The graph's restraints hold."""
    by_op: dict[str, list[Rule]] = {}
    for item in rules:
        more = [op for op in graph.by_op if graph.module.op_info(op).elementwise] if item.elementwise else []
        for op in dict.fromkeys([*item.ops, *more]):
            by_op.setdefault(op, []).append(item)
    if not graph.has(*by_op):
        return
    journal, budget = graph.journal, REWRITES_PER_NODE * len(graph)
    spared = graph.restraints.spared()
    # In this order shapes are inferred once: an edit forgets only what lies downstream, and that is not yet known.
    order = graph.order()
    place = dict(zip(order, range(len(order)), strict=True))
    unvisited = [(place[node], node.serial, node) for node in reversed(order) if node.op in by_op]
    queued, again = {node for _, _, node in unvisited}, unvisited[:0]
    while unvisited or again:
        goes_back = again and (not unvisited or again[0] < unvisited[-1])
        index, _, node = heapq.heappop(again) if goes_back else unvisited.pop()
        queued.remove(node)
        start = journal.position
        fired = _first_match(node, by_op.get(node.op, ())) if node.alive and not (node.fed or node in spared) else None
        if fired is None:
            continue
        budget -= 1
        if budget < 0:
            raise GraphError(f"its rules never stop rewriting; the last was {fired.name} at {node!r}")
        for touched in journal.touched(start):
            if isinstance(touched, Node) and touched.alive and touched.op in by_op and touched not in queued:
                queued.add(touched)
                heapq.heappush(again, (place.setdefault(touched, index), touched.serial, touched))


def _first_match(node: Node, rules: Iterable[Rule]) -> Rule | None:
    graph, journal, new = node.graph, node.graph.journal, Builder(node)
    start = journal.position
    for item in rules:
        journal.rule = item.name  # left set if the rule raises, so that it can be named
        value = item.function(node, new)
        if value is None and journal.position == start and not graph.unplaced:
            continue
        replaced = value is not None and _is_allowed(item, node, value) and graph.replace(node, value)
        if replaced and graph.unplaced:
            with graph.rewrite(node=node):
                graph.remove_unused(sorted(graph.unplaced, key=lambda built: built.serial))
        elif not replaced and journal.position > start:
            journal.rollback(start)
        graph.unplaced.clear()
        journal.rule = ""
        if replaced:
            return item
    journal.rule = ""
    return None


def _is_allowed(item: Rule, node: Node, offered: Value | Sequence[Value | None]) -> bool:
    graph = node.graph
    values = [offered] if isinstance(offered, Value) else [value for value in offered if value is not None]
    built = sorted(graph.unplaced, key=lambda new: new.serial)
    objection = graph.restraints.objection(Replacement(node, values, built)) if values else None
    if objection:
        graph.module.restraints.objections.setdefault(item.name, f"at {node.name!r}: {objection}")
    return not objection

"""Which nodes a run needs, where TensorFlow lowers an If, Case or While before it prunes the graph.

Such a node then computes only the outputs that are read, from only the inputs that those need.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from attrs import frozen

from ....graph import Function, Node, Value
from ....graph.ir.control_deps import is_lowered
from ....graph.ir.node import PLACEHOLDERS, WHILES

SUPPLIED = PLACEHOLDERS | {"_Arg"}
MAX_NESTING = 24  # a lowered node inside more than this many runs whole, which also ends a branch that recurses


class Demand(NamedTuple):
    """What is wanted of a lowered node or of one of its functions."""

    ports: frozenset[int] = frozenset()
    control: bool = False  # whether its control results are


@frozen(eq=False)
class Needed:
    nodes: dict[Node, None]
    parts: dict[Node, Part]  # for each of them that is lowered


@frozen(eq=False)
class Part:
    """The part of a lowered node that runs."""

    positions: tuple[int, ...]  # of its inputs
    arguments: tuple[int, ...]  # the same, as its functions number them
    ports: tuple[int, ...]
    bodies: dict[str, tuple[tuple[int, ...], Needed]]  # by function, the results and the nodes that are needed


def running(nodes: Iterable[Node], fed: Collection[Value]) -> list[Node]:
    """The nodes less the fed placeholders. Any other fed node still runs for its control users."""
    return [node for node in nodes if node.op not in SUPPLIED or node.outputs[0] not in fed]


class Pruner:
    def __init__(self) -> None:
        self._bodies: dict[tuple[Function, Demand], Needed] = {}
        self._depth = 0

    def needed(self, roots: Iterable[Node], fed: Collection[Value] = ()) -> Needed:
        """What running these roots needs. A lowered root computes all its outputs and control results."""
        roots = list(roots)
        whole = {node: Demand(frozenset(range(len(node.outputs))), True) for node in roots if is_lowered(node)}
        return self._walk([], roots, fed, whole)

    def _walk(
        self, values: list[Value], awaited: list[Node], fed: Collection[Value], demands: dict[Node, Demand]
    ) -> Needed:
        found, grown = Needed({}, {}), dict.fromkeys(demands)

        def visit(node: Node, port: int | None) -> None:
            if is_lowered(node):
                old = demands.get(node, Demand())
                new = _with_control(node, old) if port is None else Demand(old.ports | {port}, old.control)
                if new != old:
                    demands[node], grown[node] = new, None
            elif node not in found.nodes:
                found.nodes[node] = None
                values.extend(node.inputs)
                awaited.extend(node.controls)

        while values or awaited or grown:
            if values:
                if (value := values.pop()) not in fed:
                    visit(value.node, value.index)
            elif awaited:
                for node in running([awaited.pop()], fed):
                    visit(node, None)
            else:  # last, so that many readers' demands are met at once
                node, _ = grown.popitem()
                found.nodes[node] = None
                if part := self._part(node, demands[node]):
                    found.parts[node] = part
                values += [node.inputs[at] for at in part.positions] if part else node.inputs
                awaited += node.controls
        return found

    def _part(self, node: Node, demand: Demand) -> Part | None:
        functions = _fitting_functions(node)
        if not functions or self._depth >= MAX_NESTING:
            return None
        if node.op not in WHILES:
            bodies = {function.name: self._body(function, demand) for function in functions}
            arguments = _arguments(needed for _, needed in bodies.values())
            return Part((0, *(index + 1 for index in arguments)), arguments, tuple(sorted(demand.ports)), bodies)
        condition, step = functions
        test = self._body(condition, Demand(frozenset([0])))
        live = demand.ports.union(_arguments([test[1]]))
        while True:  # each iteration waits for the body's control results, but never for the condition's
            ports, needed = body = self._body(step, Demand(live, True))
            if live.issuperset(used := _arguments([needed])):
                return Part(ports, ports, ports, {condition.name: test, step.name: body})
            live = live.union(used)

    def _body(self, function: Function, demand: Demand) -> tuple[tuple[int, ...], Needed]:
        ports = tuple(sorted(demand.ports))
        if (function, demand) not in self._bodies:
            results, body = function.results, function.body
            assert body is not None
            awaited = [source for port in ports for source in results[port].controls]
            awaited += [body[name] for name in function.control_results.values() if demand.control]
            self._depth += 1
            self._bodies[function, demand] = self._walk([results[port].inputs[0] for port in ports], awaited, (), {})
            self._depth -= 1
        return ports, self._bodies[function, demand]


def _with_control(node: Node, demand: Demand) -> Demand:
    """The demand plus that of a control edge: all the variables of a While, but no output of an If or Case."""
    return Demand(frozenset(range(len(node.outputs))) if node.op in WHILES else demand.ports, True)


def _arguments(bodies: Iterable[Needed]) -> tuple[int, ...]:
    return tuple(sorted({node.attrs["index"] for needed in bodies for node in needed.nodes if node.op == "_Arg"}))


def _fitting_functions(node: Node) -> list[Function]:
    """A lowered node's functions; for a While, its condition and then its body.

    The result is empty if one does not fit the node, which running the node will report.
    """
    is_loop, library = node.op in WHILES, node.graph.module.functions
    references = [node.attrs.get("cond"), node.attrs.get("body")] if is_loop else node.attrs.functions()
    functions = [library.get(reference.name) if reference else None for reference in references]
    fitting = [
        function
        for place, function in enumerate(functions)
        if function
        and function.body is not None
        and len(function.arguments) == len(node.inputs) - (not is_loop)
        and len(function.results) == (1 if is_loop and place == 0 else len(node.outputs))
    ]
    return fitting if len(fitting) == len(functions) else []

"""Why a node is still there, as far as that can be told without asking a pass."""

from __future__ import annotations

from collections.abc import Iterator

from ...graph import Effects, Graph, Module, Node
from ...graph.ir.function import BOUNDARY_OPS
from ...graph.ir.graph import split_name
from ...graph.ir.node import DO_NOT_REMOVE
from ...graph.ir.topological import reachable, topological
from ..interface.preserve import Interface

_EFFECTS = {
    Effects.INPUT: "Its value comes from outside the graph.",
    Effects.HANDLE: "It names state that outlives a run.",
    Effects.READS: "It has effects: it reads state.",
    Effects.WRITES: "It has effects: it changes state.",
    Effects.RANDOM: "It has effects: it draws random numbers.",
    Effects.RAISES: "It has effects: it may raise an error.",
    Effects.CONTROL: "It steers control flow.",
    Effects.UNKNOWN: "regraft does not know its effects, so it passes through untouched.",
}
_STATE = Effects.HANDLE | Effects.READS | Effects.WRITES | Effects.UNKNOWN


class Reasons:
    def __init__(self, module: Module, interface: Interface) -> None:
        self._keep_all = interface.keep_all
        self._roles: dict[Node, list[str]] = {}
        self._origins: dict[Node, Node] = {}  # what keeps each from being a constant; an input, if any does
        self._needers: dict[Node, Node] = {}  # a preserved node that needs each
        self._analysed: set[Graph] = set()
        graph = module.graph
        self._fed = {graph[split_name(name)[0]] for name in interface.feeds or ()}
        guessed = "one of the graph's ends" if interface.guessed else ""
        roles = [
            (guessed or "a fetch", interface.fetches),
            (guessed or "a target", interface.targets),
            ("a feed", interface.feeds or ()),
            ("a step of loading the model", [name for step in module.startup for name in (*step.targets, *step.feeds)]),
        ]
        for role, names in roles:
            for node in dict.fromkeys(graph.nodes.get(split_name(name)[0]) for name in names):
                if node:
                    self._roles.setdefault(node, []).append(role)

    def of(self, node: Node) -> list[str]:
        self._analyse(node.graph)
        reasons = list(self._preservation(node))
        if not reasons and (needer := self._needers.get(node)):
            reasons.append(f"It is needed for {needer.name!r}.")
        if node.op not in BOUNDARY_OPS:
            reasons += [sentence for effect, sentence in _EFFECTS.items() if effect in node.effects]
        origin = self._origins.get(node, node)
        if origin is not node:
            reasons.append(f"It is no constant: it depends on {self._describe(origin)}.")
        return reasons

    def _preservation(self, node: Node) -> Iterator[str]:
        yield from (f"It is preserved as {role}." for role in self._roles.get(node, ()))
        if DO_NOT_REMOVE in node.attrs.stored:
            yield f"It is preserved by its attribute {DO_NOT_REMOVE}."
        elif node.graph.name and node.preserved:
            role = {"_Arg": "an argument", "_Retval": "a result"}.get(node.op, "a control output")
            yield f"It is preserved as {role} of its function."
        if self._keep_all and not node.graph.name:
            yield "It is preserved by --keep-all."

    def _analyse(self, graph: Graph) -> None:
        if graph in self._analysed:
            return
        self._analysed.add(graph)
        for node in topological(graph):
            origins = [origin for value in node.inputs if (origin := self._origins.get(value.node))]
            if self._is_input(node):
                self._origins[node] = node
            elif origins:
                self._origins[node] = max(origins, key=self._is_input)
            elif not node.pure and node.effects & (_STATE | Effects.RANDOM):
                self._origins[node] = node
        for root in [*(node for node in self._roles if node.graph is graph), *(n for n in graph if n.preserved)]:
            needed = reachable([root], lambda node: [other for other in node.sources() if other not in self._needers])
            self._needers.update((node, root) for node in needed if node not in self._needers)

    def _is_input(self, node: Node) -> bool:
        return node in self._fed or node.op == "_Arg" or node.info.effects is Effects.INPUT

    def _describe(self, origin: Node) -> str:
        if self._is_input(origin):
            return f"the {'argument' if origin.op == '_Arg' else 'feed'} {origin.name!r}"
        return f"the {origin.op} {origin.name!r}"

"""What optimizing did to one node, and why."""

from __future__ import annotations

from collections.abc import Iterator

from attrs import field, frozen

from ...graph import Error, Graph, Module, Node
from ...graph.errors import GraphError, listing, suggestion
from ...graph.ir.graph import split_name
from ...graph.metadata import endpoints
from ...graph.metadata.object_graph import python_functions
from ..config.arguments import expect
from ..explain.history import History, Place, Step
from ..explain.reasons import Reasons
from ..interface.preserve import clear_marks, mark_preserved
from ..plugins.discovery import first_line
from ..views.diff_text import node_line
from ..views.printable import printable
from .optimize import Result

MAX_STEPS = 20
MAX_READERS = 3


@frozen(repr=False)
class Explanation:
    """The story of one name. `str` tells it as `regraft explain` does."""

    before: Node | None
    after: Node | None  # under the same name
    steps: list[Step]
    reasons: list[str]  # why `after` stays
    replacement: Node | None  # if the name is gone, what stands in its place
    _outcome: Node | None = field(alias="outcome")  # if nothing does, the node that its value went into

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    __repr__ = __str__

    def _lines(self) -> Iterator[str]:
        if self.before:
            yield from _shown("Before" if self.steps else "Unchanged", self.before)
        if self.steps:
            yield "What happened:"
            if (skipped := len(self.steps) - MAX_STEPS) > 0:
                yield f"  ... {skipped:,} earlier steps"
            yield from (f"  {step.pass_name} ({step.rule}) {step.action}." for step in self.steps[-MAX_STEPS:])
        if self.after:
            if self.steps or not self.before:
                yield from _shown("After", self.after)
            yield "Why it stays:"
            yield from (f"  {reason}" for reason in self.reasons)
        elif self.replacement:
            yield from _shown("In its place", self.replacement)
        elif self._outcome:
            yield from _shown("Its value went into", self._outcome)
            if self._outcome.op == "Const" and (readers := list(self._outcome.outputs[0].readers)):
                yield "Which is read by:"
                yield from (f"  {node_line(reader)}" for reader in readers[:MAX_READERS])
        else:
            yield "Nothing stands in its place."


def explain(result: Result, node: str) -> Explanation:
    """The story of a node of the original model or of the optimized one; `NODE@FUNCTION` is one in a function."""
    expect(result, Result, "regraft.optimize returns one.")
    expect(node, str, "A node is given by name.")
    module, history = result.module, History(result.module)
    modules = [module] if result.original is None else [result.original, module]
    place = _locate(node, modules, history)
    before, after = result.original and _find(result.original, place), _find(module, place)
    taken_by = None if after else history.successor_of(place)
    successor = taken_by and _find(module, taken_by.place)
    return Explanation(
        before=before,
        after=after,
        steps=history.steps(place),
        replacement=successor if taken_by and taken_by.direct else None,
        outcome=successor if taken_by and not taken_by.direct else None,
        reasons=_why_it_stays(after, result) if after else [],
    )


def _find(module: Module, place: Place) -> Node | None:
    function = module.functions.get(place.function)
    graph = (function and function.body) if place.function else module.graph
    return None if graph is None else graph.nodes.get(place.name)


def _locate(name: str, modules: list[Module], history: History) -> Place:
    """The main graph comes first, then signature keys, then the functions."""
    bare, _, function = name.rpartition("@")
    places = [Place("", name), Place("", split_name(name.removeprefix("^"))[0]), Place(function, bare)]
    traces = [trace for module in modules for trace in python_functions(module).get(function, ())] if function else []
    places += [Place(trace.function.name, bare) for trace in traces]
    for place in places:
        if place.name and place in history:
            return place
    signatures = endpoints.public_signatures(modules[0]).values()
    if any(name in signature.outputs for signature in signatures):
        return Place.of(endpoints.find_target(modules[0], name))
    if any(name in signature.inputs for signature in signatures):
        return Place.of(endpoints.find_input(modules[0], name).node)
    graphs: list[Graph] = [graph for module in modules for graph in module.graphs()]
    homes = sorted({graph.name for graph in graphs if places[1].name in graph})
    if len(homes) > 1:
        choices = listing((f"{places[1].name}@{home}" for home in homes), 4)
        raise Error(f"Several functions have a node {name!r}. Name one of {choices}.")
    if not homes:
        known = dict.fromkeys(other for graph in graphs for other in graph.nodes)
        raise GraphError(f"The model has no node {name!r}.{suggestion(bare or places[1].name, known)}")
    return Place(homes[0], places[1].name)


def _why_it_stays(node: Node, result: Result) -> list[str]:
    reasons = Reasons(result.module, result.interface).of(node)
    mark_preserved(result.module, result.interface)
    try:
        for item, context in result.contexts.items():
            try:
                obstacle = item.obstacle and item.obstacle(node, context)
            except Exception as error:  # a plugin's fault must not cost the rest of the answer
                obstacle = f"it failed when asked why ({first_line(error)})"
            if obstacle:
                reasons.append(f"{item.name} leaves it: {obstacle}.")
    finally:
        clear_marks(result.module.graph)
    return reasons or [
        f"No rule applies to it in the passes that ran: {listing(p.name for p in result.passes) or 'none'}."
    ]


def _shown(title: str, node: Node) -> Iterator[str]:
    yield f"{title}, in the function {node.graph.name!r}:" if node.graph.name else f"{title}:"
    yield f"  {node_line(node)}"

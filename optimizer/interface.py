"""What of a model must survive: its fetches, feeds and targets, and the nodes that the model itself names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from attrs import field, frozen

from ..graph import Graph, Module, Node, Value, endpoints
from ..graph.errors import GraphError
from ..graph.node import DO_NOT_REMOVE


@frozen
class Interface:
    """Tensor and node names in the main graph. `feeds` is None when the user has not said what may be fed."""

    fetches: tuple[str, ...]
    targets: tuple[str, ...] = ()
    feeds: tuple[str, ...] | None = None
    keep_all: bool = False
    guessed: bool = field(default=False, eq=False)  # the graph's ends were taken, for want of anything better


def resolve(
    module: Module,
    fetches: Sequence[str] = (),
    targets: Sequence[str] = (),
    feeds: Sequence[str] | None = None,
    keep_all: bool = False,
) -> Interface:
    """From the names that a user gave. With no fetch or target, the signatures count; without those, the graph's ends."""
    wanted = [endpoints.find_output(module, name) for name in fetches]
    wanted += [endpoints.find_target(module, name) for name in targets]
    fed = None if feeds is None else [endpoints.find_input(module, name) for name in feeds]
    signatures = list(endpoints.public_signatures(module).values())
    if wanted:
        signatures = [signature for signature in signatures if _offers(module, signature.outputs, wanted)]
    else:
        wanted = [endpoints.by_tensor_name(module.graph, name) for s in signatures for name in _names(s.outputs)]
    if signatures:
        fed = [*(fed or ()), *(module.graph.value(name) for s in signatures for name in _names(s.inputs))]
    guessed = not wanted
    if guessed:
        wanted = [item for node in endpoints.ends(module) for item in (node.outputs or [node])]
    return Interface(
        tuple(dict.fromkeys(item.name for item in wanted if isinstance(item, Value))),
        tuple(dict.fromkeys(item.name for item in wanted if isinstance(item, Node))),
        None if fed is None else tuple(dict.fromkeys(value.name for value in fed)),
        keep_all,
        guessed and not keep_all,
    )


def marked(graph: Graph) -> Interface:
    """The interface that a graph's marks describe, such as the text form's `return` and `feed`."""
    kept = [graph[name] for name in graph.preserved]
    fetches = tuple(value.name for node in kept for value in node.outputs if value.fetched)
    targets = tuple(node.name for node in kept if not node.fed and not any(value.fetched for value in node.outputs))
    feeds = tuple(value.name for node in kept for value in node.outputs if value.fed)
    return Interface(fetches, targets, feeds or None)


def hold(module: Module, interface: Interface) -> None:
    """Mark the main graph, so that passes preserve what the interface names and see through nothing that is fed."""
    graph = module.graph
    release(graph)
    for name in interface.fetches:
        value = graph.value(name)
        if not interface.guessed and graph.frames.of_outputs(value.node):
            raise GraphError(f"{name!r} is inside a loop, so it cannot be fetched. Fetch the loop's Exit instead.")
        graph.preserve(value.node, [value.index])
    for name in interface.targets:
        graph.preserve(graph[name])
    for node in graph:
        if interface.keep_all or DO_NOT_REMOVE in node.attrs.stored:
            graph.preserve(node, None)
    for name in interface.feeds or ():
        _feed(graph.value(name))
    for step in module.startup:
        for name in step.targets:
            graph.preserve(graph[name])
        for name in step.feeds:
            _feed(graph.value(name))
    if interface.feeds is None or interface.keep_all:
        for node in graph.find("PlaceholderWithDefault"):
            node.outputs[0].fed = True


def release(graph: Graph) -> None:
    graph.preserved.clear()
    graph.types.clear()
    for node in graph:
        for value in node.outputs:
            value.fed = False


def _feed(value: Value) -> None:
    value.fed = True
    value.node.graph.preserve(value.node)


def _names(infos: Mapping[str, object]) -> list[str]:
    return [name for key in sorted(infos) for name in endpoints.tensor_names(infos[key])]


def _offers(module: Module, outputs: Mapping[str, object], wanted: list[Value | Node]) -> bool:
    return any(endpoints.by_tensor_name(module.graph, name) in wanted for name in _names(outputs))

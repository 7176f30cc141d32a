"""Changes to a model's inputs and outputs. Unlike a pass, they change what it computes, and only when asked to."""

from __future__ import annotations

from collections.abc import Sequence

from attrs import evolve

from ...graph import Module, Node, Value, endpoints
from ...graph.errors import GraphError
from ...graph.formats.savers import free_ends
from ...graph.order import forward_sources, reachable
from ..request import Request
from .inputs import cut, pin
from .renaming import rename


def operate(module: Module, request: Request, notes: list[str]) -> Request:
    """Pin, cut and rename. Returns the request in the names that then hold."""
    _check_each_is_named_once(module, request)
    module.journal.pass_name = "surgery"
    renamed = {new: old for old, new in request.renames.items() if new not in module.graph}
    wanted = [endpoints.find_output(module, renamed.get(name, name)) for name in request.fetches]
    targets = [endpoints.find_target(module, renamed.get(name, name)) for name in request.targets]
    fed = {
        endpoints.find_input(module, renamed.get(name, name)): shape for name, shape in (request.feeds or {}).items()
    }
    pins = [(endpoints.find_input(module, name), value) for name, value in request.pins.items()]
    cuts = [(endpoints.find_input(module, name), shape) for name, shape in request.cuts.items()]
    if not (wanted or targets or endpoints.public_signatures(module)):
        # Found now, since what fed a cut is about to look like an end.
        wanted = [item for node in free_ends(module) for item in (node.outputs or [node])]
        if not request.keep_all:
            notes.append(endpoints.ends_note([item.name for item in wanted]))
    elif cuts:
        _check_nothing_is_stranded([*(i if isinstance(i, Node) else i.node for i in wanted), *targets], cuts)

    for value, constant in pins:
        pin(value, constant)
    made = {cut(value, notes): shape for value, shape in cuts}
    if request.feeds is not None:
        fed = {value: shape for value, shape in fed.items() if value not in dict(cuts) or value in made}
        fed |= {value: None for value in made if value not in fed}
    ends = {item if isinstance(item, Node) else item.node for item in (*wanted, *targets, *fed)}
    for old, new in request.renames.items():
        before, after = rename(module, old, new, None if request.keep_all else ends)
        wanted = [after if after and item is before else item for item in wanted]
    module.journal.pass_name = ""
    return evolve(
        request,
        fetches=tuple(
            f"^{item.name}" if isinstance(item, Node) else f"{item.node.name}:{item.index}" for item in wanted
        ),
        targets=tuple(f"^{node.name}" for node in targets),
        cuts={f"{value.node.name}:0": shape for value, shape in made.items()},
        feeds=None if request.feeds is None else {f"{v.node.name}:{v.index}": shape for v, shape in fed.items()},
    )


def _check_each_is_named_once(module: Module, request: Request) -> None:
    roles: dict[object, str] = {}
    for role, names in (("set", request.pins), ("cut", request.cuts), ("fed", request.feeds or ())):
        for name in names:
            if name in request.renames.values() and name not in module.graph:
                continue
            earlier = roles.setdefault(endpoints.find_input(module, name), role)
            if earlier != role and "set" in (earlier, role):
                raise GraphError(f"{name!r} cannot be both {earlier} and {role}.")


def _check_nothing_is_stranded(wanted: list[Node], cuts: Sequence[tuple[Value, object]]) -> None:
    for value, _ in cuts:
        dropped = reachable([value.node], forward_sources)
        if stranded := [node for node in wanted if node in dropped]:
            raise GraphError(f"Cutting at {value.name!r} would drop {stranded[0].name!r}, which is to be fetched.")

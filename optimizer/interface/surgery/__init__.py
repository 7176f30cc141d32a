"""Changes to a model's inputs and outputs. Unlike a pass, they change what it computes, and only when asked to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from attrs import evolve

from ....graph import Effects, Module, Node, Value
from ....graph.errors import GraphError
from ....graph.formats import Format
from ....graph.ir.topological import forward_sources, reachable
from ....graph.metadata import endpoints
from ...config.request import Request
from ..preserve import guess_ends
from .inputs import cut, pin
from .renaming import is_key, rename_key, rename_tensor, retire
from .signatures import offered


def operate(module: Module, request: Request, notes: list[str]) -> Request:
    """Pin, cut and rename. Returns the request in the new names; its `pins` are the inputs that kept theirs."""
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
        wanted = guess_ends(module)
        if not request.keep_all:
            notes.append(endpoints.ends_note([item.name for item in wanted]))
    elif cuts:
        _check_nothing_is_stranded([*(i if isinstance(i, Node) else i.node for i in wanted), *targets], cuts)
    changed = [value for value, _ in (*pins, *cuts)]
    _check_ports_keep_their_names(
        changed, [*(wanted or offered(module, "outputs")), *(value for value in fed if value not in changed)]
    )

    pinned_inputs = [(value, given) for value, given in pins if value.node.info.effects is Effects.INPUT]
    for value, given in pins:
        constant = pin(value, given)
        wanted = [constant if item is value else item for item in wanted]
    made = {name: cut(value, notes) for name, (value, _) in zip(request.cuts, cuts, strict=True)}
    if request.feeds is not None:
        placeholders = dict(zip((value for value, _ in cuts), made.values(), strict=True))
        fed = dict.fromkeys(made.values()) | {placeholders.get(value, value): shape for value, shape in fed.items()}
    for old, new in request.renames.items():
        is_input = is_key(module, old, "inputs")
        # A GraphDef has no signatures, so there the tensor behind a key takes the name.
        if (is_input or is_key(module, old, "outputs")) and request.format is not Format.GRAPH_DEF:
            rename_key(module, old, new)
            continue
        before = endpoints.find_input(module, old) if is_input else endpoints.find_output(module, old)
        after = rename_tensor(before, old, new, None if request.keep_all else {*wanted, *targets, *fed})
        wanted = [after if item is before else item for item in wanted]
        if isinstance(after, Value):
            fed = {after if value is before else value: shape for value, shape in fed.items()}
    ends = {*wanted, *targets, *offered(module, "outputs")}
    still_named: dict[str, Any] = {}
    for value, given in pinned_inputs:
        if ends.isdisjoint([value.node, value]):
            retire(value.node)
        else:
            still_named[_name(value)] = given
            notes.append(f"{value.name!r} is set, and keeps its name as an output. Feeding it changes no other output.")
    module.journal.pass_name = ""

    new_names = {**request.renames, **{name: _name(value) for name, value in made.items()}}
    inputs, budget_inputs = (
        {new_names.get(key, key): array for key, array in given.items() if key not in request.pins}
        for given in (request.inputs or {}, request.budget_inputs)
    )
    return evolve(
        request,
        pins=still_named,
        fetches=tuple(map(_name, wanted)),
        targets=tuple(map(_name, targets)),
        cuts={_name(made[name]): shape for name, shape in request.cuts.items()},
        feeds=None if request.feeds is None else {_name(value): shape for value, shape in fed.items()},
        inputs=None if request.inputs is None else inputs,
        budget_inputs=budget_inputs,
    )


def _name(item: Value | Node) -> str:
    """In full, so that it is not taken for a signature's key."""
    return f"^{item.name}" if isinstance(item, Node) else f"{item.node.name}:{item.index}"


def _check_ports_keep_their_names(changed: Sequence[Value], named: Iterable[Value | Node]) -> None:
    """A node of its own stands in for one port of several. For port 0, it takes the name that the others go by."""
    for item in named:
        for value in changed:
            if isinstance(item, Value) and item.index and item.node is value.node and value.index in (0, item.index):
                raise GraphError(
                    f"Setting or cutting {value.name!r} would lose the name {item.name!r}, which must stay."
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

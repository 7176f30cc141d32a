"""The journal, retold for each name: users know nodes by name, and a replacement often takes the name over."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from attrs import define, evolve, frozen

from ...graph import Function, Module, Node, Value
from ...graph.ir import edits
from ...graph.ir.graph import split_name
from ...graph.ir.journal import Edit, Rewrite
from ...graph.registry.attr_value import Attrs


class Place(NamedTuple):
    function: str  # empty for the main graph
    name: str

    @staticmethod
    def of(node: Node) -> Place:
        return Place(node.graph.name, node.name)


class Heir(NamedTuple):
    """A node of the final module. If not `direct`, it is only the outcome of the rewrite that took a node away."""

    place: Place
    direct: bool = True


@frozen
class Step:
    """What one rewrite did to one name. `regraft.explain` hands these out, so every attribute is public."""

    pass_name: str
    rule: str
    action: str  # such as "removed it"


@define
class _State:
    alive: bool
    name: str
    op: str
    attrs: Attrs
    device: str
    inputs: tuple[Value, ...]


class History:
    """Reads the journal once, backwards, and leaves the module as it is."""

    def __init__(self, module: Module) -> None:
        self._steps: dict[Place, list[Step]] = {}  # latest first; a function's own are under an empty name
        self._last_heirs: dict[Place, Heir] = {}  # where each story goes on, from the latest step that says
        self._states: dict[Node, _State] = {}
        self._heirs: dict[Place, Heir | None] = {}  # of whatever has each name at the point that the walk has reached
        self._functions: dict[str, Function] = dict(module.functions)
        for rewrite in reversed(module.journal.rewrites):
            self._undo(rewrite, list(module.journal.edits(rewrite.start, rewrite.end)))

    def steps(self, place: Place) -> list[Step]:
        """In order; for a node in a function that went, that comes last."""
        dropped = self._steps.get(Place(place.function, ""), []) if place.function else []
        return [*reversed(self._steps.get(place, [])), *dropped]

    def heir(self, place: Place) -> Heir | None:
        """For a name that is gone."""
        return self._last_heirs.get(place)

    def _state(self, node: Node) -> _State:
        state = self._states.get(node)
        if state is None:
            state = self._states[node] = _State(node.alive, node.name, node.op, node.attrs, node.device, node.inputs)
        return state

    def _undo(self, rewrite: Rewrite, changes: list[Edit]) -> None:
        after = {edit.target: evolve(self._state(edit.target)) for edit in changes if isinstance(edit.target, Node)}
        successors: dict[Node, str] = {}  # whom the readers of each were sent to
        for edit in reversed(changes):
            if edit.primitive is edits.one_input:
                position: int = edit.key
                new = self._state(edit.target).inputs[position].node
                successors.setdefault(edit.displaced.node, (after.get(new) or self._state(new)).name)
            self._undo_edit(rewrite, edit)
        olds = {Place(node.graph.name, self._states[node].name): node for node in after if self._states[node].alive}
        news = {Place(node.graph.name, state.name): node for node, state in after.items() if state.alive}
        gone = {place: node for place, node in olds.items() if place not in news}
        made = {place: node for place, node in news.items() if place not in olds}
        olds_by_op, news_by_op = _only_ones(gone.values(), self._states), _only_ones(made.values(), after)
        for op in olds_by_op.keys() & news_by_op.keys() - {"Const"}:
            successors.setdefault(olds_by_op[op], after[news_by_op[op]].name)
        endings = dict(self._endings(rewrite, gone, after, successors))
        rewaited = {edit.target for edit in changes if edit.primitive is edits.control}
        for place, node in news.items():
            if place in made:
                self._record(rewrite, place, self._birth(rewrite, node, after))
            elif action := self._change(olds[place], node, after, node in rewaited):
                self._record(rewrite, place, action)
        self._record_inlining(rewrite, olds, list(made))
        for place, (action, heir) in endings.items():
            self._record(rewrite, place, action, heir)
            self._heirs[place] = heir
        subject = Place(rewrite.function, rewrite.node)
        if rewrite.reason and made and rewrite.node and subject not in olds:
            self._record(rewrite, subject, f"copied it as {next(reversed(made)).name!r}")

    def _undo_edit(self, rewrite: Rewrite, edit: Edit) -> None:
        primitive, target, key, displaced = edit
        if primitive is edits.library_entry:
            action = "dropped its function, which nothing called any more" if displaced else "made its function"
            self._record(rewrite, Place(key, ""), action)
            if displaced:
                self._functions[key] = displaced
        if not isinstance(target, Node):
            return
        state = self._states[target]
        if primitive is edits.presence:
            state.alive = displaced
        elif primitive is edits.one_input:
            state.inputs = (*state.inputs[:key], displaced, *state.inputs[key + 1 :])
        elif primitive is edits.all_inputs:
            state.inputs = displaced
        elif primitive is edits.definition:
            state.name, state.op = displaced.name, displaced.info.name
            state.attrs, state.device = displaced.attrs, displaced.device

    def _endings(
        self, rewrite: Rewrite, gone: dict[Place, Node], after: dict[Node, _State], successors: dict[Node, str]
    ) -> Iterator[tuple[Place, tuple[str, Heir | None]]]:
        subject = Place(rewrite.function, rewrite.node)
        if subject in gone and rewrite.replacement:
            successors[gone[subject]] = split_name(rewrite.replacement)[0]
        outcome = successors.get(gone[subject]) if subject in gone else rewrite.node
        for place, node in gone.items():
            if after[node].alive:
                yield place, (f"renamed it to {after[node].name!r}", self._heir(place.function, after[node].name))
            elif successor := successors.get(node):
                yield place, (f"replaced it with {successor!r}", self._heir(place.function, successor))
            elif rewrite.node and place != subject:
                heir = self._heir(rewrite.function, outcome) if outcome else None
                yield place, (f"removed it in rewriting {rewrite.node!r}", heir and Heir(heir.place, direct=False))
            else:
                yield place, ("removed it", None)

    def _heir(self, function: str, name: str) -> Heir | None:
        place = Place(function, name)
        return self._heirs.get(place, Heir(place))

    def _change(self, was: Node, now: Node, after: dict[Node, _State], rewaited: bool) -> str:
        """Nothing if it only reads a new node under an old name."""
        old, new = self._states[was], after[now]
        if old.op != new.op:
            return f"turned it from {old.op} into {new.op}"
        if was is not now:
            return f"replaced it with a new {new.op} of the same name"
        rewired = len(old.inputs) != len(new.inputs) or any(
            (self._state(a.node).name, a.index) != ((after.get(b.node) or self._state(b.node)).name, b.index)
            for a, b in zip(old.inputs, new.inputs, strict=True)
            if a is not b
        )
        parts = {"inputs": rewired, "control inputs": rewaited, "attributes": old.attrs is not new.attrs}
        parts["device"] = old.device != new.device
        return f"changed its {' and '.join(filter(parts.get, parts))}" if any(parts.values()) else ""

    def _birth(self, rewrite: Rewrite, node: Node, after: dict[Node, _State]) -> str:
        if self._states[node].alive:
            return f"gave this name to {self._states[node].name!r}"
        cause = f" in rewriting {rewrite.node!r}" if rewrite.node not in ("", after[node].name) else ""
        return f"made it{cause}"

    def _record_inlining(self, rewrite: Rewrite, olds: dict[Place, Node], made: list[Place]) -> None:
        """A body's nodes are copied under the name of the call."""
        call = olds.get(Place(rewrite.function, rewrite.node))
        if call is None or not made or not self._functions:
            return
        state = self._states[call]
        for callee in filter(None, map(self._functions.get, [state.op, *(f.name for f in state.attrs.functions())])):
            for place in made:
                name = place.name.removeprefix(f"{rewrite.node}/")
                if callee.body is not None and name in callee.body:
                    self._record(rewrite, Place(callee.name, name), f"copied it as {place.name!r}", self._heir(*place))

    def _record(self, rewrite: Rewrite, place: Place, action: str, heir: Heir | None = None) -> None:
        action += f", {rewrite.reason}" if rewrite.reason else ""
        self._steps.setdefault(place, []).append(Step(rewrite.pass_name or rewrite.rule, rewrite.rule, action))
        if heir:
            self._last_heirs.setdefault(place, heir)


def _only_ones(nodes: Iterable[Node], states: Mapping[Node, _State]) -> dict[str, Node]:
    """By op, the nodes that no other of them shares it with."""
    by_op: dict[str, list[Node]] = {}
    for node in nodes:
        by_op.setdefault(states[node].op, []).append(node)
    return {op: found[0] for op, found in by_op.items() if len(found) == 1}

"""The journal, regrouped by name: users know nodes by name, and a replacement often takes the name over."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from attrs import define, evolve, field

from ...graph import Function, Graph, Module, Node, Value
from ...graph.ir import edits
from ...graph.ir.graph import split_name
from ...graph.ir.journal import Edit
from ...graph.ir.node import BRANCHINGS
from ...graph.registry.attr_value import Attrs

_Key: TypeAlias = tuple[Graph, str]


class Kind(Enum):
    MADE = auto()  # `other` is the rewrite's subject, here and for the next three
    CHANGED = auto()
    REBUILT = auto()
    REMOVED = auto()
    REPLACED = auto()
    RENAMED = auto()
    NAMED = auto()  # the other end of RENAMED
    COPIED = auto()
    COPY = auto()  # the other end of COPIED
    DIVIDED = auto()  # copies, of which `other` is one, each compute a part of it
    REPEATED = auto()  # it was left as it is, and `other` computes it once more


class Event(NamedTuple):
    time: int  # the rewrite's index in the journal
    kind: Kind
    other: Life | None = None
    change: str = ""


class Link(NamedTuple):
    """`taker` took a node's value: as it was if `direct`, and else into its own."""

    time: int
    taker: Life
    direct: bool
    folded: bool = False  # a constant went into another


@define(eq=False)
class Life:
    """One name in one graph, from the rewrite that made it to the one that took it away. Lists are latest first."""

    graph: Graph
    name: str
    op: str
    final: bool
    events: list[Event] = field(factory=list[Event])
    links: list[Link] = field(factory=list[Link])


@define
class _State:
    alive: bool
    name: str
    op: str
    attrs: Attrs
    device: str
    inputs: tuple[Value, ...]

    def callees(self) -> list[str]:
        return [self.op, *(function.name for function in self.attrs.functions())]


class Lineage:
    """Reads the journal once, backwards, and leaves the module as it is."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self.made: dict[str, int] = {}  # when each function came
        self.dropped: dict[str, int] = {}
        self.states: dict[Node, _State] = {}  # these and the next two are as of the point that the walk has reached
        self.functions: dict[str, Function] = dict(module.functions)
        self._lives: dict[Graph, dict[str, Life]] = {}
        self._last_lives: dict[Graph, dict[str, Life]] = {}
        for time in reversed(range(len(module.journal.rewrites))):
            _Rewrite(self, module, time).record()

    def first(self, function: str, name: str) -> Life | None:
        """What had the name before any rewrite."""
        graph = self._graph(self.functions, function)
        return None if graph is None else self.lives(graph).get(name)

    def last(self, function: str, name: str) -> Life | None:
        graph = self._graph(self._module.functions, function)
        if graph is None:
            return None
        self.lives(graph)
        return self._last_lives[graph].get(name)

    def lives(self, graph: Graph) -> dict[str, Life]:
        if graph not in self._lives:
            final = self._graph(self._module.functions, graph.name) is graph
            self._last_lives[graph] = {node.name: Life(graph, node.name, node.op, final) for node in graph}
            self._lives[graph] = dict(self._last_lives[graph])
        return self._lives[graph]

    def state(self, node: Node) -> _State:
        state = self.states.get(node)
        if state is None:
            state = self.states[node] = _State(node.alive, node.name, node.op, node.attrs, node.device, node.inputs)
        return state

    def undo(self, edit: Edit, time: int) -> None:
        primitive, target, key, displaced = edit
        if primitive is edits.library_entry:
            if self.functions.pop(key, None):
                self.made.setdefault(key, time)
            if displaced:
                self.functions[key], self.dropped[key] = displaced, time
        if not isinstance(target, Node):
            return
        state = self.state(target)
        if primitive is edits.presence:
            state.alive = displaced
        elif primitive is edits.one_input:
            state.inputs = (*state.inputs[:key], displaced, *state.inputs[key + 1 :])
        elif primitive is edits.all_inputs:
            state.inputs = displaced
        elif primitive is edits.definition:
            state.name, state.op = displaced.name, displaced.info.name
            state.attrs, state.device = displaced.attrs, displaced.device

    def _graph(self, functions: Mapping[str, Function], name: str) -> Graph | None:
        function = functions.get(name)
        return (function and function.body) if name else self._module.graph


class _Rewrite:
    """One rewrite, undone. The names that it touched are `olds` before it and `news` after it."""

    def __init__(self, lineage: Lineage, module: Module, time: int) -> None:
        self.lineage, self.time = lineage, time
        self.rewrite = rewrite = module.journal.rewrites[time]
        changes = list(module.journal.edits(rewrite.start, rewrite.end))
        self.after = {e.target: evolve(lineage.state(e.target)) for e in changes if isinstance(e.target, Node)}
        self.redirected = {(e.target, e.key) for e in changes if e.primitive is edits.one_input}
        self.rewaited = {e.target for e in changes if e.primitive is edits.control}
        keys = (e.key for e in changes if e.primitive is edits.library_entry)
        self.new_functions = {key: lineage.functions[key] for key in keys if key in lineage.functions}
        for edit in reversed(changes):
            lineage.undo(edit, time)
        before = lineage.states
        self.olds = {(node.graph, before[node].name): node for node in self.after if before[node].alive}
        self.news = {(node.graph, state.name): node for node, state in self.after.items() if state.alive}
        self.gone = {key: node for key, node in self.olds.items() if key not in self.news}
        self.born: dict[_Key, Life] = {
            (graph, name): lineage.lives(graph).pop(name) for graph, name in self.news if (graph, name) not in self.olds
        }
        for (graph, name), node in self.gone.items():
            lineage.lives(graph)[name] = Life(graph, name, before[node].op, final=False)
        graphs = (node.graph for node in self.after if node.graph.name == rewrite.function)
        self.graph = next(graphs, None) if rewrite.node else None
        self.subject = self._named(rewrite.node)

    def record(self) -> None:
        copies = self._record_copies()
        self._record_endings(copies)
        self._link_readers()
        for key, node in self.news.items():
            life = self.born.get(key)
            if life is None:
                self._record_change(self.olds[key], node)
            elif self.lineage.states[node].alive:
                self._add(life, Kind.NAMED, self._was(node))
            elif life not in copies:
                self._add(life, Kind.MADE, self.subject)
        is_untouched = (self.graph, self.rewrite.node) not in self.olds.keys() | self.news.keys()
        if self.rewrite.reason and self.born and is_untouched:
            self._add(self.subject, Kind.REPEATED, next(reversed(self.born.values())))

    def _named(self, name: str) -> Life | None:
        if self.graph is None:
            return None
        return self.born.get((self.graph, name)) or self.lineage.lives(self.graph).get(name)

    def _was(self, node: Node) -> Life | None:
        return self.lineage.lives(node.graph).get(self.lineage.state(node).name)

    def _now(self, node: Node) -> Life | None:
        state = self.after.get(node) or self.lineage.state(node)
        if not state.alive:
            return None
        return self.born.get((node.graph, state.name)) or self.lineage.lives(node.graph).get(state.name)

    def _add(self, life: Life | None, kind: Kind, other: Life | None = None, change: str = "") -> None:
        if life:
            life.events.append(Event(self.time, kind, other, change))
            if other and kind in (Kind.REPLACED, Kind.RENAMED, Kind.COPIED):
                life.links.append(Link(self.time, other, direct=True))

    def _record_endings(self, copies: set[Life]) -> None:
        """Adds to `copies` the parts of a node: new nodes with its op, under its name as their scope."""
        successors, parts = self._successors(), dict[tuple[str, str], list[Life]]()
        for key, life in self.born.items():
            if life not in copies:
                parts.setdefault((life.name.rpartition("/")[0], self.after[self.news[key]].op), []).append(life)
        for (_, name), node in self.gone.items():
            life = self._was(node)
            if self.after[node].alive:
                self._add(life, Kind.RENAMED, self._now(node))
            elif life and (successor := successors.get(life)):
                self._add(life, Kind.REPLACED, successor)
            elif life and (own := parts.get((name, self.after[node].op))):
                self._add(life, Kind.DIVIDED, own[0])
                life.links.append(Link(self.time, own[0], direct=False))
                copies.update(own)
                for part in own:
                    self._add(part, Kind.COPY, life)
            else:
                self._add(life, Kind.REMOVED, self.subject)

    def _successors(self) -> dict[Life | None, Life | None]:
        """What stands in for each, on ever better evidence: the same op, its readers' new input, the rewrite's word."""
        before = self.lineage.states
        olds = _only_ones(self.gone.values(), before)
        news = _only_ones((self.news[key] for key in self.born), self.after)
        found = {self._was(olds[op]): self._now(news[op]) for op in olds.keys() & news.keys() - {"Const"}}
        for reader in self.olds.values():
            for position, value in enumerate(before[reader].inputs):
                if new := self._new_source(reader, position):
                    found[self._was(value.node)] = new
        replacement = self._named(split_name(self.rewrite.replacement)[0])
        if replacement and replacement is not self.subject:
            found[self.subject] = replacement
        return found

    def _new_source(self, reader: Node, position: int) -> Life | None:
        inputs = self.after[reader].inputs
        if (reader, position) in self.redirected and len(inputs) == len(self.lineage.states[reader].inputs):
            return self._now(inputs[position].node)
        return None

    def _link_readers(self) -> None:
        """A value goes on along the data edges that the rewrite cut. A control edge carries none."""
        constant, before = self._new_constant(), self.lineage.states
        arguments = {
            (graph.name, before[node].attrs.get("index")): node
            for (graph, _), node in self.olds.items()
            if before[node].op == "_Arg"
        }
        for key, reader in self.olds.items():
            holder = self.news.get(key, reader)
            new = self.after[holder]
            old = self.lineage.states[reader]
            if new.op == "NoOp":
                continue
            kept = {self._now(value.node) for value in new.inputs} if new.alive else set[Life | None]()
            does_without = holder is reader and new.op == old.op and len(new.inputs) < len(old.inputs)
            for position, value in enumerate(old.inputs):
                source = self._was(value.node)
                if source is None or source.final or source in kept:
                    continue
                if successor := self._new_source(reader, position):
                    source.links.append(Link(self.time, successor, direct=True))
                    continue
                index = position - (old.op in BRANCHINGS)  # its first input is no argument
                for argument in filter(None, (arguments.get((name, index)) for name in old.callees() if arguments)):
                    if taker := self._was(argument):
                        source.links.append(Link(self.time, taker, direct=False))
                is_constant = self.lineage.state(value.node).op == "Const"
                folded = is_constant and (constant is not None or new.op == "Const")
                if not is_constant and (does_without or self._is_dropped_call(old, new)):
                    continue
                if taker := (is_constant and constant) or self._was(reader):
                    source.links.append(Link(self.time, taker, direct=False, folded=folded))

    def _is_dropped_call(self, old: _State, new: _State) -> bool:
        """Whether the node was a call. Its arguments then go to its body's copies, if anywhere, not to its results."""
        return new.op != "Const" and any(name in self.lineage.functions for name in old.callees())

    def _new_constant(self) -> Life | None:
        """Where a replacement put the constants that it dropped: its own one, or of several the first one's reader."""
        built = [node for node in self.news.values() if not self.lineage.states[node].alive]
        constants = [node for node in built if self.after[node].op == "Const"]
        if not constants or not self.rewrite.replacement:
            return None
        readers = (node for node in built if any(value.node is constants[0] for value in self.after[node].inputs))
        return self._now(constants[0] if len(constants) == 1 else next(readers, constants[0]))

    def _record_change(self, was: Node, now: Node) -> None:
        """Nothing if it only reads a new node under an old name."""
        old, new, life = self.lineage.states[was], self.after[now], self._was(was)
        if old.op != new.op:
            self._add(life, Kind.CHANGED, change=f"turned it from {old.op} into {new.op}")
            return
        if was is not now:
            self._add(life, Kind.REBUILT, self.subject, "gave it a new value" if new.op == "Const" else "rebuilt it")
            return
        rewired = len(old.inputs) != len(new.inputs) or any(
            (self._was(a.node), a.index) != (self._now(b.node), b.index)
            for a, b in zip(old.inputs, new.inputs, strict=True)
            if a is not b
        )
        parts = {"inputs": rewired, "control inputs": now in self.rewaited, "attributes": old.attrs is not new.attrs}
        parts["device"] = old.device != new.device
        if any(parts.values()):
            self._add(life, Kind.CHANGED, change=f"changed its {' and '.join(filter(parts.get, parts))}")

    def _record_copies(self) -> set[Life]:
        """Inlining copies a body's nodes under the call's name; specializing copies them under their own."""
        lineage = self.lineage
        call = None if self.graph is None else self.olds.get((self.graph, self.rewrite.node))
        if call is None or not lineage.functions:
            return set()
        olds, news = lineage.states[call].callees(), self.after[call].callees()
        prefix = f"{self.rewrite.node}/"
        inlined = {name.removeprefix(prefix): life for (_, name), life in self.born.items() if name.startswith(prefix)}
        copies = set[Life]()
        for position, name in enumerate(olds):
            function = lineage.functions.get(name)
            counterpart = self.new_functions.get(news[position]) if len(olds) == len(news) else None
            made = lineage.lives(counterpart.body) if counterpart and counterpart.body is not None else inlined
            if function is None or function.body is None or not made:
                continue
            for life in lineage.lives(function.body).values():
                if (copy := made.get(life.name)) and copy is not life:
                    self._add(life, Kind.COPIED, copy)
                    self._add(copy, Kind.COPY, life)
                    copies.add(copy)
        return copies


def _only_ones(nodes: Iterable[Node], states: Mapping[Node, _State]) -> dict[str, Node]:
    """By op, the nodes that no other of them shares it with."""
    by_op: dict[str, list[Node]] = {}
    for node in nodes:
        by_op.setdefault(states[node].op, []).append(node)
    return {op: found[0] for op, found in by_op.items() if len(found) == 1}

"""Each node's story, in words. It names only nodes of the original model or of the optimized one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from attrs import frozen

from ...graph import Module, Node
from .lineage import Event, Kind, Life, Lineage, Link

_SEQUELS = (Kind.RENAMED, Kind.COPIED)  # the node goes on under another name
_ORIGINS = (Kind.NAMED, Kind.COPY)


class Place(NamedTuple):
    function: str  # empty for the main graph
    name: str

    @staticmethod
    def of(node: Node) -> Place:
        return Place(node.graph.name, node.name)


class Successor(NamedTuple):
    """The node of the final module that took a value: as it was if `direct`, and else into its own."""

    place: Place
    direct: bool = True


@frozen
class Step:
    """What one rewrite did to one name. `regraft.explain` hands these out, so every attribute is public."""

    pass_name: str
    rule: str
    action: str  # such as "removed it"


class History:
    def __init__(self, module: Module) -> None:
        self._rewrites = module.journal.rewrites
        self._lineage = Lineage(module)
        self._outcomes: dict[Life, tuple[Link, Successor] | None] = {}

    def __contains__(self, place: Place) -> bool:
        """Whether either model has it."""
        return bool(self._lineage.first(*place) or self._lineage.last(*place))

    def steps(self, *places: Place) -> list[Step]:
        """What happened to a node, in order. Several places are one node's names, before and after."""
        ends = [life for place in places for life in (self._lineage.first(*place), self._lineage.last(*place)) if life]
        lives = dict.fromkeys(life for end in ends for life in self._sequence(end))
        told = sorted((item for life in lives for item in self._told(life, lives)), key=lambda item: item[0])
        rewrites = ((self._rewrites[time], action) for time, action in told)
        return [
            Step(rewrite.pass_name or rewrite.rule, rewrite.rule, ", ".join(filter(None, [action, rewrite.reason])))
            for rewrite, action in rewrites
        ]

    def successor_of(self, place: Place) -> Successor | None:
        """The successor of a name that is gone. None if its value was never used, or only by such nodes."""
        life = self._lineage.first(*place)
        outcome = life and self._outcome(life)
        return outcome[1] if outcome else None

    def later_name(self, place: Place) -> Place | None:
        """The name of the same node in the final module, if it was renamed and the name is new."""
        life = self._lineage.first(*place)
        lives = self._sequence(life) if life else []
        last = lives[-1] if lives and all(other.graph is lives[0].graph for other in lives) else None
        return _place(last) if last and last.final and last is not life else None

    def function_ending(self, name: str) -> Step | None:
        """The step that took a function of the original model out of the library."""
        if name not in self._lineage.dropped:
            return None
        rewrite = self._rewrites[self._lineage.dropped[name]]
        return Step(rewrite.pass_name or rewrite.rule, rewrite.rule, "dropped it")

    def was_inlined(self, name: str) -> bool:
        """Whether a function's nodes, or those of a copy of it, were copied into a caller."""
        body = self._lineage.functions[name].body
        lives = () if body is None else self._lineage.lives(body).values()
        copies = (pair for life in lives for pair in itertools.pairwise(self._sequence(life)))
        return any(old.graph is not new.graph and old.name != new.name for old, new in copies)

    def _sequence(self, life: Life) -> list[Life]:
        """The life, and those in which the node went on under a new name."""
        lives = [life]
        while not life.final and (sequels := [e.other for e in life.events if e.other and e.kind in _SEQUELS]):
            outcome = self._outcome(life)
            life = outcome[0].taker if outcome and outcome[0].taker in sequels else sequels[0]
            if self._lineage.first(*_place(life)) or life in lives:
                break
            lives.append(life)
        return lives

    def _outcome(self, start: Life) -> tuple[Link, Successor] | None:
        """The latest link that leads to the final module, and where it ends."""
        outcomes = self._outcomes
        path = [] if start in outcomes or start.final else [(start, 0)]
        while path:
            life, at = path.pop()
            outcomes[life] = None
            if at == len(life.links):
                continue
            link = life.links[at]
            if link.taker.final:
                outcomes[life] = link, Successor(_place(link.taker), link.direct)
            elif link.taker not in outcomes:
                path += (life, at), (link.taker, 0)
            elif further := outcomes[link.taker]:
                outcomes[life] = link, Successor(further[1].place, link.direct and further[1].direct)
            else:
                path.append((life, at + 1))
        return outcomes.get(start)

    def _told(self, life: Life, story: dict[Life, None]) -> Iterator[tuple[int, str]]:
        lineage, kinds = self._lineage, {event.kind for event in life.events}
        outcome = self._outcome(life)
        fold = outcome[0] if outcome and outcome[0].folded else None
        function, is_new = life.graph.name, lineage.first(*_place(life)) is not life
        if is_new and function in lineage.made and not kinds & {*_ORIGINS, Kind.MADE}:
            yield lineage.made[function], "made its function"
        if fold:
            yield fold.time, f"folded it into {self._noun(fold.taker)}"
        for event in reversed(life.events):
            if event.kind is Kind.REMOVED and outcome and outcome[0].time < event.time:
                yield event.time, "removed it, since nothing read it any more"
            elif not (fold and event.kind is Kind.REMOVED) and (action := self._action(life, event, story)):
                yield event.time, action
        if not life.final and function in lineage.dropped and not kinds & {*_SEQUELS, Kind.REMOVED, Kind.REPLACED}:
            yield lineage.dropped[function], "dropped its function, which nothing called any more"

    def _action(self, life: Life, event: Event, story: dict[Life, None]) -> str:
        """Nothing for a step that only passes the node on within the story."""
        other = event.other
        if other is None or other is life:
            return event.change or ("made it" if event.kind is Kind.MADE else "removed it")
        match event.kind:
            case Kind.REPLACED:
                return f"replaced it with {self._noun(other)}"
            case Kind.RENAMED if self._is_rename(life, other, story):
                return f"renamed it to {other.name!r}"
            case Kind.RENAMED:
                return f"moved its computation to {other.name!r}" if _place(other) in self else ""
            case Kind.NAMED:
                return "" if other in story else f"moved the computation of {self._noun(other)} to it"
            case Kind.COPIED if other.name == life.name:
                return "copied its function, for one call"
            case Kind.COPIED:
                return f"copied it as {other.name!r}" if _place(other) in self else "copied it into its caller"
            case Kind.DIVIDED:
                return f"divided its work among copies, such as {self._noun(other)}"
            case Kind.REPEATED:
                return f"copied it as {self._noun(other)}"
            case Kind.COPY:
                where = "" if other.graph is life.graph else ", from a function"
                return "" if other in story else f"made it as a copy of {self._noun(other)}{where}"
            case _:
                verb = event.change or ("made it" if event.kind is Kind.MADE else "removed it")
                return f"{verb} in rewriting {self._noun(other)}"

    def _is_rename(self, life: Life, other: Life, story: dict[Life, None]) -> bool:
        """Whether a diff calls it one: the old name is gone, the new one is new, and both are in one graph."""
        in_one_graph = all(member.graph is life.graph for member in story)
        return other.final and other in story and in_one_graph and not self._lineage.last(*_place(life))

    def _noun(self, life: Life) -> str:
        """A name that is in neither model gives way to the node's later or earlier one, or else to its op."""
        for other in self._sequence(life):
            if _place(other) in self:
                return repr(other.name)
        earlier: Life | None = life
        while earlier and _place(earlier) not in self:
            earlier = next((event.other for event in earlier.events if event.kind in _ORIGINS), None)
        return repr(earlier.name) if earlier else f"a new {life.op}"


def _place(life: Life) -> Place:
    return Place(life.graph.name, life.name)

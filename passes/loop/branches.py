"""Removing the branches that are never taken, in Switch/Merge form."""

from __future__ import annotations

import numpy as np

from ... import Graph, Node, Value
from ...analysis import MERGES, NEXT_ITERATIONS, Barriers, control_pivot, reachable
from ...graph.ir.builder import constant_attrs
from ...graph.ir.replace import Wait
from .liveness import Dead, EffectsBehind, live_together, remove_all, sweep
from .predicates import decided_switches


def remove_dead_branches(graph: Graph) -> None:
    taken = decided_switches(graph)
    if not taken:
        return
    untaken = [switch.outputs[1 - port] for switch, port in taken.items()]
    dead = Dead(untaken)
    # Only a Merge, a ControlTrigger or the reader of a fed value outlives one of its sources.
    borders = [reader for value in untaken for reader in value.readers]
    borders += [consumer for node in dead.nodes for consumer in node.consumers()]
    merges = [node for node in dict.fromkeys(borders) if node.op in MERGES and node not in dead.nodes]
    effects = EffectsBehind(graph, dead.nodes), EffectsBehind(graph, dead.nodes, dead.has)
    barriers = Barriers(graph)
    narrowings = {merge: waits for merge in merges if (waits := _waits_to_narrow(merge, dead, *effects)) is not None}
    live = [switch for switch in taken if switch not in dead.nodes]
    needless = {node for node in live if barriers.of_value(node.inputs[1]) <= barriers.of_value(node.inputs[0])}

    with graph.journal.group("untaken_branch", (live or [*taken])[0]):
        sources = [value.node for merge in narrowings for value in merge.inputs]
        for merge, waits in narrowings.items():
            _narrow(merge, [index for index, value in enumerate(merge.inputs) if not dead.has(value)], waits)
        remove_all(graph, _removable(dead))
        for switch in live:
            if switch.alive and not switch.preserved and not switch.outputs[1 - taken[switch]].readers:
                sources += [switch, *switch.sources()]
                _open(switch, taken[switch], waits_for_predicate=switch not in needless)
        sweep(graph, sources)
    graph.frames.clear()


def unwrap_merges(graph: Graph) -> None:
    """A Merge of one input is an Identity, unless it must outlive a dead control input."""
    for merge in graph.find("Merge"):
        value, position = merge.inputs[0], merge.outputs[1]
        if len(merge.inputs) > 1 or merge.fed or position.readers or position.fetched:
            continue
        if value.node.op not in NEXT_ITERATIONS and live_together(value, merge.controls):
            graph.morph(merge, "Identity", [value])
            graph.journal.commit("merge_of_one", merge)


def _waits_to_narrow(merge: Node, dead: Dead, before: EffectsBehind, after: EffectsBehind) -> list[Wait] | None:
    """The effects that only its dead inputs keep running. None if it cannot do without those inputs."""
    live = [value for value in merge.inputs if not dead.has(value)]
    if len(live) == len(merge.inputs) or merge.fed or any(value.node.op in NEXT_ITERATIONS for value in merge.inputs):
        return None
    position = merge.outputs[1]
    renumbered = any(map(dead.has, merge.inputs[: len(live)]))
    if position.fetched and renumbered and (len(live) > 1 or merge.controls or merge.op != "Merge"):
        return None
    frames = merge.graph.frames
    lost = before.listed(before.of_values(merge.inputs) & ~after.of_values(live))
    # Nothing outside a loop can wait for what is in it, and in one an effect may belong to the iteration before.
    in_loop = any(frames.of_outputs(item if isinstance(item, Node) else item.node) for item in (merge, *lost))
    return None if lost and (in_loop or position.fetched) else lost


def _narrow(merge: Node, kept: list[int], waits: list[Wait]) -> None:
    graph, position = merge.graph, merge.outputs[1]
    inputs = [merge.inputs[index] for index in kept]
    for wait in waits:
        graph.add_control(merge, control_pivot(wait) if isinstance(wait, Value) else wait)
    plain = len(kept) == 1 and merge.op == "Merge" and not merge.controls
    if plain and position.fetched:
        graph.morph(merge, "IdentityN", [inputs[0], _constant(merge, kept[0], control_pivot(inputs[0]))])
        return
    uses = position.uses
    if uses and len(kept) == 1:
        graph.replace_uses(position, _constant(merge, kept[0], merge))
    elif uses and kept != list(range(len(kept))):
        table = _constant(merge, kept, merge)
        original = graph.add("Gather", [table, position], name=f"{merge.name}/position", device=merge.device)
        for reader, place in uses:
            graph.set_input(reader, place, original.outputs[0])
    graph.morph(merge, "Identity" if plain else merge.op, inputs)


def _constant(merge: Node, positions: int | list[int], pivot: Node) -> Value:
    attrs = constant_attrs(merge, np.array(positions, np.int32))
    return merge.graph.add(
        "Const", name=f"{merge.name}/value_index", attrs=attrs, device=merge.device, controls=[pivot]
    ).outputs[0]


def _removable(dead: Dead) -> list[Node]:
    """A dead node that must stay keeps all the dead ones before it, so it stays dead."""
    needed = [node for node in dead.nodes if node.preserved or any(c not in dead.nodes for c in node.consumers())]
    held = reachable(needed, lambda node: [source for source in node.sources() if source in dead.nodes])
    return [node for node in dead.nodes if node not in held]


def _open(switch: Node, port: int, *, waits_for_predicate: bool) -> None:
    """Make a Switch that always goes one way pass its data on."""
    graph, (data, predicate) = switch.graph, switch.inputs
    if switch.op == "RefSwitch" and switch.outputs[port].readers:
        # An Identity would not pass the reference on.
        if not waits_for_predicate and not switch.controls:
            graph.replace_uses(switch.outputs[port], data)
        return
    waits = [control_pivot(predicate)] if waits_for_predicate else []
    graph.replace_uses(switch.outputs[port], switch.outputs[0])
    graph.morph(switch, "Identity", [data])
    for source in waits:
        graph.add_control(switch, source)

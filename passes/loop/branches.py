"""Removing the branches that are never taken, in Switch/Merge form."""

from __future__ import annotations

import numpy as np

from ... import Graph, Node, Value
from ...analysis import MERGES, NEXT_ITERATIONS, Barriers, Dead, EffectsBehind, live_together, reachable
from .predicates import decided_switches
from .removal import remove_all, sweep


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
    narrowings = {merge: lost for merge in merges if (lost := _effects_lost(merge, dead, *effects)) is not None}
    live = [switch for switch in taken if switch not in dead.nodes]
    needless = {node for node in live if barriers.of_value(node.inputs[1]) <= barriers.of_value(node.inputs[0])}

    with graph.rewrite("untaken_branch", (live or [*taken])[0]):
        sources = [value.node for merge in narrowings for value in merge.inputs]
        for merge, lost in narrowings.items():
            _narrow(merge, [index for index, value in enumerate(merge.inputs) if not dead.has(value)], lost)
        remove_all(graph, _removable(dead))
        for switch in live:
            if switch.alive and not switch.preserved and not switch.outputs[1 - taken[switch]].readers:
                sources += [switch, *switch.sources()]
                _open(switch, taken[switch], needs_predicate=switch not in needless)
        sweep(graph, sources)


def unwrap_merges(graph: Graph) -> None:
    """A Merge of one input is an Identity, unless it must outlive a dead control input."""
    for merge in graph.find("Merge"):
        value, position = merge.inputs[0], merge.outputs[1]
        if len(merge.inputs) > 1 or merge.fed or position.readers or position.fetched:
            continue
        if value.node.op not in NEXT_ITERATIONS and live_together(value, merge.controls):
            with graph.rewrite("merge_of_one", merge):
                graph.update(merge, op="Identity")


def _effects_lost(merge: Node, dead: Dead, before: EffectsBehind, after: EffectsBehind) -> list[Node | Value] | None:
    """The effects that only the Merge's dead inputs keep running. None if it cannot do without those inputs."""
    live = [value for value in merge.inputs if not dead.has(value)]
    if len(live) == len(merge.inputs) or merge.fed or any(value.node.op in NEXT_ITERATIONS for value in merge.inputs):
        return None
    position = merge.outputs[1]
    renumbered = any(map(dead.has, merge.inputs[: len(live)]))
    if position.fetched and renumbered and (len(live) > 1 or merge.controls or merge.op != "Merge"):
        return None
    frames = merge.graph.frames
    lost = before.listed(before.of_values(merge.inputs) & ~after.of_values(live))
    # Nothing outside a loop can depend on what is in it, and in one an effect may belong to the iteration before.
    in_loop = any(frames.of_outputs(item if isinstance(item, Node) else item.node) for item in (merge, *lost))
    return None if lost and (in_loop or position.fetched) else lost


def _narrow(merge: Node, kept: list[int], lost: list[Node | Value]) -> None:
    graph, position = merge.graph, merge.outputs[1]
    inputs = [merge.inputs[index] for index in kept]
    for effect in lost:
        graph.add_control(merge, effect)
    plain = len(kept) == 1 and merge.op == "Merge" and not merge.controls
    if plain and position.fetched:
        graph.update(merge, op="IdentityN", inputs=[inputs[0], _constant(merge, kept[0], inputs[0])])
        return
    if position.readers and len(kept) == 1:
        graph.replace_uses(position, _constant(merge, kept[0], merge))
    elif position.readers and kept != list(range(len(kept))):
        table = _constant(merge, kept, merge)
        original = graph.add("Gather", [table, position], name=f"{merge.name}/position", device=merge.device)
        graph.replace_uses(position, original.outputs[0])
    graph.update(merge, op="Identity" if plain else merge.op, inputs=inputs, remove_attrs="_output_shapes")


def _constant(merge: Node, positions: int | list[int], pivot: Node | Value) -> Value:
    array = np.array(positions, np.int32)
    return merge.graph.constant(array, name=f"{merge.name}/value_index", device=merge.device, controls=[pivot])


def _removable(dead: Dead) -> list[Node]:
    """The dead nodes that can go. One that must stay keeps its dead sources, so that it stays dead."""
    needed = [node for node in dead.nodes if node.preserved or any(c not in dead.nodes for c in node.consumers())]
    kept = reachable(needed, lambda node: [source for source in node.sources() if source in dead.nodes])
    return [node for node in dead.nodes if node not in kept]


def _open(switch: Node, port: int, *, needs_predicate: bool) -> None:
    """Make a Switch that always goes one way pass its data on."""
    graph, (data, predicate) = switch.graph, switch.inputs
    if switch.op == "RefSwitch" and switch.outputs[port].readers:
        # An Identity would not pass the reference on.
        if not needs_predicate and not switch.controls:
            graph.replace_uses(switch.outputs[port], data)
        return
    graph.replace_uses(switch.outputs[port], switch.outputs[0])
    graph.update(switch, op="Identity", inputs=[data])
    if needs_predicate:
        graph.add_control(switch, predicate)

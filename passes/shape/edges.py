"""Dropping the control edges that neither add a barrier to their node nor order real work."""

from __future__ import annotations

from collections.abc import Collection, Container, Hashable

from ... import Graph, Node
from ...analysis import MERGES, NONE, SWITCHES, Barriers, Ordering, gating_inputs
from ..common.regrouping import takes_constant


def drop_needless_controls(graph: Graph, incidental: Container[Node] = ()) -> None:
    """Edges from the `incidental` nodes stand in for data edges that a rule dropped, and so order nothing."""
    if not any(node.controls for node in graph):
        return
    barriers, ordering, branched = Barriers(graph), Ordering(graph), graph.has(*SWITCHES)
    if branched:
        for node in graph.find("Fill"):
            _take_controls_from_operands(node)
    # Consumers first: a node that only they depended on is then gone before it is looked at.
    for node in reversed(graph.order()):
        if node.alive and node.controls:
            lifted = node.op == "Const" and branched and _can_leave_branch(node, barriers)
            needed = {} if lifted else _needed(node, barriers)
            work = [s for s in node.controls if s not in needed and s not in incidental and ordering.follows_work(s)]
            if work and ordering.precedes_work(node) and not _move_to_readers(node, work):
                needed, lifted = _needed(node, barriers, work), False
            _keep_only(node, needed)
            if lifted:
                barriers.forget(node)


def _keep_only(node: Node, needed: dict[Node, None]) -> None:
    graph = node.graph
    if needless := [source for source in node.controls if source not in needed]:
        with graph.rewrite("needless_control", node):
            for source in needless:
                graph.remove_control(node, source)
            for source in needed:
                graph.add_control(node, source)
            graph.remove_unused(needless)


def _move_to_readers(node: Node, sources: list[Node]) -> bool:
    """Give a constant's ordering edges to its readers, if they can take them, so that it can be shared."""
    if node.op != "Const" or node.preserved or node.control_users:
        return False
    graph, readers = node.graph, list(node.outputs[0].readers)
    if min(len(readers), len(sources)) > 1 or any(node.outputs[0] not in gating_inputs(reader) for reader in readers):
        return False
    if any(reader.op == "_Retval" for reader in readers):  # a FunctionDef has no place for a result's control inputs
        return False
    if len(readers) == 1 and any(v.node in sources and takes_constant(v, readers[0]) for v in readers[0].inputs):
        return False  # the edge is what keeps TensorFlow from applying the constant early
    with graph.rewrite("order_readers", node):
        for reader in readers:
            for source in sources:
                graph.add_control(reader, source)
    return True


def _take_controls_from_operands(fill: Node) -> None:
    """A Fill that is too large to fold is in its branch only by way of its constants, which then cannot leave."""
    graph = fill.graph
    if all(value.tensor and value.read_once for value in fill.inputs) and not graph.frames.of_inputs(fill):
        with graph.rewrite("fill_takes_controls", fill):
            for constant in [value.node for value in fill.inputs]:
                for source in list(constant.controls):
                    graph.add_control(fill, source)
                    graph.remove_control(constant, source)


def _needed(node: Node, barriers: Barriers, kept: Collection[Node] = ()) -> dict[Node, None]:
    """The fewest control inputs that include `kept` and give the node all the barriers that it has now."""
    firsts: dict[frozenset[Hashable], Node] = {}  # of the sources with the same barriers, one will do
    for source in node.controls:
        firsts.setdefault(barriers.of_node(source), source)
    if not any(firsts):
        return dict.fromkeys(kept)
    covered = set(barriers.implied(barriers.of_sources(gating_inputs(node), kept)))
    reach = {own: barriers.implied(own) - covered for own in firsts if not own <= covered}
    needed = dict.fromkeys(kept)
    for own in sorted(reach, key=lambda own: -len(reach[own])):
        source = firsts[own]
        if not own <= covered:
            [only, *others] = own
            needed[only if isinstance(only, Node) and not others and only.device == source.device else source] = None
            covered |= reach[own]
    return needed


def _can_leave_branch(constant: Node, barriers: Barriers) -> bool:
    """Whether the constant's readers are in its branch anyway, so that it can be shared. None can leave a loop."""
    if constant.preserved or constant.control_users or constant.graph.frames.of_outputs(constant):
        return False
    wanted = barriers.of_node(constant)
    for reader in constant.outputs[0].readers:
        others = [barriers.of_value(value) for value in gating_inputs(reader) if value.node.op != "Const"]
        covered = barriers.implied(NONE.union(*others, *map(barriers.of_node, reader.controls)))
        if reader.op in MERGES or not wanted <= covered:
            return False
    return True

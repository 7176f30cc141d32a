"""The one `replace`. It owns names, control edges, deadness, frames and gradients, so a rule only states an identity.

It decides locally: what the old node waited for and the new value does not becomes a control input, which a pass may
later prove needless.
"""

from __future__ import annotations

from collections.abc import Sequence

from attrs import define

from ..errors import GraphError
from ..tensors import dtypes
from .buffers import REFERENCE_VARIABLES, Aliasing, aliasing, is_overwritten, is_volatile
from .control_deps import Dependency, control_pivot, look_through, needs_pivot
from .gradients import bypasses_gradient
from .node import DO_NOT_REMOVE, FRAME_OPS, MERGES, SWITCHES, Node, Value
from .topological import reachable

PATTERN_DEPTH = 4  # how many levels of nodes a rule is taken to look at
# Their outputs' deadness or frame does not follow from their inputs', so no value can stand in for them.
_IRREPLACEABLE = FRAME_OPS | MERGES | {"ControlTrigger", "LoopCond"}


@define
class _Replacement:
    """A new value, with the nodes that were built for it."""

    value: Value
    built: list[Node]
    reads: list[Value]  # values that were there before: what the built nodes read, or else `value` itself

    @staticmethod
    def of(value: Value) -> _Replacement:
        unplaced = value.node.graph.unplaced
        if value.node not in unplaced:
            return _Replacement(value, [], [value])
        built = list(reachable([value.node], lambda node: [v.node for v in node.inputs if v.node in unplaced]))
        return _Replacement(value, built, [v for node in built for v in node.inputs if v.node not in unplaced])


def replace(node: Node, values: Sequence[Value | None]) -> bool:
    graph = node.graph
    if not node.alive or node.fed or node.op in _IRREPLACEABLE or is_overwritten(node):
        return False
    pairs = [(old, new) for old, new in zip(node.outputs, values, strict=False) if new is not None]
    _check(node, values, pairs)
    offered = [old for old, _ in pairs]
    if any(old not in offered and (old.readers or old.fetched) for old in node.outputs):
        return False
    if all(old is new for old, new in pairs) or (node.preserved and offered != [*node.outputs[: len(offered)]]):
        return False
    if _is_identity_of(node, [new for _, new in pairs]) and (node.preserved or node.controls):
        return False
    replacements = [_Replacement.of(new) for _, new in pairs]
    if any(read.node is node for replacement in replacements for read in replacement.reads):
        raise GraphError(f"{node!r} cannot be replaced by a value that is computed from it.")
    if not all(_reads_at_the_same_time(node, replacement) for replacement in replacements):
        return False
    if bypasses_gradient(node, {read for replacement in replacements for read in replacement.reads}):
        return False

    with graph.rewrite(node=node) as step:
        step.replacement = pairs[0][1]
        _substitute(node, pairs, replacements)
    return step.changed


def _substitute(node: Node, pairs: list[tuple[Value, Value]], replacements: list[_Replacement]) -> None:
    graph, sources = node.graph, node.sources()
    root = pairs[0][1].node
    takes_name = root in graph.unplaced and all(new.node is root and new.index == old.index for old, new in pairs)
    leftovers = [_place(node, replacement) for replacement in replacements]
    built = (new for replacement in replacements for new in replacement.built)
    namesakes = {new: old for new in built if (old := graph.unplaced.pop(new, None))}
    if takes_name and not (node.control_users and root.op in SWITCHES):
        _hand_over(node, pairs)
        if node.preserved or not (root in namesakes or node in namesakes.values()):
            _inherit(root, node)
    elif node.preserved or (
        len(pairs) == 1 and pairs[0][0].index == 0 and _needs_identity(node, pairs[0][1], leftovers[0])
    ):
        _leave_identity(node, [new for _, new in pairs], [source for controls in leftovers for source in controls])
    else:
        _hand_over(
            node, [(old, _guarded(node, new, controls)) for (old, new), controls in zip(pairs, leftovers, strict=True)]
        )
    graph.remove_unused([*sources, *(new.node for _, new in pairs if not takes_name)])
    for new, old in namesakes.items():
        if new.alive and not new.preserved and old.name not in graph:
            graph.redefine(new, name=old.name)


def _check(node: Node, values: Sequence[Value | None], pairs: list[tuple[Value, Value]]) -> None:
    if not pairs or len(values) > len(node.outputs):
        raise GraphError(f"{node!r} has {len(node.outputs)} output(s), and cannot be replaced by {len(values)}.")
    for old, new in pairs:
        if not new.node.alive or new.node.graph is not node.graph:
            raise GraphError(f"{node!r} cannot be replaced by {new!r}, which is not in its graph.")
        was, now = old.dtype, new.dtype
        if was is not None and now is not None and was != now:
            raise GraphError(f"{node!r} is {dtypes.name(was)}, but its replacement is {dtypes.name(now)}.")


def _reads_at_the_same_time(node: Node, replacement: _Replacement) -> bool:
    """Whether the replacement reads each value that later writes show through just as the old node read it."""
    if not node.graph.module.has(*REFERENCE_VARIABLES):
        return True
    if _joins_two_reads(node, replacement):
        return False
    volatile = [read for read in replacement.reads if is_volatile(read)]
    if not volatile:
        return True
    computing = [built for built in replacement.built if built.inputs]
    if len(computing) > 1 or not set(volatile) <= set(node.inputs):
        return False
    after = aliasing(computing[0]) if computing else Aliasing.ALWAYS
    return after is aliasing(node) and after is not Aliasing.MAYBE


def _joins_two_reads(node: Node, replacement: _Replacement) -> bool:
    """Whether the replaced nodes read one variable twice, which an algebraic identity would take for one value."""
    readers: dict[Value, Node] = {}
    level = [node]
    for _ in range(PATTERN_DEPTH):
        level = [reader for reader in level if not (reader.info.shape_only and reader.info.pure)]
        for reader in level:
            if any(readers.setdefault(value, reader) is not reader and is_volatile(value) for value in reader.inputs):
                return True
        bypassed = (value for reader in level for value in reader.inputs if value not in replacement.reads)
        level = list(dict.fromkeys(value.node for value in bypassed if value.node.pure and not value.fed))
    return False


def _place(node: Node, replacement: _Replacement) -> list[Node]:
    """Give the built nodes the control inputs that `node` implied. Returns those that no built node could take."""
    graph, built = node.graph, replacement.built
    controls = [
        control_pivot(w, other_than=node) if isinstance(w, Value) else w for w in _missing_controls(node, replacement)
    ]
    if not built:
        return controls
    constants = [new for new in built if not new.inputs]
    if constants and graph.frames.of_inputs(node):
        # A node without inputs would be outside the loop.
        pivot = controls[0] if controls else control_pivot(min(replacement.reads, key=needs_pivot), other_than=node)
        for constant in constants:
            graph.add_control(constant, pivot)
    if controls:
        computing = {new for new in built if new.inputs}
        earliest = [new for new in built if new in computing and computing.isdisjoint(new.sources())]
        for new in earliest or built:
            for source in controls:
                graph.add_control(new, source)
    return []


def _missing_controls(node: Node, replacement: _Replacement) -> list[Dependency]:
    covered: set[Dependency] = set(replacement.reads)
    covered.update(read.node for read in replacement.reads if not read.fed and not read.node.callees())
    missing: dict[Dependency, None] = {}
    for dependency in (*node.inputs, *node.controls):
        if dependency not in covered:
            missing.update(dict.fromkeys(look_through(dependency, covered)))
    return list(missing)


def _needs_identity(node: Node, value: Value, controls: list[Node]) -> bool:
    # Readers cannot take the control inputs themselves: a dead control input would not kill a Merge.
    return bool(controls) or value.is_reference or (bool(node.control_users) and needs_pivot(value))


def _guarded(node: Node, value: Value, controls: list[Node]) -> Value:
    if not _needs_identity(node, value, controls):
        return value
    return node.graph.add(
        "Identity", [value], name=f"{node.name}/Identity", device=node.device, controls=controls
    ).outputs[0]


def _is_identity_of(node: Node, values: list[Value]) -> bool:
    return node.op == ("Identity" if len(values) == 1 else "IdentityN") and [*node.inputs] == values


def _leave_identity(node: Node, values: list[Value], controls: list[Node]) -> None:
    graph, op = node.graph, "Identity" if len(values) == 1 else "IdentityN"
    if _is_identity_of(node, values):
        return
    graph.update(node, op=op, inputs=values)
    for source in [source for source in node.controls if source not in controls]:
        graph.remove_control(node, source)
    for source in controls:
        graph.add_control(node, source)


def _hand_over(node: Node, pairs: list[tuple[Value, Value]]) -> None:
    graph = node.graph
    for old, new in pairs:
        graph.replace_uses(old, new)
    graph.move_controls(node, [new.node for _, new in pairs])
    graph.discard(node)


def _inherit(replacement: Node, node: Node) -> None:
    mark = {name: value for name, value in node.attrs.stored.items() if name == DO_NOT_REMOVE}
    replacement.graph.redefine(replacement, name=node.name, attrs=replacement.attrs.updated(mark) if mark else None)

"""Which calls are inlined, and in what order."""

from __future__ import annotations

from ... import Effects, Node
from ...analysis import (
    Barriers,
    CallGraph,
    CallSite,
    body_of,
    has_branches,
    is_known_by_name,
    is_marked,
    is_saver,
    overrides_gradient,
    weights,
)
from ...tensors import Tensor
from .branching import BranchingInliner
from .endings import ends_with_its_results
from .inliner import Inliner
from .lowered import has_unreachable_effects


def why_not_inlined(site: CallSite, library: CallGraph, *, savers: bool = False) -> str | None:
    call, [function] = site.node, site.functions
    body = body_of(function)
    if reason := _why_call_stays(call):
        return reason
    if is_marked(function.attrs) or function.attrs.get("_noinline"):
        return "its function is marked to stay whole"
    if is_saver(body) and not savers:
        return "its function saves or restores a checkpoint"
    if has_branches(body) and not ends_with_its_results(function):
        return "its function has Switch and Merge control flow, with a result that may be dead or an effect outside"
    if any(map(is_known_by_name, body)):
        return "its function has state that is known by a node's name"
    if has_unreachable_effects(body):
        return "its function has an If or While with an effect that would not run outside a function"
    if not library.can_repeat(function):
        return "its function has other callers, and recurses, keeps state between calls or is too large to repeat"
    if library.is_shared(function) and not _can_share_weights(site, library):
        return "its function's weights would be stored twice"
    return None


def inline_calls(nodes: list[Node], library: CallGraph, barriers: Barriers, *, savers: bool = False) -> None:
    """Inline the calls among these nodes of one graph, given in dependency order, and those that this uncovers."""
    pending, placed_weights = nodes[::-1], dict[Tensor, Node]()
    while pending:
        call = pending.pop()
        site = CallSite.of(call) if call.alive else None
        if site and site.is_call and not why_not_inlined(site, library, savers=savers):
            inliner = BranchingInliner if has_branches(body_of(site.functions[0])) else Inliner
            pending += reversed(inline(inliner(site, barriers, placed_weights), library))


def inline(inliner: Inliner, library: CallGraph) -> list[Node]:
    """Returns the copies that run functions, in dependency order."""
    call = inliner.call
    with call.graph.journal.group("inline", call):
        copies = inliner.run()
        for node in copies:
            if node.alive and not node.info.pure:
                library.add(node)
        library.release(call, [inliner.function.name])
    return [node for node in copies if node.info.effects is Effects.CALLS]


def _why_call_stays(call: Node) -> str | None:
    if call.fed:
        return "it is fed"
    if overrides_gradient(call):
        return "it has a custom gradient"
    if is_marked(call.attrs) or call.attrs.get("_noinline") or call.attrs.get("executor_type"):
        return "it is marked to stay a call"
    return None


def _can_share_weights(site: CallSite, library: CallGraph) -> bool:
    """One copy of a weight serves all the calls in one graph, outside its loops."""
    graph, [function] = site.node.graph, site.functions
    constants = weights(function)
    if not constants:
        return True
    if function.name in library.pinned or any(node.controls for node in constants):
        return False
    for caller in library.callers[function.name]:
        other = CallSite.of(caller) if caller.graph is graph else None
        if not other or not other.is_call or _why_call_stays(caller) or graph.frames.of_inputs(caller):
            return False
    return True

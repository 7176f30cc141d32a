"""Which calls are inlined, and in what order."""

from __future__ import annotations

from .. import Effects, Node
from ..analysis.barriers import Barriers
from ..analysis.call_graph import CallGraph, has_branches, is_known_by_name, is_marked, is_saver, weights
from ..analysis.call_site import CallSite, body_of
from ..analysis.lowered_sites import has_unreachable_effects
from ..ir.gradients import overrides_gradient
from ..tensors.tensor import Tensor
from .endings import ends_with_its_results
from .inliner import Inliner
from .switch_merge import SwitchMergeInliner
from .taken_branch import BranchInliner


def why_not_inlined(site: CallSite, *, savers: bool = False) -> str | None:
    """The reason for which a call must stay, or None. With `savers`, saving or restoring is no reason."""
    call, [function] = site.node, site.functions
    body, calls = body_of(function), CallGraph.of(call.graph.module)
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
    if not calls.can_repeat(function):
        return "its function has other callers, and recurses, keeps state between calls or is too large to repeat"
    if calls.is_shared(function) and not _can_share_weights(site, calls):
        return "its function's weights would be stored twice"
    return None


def inline_calls(nodes: list[Node], barriers: Barriers, *, savers: bool = False) -> None:
    """Inline the calls among these nodes of one graph, given in topological order, and the calls in their bodies.

    A call stays if `why_not_inlined` gives a reason. A function goes with its last call.
    """
    pending, placed_weights = nodes[::-1], dict[Tensor, Node]()
    while pending:
        call = pending.pop()
        site = CallSite.of(call) if call.alive else None
        if site and site.is_call and not why_not_inlined(site, savers=savers):
            inliner = SwitchMergeInliner if has_branches(body_of(site.functions[0])) else Inliner
            pending += reversed(_inline(inliner(site, barriers, placed_weights)))


def inline_branch(site: CallSite, barriers: Barriers) -> None:
    """Inline a call that was a lowered If or Case, whose results wait neither for all inputs nor for all effects."""
    inline_calls(_inline(BranchInliner(site, barriers, {})), barriers)


def _inline(inliner: Inliner) -> list[Node]:
    """Inline one call, and return the copies that run functions, in topological order."""
    graph = inliner.graph
    with graph.rewrite("inline", inliner.call):
        copies = inliner.run()
        CallGraph.of(graph.module).remove_uncalled([inliner.function.name])
    return [node for node in copies if node.info.effects is Effects.CALLS]


def _why_call_stays(call: Node) -> str | None:
    if call.fed:
        return "it is fed"
    if overrides_gradient(call):
        return "it has a custom gradient"
    if is_marked(call.attrs) or call.attrs.get("_noinline") or call.attrs.get("executor_type"):
        return "it is marked to stay a call"
    return None


def _can_share_weights(site: CallSite, calls: CallGraph) -> bool:
    """Whether one copy of a weight can serve every call: they must be in one graph, outside its loops."""
    graph, [function] = site.node.graph, site.functions
    constants = weights(function)
    if not constants:
        return True
    if function.name in calls.pinned or any(node.controls for node in constants):
        return False
    for caller in calls.callers[function.name]:
        other = CallSite.of(caller) if caller.graph is graph else None
        if not other or not other.is_call or _why_call_stays(caller) or graph.frames.of_inputs(caller):
            return False
    return True

"""If, Case and While where the outcome is known, and their needless arguments and loop variables."""

from __future__ import annotations

from ... import Function, Graph, Node, TensorType
from ...analysis import (
    CASES,
    IFS,
    WHILES,
    Barriers,
    CallGraph,
    CallSite,
    Types,
    body_of,
    callers_in,
    has_branches,
    has_lasting_effects,
    incidental_effects,
    inline_branch,
    inline_calls,
    is_lowered,
    keep_control_deps,
    overrides_gradient,
    unawaited_inputs,
    why_not_inlined,
)
from ...tensors import dtypes
from ..common.specialize import specialize


def simplify_functional(graph: Graph) -> None:
    """Take the branch that a constant selects, drop loops that never run, and drop unused and invariant variables."""
    if not graph.has(*IFS, *CASES, *WHILES):
        return
    barriers, incidental, harmless = Barriers(graph), incidental_effects(graph), set[Node]()
    for node in callers_in(graph):
        site = CallSite.of(node) if node.alive and not node.fed and not overrides_gradient(node) else None
        if site is None or site.is_call or not incidental.get(node, harmless) <= harmless:
            continue
        if site.is_loop and _never_runs(site):
            _drop_loop(site)
        elif not site.is_loop and (branch := _chosen_branch(site)) and _take_branch(site, branch, barriers):
            if not any(map(has_lasting_effects, body_of(branch))):
                harmless.add(node)
        else:
            specialize(site, barriers)


def truth(predicate: TensorType) -> bool | None:
    """A scalar is true when it is not zero or empty; any other tensor, when it has elements."""
    if predicate.rank:
        return bool(predicate.size) if isinstance(predicate.size, int) else None
    value = predicate.constant
    return None if value is None or dtypes.is_quantized(value.dtype) else bool(value.item())


def _chosen_branch(site: CallSite) -> Function | None:
    selector, branches = site.node.inputs[0].type, site.functions
    if site.node.op in IFS:
        answer = truth(selector)
        return None if answer is None else branches[0 if answer else 1]
    if selector.shape != () or selector.constant is None:
        return None
    index = int(selector.constant)
    return branches[index if 0 <= index < len(branches) else -1]


def _take_branch(site: CallSite, branch: Function, barriers: Barriers) -> bool:
    """Replace an If or a Case with the body of one branch, or a call of it, and say whether that was possible."""
    node, graph, selector = site.node, site.node.graph, site.node.inputs[0]
    if not CallGraph.of(graph.module).can_repeat(branch):
        return False
    # A call would run all the branch's effects, and all those before any argument.
    is_lazy = is_lowered(node) and bool(barriers.of_node(node))
    if is_lazy and (has_branches(body_of(branch)) or why_not_inlined(CallSite(node, (branch,)))):
        return False
    unawaited = unawaited_inputs(site, (output.index for output in node.outputs if output.readers))
    awaited = [selector, *(value for value in site.arguments if value not in unawaited)]
    with graph.rewrite("constant_branch", node):
        call = site.call_branch(branch)
        keep_control_deps(node, awaited, barriers, () if is_lazy else node.inputs)
        graph.remove_unused([selector.node])
    if is_lazy:
        inline_branch(call, barriers)
    else:
        inline_calls([node], barriers)
    return True


def _never_runs(site: CallSite) -> bool:
    condition = site.functions[0]
    body = body_of(condition)
    if not site.arguments or not all(node.pure or node.op in ("_Arg", "_Retval") for node in body):
        return False
    given = {node.outputs[0]: value.type for node, value in zip(condition.arguments, site.arguments, strict=True)}
    return truth(Types(body, given).of(condition.results[0].inputs[0])) is False


def _drop_loop(site: CallSite) -> None:
    graph = site.node.graph
    with graph.rewrite("loop_never_runs", site.node):
        graph.update(site.node, op="IdentityN")
        CallGraph.of(graph.module).remove_uncalled(function.name for function in site.functions)

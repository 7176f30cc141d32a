"""If, Case and While where the outcome is known, and their needless arguments and loop variables."""

from __future__ import annotations

from ...graph import Function, Graph, TensorType, dtypes
from ...graph.analysis.barriers import Barriers
from ...graph.inference import Types
from ...graph.node import CASES, IFS, WHILES
from .arguments import trim
from .inline import inline_calls
from .library import Library
from .sites import Site, body_of, callers_in, keep_waits, narrowed_attrs

_OF_THE_CHOICE = ("Tcond", "then_branch", "else_branch", "branches", "output_shapes", "_lower_using_switch_merge")


def simplify_functional(graph: Graph) -> None:
    """Take the branch that a constant selects, drop loops that never run, and drop unused and invariant variables."""
    if not graph.has(*IFS, *CASES, *WHILES):
        return
    library, barriers = Library(graph.module), Barriers(graph)
    for node in callers_in(graph):
        site = Site.of(node) if node.alive and not node.fed else None
        if site is None or site.is_call:
            continue
        if site.is_loop and _never_runs(site):
            _drop_loop(site, library)
        elif not site.is_loop and (branch := _chosen_branch(site)) and library.can_repeat(branch):
            _call_branch(site, branch, library, barriers)
            inline_calls([node], library, barriers)
        else:
            trim(site, library, barriers)


def truth(predicate: TensorType) -> bool | None:
    """A scalar is true when it is not zero or empty; any other tensor, when it has elements."""
    if predicate.rank:
        return bool(predicate.size) if isinstance(predicate.size, int) else None
    value = predicate.constant
    return None if value is None or dtypes.is_quantized(value.dtype) else bool(value.item())


def _chosen_branch(site: Site) -> Function | None:
    selector, branches = site.node.inputs[0].type, site.functions
    if site.node.op in IFS:
        answer = truth(selector)
        return None if answer is None else branches[0 if answer else 1]
    if selector.shape != () or selector.constant is None:
        return None
    index = int(selector.constant)
    return branches[index if 0 <= index < len(branches) else -1]


def _call_branch(site: Site, branch: Function, library: Library, barriers: Barriers) -> None:
    node, graph = site.node, site.node.graph
    selector, op = node.inputs[0], "PartitionedCall" if node.op.startswith("Stateless") else "StatefulPartitionedCall"
    attrs = narrowed_attrs(site, [*range(1, len(node.inputs))], [*range(len(node.outputs))]).without(*_OF_THE_CHOICE)
    with graph.journal.group("constant_branch", node):
        graph.morph(node, op, site.arguments, attrs.updated(graph.module.row(op).attrs({"f": branch.name}).stored))
        keep_waits(node, [selector], barriers)
        library.add(node)
        library.release(node, [function.name for function in site.functions])


def _never_runs(site: Site) -> bool:
    condition = site.functions[0]
    body = body_of(condition)
    if not site.arguments or not all(node.pure or node.op in ("_Arg", "_Retval") for node in body):
        return False
    given = {node.outputs[0]: value.type for node, value in zip(condition.arguments, site.arguments, strict=True)}
    return truth(Types(body, given).of(condition.results[0].inputs[0])) is False


def _drop_loop(site: Site, library: Library) -> None:
    node = site.node
    with node.graph.journal.group("loop_never_runs", node):
        node.graph.morph(node, "IdentityN", node.inputs)
        library.release(node, [function.name for function in site.functions])

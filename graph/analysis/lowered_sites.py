"""The effects inside an If, Case or While that TensorFlow lowers to Switch and Merge.

An effect that no control result waits for is loose. In the main graph it runs only if an output that is asked for
needs it. In a function's body it runs regardless, if it is stateful.
"""

from __future__ import annotations

from collections.abc import Iterable

from .. import Function, Graph, Node, Value
from ..ir.control_deps import is_lowered
from ..ir.node import BRANCHINGS, WHILES
from ..ir.topological import reachable
from .call_site import CallSite, body_of
from .lowered_writes import loose_effects, sure_sources


def loose_ports(site: CallSite) -> list[int]:
    """The outputs that a loose effect may run for."""
    if not is_lowered(site.node) or site.node.pure:
        return []
    ports: set[int] = set()
    for function in site.producers:
        loose = [*loose_effects(function), *filter(_hides_loose_effects, _lowered_in(body_of(function)))]
        ports.update(node.attrs["index"] for node in reachable(loose, Node.consumers) if node.op == "_Retval")
    return sorted(ports)


def unawaited_inputs(site: CallSite, ports: Iterable[int]) -> set[Value]:
    """The inputs of a lowered If or Case that serve only other outputs than these, so no effect before them runs.

    One that serves none is not among them: a rewrite of a branch may have taken its last use away.
    """
    if not is_lowered(site.node) or site.is_loop or site.node.preserved:
        return set()
    results, wanted = [result for function in site.functions for result in function.results], set(ports)
    controls = [body_of(function)[name] for function in site.functions for name in function.control_results.values()]

    def behind(roots: Iterable[Node]) -> set[Value]:
        return {site.arguments[int(node.attrs["index"])] for node in reachable(roots) if node.op == "_Arg"}

    return behind(results) - behind([*controls, *(result for result in results if result.attrs["index"] in wanted)])


def has_unreachable_effects(body: Graph) -> bool:
    """Whether a lowered node in the body has effects that might not run even if it and its outputs are awaited."""
    for function in (function for node in _lowered_in(body) for function in _functions(node)):
        if not reachable(function.results, sure_sources).keys() >= set(loose_effects(function)):
            return True
        if any(map(_hides_loose_effects, _lowered_in(body_of(function)))):
            return True
    return False


def _lowered_in(graph: Graph) -> list[Node]:
    return [node for node in graph.find(*sorted(BRANCHINGS | WHILES)) if is_lowered(node) and not node.pure]


def _functions(node: Node) -> tuple[Function, ...]:
    site = CallSite.of(node)
    return site.functions if site else ()


def _hides_loose_effects(node: Node) -> bool:
    nested = reachable([node], lambda outer: [n for f in _functions(outer) for n in _lowered_in(body_of(f))])
    return any(loose_effects(function) for inner in nested for function in _functions(inner))

"""Which nodes a run needs, and whether they can all run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from attrs import frozen

from ...graph import Effects, Function, Graph, Node, Value
from ...graph.errors import listing
from ...graph.node import PLACEHOLDERS
from ...graph.order import reachable
from .errors import RunError

_SUPPLIED = PLACEHOLDERS | {"_Arg"}


@frozen(eq=False)
class Selection:
    """The part of a graph that leads from some fed values to some fetches and targets."""

    graph: Graph
    fed: dict[Value, None]
    fetches: tuple[Value, ...]
    nodes: dict[Node, None]  # in the file's order

    @staticmethod
    def of(graph: Graph, fed: Iterable[Value], fetches: Iterable[Value], targets: Iterable[Node] = ()) -> Selection:
        fed, fetches = dict.fromkeys(fed), tuple(fetches)
        roots = [*(value.node for value in fetches if value not in fed), *_running(targets, fed)]
        needed = reachable(roots, lambda node: _sources(node, fed))
        return Selection(graph, fed, fetches, {node: None for node in graph if node in needed})

    @staticmethod
    def of_function(function: Function) -> Selection:
        body = function.body
        if body is None:
            raise RunError(f"The {function!r} cannot be run: it is generic, or holds an op that is not known.")
        targets = [body[name] for name in function.control_results.values()]
        targets += [source for result in function.results for source in result.controls]
        targets += [node for node in body if _runs_unasked(node)]
        arguments = (argument.outputs[0] for argument in function.arguments)
        return Selection.of(body, arguments, (result.inputs[0] for result in function.results), targets)

    def sources(self, node: Node) -> list[Node]:
        """The nodes that run before it, or for a loop's back edge, in the iteration before."""
        return _sources(node, self.fed)

    def controls(self, node: Node) -> list[Node]:
        return _running(node.controls, self.fed)


def check_runnable(selection: Selection) -> None:
    """Raise one error that names every unfed placeholder and every op without a kernel, called functions included."""
    functions = selection.graph.module.functions
    unfed = [node.name for node in selection.nodes if node.op in _SUPPLIED]
    lacking: dict[str, str] = {}
    called: set[str] = set()
    pending = [selection]
    while pending:
        for node in pending.pop().nodes:
            if node.row.effects is Effects.CALLS:
                for name in checked_callees(node):
                    if name not in called:
                        called.add(name)
                        pending.append(Selection.of_function(functions[name]))
            elif not has_kernel(node):
                lacking.setdefault(node.op, node.name)
    faults = [f"These inputs are needed and were not fed: {listing(unfed, 40)}."] if unfed else []
    if lacking:
        ops = ", ".join(f"{op!r} (at {name!r})" for op, name in sorted(lacking.items()))
        faults.append(f"regraft has no kernel for {ops}. A plugin can add one; or feed what such a node computes.")
    if faults:
        raise RunError(" ".join(faults))


def checked_callees(node: Node) -> list[str]:
    """The functions of a call, which must all be named and be there."""
    kinds: Mapping[str, str] = node.row.signature.kinds if node.row.signature else {}
    for attribute, kind in kinds.items():
        if "func" in kind and not node.attrs.get(attribute):
            raise RunError(f"{node!r} names no function in its attribute {attribute!r}.")
    names = node.callees()
    for name in names:
        if name not in node.graph.module.functions:
            raise RunError(f"{node!r} calls the function {name!r}, which the model lacks.")
    return names


def has_kernel(node: Node) -> bool:
    return node.row.kernel is not None or node.row.effects is Effects.CONTROL or node.op in ("FakeParam", "_Arg")


def _sources(node: Node, fed: Collection[Value]) -> list[Node]:
    read = [value.node for value in node.inputs if value not in fed]
    return read + _running(node.controls, fed) if node.controls else read


def _running(nodes: Iterable[Node], fed: Collection[Value]) -> list[Node]:
    """A fed placeholder has nothing left to do. Any other fed node still runs for whoever waits for it."""
    return [node for node in nodes if node.op not in _SUPPLIED or node.outputs[0] not in fed]


def _runs_unasked(node: Node) -> bool:
    """In a function's body, a node with an effect runs even if no result needs it."""
    if node.row.pure or node.op in ("_Arg", "_Retval"):
        return False
    if node.effects & (Effects.WRITES | Effects.UNKNOWN):
        return True
    return Effects.RAISES in node.effects and node.op != "EnsureShape"  # TensorFlow counts that one as stateless

"""Which nodes a run needs, and whether they can all run."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence

from attrs import field, frozen

from ....graph import Effects, Function, Graph, Node, Value
from ....graph.errors import listing
from ....graph.ir.node import BRANCHINGS, WHILES
from ....graph.ir.topological import reachable
from ..errors import NoKernelError, RunError
from .lowered import SUPPLIED, Part, Pruner, running


@frozen(eq=False)
class Selection:
    """The part of a graph that leads from some fed values to some fetches and targets."""

    graph: Graph
    fed: dict[Value, None]
    fetches: tuple[Value, ...]
    nodes: dict[Node, None]  # in the file's order
    parts: Mapping[Node, Part] = field(factory=dict[Node, Part])  # what runs of each lowered If, Case and While

    @staticmethod
    def of(
        graph: Graph,
        fed: Iterable[Value],
        fetches: Iterable[Value],
        targets: Iterable[Node] = (),
        *,
        whole: bool = False,
    ) -> Selection:
        """Select what a run needs. With `whole`, a lowered node is an ordinary step that needs all its inputs."""
        fed, fetches = dict.fromkeys(fed), tuple(fetches)
        roots = [*(value.node for value in fetches if value not in fed), *running(targets, fed)]
        if whole or not graph.has(*BRANCHINGS, *WHILES):
            needed, parts = reachable(roots, lambda node: _sources(node, node.inputs, fed)), {}
        else:
            pruned = Pruner().needed(roots, fed)
            needed, parts = pruned.nodes, pruned.parts
        return Selection(graph, fed, fetches, {node: None for node in graph if node in needed}, parts)

    @staticmethod
    def of_function(function: Function, part: Part | None = None) -> Selection:
        """Select a body for a call, or for `part` of a lowered node. Only a call runs effects that nothing needs."""
        body = function.body
        if body is None:
            raise RunError(f"The {function!r} cannot be run: it is generic, or holds an op that is not known.")
        if part:
            (ports, needed), given, results = part.bodies[function.name], function.arguments, function.results
            fed = dict.fromkeys(given[index].outputs[0] for index in part.arguments)
            nodes = {node: None for node in body if node in needed.nodes and node.op != "_Arg"}
            return Selection(body, fed, tuple(results[port].inputs[0] for port in ports), nodes, needed.parts)
        targets = [body[name] for name in function.control_results.values()]
        targets += [source for result in function.results for source in result.controls]
        targets += [node for node in body if _runs_unasked(node)]
        arguments = (argument.outputs[0] for argument in function.arguments)
        return Selection.of(body, arguments, (result.inputs[0] for result in function.results), targets, whole=True)

    def inputs(self, node: Node) -> Sequence[Value]:
        """The data inputs that the node needs in this run."""
        part = self.parts.get(node)
        return [node.inputs[position] for position in part.positions] if part else node.inputs

    def sources(self, node: Node) -> list[Node]:
        """The nodes that run before this one, or for a loop's back edge, in the iteration before."""
        return _sources(node, self.inputs(node), self.fed)

    def controls(self, node: Node) -> list[Node]:
        return running(node.controls, self.fed)


def check_runnable(selection: Selection) -> None:
    """Raise one error that names every unfed placeholder and every op without a kernel, called functions included."""
    functions = selection.graph.module.functions
    unfed = [node.name for node in selection.nodes if node.op in SUPPLIED]
    lacking: dict[str, str] = {}
    called: set[object] = set()
    pending = [selection]
    while pending:
        current = pending.pop()
        for node in current.nodes:
            if node.info.effects is Effects.CALLS or (node.info.kernel is not None and node.callees()):
                part = current.parts.get(node)
                for name in checked_callees(node):
                    if (key := part.bodies[name] if part else name) not in called:
                        called.add(key)
                        pending.append(Selection.of_function(functions[name], part))
            elif not has_kernel(node):
                lacking.setdefault(node.op, node.name)
            elif node.info.overwrites is not None:
                _check_write_is_unseen(node, node.inputs[node.info.overwrites], current)
    faults = [f"These inputs are needed and were not fed: {listing(unfed, 40)}."] if unfed else []
    if lacking:
        ops = ", ".join(f"{op!r} (at {name!r})" for op, name in sorted(lacking.items()))
        faults.append(f"regraft has no kernel for {ops}. A plugin can add one; or feed what such a node computes.")
    if faults:
        raise (NoKernelError if lacking else RunError)(" ".join(faults))


def _check_write_is_unseen(write: Node, value: Value, selection: Selection) -> None:
    """Raise if a tensor that an Inplace op overwrites is looked at afterwards, since our kernels return a copy."""
    reader = write
    while True:
        others = [other for other in value.readers if other is not reader and not other.info.shape_only]
        late = set(others).intersection(selection.nodes).difference(reachable([write])) if others else ()
        if late or value in selection.fetches:
            raise NoKernelError(
                f"regraft cannot run {write!r}: TensorFlow would write into {value.name!r}, which is also read later."
            )
        info = value.node.info
        position = info.aliases if info.overwrites is None else info.overwrites
        if position is None or not value.inputs:
            return
        reader, value = value.node, value.inputs[position]


def checked_callees(node: Node) -> list[str]:
    """The functions of a call, which must all be named and be there."""
    kinds: Mapping[str, str] = node.info.op_def.kinds if node.info.op_def else {}
    for attribute, kind in kinds.items():
        if "func" in kind and not node.attrs.get(attribute):
            raise RunError(f"{node!r} names no function in its attribute {attribute!r}.")
    names = node.callees()
    for name in names:
        if name not in node.graph.module.functions:
            raise RunError(f"{node!r} calls the function {name!r}, which the model lacks.")
    return names


def has_kernel(node: Node) -> bool:
    return node.info.kernel is not None or node.info.effects is Effects.CONTROL or node.op in ("FakeParam", "_Arg")


def _sources(node: Node, inputs: Sequence[Value], fed: Collection[Value]) -> list[Node]:
    read = [value.node for value in inputs if value not in fed]
    return read + running(node.controls, fed) if node.controls else read


def _runs_unasked(node: Node) -> bool:
    """Whether the node has an effect for which it runs in a function's body even if no result needs it."""
    if node.info.pure or node.op in ("_Arg", "_Retval"):
        return False
    if node.effects & (Effects.WRITES | Effects.UNKNOWN):
        return True
    return Effects.RAISES in node.effects and node.op != "EnsureShape"  # TensorFlow counts that one as stateless

"""A node that runs functions on its inputs: a call, an If, a Case or a While."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from attrs import evolve, frozen

from .. import Effects, Function, Graph, Node, Value
from ..ir.control_deps import control_pivot
from ..ir.node import CALLS, CASES, IFS, WHILES
from ..ir.node_attrs import completed
from ..ir.topological import topological
from ..registry.attr_value import Attrs, FunctionRef
from .barriers import Barriers
from .call_graph import CallGraph

# Attributes with an entry for each output, and those that list positions of inputs or of outputs.
_PER_OUTPUT = ("Tout", "output_shapes", "_output_shapes")
_INPUT_POSITIONS = ("_read_only_resource_inputs", "_input_hostmem")
_OUTPUT_POSITIONS = ("_output_hostmem",)
_OF_THE_CHOICE = ("Tcond", "then_branch", "else_branch", "branches", "output_shapes", "_lower_using_switch_merge")


@frozen
class CallSite:
    node: Node
    functions: tuple[Function, ...]  # of a While, its condition and then its body

    @staticmethod
    def of(node: Node) -> CallSite | None:
        """The node as a call site. None unless each of its functions has a body that fits it."""
        if node.info.effects is not Effects.CALLS:
            return None
        library = node.graph.module.functions
        names = [node.op] if node.op in library else [ref.name for ref in _references(node)]
        if not names or not all(name in library and library[name].body is not None for name in names):
            return None
        site = CallSite(node, tuple(library[name] for name in names))
        return site if site._fits() else None

    @property
    def is_direct(self) -> bool:
        """Whether the node's op is the function's name."""
        return self.node.op == self.functions[0].name

    @property
    def is_call(self) -> bool:
        return self.node.op in CALLS or self.is_direct

    @property
    def is_loop(self) -> bool:
        return self.node.op in WHILES

    @property
    def first(self) -> int:
        """The position of the input that is argument 0."""
        return 1 if self.node.op in IFS or self.node.op in CASES else 0

    @property
    def arguments(self) -> tuple[Value, ...]:
        return self.node.inputs[self.first :]

    @property
    def producers(self) -> tuple[Function, ...]:
        """The functions whose results are the node's outputs."""
        return self.functions[1:] if self.is_loop else self.functions

    def unshared(self) -> CallSite:
        """Make the node call copies of those functions that something else may call too."""
        module, calls = self.node.graph.module, CallGraph.of(self.node.graph.module)
        shared = [calls.is_shared(function) for function in self.functions]
        if not any(shared):
            return self
        with self.node.graph.rewrite("specialize", self.node):
            pairs = zip(self.functions, shared, strict=True)
            functions = tuple(module.copy_function(f, f"{f.name}_specialized") if copy else f for f, copy in pairs)
            self._redirect(functions, self.node.inputs, self.node.attrs)
            calls.remove_uncalled(function.name for function in self.functions)
        return CallSite(self.node, functions)

    def keep(self, arguments: Sequence[int], ports: Sequence[int]) -> None:
        """Make the node pass only these arguments and have only these outputs, as its functions now do."""
        node = self.node
        positions = [*range(self.first), *(self.first + index for index in arguments)]
        attrs = _narrowed_attrs(node, positions, ports)
        with node.graph.rewrite("specialize", node):
            for new, old in enumerate(ports):
                node.graph.replace_uses(node.outputs[old], node.outputs[new])
            self._redirect(self.functions, [node.inputs[position] for position in positions], attrs)

    def call_branch(self, branch: Function) -> CallSite:
        """Turn an If or a Case into a call of one of its branches. The selector's control dependencies are not kept."""
        node = self.node
        op = "PartitionedCall" if node.op.startswith("Stateless") else "StatefulPartitionedCall"
        attrs = _narrowed_attrs(node, range(1, len(node.inputs)), range(len(node.outputs))).without(*_OF_THE_CHOICE)
        callee = node.graph.module.op_info(op).attrs({"f": branch.name})
        with node.graph.rewrite("constant_branch", node):
            _redefine(node, op, self.arguments, attrs.updated(callee.stored))
            CallGraph.of(node.graph.module).remove_uncalled(function.name for function in self.functions)
        return CallSite(node, (branch,))

    def _redirect(self, functions: Sequence[Function], inputs: Sequence[Value], attrs: Attrs) -> None:
        """Make the node call these functions. Its gradient override goes, since they have no gradient on record."""
        node, attrs = self.node, attrs.without("_gradient_op_type")
        if self.is_direct:
            _redefine(node, functions[0].name, inputs, attrs)
            return
        refs = [evolve(ref, name=function.name) for ref, function in zip(_references(node), functions, strict=True)]
        changes = {"branches": refs} if node.op in CASES else dict(zip(_function_attrs(node), refs, strict=True))
        _redefine(node, node.op, inputs, with_values(node, attrs, changes))

    def _fits(self) -> bool:
        given, made = [value.dtype for value in self.arguments], [value.dtype for value in self.node.outputs]
        if self.is_loop and len(self.functions[0].results) != 1:
            return False
        return all(_declares(function.arguments, given) for function in self.functions) and all(
            _declares(function.results, made) for function in self.producers
        )


def callers_in(graph: Graph) -> list[Node]:
    """The nodes that run functions, each after those that it depends on."""
    ops = [op for op, nodes in graph.by_op.items() if nodes and next(iter(nodes)).info.effects is Effects.CALLS]
    nodes = graph.find(*ops)
    return nodes if len(nodes) < 2 else [node for node in topological(nodes) if node.info.effects is Effects.CALLS]


def body_of(function: Function) -> Graph:
    """The body of a CallSite's function, which always has one."""
    assert function.body is not None
    return function.body


def with_values(node: Node, attrs: Attrs, changes: dict[str, Any]) -> Attrs:
    return attrs.updated(node.info.attrs(changes).stored)


def _redefine(node: Node, op: str, inputs: Sequence[Value], attrs: Attrs) -> None:
    """Redefine a call. Unlike `Graph.update`, drop the NodeDef's other fields, which may describe the old outputs."""
    info = node.graph.module.op_info(op)
    node.graph.set_inputs(node, inputs)
    node.graph.redefine(node, info=info, attrs=completed(info, inputs, attrs), extra=b"")


def _narrowed_attrs(node: Node, positions: Sequence[int], ports: Sequence[int]) -> Attrs:
    """The node's attributes once only these inputs and outputs are left."""
    changes: dict[str, Any] = {}
    attrs = node.attrs.without("Tin", "T", *_PER_OUTPUT)
    for name in _PER_OUTPUT:
        if name in node.attrs.stored and len(entries := node.attrs[name]) == len(node.outputs):
            changes[name] = [entries[port] for port in ports]
    for names, kept in ((_INPUT_POSITIONS, positions), (_OUTPUT_POSITIONS, ports)):
        renumbered = {old: new for new, old in enumerate(kept)}
        changes |= {n: [renumbered[old] for old in attrs[n] if old in renumbered] for n in names if n in attrs}
    if "_num_original_outputs" in attrs:
        changes["_num_original_outputs"] = sum(port < attrs["_num_original_outputs"] for port in ports)
    return with_values(node, attrs, changes)


def keep_control_deps(node: Node, dropped: Sequence[Value], barriers: Barriers, awaited: Sequence[Value]) -> None:
    """Add control inputs so that a node still dies with, and runs after, `dropped` inputs. It still has `awaited`."""
    graph = node.graph
    known = barriers.of_sources(awaited, node.controls)
    for value in dropped:
        if not barriers.of_value(value) <= known:
            known |= barriers.of_value(value)
            for source in list(value.node.controls) if value.op == "Const" else [control_pivot(value)]:
                graph.set_control(node, source, 1)


def _function_attrs(node: Node) -> tuple[str, ...]:
    return ("cond", "body") if node.op in WHILES else ("then_branch", "else_branch") if node.op in IFS else ("f",)


def _references(node: Node) -> list[FunctionRef]:
    named: list[Any] = [node.attrs.get(name) for name in _function_attrs(node)]
    if node.op in CASES:
        named = node.attrs.get("branches", [])
    return named if all(isinstance(ref, FunctionRef) for ref in named) else []


def _declares(boundary: list[Node], dtypes: list[Any]) -> bool:
    return len(boundary) == len(dtypes) and all(
        dtype is None or node.attrs["T"] == dtype for node, dtype in zip(boundary, dtypes, strict=True)
    )

"""Work that is the same in each iteration of a While is done once, before it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ... import Graph, Node, TensorType, Value
from ...analysis import (
    COLOCATION,
    WHILES,
    CallGraph,
    CallSite,
    body_of,
    has_branches,
    is_marked,
    is_volatile,
    is_weight,
    overrides_gradient,
    reachable,
)
from ...tensors import dims, dtypes
from ..common.operands import BINARY, PRODUCT_FLAGS, RESHAPES, integers, is_unary, keeps_shape

MIN_ELEMENTS = 4096  # an op on fewer takes no longer than handing one more variable round the loop


def hoist_invariants(graph: Graph) -> None:
    if not graph.has(*WHILES) or has_branches(graph):
        return
    for node in graph.find(*WHILES):
        site = CallSite.of(node)
        if site and _can_extend(site) and _worth_hoisting(site):
            with graph.rewrite("hoist_invariants", node):
                _hoist(site.unshared())


def _can_extend(site: CallSite) -> bool:
    node, calls = site.node, CallGraph.of(site.node.graph.module)
    if node.fed or is_marked(node.attrs) or overrides_gradient(node):
        return False
    # Past the original outputs lie those that a gradient has added, which TensorFlow finds by their positions.
    if node.attrs.get("_num_original_outputs", len(node.outputs)) != len(node.outputs):
        return False
    return all(calls.can_edit(f) and not is_marked(f.attrs) and not has_branches(body_of(f)) for f in site.functions)


def _invariant_nodes(site: CallSite) -> dict[Node, None]:
    """The body's loop-invariant nodes, sources first: constants, unchanged variables, and what they compute."""
    step = site.functions[1]
    variables = zip(step.arguments, step.results, site.arguments, strict=True)
    steady = {inner for inner, result, given in variables if result.inputs[0].node is inner and not is_volatile(given)}
    found: dict[Node, None] = {}
    for node in body_of(step).order():
        is_free = not (node.controls or node.control_users or node.preserved or COLOCATION in node.attrs)
        if node in steady or (is_free and all(value.node in found for value in node.inputs) and _cannot_fail(node)):
            found[node] = None
    return found


def _cannot_fail(node: Node) -> bool:
    """A loop may run no iteration, and then the node never saw its inputs."""
    if node.op == "Const":
        return True
    if not node.inputs or not node.pure or overrides_gradient(node) or not dtypes.is_float(node.inputs[0].dtype):
        return False
    x, other = node.inputs[0], node.inputs[-1]
    shape, others = x.type.shape, other.type.shape
    if node.op in BINARY:
        return keeps_shape(x, other) or keeps_shape(other, x)
    if shape is None or others is None:
        return False
    if node.op in PRODUCT_FLAGS:
        left, right = (node.attrs[flag] for flag in PRODUCT_FLAGS[node.op])
        ranks_fit = len(others) == 2 and (len(shape) == 2 or (len(shape) > 2 and node.op.endswith(("V2", "V3"))))
        return ranks_fit and dims.same(shape[-2 if left else -1], others[-1 if right else -2])
    if node.op == "BiasAdd":
        return node.attrs["data_format"] == "NHWC" and len(shape) > 1 and dims.same_shape(shape[-1:], others)
    if node.op == "Transpose":
        return sorted(integers(other) or [-1]) == list(range(len(shape)))
    if node.op == "Reshape":
        return other.op == "Const" and dims.same(x.type.size, node.outputs[0].type.size)
    return is_unary(node)


def _worth_hoisting(site: CallSite) -> list[Value]:
    """The invariant values that the rest of the body reads, and that take real work."""
    invariant = _invariant_nodes(site)
    varying, costly = set[Node](), set[Node]()  # what follows a variable; what also follows real work
    for node in invariant:
        sources = node.sources()
        if node.op == "_Arg" or not varying.isdisjoint(sources):
            varying.add(node)
            if _is_costly(node) or not costly.isdisjoint(sources):
                costly.add(node)
    ends = [node for node in invariant if node in costly and any(user not in invariant for user in node.consumers())]
    # Weights that the body also needs would be stored twice.
    moved = reachable(ends)
    staying = reachable([node for node in body_of(site.functions[1]) if node not in moved], _sources_before(set(ends)))
    if any(node in staying and is_weight(node.outputs[0].tensor) for node in moved if node.op == "Const"):
        return []
    return [node.outputs[0] for node in ends]


def _sources_before(ends: set[Node]) -> Callable[[Node], list[Node]]:
    return lambda node: [source for source in node.sources() if source not in ends]


def _is_costly(node: Node) -> bool:
    if node.op in ("_Arg", "Identity", *RESHAPES):
        return False
    # Of the sizes, only those that are known count.
    sizes = [math.prod(dim for dim in value.shape or () if dim is not None) for value in (*node.inputs, *node.outputs)]
    return max(sizes) >= MIN_ELEMENTS


def _hoist(site: CallSite) -> None:
    loop, (condition, step) = site.node, site.functions
    graph, body, ends = loop.graph, body_of(step), _worth_hoisting(site)
    moved = reachable(value.node for value in ends)
    outside = {inner.outputs[0]: given for inner, given in zip(step.arguments, site.arguments, strict=True)}
    for node in body.order():
        if node in moved and node.op != "_Arg":
            inputs, name = [outside[value] for value in node.inputs], f"{loop.name}/{node.name}"
            controls = loop.controls if inputs else ()
            copy = graph.copy(node, inputs, name=name, device=node.device or loop.device, controls=controls)
            outside[node.outputs[0]] = copy.outputs[0]
    given = [outside[value] for value in ends]
    for value, source in zip(ends, given, strict=True):
        assert value.dtype is not None
        known = TensorType(value.dtype, source.shape)
        for function in (condition, step):
            argument = function.add_argument("invariant", value.dtype)
            function.declare(argument.node, known)
            if shapes := function.attrs.get("_input_shapes"):
                function.update_attrs({"_input_shapes": [*shapes, source.shape]})
        body.replace_uses(value, step.arguments[-1].outputs[0])
        step.add_result(step.arguments[-1].outputs[0])
    body.remove_unused(value.node for value in ends)
    attrs: dict[str, Any] = {"T": [value.dtype for value in (*loop.inputs, *given)]}
    for name in ("output_shapes", "_output_shapes"):
        if shapes := loop.attrs.get(name):
            attrs[name] = [*shapes, *(value.shape for value in given)]
    if "_num_original_outputs" in loop.attrs:
        attrs["_num_original_outputs"] = len(attrs["T"])
    graph.update(loop, inputs=[*loop.inputs, *given], attrs=attrs)

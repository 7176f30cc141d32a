"""Common subgraph elimination: equal nodes are merged, so that each value is computed once."""

from __future__ import annotations

from collections.abc import Hashable
from operator import attrgetter
from typing import Any

from .. import Context, Graph, Node, Pass
from ..analysis import applies_custom_gradient, is_overwritten, writes_in_place
from ..tensors import DerivedTensor, Tensor, dtypes
from .common.operands import closes_loop

_INCIDENTAL = ("_output_shapes", "_class")
_LARGE_BYTES = 16 * 1024  # a larger tensor is read whole only if another begins alike


def common_subgraph_elimination(graph: Graph, context: Context) -> None:
    """Merge the nodes that have the same op, attributes and inputs, and the constants that have the same bits."""
    seen: dict[Hashable, list[Node]] = {}
    attr_keys: dict[int, Hashable] = {}
    in_place, restraints = writes_in_place(graph), graph.restraints
    spared, merge_keys = restraints.spared(), restraints.merge_keys()
    order = graph.order()
    has_devices = any(map(attrgetter("device"), order))
    for node in order:
        if not _is_mergeable(node) or node in spared or (in_place and is_overwritten(node)):
            continue
        attrs = attr_keys.get(id(node.attrs))
        if attrs is None:
            attrs = attr_keys[id(node.attrs)] = _attrs_key(node, context.memo)
        placement = (node.device, _colocated_devices(node)) if has_devices else ""
        controls = frozenset(node.controls) if node.controls else None  # the keys are the command's peak of memory
        key = node.op, placement, attrs, _inputs_key(node), controls, merge_keys.get(node)
        alike = seen.setdefault(key, [])
        earlier = next((other for other in alike if _same_tensors(node, other, context.memo)), None) if alike else None
        if earlier is None or (earlier.preserved and node.preserved) or not restraints.may_merge(node, earlier):
            alike.append(node)
        elif applies_custom_gradient(node):
            continue  # it need not be linear: clip(a) + clip(b) is not clip(a + b)
        elif node.preserved:
            alike[alike.index(earlier)] = node
            _merge(earlier, node)
        else:
            _merge(node, earlier)


def _is_mergeable(node: Node) -> bool:
    steady = node.pure or node.op == "Switch" or (node.op == "Enter" and node.attrs["is_constant"])
    steady = steady or (node.op == "Merge" and not closes_loop(node))
    return steady and bool(node.outputs) and not node.fed


def _colocated_devices(node: Node) -> frozenset[str]:
    """A colocation tells two nodes apart only if it takes them to different devices."""
    return frozenset(() if node.op == "Const" else (peer.device for peer in node.colocated() if peer.device))


def _inputs_key(node: Node) -> Hashable:
    inputs = node.inputs
    if not node.info.commutative or len(inputs) != 2:
        return inputs
    x, y = inputs
    is_sorted = (x.node.serial, x.index) <= (y.node.serial, y.index)
    return inputs if is_sorted or x.dtype is None or x.dtype.kind in "Oc" else (y, x)


def _attrs_key(node: Node, memo: dict[Any, Any]) -> Hashable:
    values, key = node.attrs.comparable(), list[Hashable]()
    for name in sorted(values):
        if name not in _INCIDENTAL:
            tensor = node.attrs.tensor(name)
            key += name, _glance(tensor, memo) if tensor else values[name]
    return tuple(key)


def _glance(tensor: Tensor, memo: dict[Any, Any]) -> Hashable:
    """A cheap key that equal tensors share. Of a large tensor, it reads only the first bytes."""
    if tensor not in memo:
        if dtypes.is_handle(tensor.dtype) or (isinstance(tensor, DerivedTensor) and _is_large(tensor)):
            content: Hashable = tensor
        elif tensor.compact:  # never merged with a dense one, which some runtimes insist on
            content = "compact", _bits(_without_repeats(tensor.listed()))
        else:
            content = tensor.head() if _is_large(tensor) else _bits(tensor.array())
        memo[tensor] = tensor.dtype, tensor.shape, content
    return memo[tensor]


def _same_tensors(a: Node, b: Node, memo: dict[Any, Any]) -> bool:
    pairs = ((a.attrs.tensor(name), b.attrs.tensor(name)) for name in a.attrs)
    large = [(x, y) for x, y in pairs if x and y and x is not y and _is_large(x) and not x.compact]
    return all(_digest(x, memo) == _digest(y, memo) for x, y in large)


def _digest(tensor: Tensor, memo: dict[Any, Any]) -> bytes:
    if (tensor, "digest") not in memo:
        memo[tensor, "digest"] = tensor.digest()
    return memo[tensor, "digest"]


def _is_large(tensor: Tensor) -> bool:
    return not tensor.dtype.hasobject and tensor.nbytes > _LARGE_BYTES


def _without_repeats(values: dtypes.Array) -> dtypes.Array:
    """The shortest list that stands for the same tensor."""
    end = values.size
    while end > 1 and _bits(values[end - 1 : end]) == _bits(values[end - 2 : end - 1]):
        end -= 1
    return values[:end]


def _bits(array: dtypes.Array) -> Hashable:
    return tuple(array.flat) if array.dtype.hasobject else array.tobytes()


def _merge(node: Node, into: Node) -> None:
    graph = node.graph
    with graph.rewrite("merge_duplicates", node) as step:
        for old, new in zip(node.outputs, into.outputs, strict=True):
            graph.replace_uses(old, new)
        graph.move_controls(node, into)
        graph.remove(node)
        step.replacement = into


PASSES = [
    Pass(common_subgraph_elimination, after=["constfold", "shape", "arithmetic", "fold_weights"], before=["dependency"])
]

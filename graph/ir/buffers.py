"""Which values may share a buffer in TensorFlow, where something writes to that buffer in place."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING

from ..registry.op import Effects
from ..tensors import dtypes
from .node import MERGES, Node, Value
from .topological import reachable

if TYPE_CHECKING:
    from .graph import Graph

REFERENCE_VARIABLES = ("Variable", "VariableV2", "TemporaryVariable")
MAX_FOLLOWED = 200  # values; past it, a buffer is taken to be a variable's
_TOUCHES_STATE = Effects.READS | Effects.WRITES | Effects.UNKNOWN
_MAY_STORE = Effects.WRITES | Effects.UNKNOWN | Effects.CALLS


class Aliasing(enum.Enum):
    """Whether a node's outputs share a buffer with its inputs."""

    NEVER = enum.auto()
    MAYBE = enum.auto()
    ALWAYS = enum.auto()


def aliasing(node: Node) -> Aliasing:
    info = node.info
    if info.aliases is not None:
        return Aliasing.ALWAYS
    if not node.inputs or (node.op == "AddN" and len(node.inputs) > 1):
        return Aliasing.NEVER
    # Many kernels hand on their input, or a part of it, when there is nothing to compute.
    copies = info.in_place if info.allocates is None else info.allocates
    return Aliasing.NEVER if copies and (info.allocates or (info.op_def and not info.may_call)) else Aliasing.MAYBE


def shared_inputs(value: Value) -> list[Value]:
    """The producer's inputs whose buffers the value may share or, if it is a list, contain."""
    node = value.node
    if node.op == "IdentityN":
        return [node.inputs[value.index]]
    if node.op in MERGES:
        return [] if value.index else list(node.inputs)
    if node.info.aliases is not None:
        return list(node.inputs[node.info.aliases : node.info.aliases + 1])
    if aliasing(node) is Aliasing.NEVER:
        return []
    dtype = value.dtype
    if node.info.may_call or dtype is None or dtypes.is_handle(dtype):
        return list(node.inputs)
    return [
        source
        for source in node.inputs
        if (held := source.dtype) is None or held == dtype or (dtypes.is_handle(held) and node.info.pure)
    ]


def is_volatile(value: Value) -> bool:
    """Whether the value may share a reference variable's buffer, so that a later write shows through it.

    When such a value is read matters, and a copy of it (`v * 1`) is not the same as the value.
    """
    node = value.node
    if not node.graph.module.has(*REFERENCE_VARIABLES):
        return False
    if node.info.pure and not node.info.may_call and node.op != "_Arg" and aliasing(node) is Aliasing.NEVER:
        return value.is_reference
    pending, seen = [value], {value}
    for value in pending:
        node = value.node
        # An argument may be a view of any variable, since a body does not know its callers.
        if value.is_reference or node.op == "_Arg" or len(pending) > MAX_FOLLOWED:
            return True
        if node.info.effects is Effects.CALLS and _calls_reference_variable(node):
            return True
        for source in (*shared_inputs(value), *_loaded(value)):
            if source not in seen:
                seen.add(source)
                pending.append(source)
    return False


def writes_in_place(graph: Graph) -> bool:
    """Whether the graph has an op that overwrites an input, or may share a buffer with a graph that has."""
    module = graph.module
    module.read_called()
    return bool(module.registry.overwriting) and module.has(*module.registry.overwriting)


def is_overwritten(node: Node) -> bool:
    """Whether an op such as InplaceAdd may write into the node's output buffer, which must then be its own."""
    if node.info.aliases is not None or not writes_in_place(node.graph):
        return False
    pending, seen = list(node.outputs), set(node.outputs)
    for value in pending:
        for reader in value.readers:
            if (position := reader.info.overwrites) is not None and reader.inputs[position] is value:
                return True
            if reader.op == "_Retval" or reader.callees():  # what becomes of it there is not followed
                return True
            views = [output for output in reader.outputs if output not in seen and value in shared_inputs(output)]
            seen.update(views)
            pending += views
    return False


def _calls_reference_variable(node: Node) -> bool:
    if node.pure:
        return False
    called = node.graph.module.called(node.callees())
    return any(function.body is None or function.body.has(*REFERENCE_VARIABLES) for function in called)


def _loaded(value: Value) -> list[Value]:
    """The tensors that the producer may take out of a resource, which holds them without copying."""
    node = value.node
    if node.info.pure or not node.info.effects & _TOUCHES_STATE or aliasing(node) is Aliasing.NEVER:
        return []
    op_def = node.info.op_def
    # The older stacks, queues and TensorArrays have a string for a handle.
    is_named = op_def and op_def.inputs and op_def.inputs[0].name == "handle"
    handles = node.inputs[:1] if is_named else [source for source in node.inputs if source.dtype == dtypes.RESOURCE]
    return [stored for handle in handles for stored in _stored_in(handle)]


def _stored_in(handle: Value) -> list[Value]:
    """The tensors that may have been put into a resource. A call or an argument stands for what cannot be seen."""

    def is_carrier(node: Node) -> bool:
        return node.info.aliases == 0 or node.op == "IdentityN"

    def neighbours(node: Node) -> list[Node]:
        sources = [value.node for value in node.inputs if value.dtype == handle.dtype]
        return sources + [reader for reader in node.consumers() if is_carrier(reader)]

    stored: list[Value] = []
    for holder in reachable([handle.node], neighbours):
        if holder.op == "_Arg":
            stored += holder.outputs
        for reader in holder.consumers():
            if not reader.info.pure and reader.info.effects & _MAY_STORE:
                stored += [value for value in reader.inputs if value.node is not holder and value.dtype != handle.dtype]
    return stored

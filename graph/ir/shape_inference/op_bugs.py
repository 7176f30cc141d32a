"""Telling a bug in a shape rule or a kernel from nonsense in a model, which may lie in a branch that never runs."""

from ...errors import Error
from ...tensors.dtypes import DType
from ..node import Node, Value


def report_failure(node: Node, part: str, error: Exception) -> None:
    """Record in `Module.op_bugs`, once for the op, an exception that `part` of the node's op did not raise on purpose.

    A shape rule refuses with ShapeError and a kernel with KernelError. Both may rely on the op's OpDef.
    """
    info, bugs = node.info, node.graph.module.op_bugs
    if node.op in bugs or isinstance(error, Error | MemoryError) or (info.infer is None and info.kernel is None):
        return
    if info.op_def is None or info.op_def.admits(node.attrs, [_declared_dtype(value) for value in node.inputs]):
        sentence = f"The op {node.op!r} has a bug in its {part}, met at the node {node.name!r}: {error!r}."
        bugs[node.op] = (f"{sentence} Nodes that it fails on were taken to have unknown results.", error)


def _declared_dtype(value: Value) -> DType | None:
    # The dtype of an op without an OpDef would have to be inferred, and inference may be the caller.
    return value.dtype if value.node.info.op_def else None

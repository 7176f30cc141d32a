"""Binding a step to its kernel, with what the runtime adds: constants, references and the plain control flow ops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, Final

import numpy as np

from ...graph import Effects, Node, Value
from ...graph.errors import KernelError
from ...graph.ir.node import MERGES, SWITCHES, TWO_WAY
from ...graph.ops.common.resources import Variable, zeros
from ...graph.registry.op import keywords
from ...graph.tensors import dims, dtypes
from ...graph.tensors.dtypes import Array
from .planning.plan import Kind, Step
from .resource_manager import Store

DEAD: Final = object()  # in a slot, in place of a value. An empty slot holds None: nothing has come, or ever will
Kernel = Callable[..., Any]
_FINISHED = (np.ndarray, object)  # the last is the type of DEAD


def bind(step: Step, store: Store, fed: Collection[Value]) -> Kernel:
    """The function that computes a step. It takes the inputs, and `state` and `out` if the op's kernel does."""
    node = step.node
    if step.kind is Kind.TRANSFER:
        return np.copy
    if node.op == "Const":
        value = store.constant(node)
        return lambda: value
    inputs = [node.inputs[position] for position in step.part.positions] if step.part else node.inputs
    kernel = _with_references(node, inputs, _bare_kernel(node), fed)
    changes_state = node.info.effects & (Effects.WRITES | Effects.RANDOM | Effects.UNKNOWN)
    return _one_at_a_time(kernel, store) if changes_state else kernel


def takes_state(node: Node) -> bool:
    return node.info.kernel is not None and "state" in keywords(node.info.kernel)


def as_outputs(returned: Any) -> list[Any]:
    """A kernel's results, with bare scalars made arrays. References and the dead mark stay as they are."""
    items: Any = () if returned is None else returned if type(returned) in (tuple, list) else (returned,)
    return [item if type(item) in _FINISHED or isinstance(item, Variable) else _as_array(item) for item in items]


def dereferenced(value: Any) -> Array:
    return value.read() if isinstance(value, Variable) else value


def is_true(predicate: Array) -> bool:
    """Whether If and While take the value for true.

    They do for a scalar that is not zero or empty, and for any other tensor that has elements.
    """
    return bool(predicate.item()) if predicate.ndim == 0 else predicate.size > 0


def _as_array(item: Any) -> Array:
    return np.array(item, object) if isinstance(item, bytes) else np.asarray(item)


def _bare_kernel(node: Node) -> Kernel:
    if node.info.kernel is not None:
        return node.info.bind(node.info.kernel, node.attrs)
    if node.op == "FakeParam":
        dtype = node.attrs["dtype"]
        return lambda: zeros(() if dtypes.is_handle(dtype) else (0,), dtype)
    if node.op in MERGES:
        return merge
    if node.op in TWO_WAY:
        return _switch
    if node.op in SWITCHES:
        return partial(_switch_by_index, ways=len(node.outputs))
    return _loop_condition if node.op == "LoopCond" else _pass_on


def _pass_on(*inputs: Any) -> tuple[Any, ...]:
    return inputs


def _loop_condition(predicate: Array) -> Array:
    if predicate.ndim or predicate.dtype != dtypes.BOOL:
        raise KernelError(
            f"the predicate must be a scalar bool, not {dtypes.name(predicate.dtype)}{dims.describe(predicate.shape)}"
        )
    return predicate


def _switch(data: Any, predicate: Array) -> tuple[Any, Any]:
    return (DEAD, data) if _loop_condition(predicate) else (data, DEAD)


def _switch_by_index(data: Any, index: Array, *, ways: int) -> list[Any]:
    return switched(data, branch_index(index), ways)


def branch_index(selector: Array) -> int:
    if selector.ndim or not dtypes.is_integer(selector.dtype):
        raise KernelError("the branch index must be a scalar integer")
    return selector.item()


def switched(data: Any, index: int, ways: int) -> list[Any]:
    """A Switch's outputs: `data` on one port and dead on the others. An index out of range takes the last port."""
    taken = index if 0 <= index < ways else ways - 1
    return [data if port == taken else DEAD for port in range(ways)]


def merge(*inputs: Any) -> tuple[Any, Array]:
    position = next(at for at, value in enumerate(inputs) if value is not None and value is not DEAD)
    return inputs[position], np.array(position, np.int32)


def _one_at_a_time(kernel: Kernel, store: Store) -> Kernel:
    """Wrap a kernel in the store's lock, so that concurrent runs lose no update."""

    def run(*inputs: Any, **options: Any) -> Any:
        with store.lock:
            return kernel(*inputs, **options)

    return run


def _with_references(node: Node, inputs: Sequence[Value], kernel: Kernel, fed: Collection[Value]) -> Kernel:
    references = [at for at, value in enumerate(inputs) if value.is_reference and value not in fed]
    op_def = node.info.op_def
    if op_def is None or not any(argument.is_reference for argument in op_def.inputs):
        return _on_references(kernel, references, []) if references else kernel
    wanted = [at for at, argument in enumerate(op_def.input_arguments(node.attrs)) if argument.is_reference]
    if lacking := [node.inputs[at].name for at in wanted if at not in references]:
        raise KernelError(f"it needs a reference to a variable, and {lacking[0]!r} is fed or is a plain tensor")
    written = wanted if Effects.WRITES in node.info.effects else []
    return _on_references(kernel, [at for at in references if at not in wanted], written)


def _on_references(kernel: Kernel, read: list[int], written: list[int]) -> Kernel:
    """Read a reference only as its reader runs, and keep a written variable in its old buffer.

    TensorFlow updates reference variables in place, and graphs rely on it: what waits for an update sees the new
    value, even through an Identity that ran before.
    """

    def run(*inputs: Any, **options: Any) -> Any:
        operands = list(inputs)
        for position in read:
            operands[position] = dereferenced(operands[position])
        buffers = [(inputs[position], inputs[position].value) for position in written]
        returned = kernel(*operands, **options)
        for variable, old in buffers:
            new = variable.value
            if old is not None and new is not None and new is not old and new.shape == old.shape:
                old.flags.writeable = True
                old[...] = new
                variable.write(old)
        return returned

    return run

"""Stacks, in which a dataflow loop keeps its values for its gradient. Each lives as long as its handle."""

from collections.abc import Iterable

from attrs import Factory, define

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..array.const_identity import no_types
from ..common.resources import box, check_dtype, held_in, scalar, scalar_type, unbox_as


@define(eq=False)
class Stack:
    dtype: DType
    limit: int  # negative for none
    closed: bool = False
    items: list[Array] = Factory(list[Array])

    def destroy(self) -> None:
        self.closed = True
        self.items.clear()

    def held(self) -> Iterable[Array]:
        return held_in(self.items)


def _opened(handle: Array) -> Stack:
    stack = unbox_as(handle, Stack)
    if stack.closed:
        raise KernelError("the stack is closed")
    return stack


def create(max_size: Array, *, elem_type: DType) -> Array:
    return box(Stack(elem_type, scalar(max_size, "the size limit")), dtypes.RESOURCE)


def push_type(_handle: TensorType, item: TensorType) -> TensorType:
    return item.plain()


def push(handle: Array, item: Array) -> Array:
    stack = _opened(handle)
    check_dtype(stack.dtype, item.dtype, "the stack")
    if len(stack.items) == stack.limit:
        raise KernelError(f"the stack is full, with {stack.limit} elements")
    stack.items.append(item)
    return item


def pop_type(_handle: TensorType, *, elem_type: DType) -> TensorType:
    return TensorType(elem_type)


def pop(handle: Array, *, elem_type: DType) -> Array:
    stack = _opened(handle)
    check_dtype(stack.dtype, elem_type, "the stack")
    if not stack.items:
        raise KernelError("the stack is empty")
    return stack.items.pop()


def close(handle: Array) -> None:
    unbox_as(handle, Stack).destroy()


OPS = [
    Op("StackV2", Effects.WRITES, infer=scalar_type, kernel=create),
    Op("StackPushV2", Effects.WRITES, infer=push_type, kernel=push, aliases=1),
    Op("StackPopV2", Effects.WRITES, infer=pop_type, kernel=pop),
    Op("StackCloseV2", Effects.WRITES, infer=no_types, kernel=close),
]

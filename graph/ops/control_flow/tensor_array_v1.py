"""The TensorArrays and stacks of TensorFlow 1.2 and before, whose handle is a pair of strings or a reference to one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..array.const_identity import no_types
from ..common.resources import Variable, scalar_type
from . import stack, tensor_array


class _Name(bytes):
    """A string that carries the resource handle which it stands for."""

    handle: Array


def _named(handle: Array) -> Array:
    name = _Name(b"container")
    name.handle = handle
    pair = np.full(2, b"_containers", object)
    pair[1] = name
    return pair


def _reference(pair: Array) -> Variable:
    return Variable("handle", dtypes.STRING, (2,), pair)


def _resource(handle: Array | Variable) -> Array:
    pair = handle.read() if isinstance(handle, Variable) else handle
    if pair.shape != (2,) or not isinstance(name := pair[1], _Name):
        raise KernelError("its input is not the handle of a TensorArray or a stack")
    return name.handle


def handle_type(*_: TensorType) -> TensorType:
    return TensorType(dtypes.STRING, (2,))


def create(
    size: Array, *, dtype: DType, element_shape: Shape | None, dynamic_size: bool, clear_after_read: bool
) -> Array:
    handle, _ = tensor_array.create(
        size,
        dtype=dtype,
        element_shape=element_shape,
        dynamic_size=dynamic_size,
        clear_after_read=clear_after_read,
        identical_element_shapes=False,
    )
    return _named(handle)


def create_reference(
    size: Array, *, dtype: DType, element_shape: Shape | None, dynamic_size: bool, clear_after_read: bool
) -> Variable:
    return _reference(
        create(
            size, dtype=dtype, element_shape=element_shape, dynamic_size=dynamic_size, clear_after_read=clear_after_read
        )
    )


def gradient(handle: Array, flow: Array, *, source: str) -> Array:
    return _named(tensor_array.gradient(_resource(handle), flow, source=source)[0])


def gradient_reference(handle: Array, flow: Array, *, source: str) -> Variable:
    return _reference(gradient(handle, flow, source=source))


def read(handle: Array, index: Array, flow: Array, *, dtype: DType) -> Array:
    return tensor_array.read(_resource(handle), index, flow, dtype=dtype)


def gather(handle: Array, indices: Array, flow: Array, *, dtype: DType, element_shape: Shape | None) -> Array:
    return tensor_array.gather(_resource(handle), indices, flow, dtype=dtype, element_shape=element_shape)


def concat(handle: Array, flow: Array, *, dtype: DType, element_shape_except0: Shape | None) -> tuple[Array, Array]:
    return tensor_array.concat(_resource(handle), flow, dtype=dtype, element_shape_except0=element_shape_except0)


def pack(handle: Array, flow: Array, *, dtype: DType, element_shape: Shape | None) -> Array:
    indices = np.arange(int(tensor_array.size(_resource(handle), flow)))
    return gather(handle, indices, flow, dtype=dtype, element_shape=element_shape)


def unpack(handle: Array, value: Array, flow: Array) -> Array:
    if len(value) < tensor_array.size(_resource(handle), flow):
        raise KernelError(f"{len(value)} rows do not fill the TensorArray")
    return tensor_array.scatter(_resource(handle), np.arange(len(value)), value, flow)


def create_stack(*, elem_type: DType) -> Variable:
    return _reference(_named(stack.create(np.array(-1), elem_type=elem_type)))


def pop(handle: Array, *, elem_type: DType) -> Array:
    return stack.pop(_resource(handle), elem_type=elem_type)


def _by_name(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def named_kernel(handle: Array, *inputs: Array) -> Any:
        return kernel(_resource(handle), *inputs)

    return named_kernel


def _array_ops(version: str) -> list[Op]:
    def op_info(action: str, infer: Callable[..., Any], kernel: Callable[..., Any], aliases: int | None = None) -> Op:
        return Op(f"TensorArray{action}{version}", Effects.WRITES, infer=infer, kernel=kernel, aliases=aliases)

    return [
        op_info("", handle_type, create if version else create_reference),
        op_info("Grad", handle_type, gradient if version else gradient_reference),
        op_info("Write", tensor_array.flow_type, _by_name(tensor_array.write), 3),
        op_info("Scatter", tensor_array.flow_type, _by_name(tensor_array.scatter), 3),
        op_info("Split", tensor_array.flow_type, _by_name(tensor_array.split), 3),
        op_info("Read", tensor_array.read_type, read),
        op_info("Gather", tensor_array.gather_type, gather),
        op_info("Concat", tensor_array.concat_type, concat),
        op_info("Size", scalar_type, _by_name(tensor_array.size)),
        op_info("Close", no_types, _by_name(tensor_array.close)),
    ]


OPS = [
    *_array_ops(""),
    *_array_ops("V2"),
    Op("TensorArrayPack", Effects.WRITES, kernel=pack),
    Op("TensorArrayUnpack", Effects.WRITES, infer=tensor_array.flow_type, kernel=unpack, aliases=2),
    Op("Stack", Effects.WRITES, infer=handle_type, kernel=create_stack),
    Op("StackPush", Effects.WRITES, infer=stack.push_type, kernel=_by_name(stack.push), aliases=1),
    Op("StackPop", Effects.WRITES, infer=stack.pop_type, kernel=pop),
    Op("StackClose", Effects.WRITES, infer=no_types, kernel=_by_name(stack.close)),
]

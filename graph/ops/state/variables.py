"""Variables of both kinds: making, reading and assigning them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import KernelError
from ...ir.shape_inference.variable_shapes import ANONYMOUS
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dims import Shape
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..array.const_identity import declared_type, identity, no_types
from ..common.resources import State, Variable, box, check_dtype, content_shape, scalar_type, unbox, unbox_as, zeros


def variable_in(handle: Array) -> Variable:
    return unbox_as(handle, Variable)


def reference_type(reference: TensorType, *_: TensorType) -> TensorType:
    return TensorType(reference.dtype, reference.shape)


def both_forms(reference_name: str, resource_name: str, kernel: Callable[..., Variable], **facts: Any) -> list[Op]:
    """The op infos of a write to one variable, given the kernel of its reference form."""

    def on_resource(handle: Array, *inputs: Array) -> None:
        kernel(variable_in(handle), *inputs)

    return [
        Op(reference_name, Effects.WRITES, infer=reference_type, kernel=kernel, aliases=0, **facts),
        Op(resource_name, Effects.WRITES, infer=no_types, kernel=on_resource, **facts),
    ]


def legacy_variable_type(*, dtype: DType, shape: Shape | None) -> TensorType:
    """The first Variable op wrote an unknown shape as a scalar's."""
    return TensorType(dtype, shape or None)


def legacy_variable(*, state: State, container: str, shared_name: str, dtype: DType, shape: Shape | None) -> Variable:
    return variable(state=state, container=container, shared_name=shared_name, dtype=dtype, shape=shape or None)


def variable(*, state: State, container: str, shared_name: str, dtype: DType, shape: Shape | None) -> Variable:
    name = shared_name or state.node_name
    return state.shared(container, name, lambda: Variable(name, dtype, shape))


def handle_type(*, dtype: DType, shape: Shape | None) -> TensorType:
    return TensorType(dtypes.RESOURCE, (), content=TensorType(dtype, shape))


def handle(*, state: State, container: str, shared_name: str, dtype: DType, shape: Shape | None) -> Array:
    if shared_name == ANONYMOUS:
        return box(Variable(state.node_name, dtype, shape), dtypes.RESOURCE)
    found = variable(state=state, container=container, shared_name=shared_name, dtype=dtype, shape=shape)
    return box(found, dtypes.RESOURCE)


def temporary_variable(*, state: State, dtype: DType, shape: Shape | None) -> Variable:
    sizes = dims.static(shape)
    if sizes is None:
        raise KernelError(f"a temporary variable needs a known shape, not {dims.describe(shape)}")
    return Variable(state.node_name, dtype, shape, zeros(sizes, dtype))


def destroy_temporary_variable(reference: Variable) -> Array:
    value, reference.value = reference.read(), None
    return value


def destroy_resource(resource: Array, *, ignore_lookup_error: bool) -> None:
    content = unbox(resource)
    if not isinstance(content, Variable):
        content.destroy()
        return
    if not ignore_lookup_error:
        content.read()
    content.value = None


def read_type(resource: TensorType, *, dtype: DType) -> TensorType:
    return TensorType(dtype, content_shape(resource))


def read(resource: Array, *, dtype: DType) -> Array:
    found = variable_in(resource)
    check_dtype(found.read().dtype, dtype, f"the variable {found.name!r}")
    return found.read()


def variable_shape_type(resource: TensorType, *, out_type: DType) -> TensorType:
    """Only the length: a rule that gave the values would let a read of state pass for a constant."""
    shape = content_shape(resource)
    return TensorType(out_type, (None if shape is None else len(shape),))


def variable_shape(resource: Array, *, out_type: DType) -> Array:
    return np.array(variable_in(resource).read().shape, out_type)


def is_initialized(reference: Variable) -> Array:
    return np.array(reference.value is not None)


def resource_is_initialized(resource: Array) -> Array:
    content = unbox(resource)
    return np.array(isinstance(content, Variable) and content.value is not None)


def disable_copy_on_read(resource: Array) -> None:
    """Reads never copy here."""
    variable_in(resource).read()


def check_same_shape(target: Variable, shape: Shape | None, value: Array) -> None:
    if not dims.compatible(shape, value.shape):
        raise KernelError(
            f"the variable {target.name!r} has the shape {dims.describe(shape)}, not {dims.describe(value.shape)}"
        )


def current(target: Variable, operand: Array) -> Array:
    """The value of a variable that is about to be combined with `operand`."""
    check_dtype(target.read().dtype, operand.dtype, f"the variable {target.name!r}")
    return target.read()


def assign_type(reference: TensorType, value: TensorType, *, validate_shape: bool) -> TensorType:
    if validate_shape and dims.compatible(reference.shape, value.shape):
        return TensorType(value.dtype, dims.merge_shapes(value.shape, reference.shape))
    return TensorType(value.dtype, value.shape)


def assign(reference: Variable, value: Array, *, validate_shape: bool) -> Variable:
    check_dtype(reference.dtype, value.dtype, f"the variable {reference.name!r}")
    if validate_shape:
        check_same_shape(reference, reference.shape if reference.value is None else reference.value.shape, value)
    reference.write(value.copy())  # the caller may reuse a fed array
    return reference


def assign_resource(resource: Array, value: Array, *, validate_shape: bool) -> None:
    target = variable_in(resource)
    assign(target, value, validate_shape=validate_shape and target.value is not None)


def _accumulating(combine: np.ufunc) -> Callable[..., Variable]:
    def kernel(reference: Variable, value: Array) -> Variable:
        old = current(reference, value)
        check_same_shape(reference, old.shape, value)
        reference.write(combine(old, value))
        return reference

    return kernel


def one_per_element(_variable: TensorType, value: TensorType) -> int:
    return dims.known(value.size) or 0


def count_up_to(reference: Variable, *, limit: int) -> Array:
    count = reference.read()
    if count.ndim:
        raise KernelError(f"the counter {reference.name!r} is not a scalar")
    if count.item() >= limit:
        raise KernelError(f"the counter {reference.name!r} has reached its limit of {limit}")
    reference.write(count + 1)
    return count.copy()


def resource_count_up_to(resource: Array, *, limit: int) -> Array:
    return count_up_to(variable_in(resource), limit=limit)


OPS = [
    Op("Variable", Effects.HANDLE, infer=legacy_variable_type, kernel=legacy_variable),
    Op("VariableV2", Effects.HANDLE, infer=declared_type, kernel=variable),
    Op("VarHandleOp", Effects.HANDLE, infer=handle_type, kernel=handle),
    Op("TemporaryVariable", Effects.WRITES, infer=declared_type, kernel=temporary_variable),
    Op("DestroyTemporaryVariable", Effects.WRITES, infer=reference_type, kernel=destroy_temporary_variable),
    Op("DestroyResourceOp", Effects.WRITES, infer=no_types, kernel=destroy_resource),
    Op("DisableCopyOnRead", Effects.WRITES, infer=no_types, kernel=disable_copy_on_read),
    Op("RefIdentity", Effects.READS, infer=reference_type, kernel=identity, aliases=0),
    Op("ReadVariableOp", Effects.READS, infer=read_type, kernel=read),
    Op("VariableShape", Effects.READS, infer=variable_shape_type, kernel=variable_shape, shape_only=True),
    Op("IsVariableInitialized", Effects.READS, infer=scalar_type, kernel=is_initialized, shape_only=True),
    Op("VarIsInitializedOp", Effects.READS, infer=scalar_type, kernel=resource_is_initialized, shape_only=True),
    Op("Assign", Effects.WRITES, infer=assign_type, kernel=assign, aliases=0),
    Op("AssignVariableOp", Effects.WRITES, infer=no_types, kernel=assign_resource),
    *both_forms("AssignAdd", "AssignAddVariableOp", _accumulating(np.add), flops=one_per_element),
    *both_forms("AssignSub", "AssignSubVariableOp", _accumulating(np.subtract), flops=one_per_element),
    Op("CountUpTo", Effects.WRITES, infer=scalar_type, kernel=count_up_to),
    Op("ResourceCountUpTo", Effects.WRITES, infer=scalar_type, kernel=resource_count_up_to),
]

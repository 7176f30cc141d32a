"""Reading and writing parts of a variable. Each op is its namesake for tensors, applied to the variable's value."""

from collections.abc import Callable, Iterator

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..array.const_identity import no_types
from ..array.gather_scatter import gather_nd, gather_nd_type, gathered_shape, scatter_flops, take, tensor_scatter
from ..array.slice import strided_slice_update
from ..common.resources import Variable, content_shape
from ..math.binary import divide
from .apply_optimizers import check_rows, distinct_rounds
from .variables import both_forms, current, read, read_type, reference_type, variable_in


def gather_type(resource: TensorType, indices: TensorType, *, dtype: DType, batch_dims: int) -> TensorType:
    shape = content_shape(resource)
    if shape is None or indices.shape is None or batch_dims < 0:
        return TensorType(dtype)
    return TensorType(dtype, gathered_shape(shape, indices.shape, batch_dims, batch_dims))


def gather(resource: Array, indices: Array, *, dtype: DType, batch_dims: int) -> Array:
    if batch_dims < 0:
        raise KernelError(f"batch_dims cannot be negative, but is {batch_dims}")
    return take(read(resource, dtype=dtype), indices, batch_dims, batch_dims)


def resource_gather_nd_type(resource: TensorType, indices: TensorType, *, dtype: DType) -> TensorType:
    return gather_nd_type(read_type(resource, dtype=dtype), indices)


def resource_gather_nd(resource: Array, indices: Array, *, dtype: DType) -> Array:
    return gather_nd(read(resource, dtype=dtype), indices, bad_indices_policy="")


def _replace(_old: Array, new: Array) -> Array:
    return new


def _require_comparable(combine: object, value: Array, updates: Array) -> None:
    if combine in (np.minimum, np.maximum) and (np.isnan(value).any() or np.isnan(updates).any()):
        raise KernelError("TensorFlow does not specify the minimum or maximum with a NaN here")


def _scatter_rows(combine: Callable[[Array, Array], Array]) -> Callable[..., Variable]:
    def kernel(reference: Variable, indices: Array, updates: Array) -> Variable:
        value, rows = current(reference, updates).copy(), indices.reshape(-1)
        check_rows(reference, rows)
        _require_comparable(combine, value[rows], updates)
        shape = indices.shape + value.shape[1:]
        if updates.shape not in ((), shape):
            raise KernelError(f"the updates have the shape {dims.describe(updates.shape)}, not {dims.describe(shape)}")
        updates = np.broadcast_to(updates, shape).reshape(len(rows), *value.shape[1:])
        if isinstance(combine, np.ufunc):
            combine.at(value, rows, updates)
        else:
            for positions in distinct_rounds(rows):
                value[rows[positions]] = combine(value[rows[positions]], updates[positions])
        reference.write(value)
        return reference

    return kernel


def _scatter_nd_forms(name: str, combine: np.ufunc | None) -> Iterator[Op]:
    scattered = tensor_scatter(combine)

    def kernel(reference: Variable, indices: Array, updates: Array, *, bad_indices_policy: str) -> Variable:
        value = current(reference, updates)
        _require_comparable(combine, value, updates)
        reference.write(scattered(value, indices, updates, bad_indices_policy=bad_indices_policy))
        return reference

    def on_resource(resource: Array, indices: Array, updates: Array, *, bad_indices_policy: str) -> None:
        kernel(variable_in(resource), indices, updates, bad_indices_policy=bad_indices_policy)

    flops = scatter_flops if combine else None
    yield Op(f"ScatterNd{name}", Effects.WRITES, infer=reference_type, kernel=kernel, aliases=0, flops=flops)
    yield Op(f"ResourceScatterNd{name}", Effects.WRITES, infer=no_types, kernel=on_resource, flops=flops)


def divide_resource_rows(resource: Array, indices: Array, updates: Array) -> None:
    """Unlike the reference form, it refuses a zero of any type."""
    if not updates.all():
        raise KernelError("the updates hold a zero")
    _scatter_rows(divide)(variable_in(resource), indices, updates)


def assign_slice(
    target: Variable | Array,
    *inputs: Array,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Variable | None:
    variable = target if isinstance(target, Variable) else variable_in(target)
    updated = strided_slice_update(
        current(variable, inputs[-1]),
        *inputs,
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_axis_mask=shrink_axis_mask,
    )
    variable.write(updated)
    return variable if variable is target else None


_COMBINING = {"Add": np.add, "Sub": np.subtract, "Min": np.minimum, "Max": np.maximum}

OPS = [
    Op("ResourceGather", Effects.READS, infer=gather_type, kernel=gather, allocates=True),
    Op("ResourceGatherNd", Effects.READS, infer=resource_gather_nd_type, kernel=resource_gather_nd, allocates=True),
    *both_forms("ScatterUpdate", "ResourceScatterUpdate", _scatter_rows(_replace)),
    *(
        info
        for name, combine in {**_COMBINING, "Mul": np.multiply}.items()
        for info in both_forms(f"Scatter{name}", f"ResourceScatter{name}", _scatter_rows(combine), flops=scatter_flops)
    ),
    Op("ScatterDiv", Effects.WRITES, reference_type, _scatter_rows(divide), aliases=0, flops=scatter_flops),
    Op("ResourceScatterDiv", Effects.WRITES, infer=no_types, kernel=divide_resource_rows, flops=scatter_flops),
    *(info for name, combine in {**_COMBINING, "Update": None}.items() for info in _scatter_nd_forms(name, combine)),
    Op("StridedSliceAssign", Effects.WRITES, infer=reference_type, kernel=assign_slice, aliases=0),
    Op("ResourceStridedSliceAssign", Effects.WRITES, infer=no_types, kernel=assign_slice),
]

"""Ops that change the element type: casts, complex numbers and their parts, and buckets."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common import cpu_memory, folding
from ..common.checks import with_last_dimension
from ..common.elementwise import broadcast_type, direct, elementwise_op, plain_numbers, unchanged_type
from ..common.resources import scalar_type
from ..common.shape_arithmetic import followed_elements, unwrapped

# The mantissa bits that Truncate clears. Any other pair of types is rounded, whatever the attribute says.
_TRUNCATED_BITS = {
    ("float32", "bfloat16"): 16,
    ("float32", "float16"): 13,
    ("float64", "float16"): 42,
    ("float64", "float32"): 29,
    ("float64", "complex64"): 53,  # so TensorFlow has it: the whole mantissa, and a bit of the exponent
    ("complex64", "float16"): 13,
    ("complex128", "float16"): 42,
    ("complex128", "float32"): 29,
    ("complex128", "complex64"): 29,
}
_HAVE_TRUTH = ("bool", "string", "float32", "float64", "uint8", "int8", "int16", "int32", "int64")


def cast_type(x: TensorType, *, DstT: DType) -> TensorType:
    elements = followed_elements(x)
    if elements is None:
        return TensorType(DstT, x.shape)
    widens = x.dtype == dtypes.INT32 and DstT == dtypes.INT64
    kept = (unwrapped(element, x.dtype) if widens else element for element in elements.flat)
    return TensorType.of_elements(DstT, elements.shape, kept)


def _truncated(x: Array, target: DType) -> Array:
    dropped = _TRUNCATED_BITS.get((x.dtype.name, target.name))
    if dropped is None:
        return x
    parts = _parts(x).ravel() if x.dtype.kind == "c" else x.ravel()
    cleared = (parts.view(f"u{parts.itemsize}") >> dropped << dropped).view(parts.dtype)
    return np.where(np.isnan(parts), parts, cleared).view(x.dtype).reshape(x.shape)


def cast(x: Array, *, DstT: DType, Truncate: bool) -> Array:
    if x.dtype == DstT:
        return x.copy()
    if x.dtype.hasobject or DstT.hasobject or dtypes.storage(DstT).type is np.void:
        raise KernelError(f"there is no cast from {dtypes.name(x.dtype)} to {dtypes.name(DstT)}")
    x = plain_numbers(x)
    if Truncate:
        x = _truncated(x, DstT)
    if x.dtype.kind == "c" and DstT.kind != "c":
        x = real_part(x)  # even for a bool
    if DstT.itemsize < 4 and dtypes.is_float(DstT):
        x = x.astype(np.float32, copy=False)  # TensorFlow rounds twice on the way to a narrow float
    return x.astype(dtypes.storage(DstT), order="C").view(DstT)


def to_bool(x: Array) -> Array:
    """As If reads its condition: a scalar by its value, and anything else by whether it has elements."""
    if not x.ndim and dtypes.name(x.dtype) not in _HAVE_TRUTH:
        raise KernelError(f"a scalar of type {dtypes.name(x.dtype)} is neither true nor false")
    return np.array(bool(x.size if x.ndim else x.item()))


def bitcast_type(x: TensorType, *, type: DType) -> TensorType:
    if x.shape is None or x.dtype is None:
        return TensorType(type)
    if x.dtype.itemsize == type.itemsize:
        return TensorType(type, x.shape)
    if x.dtype.itemsize > type.itemsize:
        return TensorType(type, (*x.shape, x.dtype.itemsize // type.itemsize))
    with_last_dimension(x.shape, type.itemsize // x.dtype.itemsize)
    return TensorType(type, x.shape[:-1])


def bitcast(x: Array, *, type: DType) -> Array:
    shape = bitcast_type(TensorType(x.dtype, x.shape), type=type).static_shape
    return x.ravel().view(type).reshape(shape)


def complex_(real: Array, imag: Array, *, Tout: DType) -> Array:
    result = np.empty(np.broadcast_shapes(real.shape, imag.shape), Tout)
    result.real, result.imag = real, imag
    return result


def _parts(x: Array) -> Array:
    """Complex numbers as pairs along a new last axis."""
    return x.ravel().view(f"f{x.itemsize // 2}").reshape(*x.shape, 2)


def real_part(x: Array) -> Array:
    return _parts(x)[..., 0].copy()


def imaginary_part(x: Array) -> Array:
    return _parts(x)[..., 1].copy()


def angle(x: Array) -> Array:
    return np.arctan2(imaginary_part(x), real_part(x))


def bucketize(x: Array, *, boundaries: list[float]) -> Array:
    edges = np.array(boundaries, np.float32)
    if (edges[1:] < edges[:-1]).any():
        raise KernelError("the boundaries must be sorted")
    values = x.astype(np.float32) if dtypes.is_integer(x.dtype) else x  # as C++ compares an integer with a float
    return np.searchsorted(edges, values, side="right").astype(np.int32)


OPS = [
    Op(
        "Cast",
        Effects.NONE,
        infer=cast_type,
        kernel=cast,
        exactness=Exactness.IEEE,
        elementwise=True,
        unspecified=folding.out_of_range,
        allocates=False,
        view=cpu_memory.same_size,
    ),
    Op("ToBool", Effects.NONE, infer=scalar_type, kernel=to_bool),
    Op(
        "Bitcast",
        Effects.NONE,
        infer=bitcast_type,
        kernel=bitcast,
        aliases=0,
        exactness=Exactness.COPIES,
        jumps=True,
        shows_zero_sign=True,
    ),
    Op("Complex", Effects.NONE, infer=broadcast_type, kernel=complex_, exactness=Exactness.COPIES, elementwise=True),
    Op("Real", Effects.NONE, infer=unchanged_type, kernel=real_part, exactness=Exactness.COPIES, elementwise=True),
    Op("Imag", Effects.NONE, infer=unchanged_type, kernel=imaginary_part, exactness=Exactness.COPIES, elementwise=True),
    elementwise_op("ComplexAbs", direct(np.absolute), unchanged_type, cost=4),
    elementwise_op("Angle", angle, unchanged_type, jumps=True, shows_zero_sign=True),
    elementwise_op("Bucketize", bucketize, unchanged_type),
]

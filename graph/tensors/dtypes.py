"""TensorFlow's element types, as NumPy dtypes.

A string tensor is an object array of `bytes`. Types that NumPy lacks are records of one field, named after the type:
that keeps them apart from their storage type while reshaping and slicing still work.
"""

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from ..errors import GraphError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
STRING: DType = np.dtype(object)
RESOURCE: DType = np.dtype([("resource", object)])
VARIANT: DType = np.dtype([("variant", object)])
QINT8: DType = np.dtype([("qint8", np.int8)])
QUINT8: DType = np.dtype([("quint8", np.uint8)])
QINT16: DType = np.dtype([("qint16", np.int16)])
QUINT16: DType = np.dtype([("quint16", np.uint16)])
QINT32: DType = np.dtype([("qint32", np.int32)])

REFERENCE_OFFSET = 100  # DT_FLOAT_REF is DT_FLOAT plus this
_NATIVE: dict[int, DType] = {
    1: FLOAT32,
    2: FLOAT64,
    3: INT32,
    4: np.dtype(np.uint8),
    5: np.dtype(np.int16),
    6: np.dtype(np.int8),
    7: STRING,
    8: np.dtype(np.complex64),
    9: INT64,
    10: BOOL,
    11: QINT8,
    12: QUINT8,
    13: QINT32,
    15: QINT16,
    16: QUINT16,
    17: np.dtype(np.uint16),
    18: np.dtype(np.complex128),
    19: FLOAT16,
    20: RESOURCE,
    21: VARIANT,
    22: np.dtype(np.uint32),
    23: np.dtype(np.uint64),
}
_NATIVE_NUMBERS = {dtype: number for number, dtype in _NATIVE.items()}
# These come from ml_dtypes, which is slow to import, so only when a model has one.
_EXTENDED = {
    14: "bfloat16",
    24: "float8_e5m2",
    25: "float8_e4m3fn",
    26: "float8_e4m3fnuz",
    27: "float8_e4m3b11fnuz",
    28: "float8_e5m2fnuz",
    29: "int4",
    30: "uint4",
    31: "int2",
    32: "uint2",
    33: "float4_e2m1fn",
}
_EXTENDED_NUMBERS = {name: number for number, name in _EXTENDED.items()}


@cache
def from_number(number: int) -> DType | None:
    """The type with this DataType number; of a reference type, what it refers to. None if we do not know it."""
    number = number - REFERENCE_OFFSET if number > REFERENCE_OFFSET else number
    if number in _EXTENDED:
        import ml_dtypes

        # An older release lacks the narrowest types. They are then opaque bytes, which can be moved and no more.
        return np.dtype(getattr(ml_dtypes, _EXTENDED[number], [(_EXTENDED[number], "V1")]))
    return _NATIVE.get(number)


def to_number(dtype: DType) -> int:
    number = _NATIVE_NUMBERS.get(dtype) or _EXTENDED_NUMBERS.get(name(dtype))
    if number is None:
        raise GraphError(f"TensorFlow has no element type {dtype}")
    return number


@cache
def name(dtype: DType | None) -> str:
    """The type's name in TensorFlow's Python API: float32, string, quint8."""
    if dtype is None:
        return "unknown"
    return dtype.names[0] if dtype.names else "string" if dtype == STRING else dtype.name


def from_name(text: str) -> DType | None:
    if text in _EXTENDED_NUMBERS:
        return from_number(_EXTENDED_NUMBERS[text])
    return next((dtype for dtype in _NATIVE.values() if name(dtype) == text), None)


@cache
def is_float(dtype: DType | None) -> bool:
    """A real floating-point type of any width."""
    return dtype is not None and (dtype.kind == "f" or (dtype.kind == "V" and "float" in dtype.name))


def is_integer(dtype: DType | None) -> bool:
    return dtype is not None and dtype.kind in "iu"


def is_quantized(dtype: DType | None) -> bool:
    return dtype is not None and dtype.names is not None and not dtype.hasobject


def is_handle(dtype: DType | None) -> bool:
    """A resource or a variant: something that stands for an object rather than for numbers or text."""
    return dtype is not None and dtype.names is not None and dtype.hasobject


def storage(dtype: DType) -> DType:
    """The plain integer type behind a quantized one; any other type itself."""
    return dtype[0] if is_quantized(dtype) else dtype


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """What a person would pass for a tensor, as one. Python numbers become int32 and float32, as in TensorFlow."""
    array: Array = np.asarray(value)
    if array.dtype.kind in "SUO" or dtype == STRING:
        # Straight from `value`, since a fixed-width array has already lost trailing NULs.
        items: Array = np.array(value, dtype=object)
        encoded = [item.encode(errors="surrogateescape") if isinstance(item, str) else item for item in items.flat]
        if not all(isinstance(item, bytes) for item in encoded):
            raise GraphError("a tensor holds either strings, or numbers of at most 64 bits")
        return np.array(encoded, dtype=object).reshape(items.shape)
    if dtype is not None:
        return array if array.dtype == dtype else np.asarray(value, storage(dtype)).view(dtype)
    if isinstance(value, np.ndarray | np.generic):
        return array
    if array.dtype == INT64 and np.array_equal(array, array.astype(INT32)):
        return array.astype(INT32)
    return array.astype(FLOAT32) if array.dtype == FLOAT64 else array

"""Tensors and sparse tensors to and from TensorProtos, and Examples from JSON.

None is folded: a message has many encodings, and a few bytes of one can state a tensor of any size.
"""

from collections.abc import Iterable

import numpy as np
from attrs import frozen

from ...errors import FormatError, KernelError
from ...proto import schema, wire
from ...registry.op import Effects, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor import EncodedTensor
from ...tensors.tensor_type import TensorType
from ..common.checks import require_indices, shape_from
from ..common.resources import box, check_dtype, scalar, scalar_type, unbox_as, zeros
from ..sparse.sparse_tensor import require_ordered, require_sparse
from ..strings.split_join import mapped, mapped_type


@frozen(eq=False)
class Boxed:
    """A tensor in a variant."""

    value: Array

    def held(self) -> Iterable[Array]:
        return (self.value,)


def serialize(x: Array, as_content: bool = False) -> bytes:
    """With `as_content`, strings too go in `tensor_content`, as TensorFlow writes those of a sparse tensor."""
    if dtypes.is_handle(x.dtype):
        raise KernelError(f"regraft cannot serialize a {dtypes.name(x.dtype)}")
    proto = schema.message("TensorProto")(dtype=dtypes.to_number(x.dtype))
    proto.tensor_shape.SetInParent()
    for size in x.shape:
        proto.tensor_shape.dim.add(size=size)
    if x.dtype != dtypes.STRING:
        proto.tensor_content = x.tobytes()
    elif as_content:
        proto.tensor_content = b"".join([*(wire.varint(len(item)) for item in x.flat), *x.flat])
    else:
        proto.string_val.extend(x.flat)
    return proto.SerializeToString()


def parsed_type(_serialized: TensorType) -> TensorType:
    return TensorType(None)


def parse(serialized: Array, *, out_type: DType) -> Array:
    tensor = EncodedTensor(scalar(serialized, "the serialized tensor"))
    try:
        check_dtype(tensor.dtype, out_type, "the serialized tensor")
        if tensor.size * out_type.itemsize > wire.MESSAGE_LIMIT:
            raise KernelError(f"a serialized tensor of the shape {list(tensor.shape)} is too large to spell out")
        return tensor.array().copy()
    except FormatError as error:
        raise KernelError(str(error)) from None


def _packed(parts: Iterable[Array], dtype: DType) -> Array:
    if dtype == dtypes.STRING:
        return np.array([serialize(part, as_content=True) for part in parts], object)
    return np.stack([box(Boxed(part), dtype) for part in parts])


def _unpacked(cell: Array, dtype: DType) -> Array:
    if cell.dtype == dtypes.STRING:
        return parse(cell, out_type=dtype)
    value = unbox_as(cell, Boxed).value
    check_dtype(value.dtype, dtype, "the serialized tensor")
    return value


def triple_type(*_: TensorType) -> TensorType:
    return TensorType(None, (3,))


def serialize_sparse(indices: Array, values: Array, shape: Array, *, out_type: DType) -> Array:
    if (indices.ndim, values.ndim, shape.ndim) != (2, 1, 1):
        raise KernelError("a sparse tensor is a matrix of indices, a vector of values and a vector of sizes")
    return _packed([indices, values, shape], out_type)


def triples_type(_indices: TensorType, _values: TensorType, shape: TensorType) -> TensorType:
    return TensorType(None, ((shape_from(shape) or (None,))[0], 3))


def serialize_rows(indices: Array, values: Array, shape: Array, *, out_type: DType) -> Array:
    require_sparse(indices, values, shape)
    if shape.size < 2:
        raise KernelError("a sparse tensor must have rank 2 or more to be serialized by rows")
    require_ordered(indices[:, :1], may_repeat=True)
    require_indices(indices[:, 0], shape[0], "a row")
    result = zeros((shape[0], 3), out_type)
    bounds: Array = np.searchsorted(indices[:, 0], np.arange(len(result) + 1))
    for row, taken in enumerate(map(slice, bounds, bounds[1:])):
        result[row] = _packed([indices[taken, 1:].copy(), values[taken].copy(), shape[1:].copy()], out_type)
    return result


def sparse_types(_serialized: TensorType) -> list[TensorType]:
    return [TensorType(None, shape) for shape in ((None, None), (None,), (None,))]


def deserialize_sparse(serialized: Array, *, dtype: DType) -> list[Array]:
    """The tensors, stacked along the leading axes of `serialized`, in a shape that holds each of them."""
    if serialized.shape[-1:] != (3,) or not serialized.size:
        raise KernelError(f"the shape {dims.describe(serialized.shape)} is not that of one or more triples")
    batch, kinds = serialized.shape[:-1], (dtypes.INT64, dtype, dtypes.INT64)
    tensors: list[tuple[Array, Array, Array]] = []
    for place in np.ndindex(batch):
        indices, values, shape = (_unpacked(serialized[*place, part, ...], kind) for part, kind in enumerate(kinds))
        if values.ndim != 1 or shape.ndim != 1 or indices.shape != (values.size, shape.size):
            raise KernelError("the indices must have a row for each value and a column for each dimension")
        prefix = np.broadcast_to(np.array(place, np.int64), (len(indices), len(place)))
        tensors.append((np.hstack([prefix, indices]), values, shape))
    all_indices, all_values, shapes = zip(*tensors, strict=True)
    if len(set(map(len, shapes))) > 1:
        raise KernelError("the sparse tensors must have one rank")
    whole = np.array([*batch, *np.max(shapes, axis=0)], np.int64)
    return [np.ascontiguousarray(np.concatenate(all_indices)), np.concatenate(all_values), whole]


def examples_from_json(texts: Array) -> Array:
    from google.protobuf import json_format

    def converted(text: bytes) -> bytes:
        try:
            return json_format.Parse(text, schema.message("Example")()).SerializeToString(deterministic=True)
        except (json_format.ParseError, UnicodeDecodeError):
            raise KernelError(f"{text[:40]!r} is not an Example in JSON") from None

    return mapped(converted, texts)


OPS = [
    Op(name, Effects.NONE, infer=infer, kernel=kernel, foldable=False, jumps=True, shows_zero_sign=True)
    for name, infer, kernel in (
        ("SerializeTensor", scalar_type, serialize),
        ("ParseTensor", parsed_type, parse),
        ("SerializeSparse", triple_type, serialize_sparse),
        ("SerializeManySparse", triples_type, serialize_rows),
        ("DeserializeSparse", sparse_types, deserialize_sparse),
        ("DeserializeManySparse", sparse_types, deserialize_sparse),
        ("DecodeJSONExample", mapped_type, examples_from_json),
    )
]

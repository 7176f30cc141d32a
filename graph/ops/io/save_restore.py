"""Saving and restoring. A restore reads the model's own checkpoint, whatever path it is given; nothing writes files."""

from __future__ import annotations

import re

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..array.const_identity import no_types
from ..common.resources import State, check_dtype, scalar, scalar_type, vector

_SLICE = re.compile(rb"((?:\d+ +)+)((?:-|\d+,\d+)(?::(?:-|\d+,\d+))*)")


def parse_slice(text: bytes) -> tuple[tuple[int, ...], tuple[slice, ...]] | None:
    """`4 6 0,2:-` as a whole tensor's shape and the index of a part of it. None for the empty text, which means all."""
    if not text:
        return None
    if found := _SLICE.fullmatch(text):
        shape, axes = tuple(map(int, found[1].split())), found[2].split(b":")
        if len(axes) == len(shape):
            spans = [(0, n) if a == b"-" else tuple(map(int, a.split(b","))) for a, n in zip(axes, shape, strict=True)]
            if all(start + length <= size for (start, length), size in zip(spans, shape, strict=True)):
                return shape, tuple(slice(start, start + length) for start, length in spans)
    raise KernelError(f"{text.decode(errors='replace')!r} is not a shape and a slice of it")


def _restored(state: State, key: bytes, part: bytes, dtype: DType) -> Array:
    name = key.decode(errors="surrogateescape")
    tensor = state.read_checkpoint(name)
    check_dtype(tensor.dtype, dtype, f"the checkpoint's {name!r}")
    wanted = parse_slice(part)
    if wanted is None:
        return np.array(tensor.array())
    shape, index = wanted
    if shape != tensor.shape:
        raise KernelError(f"the checkpoint's {name!r} has the shape {list(tensor.shape)}, not {list(shape)}")
    return np.array(tensor.array()[index])


def restore_v2(_prefix: Array, keys: Array, parts: Array, *, dtypes: list[DType], state: State) -> list[Array]:
    names, slices = vector(keys, "tensor_names"), vector(parts, "shape_and_slices")
    if not len(names) == len(slices) == len(dtypes):
        raise KernelError(f"it has {len(names)} names and {len(slices)} slices for {len(dtypes)} outputs")
    return [_restored(state, *wanted) for wanted in zip(names, slices, dtypes, strict=True)]


def restore_v2_types(*_: TensorType, dtypes: list[DType]) -> list[TensorType]:
    return [TensorType(dtype) for dtype in dtypes]


def restore_slice(_pattern: Array, key: Array, part: Array, *, dt: DType, state: State) -> Array:
    return _restored(state, scalar(key, "tensor_name"), scalar(part, "shape_and_slice"), dt)


def restore(_pattern: Array, key: Array, *, dt: DType, state: State) -> Array:
    return _restored(state, scalar(key, "tensor_name"), b"", dt)


def restore_type(*_: TensorType, dt: DType) -> TensorType:
    return TensorType(dt)


def sharded_filename(basename: Array, shard: Array, count: Array) -> Array:
    numbers = scalar(shard, "shard"), scalar(count, "num_shards")
    return np.array(scalar(basename, "basename") + b"-%05d-of-%05d" % numbers, dtypes.STRING)


def sharded_filespec(basename: Array, count: Array) -> Array:
    return np.array(scalar(basename, "basename") + b"-?????-of-%05d" % scalar(count, "num_shards"), dtypes.STRING)


OPS = [
    Op("RestoreV2", Effects.READS, infer=restore_v2_types, kernel=restore_v2),
    Op("RestoreSlice", Effects.READS, infer=restore_type, kernel=restore_slice),
    Op("Restore", Effects.READS, infer=restore_type, kernel=restore),
    *(Op(name, Effects.WRITES, infer=no_types) for name in ("Save", "SaveSlices", "SaveV2", "MergeV2Checkpoints")),
    Op("ShardedFilename", Effects.NONE, infer=scalar_type, kernel=sharded_filename),
    Op("ShardedFilespec", Effects.NONE, infer=scalar_type, kernel=sharded_filespec),
]

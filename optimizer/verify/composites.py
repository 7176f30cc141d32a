"""Inputs that make sense only together: the parts of sparse and ragged tensors.

Each gets as many values as the batch has rows, so its values are drawn like any other input's.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from attrs import frozen

from ...graph import Module, Value
from ...graph.metadata import endpoints
from ...graph.registry import attr_value
from ...graph.tensors import dtypes
from ...graph.tensors.dtypes import Array
from .uses import CallSite, Reading, input_names, readings

_SPARSE, _RAGGED = 1, 3  # as TypeSpecClasses


@frozen
class Sparse:
    indices: Value
    values: Value | None
    dense_shape: Value | None
    shape: tuple[int | None, ...]  # of the dense tensor


@frozen
class Composites:
    sparse: list[Sparse]
    row_splits: set[Value]

    def __bool__(self) -> bool:
        return bool(self.sparse or self.row_splits)

    def open_shapes(self) -> list[Value]:
        """The dense shapes whose default holds a -1, so that they must be fed too."""
        shapes = [item.dense_shape for item in self.sparse if None in item.shape]
        return [value for value in shapes if value and value.node.op == "PlaceholderWithDefault"]

    def shapes(self, batch: int) -> dict[Value, tuple[int, ...]]:
        """The shapes to give the parts of composite tensors, where those leave dimensions open."""
        shapes: dict[Value, tuple[int, ...]] = dict.fromkeys(self.row_splits, (batch + 1,))
        for item in self.sparse:
            rank = len(item.shape)
            parts = ((item.indices, (batch, rank)), (item.values, (batch,)), (item.dense_shape, (rank,)))
            shapes |= {value: shape for value, shape in parts if value}
        return shapes


def find_composites(module: Module, inputs: Sequence[Value]) -> Composites:
    """By the signatures, or else by use: a GraphDef has none, and TensorFlow 2 lists the parts as plain inputs."""
    sparse: dict[Value, Sparse] = {}
    row_splits: set[Value] = set()
    for signature in endpoints.public_signatures(module).values():
        for info in signature.inputs.values():
            names = endpoints.tensor_names(info)
            parts = [module.graph.value(name) for name in names if endpoints.exists(module.graph, name)]
            kind = _SPARSE if info.HasField("coo_sparse") else info.composite_tensor.type_spec.type_spec_class
            if kind == _SPARSE and len(parts) == 3 and parts[0] in inputs:
                declared = attr_value.shape_from_proto(info.tensor_shape) if info.HasField("tensor_shape") else None
                sparse[parts[0]] = _sparse(parts[0], parts[1], parts[2], declared)
            elif kind == _RAGGED:
                row_splits.update(parts[1:])
    for value in inputs:
        if value not in sparse and value.dtype in (dtypes.INT32, dtypes.INT64):
            found = readings(CallSite(value))
            if value.type.rank in (None, 2) and (item := next(_sparse_by_use(value, found), None)):
                sparse[value] = item
            elif value.type.rank in (None, 1) and _splits_rows(found):
                row_splits.add(value)
    return Composites(list(sparse.values()), row_splits.intersection(inputs))


def sparse_parts(
    item: Sparse, shapes: Mapping[Value, tuple[int, ...]], shape: tuple[int, ...], even: bool, rng: np.random.Generator
) -> dict[Value, Array]:
    """Distinct indices in row-major order, and the dense shape. If `even`, no row is left empty that need not be."""
    count, size = math.prod(shapes[item.indices][:1]), max(math.prod(shape), 1)
    if even and count <= shape[0]:
        row = size // shape[0]
        cells = np.arange(count) * row + rng.integers(row, size=count)
    else:
        cells = np.sort(rng.choice(size, count, replace=count > size))
    indices = np.stack(np.unravel_index(cells, [max(extent, 1) for extent in shape]), axis=1)
    parts = ((item.indices, indices), (item.dense_shape, np.array(shape)))
    return {value: array.astype(value.dtype) for value, array in parts if value in shapes and value}


def row_splits(length: int, total: int, even: bool, rng: np.random.Generator) -> Array:
    if even or length < 2:
        return np.linspace(0, total, length).round()
    return np.concatenate([[0], np.sort(rng.integers(total + 1, size=length - 2)), [total]])


def _sparse(indices: Value, values: Value | None, dense: Value | None, shape: Sequence[int | None] | None) -> Sparse:
    if dense is not None:
        is_default = dense.node.op == "PlaceholderWithDefault"
        stated = (dense.node.inputs[0] if is_default else dense).type.elements
        if stated:
            shape = [size if isinstance(size, int) and size >= 0 else None for size in stated]
    ranks = [*(indices.shape or ())[1:2], *((dense.shape or ())[:1] if dense else ())]
    return Sparse(indices, values, dense, tuple(shape or (None,) * next(filter(None, ranks), 2)))


def _sparse_by_use(value: Value, found: Sequence[Reading]) -> Iterator[Sparse]:
    """The sparse tensors that a value is part of, judging by its readers. The best described come first."""
    sparse = [reading for reading in found if "Sparse" in reading.node.op]
    widths = [size for reading in sparse if (size := _matrix_width(reading))]
    shape = (None, widths[0]) if widths else None
    for reading in sparse:
        if reading.argument.endswith("indices") and reading.operand(reading.position).value is value:
            later = list(enumerate(input_names(reading.node)))[reading.position + 1 :]
            values, dense = (
                next((reading.operand(at).value for at, name in later if name.endswith(ending)), None)
                for ending in ("values", "shape")
            )
            if dense:
                yield _sparse(value, values, dense, shape)
    if value.type.rank == 2 and any(reading.argument == "segment_ids" for reading in sparse):
        yield _sparse(value, None, None, None)


def _matrix_width(reading: Reading) -> int | None:
    """The number of columns that a product needs of its sparse side."""
    node = reading.node
    if node.op != "SparseTensorDenseMatMul" or node.attrs["adjoint_a"]:
        return None
    shape = node.inputs[3].shape or ()
    return shape[1 if node.attrs["adjoint_b"] else 0] if len(shape) == 2 else None


def _splits_rows(found: Sequence[Reading]) -> bool:
    """A ragged op takes it as such, or its differences are taken: `splits[1:] - splits[:-1]`."""
    slices: set[tuple[object, ...]] = set()
    for reading in found:
        node = reading.node
        if node.op.startswith("Ragged") and "splits" in reading.argument:
            return True
        if reading.argument == "row_partition_tensors" and "ROW_SPLITS" in node.attrs["row_partition_types"]:
            return True
        if node.op == "StridedSlice" and any(reader.op == "Sub" for reader in node.outputs[0].readers):
            slices.add(tuple(bound.type.elements for bound in node.inputs[1:3]))
    return {((1,), (0,)), ((0,), (-1,))} <= slices

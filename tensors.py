"""Symbolic shapes, element types and lazy tensors, for passes. Provisional, as `regraft.analysis` is."""

from .graph.tensors import dims, dtypes
from .graph.tensors.dims import Dim, Shape, Symbol
from .graph.tensors.dtypes import Array, DType
from .graph.tensors.tensor import ArrayTensor, DerivedTensor, Tensor, is_splat
from .graph.tensors.tensor_type import MAX_ELEMENTS

__all__ = [
    "MAX_ELEMENTS",
    "Array",
    "ArrayTensor",
    "DType",
    "DerivedTensor",
    "Dim",
    "Shape",
    "Symbol",
    "Tensor",
    "dims",
    "dtypes",
    "is_splat",
]

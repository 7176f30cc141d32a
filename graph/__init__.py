"""What a model is: the IR, its edits and its journal."""

from .errors import Error, KernelError, ShapeError
from .ir.builder import Builder
from .ir.function import Function
from .ir.graph import Graph
from .ir.module import Module
from .ir.node import Node, Value
from .registry.op import Effects, Exactness, Op
from .tensors.tensor_type import TensorType

__all__ = [
    "Builder",
    "Effects",
    "Error",
    "Exactness",
    "Function",
    "Graph",
    "KernelError",
    "Module",
    "Node",
    "Op",
    "ShapeError",
    "TensorType",
    "Value",
]

"""What a model is: the IR, its edits and its journal."""

from .errors import Error
from .ir.builder import Builder
from .ir.function import Function
from .ir.graph import Graph
from .ir.module import Module
from .ir.node import Node, Value
from .registry.op import Effects, Op
from .tensors.tensor_type import TensorType

__all__ = ["Builder", "Effects", "Error", "Function", "Graph", "Module", "Node", "Op", "TensorType", "Value"]

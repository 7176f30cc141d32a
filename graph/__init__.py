"""What a model is: the IR, its edits and its journal."""

from .builder import Builder
from .errors import Error
from .function import Function
from .graph import Graph
from .module import Module
from .node import Node, Value
from .op import Effects, Op
from .tensor_type import TensorType

__all__ = ["Builder", "Effects", "Error", "Function", "Graph", "Module", "Node", "Op", "TensorType", "Value"]

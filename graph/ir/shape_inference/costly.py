"""Calls whose time or memory the sizes of their tensors do not bound, so that a small model could ask for any amount.

They are not computed ahead of time.
"""

import math
from collections.abc import Sequence

from ...tensors import dims, dtypes
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..node import Node
from .rounding import copies

MAX_TEXT = 64 << 20  # bytes of strings that one call may build
MAX_EMPTY_ROWS = 1 << 20  # an empty tensor takes no room, but a kernel may still go through its rows
MAX_FLOPS = 1 << 34
MAX_WIDENING = 64
_FEW_ELEMENTS = 1 << 16  # too few to be worth a count of FLOPs

_WIDENING = ("explicit_paddings", "dilations", "rates")  # a window's kernel pads its input by about so much


def is_costly(node: Node, operands: Sequence[Array], outputs: Sequence[TensorType]) -> bool:
    """Whether the op info calls these operands costly, or they are beyond the limits that hold for every op."""
    stated = node.info.costly
    if node.info.bind(stated, node.attrs, results=outputs)(*operands) if callable(stated) else stated:
        return True
    for shape in [array.shape for array in operands] + [found.shape or () for found in outputs]:
        if 0 in shape and math.prod(filter(None, dims.static(shape) or ())) > MAX_EMPTY_ROWS:
            return True
    for name in node.attrs.stored.keys() & _WIDENING:
        if max(node.attrs[name], default=0) > MAX_WIDENING:
            return True
    if _flops(node, operands) > MAX_FLOPS:
        return True
    builds_text = bool(outputs) and outputs[0].dtype == dtypes.STRING and not copies(node)
    return builds_text and _most_text(node, operands, outputs[0]) > MAX_TEXT


def _flops(node: Node, operands: Sequence[Array]) -> int:
    if node.info.flops is None or sum([array.size for array in operands]) <= _FEW_ELEMENTS:
        return 0
    return node.info.bind(node.info.flops, node.attrs)(*map(TensorType.of_array, operands))


def _most_text(node: Node, operands: Sequence[Array], output: TensorType) -> int:
    """A bound on the result's bytes: each of its strings has a piece of each operand, and the attributes' text."""
    count = max([dims.known(output.size) or 0, *(array.size for array in operands)])
    padding = sum(max(node.attrs.get(name, 0), 0) for name in ("width", "precision"))
    added = padding + len(node.attrs.get("separator", ""))
    longest = [max(map(len, array.flat), default=0) if array.dtype == dtypes.STRING else 0 for array in operands]
    return count * (sum(longest) + added * len(operands))

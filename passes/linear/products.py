"""Matrix products in the forms that TensorFlow's kernels run best.

A kernel first packs its right operand. That costs little for a plain matrix, but for a transposed one as much as
multiplying a hundred rows by it; and a batched product packs its weights anew for each matrix of the batch.
"""

from __future__ import annotations

from ... import Builder, Graph, Node, Value, rule
from ...analysis import WHILES, CallGraph, rounding_shows
from ...tensors import DerivedTensor
from ..common.operands import PRODUCT_FLAGS, WIDE_FLOATS, absorbable, constant_shape, integers
from . import cost

BATCHED = tuple(op for op in PRODUCT_FLAGS if op != "MatMul")
MIN_WEIGHTS = 128 * 128  # smaller ones are packed within the cache, in any layout
MIN_DEPTH_PER_ROW = 4  # with more rows, transposing the result takes back what swapping the operands saves


def may_reorder(node: Node) -> bool:
    """Whether the product's terms may be summed in another order, as another kernel would."""
    result = node.outputs[0]
    same_types = all(value.dtype == result.dtype for value in node.inputs)
    return result.dtype in WIDE_FLOATS and same_types and not rounding_shows(result)


@rule(*PRODUCT_FLAGS)
def store_weights_transposed(node: Node, new: Builder) -> Value | None:
    """matmul(x, w, transpose_b=true) = matmul(x, w'), for a constant that nothing reads the other way"""
    x, stored = node.inputs
    weights = stored.tensor
    if weights is None or len(weights.shape) != 2 or weights.size < MIN_WEIGHTS or weights.compact:
        return None
    if stored.node.preserved or not all(_reads_transposed(*use) for use in stored.uses):
        return None
    transposed = DerivedTensor(weights.dtype, weights.shape[::-1], lambda: weights.array().T.copy())
    return new.like(node, x, new.constant(transposed), **{PRODUCT_FLAGS[node.op][1]: False})


def _reads_transposed(reader: Node, position: int) -> bool:
    flags = PRODUCT_FLAGS.get(reader.op)
    return flags is not None and position == 1 and reader.attrs[flags[1]] and not reader.fed and may_reorder(reader)


@rule("MatMul")
def transpose_smaller_operand(node: Node, new: Builder) -> Value | None:
    """matmul(x, w, transpose_b=true) = transpose(matmul(w, x, transpose_b=true)), where x has few rows"""
    x, w = node.inputs
    if node.attrs["transpose_a"] or not node.attrs["transpose_b"]:
        return None
    match x.shape, w.shape:
        case [rows, _], [int(columns), int(depth)] if columns * depth >= MIN_WEIGHTS:
            # A loop's step has few rows. Elsewhere an unknown number may be a whole batch of sequences.
            if rows is None and not _is_loop_body(node.graph):
                return None
            # One row takes a kernel that packs nothing.
            if rows == 1 or cost.size((rows,)) * MIN_DEPTH_PER_ROW > min(columns, depth) or not may_reorder(node):
                return None
            return new.op("Transpose", new.op("MatMul", w, x, transpose_b=True), new.constant([1, 0]))
        case _:
            return None


def _is_loop_body(graph: Graph) -> bool:
    callers = CallGraph.of(graph.module).callers.get(graph.name, ()) if graph.name else ()
    return any(caller.op in WHILES for caller in callers)


@rule(*BATCHED)
def flatten_batch(node: Node, new: Builder) -> Value | None:
    """batch_matmul(x, w) = reshape(matmul(reshape(x, [-1, depth]), w)), where w is one matrix"""
    x, w = node.inputs
    shape, result = x.shape, node.outputs[0]
    match w.shape:
        case [int(rows), int(columns)] if shape and len(shape) > 2 and not node.attrs["adj_x"]:
            depth, width = (columns, rows) if node.attrs["adj_y"] else (rows, columns)
        case _:
            return None
    repacked = (cost.size(shape[:-2]) - 1) * depth * width * cost.ELEMENT
    if shape[-1] != depth or repacked < 2 * cost.NODE or not may_reorder(node):
        return None
    flat = new.op("MatMul", new.op("Reshape", x, new.constant([-1, depth])), w, transpose_b=node.attrs["adj_y"])
    if (target := constant_shape(result.type.shape, result)) is not None:
        return new.op("Reshape", flat, new.constant(target))
    leading = new.op("Slice", new.op("Shape", x), new.constant([0]), new.constant([len(shape) - 1]))
    return new.op("Reshape", flat, new.op("ConcatV2", leading, new.constant([width]), new.constant(0)))


@rule("Transpose")
def swap_for_transposed_product(node: Node, new: Builder) -> Value | None:
    """transpose(matmul(transpose(a), transpose(b))) = matmul(transpose'(b), transpose'(a)), as in attention"""
    product, order = node.inputs[0], integers(node.inputs[1])
    if product.op not in BATCHED or not order or order != _swapped(sorted(order)) or not absorbable(product, node):
        return None
    flags = [product.node.attrs[flag] for flag in PRODUCT_FLAGS[product.op]]
    if product.type.rank != len(order) or not may_reorder(product.node):
        return None
    operands: list[Value] = []
    for operand, is_flagged in zip(product.inputs, flags, strict=True):
        inner = integers(operand.inputs[1]) if operand.op == "Transpose" else None
        if is_flagged:
            operands.append(operand)
        elif inner and absorbable(operand, node):
            operands.append(new.op("Transpose", operand.inputs[0], new.constant(_swapped(inner))))
        else:
            return None
    return new.like(product.node, *reversed(operands), adj_x=False, adj_y=False)


@rule(*BATCHED)
def keep_last_axis(node: Node, new: Builder) -> Value | None:
    """matmul(x, transpose(y, [0, 2, 3, 1])) = matmul(x, transpose(y, [0, 2, 1, 3]), adj_y=true): rows stay whole"""
    for position, flag in enumerate(PRODUCT_FLAGS[node.op]):
        operand = node.inputs[position]
        order = integers(operand.inputs[1]) if operand.op == "Transpose" and absorbable(operand, node) else None
        if not order or len(order) < 3 or order[-2] != len(order) - 1 or not may_reorder(node):
            continue
        inputs = list(node.inputs)
        inputs[position] = new.op("Transpose", operand.inputs[0], new.constant(_swapped(order)))
        return new.like(node, *inputs, **{flag: not node.attrs[flag]})
    return None


def _swapped(order: list[int]) -> list[int]:
    return [*order[:-2], *order[:-3:-1]]


RULES = [
    store_weights_transposed,
    flatten_batch,
    transpose_smaller_operand,
    swap_for_transposed_product,
    keep_last_axis,
]

"""Einsum. Unlike NumPy's, TensorFlow's broadcasts only under an ellipsis, and lets the output repeat a label."""

import re
from functools import lru_cache

import numpy as np
from attrs import frozen

from ...errors import ShapeError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims
from ...tensors.dims import Dim, Shape
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common import axis_rules
from ..common.checks import known_count, numbers
from ..common.elementwise import stored, widened

ELLIPSIS = "."  # one character, so that it is a label like the others
_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"


@frozen
class Extents:
    """The size of each label, and the shape that the ellipsis stands for."""

    sizes: dict[str, Dim]
    batch: Shape | None

    def shape(self, term: str) -> Shape | None:
        head, ellipsis, tail = term.partition(ELLIPSIS)
        batch = self.batch if ellipsis else ()
        return None if batch is None else (*map(self.sizes.get, head), *batch, *map(self.sizes.get, tail))


@lru_cache(maxsize=256)
def _terms(equation: str) -> tuple[tuple[str, ...], str]:
    if not re.fullmatch(f"{_TERM}(?:,{_TERM})?->{_TERM}", equation):
        raise ShapeError(f"the equation {equation!r} is not of the form 'ab,bc->ac', with one or two operands")
    operands, _, output = equation.replace("...", ELLIPSIS).partition("->")
    if not set(output) <= {*operands, ELLIPSIS}:
        raise ShapeError(f"the output of {equation!r} has a label that no operand has")
    return tuple(operands.split(",")), output


def _extents(equation: str, shapes: list[Shape | None]) -> Extents:
    terms, output = _terms(equation)
    if len(terms) != len(shapes):
        raise ShapeError(f"the equation {equation!r} does not have {len(shapes)} operands")
    sizes: dict[str, Dim] = dict.fromkeys("".join(terms).replace(ELLIPSIS, ""))
    batch: Shape | None = ()
    for term, shape in zip(terms, shapes, strict=True):
        head, ellipsis, tail = term.partition(ELLIPSIS)
        if shape is None:
            batch = None if ellipsis else batch
            continue
        end = len(shape) - len(tail)
        if end < len(head) or (end > len(head) and not ellipsis):
            raise ShapeError(f"an operand of shape {dims.describe(shape)} does not fit the equation {equation!r}")
        batch = dims.broadcast(batch, shape[len(head) : end])
        for label, size in zip(head + tail, shape[: len(head)] + shape[end:], strict=True):
            sizes[label] = dims.merge(sizes[label], size)
    if batch and ELLIPSIS not in output:
        raise ShapeError(f"the output of {equation!r} needs an ellipsis for the dimensions that are broadcast")
    return Extents(sizes, batch)


def einsum_type(inputs: list[TensorType], *, equation: str) -> TensorType:
    return TensorType(inputs[0].dtype, _extents(equation, [x.shape for x in inputs]).shape(_terms(equation)[1]))


def einsum(inputs: list[Array], *, equation: str) -> Array:
    extents = _extents(equation, [x.shape for x in inputs])
    terms, output = _terms(equation)
    distinct = "".join(dict.fromkeys(output))
    # `optimize` hands a product of two operands to BLAS.
    values: Array = np.einsum(_spelled(",".join(terms), distinct), *map(widened, inputs), optimize=len(inputs) > 1)
    if distinct == output and len(inputs) > 1:
        return stored(values, inputs[0].dtype)
    result = np.zeros(numbers(extents.shape(output)), inputs[0].dtype)
    diagonal: Array = result if distinct == output else np.einsum(_spelled(output, distinct), result)
    diagonal[...] = values
    return result


def _spelled(operands: str, output: str) -> str:
    return f"{operands}->{output}".replace(ELLIPSIS, "...")


def einsum_flops(inputs: list[TensorType], *, equation: str) -> int:
    extents = _extents(equation, [x.shape for x in inputs])
    sums = not extents.sizes.keys() <= set(_terms(equation)[1])
    return (len(inputs) - 1 + sums) * known_count(extents.sizes.values()) * known_count(extents.batch)


def einsum_scratch(inputs: list[TensorType], *, equation: str, results: list[TensorType]) -> int:
    """TensorFlow copies each operand, and the result, whose axes are not in the order of a batched product."""
    terms, output = _terms(equation)
    labels = dict.fromkeys("".join(terms))
    batch = [label for label in labels if label == ELLIPSIS or all(label in term for term in (*terms, output))]
    summed = [label for label in labels if label not in output]
    free = [[label for label in labels if label in term and label not in (*batch, *summed)] for term in terms]
    size = 0 if list(output) == batch + [label for own in free for label in own] else results[0].nbytes or 0
    for x, term, own in zip(inputs, terms, free, strict=True):
        orders = batch + own + summed, batch + summed + own
        if all(list(term) != [label for label in order if label in term] for order in orders):
            size += x.nbytes or 0
    return size


OPS = [
    Op(
        "Einsum",
        Effects.NONE,
        infer=einsum_type,
        kernel=einsum,
        flops=einsum_flops,
        exactness=Exactness.SMALL_INTEGERS,
        axes=axis_rules.einsum,
        scratch=einsum_scratch,
    )
]

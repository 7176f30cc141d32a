import numpy as np

from regraft.graph.errors import Error
from regraft.graph.ops.array.slice import Masks, strided_slice_index

from .. import INDICES, NUMBERS
from .index_operands import faulty, faulty_shape, tensor


def slice_(draw):
    x, dtype = tensor(draw), draw.choice(INDICES)
    begin = [draw.choice([0, draw.integer(0, dim)]) for dim in x.shape]
    size = [draw.choice([-1, draw.integer(0, dim - start)]) for dim, start in zip(x.shape, begin, strict=True)]
    return {"input": x, "begin": faulty(draw, begin, dtype), "size": faulty(draw, size, dtype)}


def bounds(draw, rank):
    count, dtype = draw.integer(0, rank + draw.flag(0.3)), draw.choice(INDICES)

    def mask(chance):
        return sum(draw.flag(chance) << bit for bit in range(count + draw.flag(0.1)))

    return {
        "begin": np.array([draw.choice([0, 0, -1, draw.integer(-5, 5)]) for _ in range(count)], dtype),
        "end": np.array([draw.choice([np.iinfo(dtype).max, 4, draw.integer(-5, 5)]) for _ in range(count)], dtype),
        "strides": faulty(draw, [draw.choice([1, 1, 1, 1, 2, -1, -2]) for _ in range(count)], dtype),
        **dict(zip(Masks._fields, map(mask, (0.4, 0.4, 0.12, 0.15, 0.25)), strict=True)),
    }


def strided_slice(draw):
    x = tensor(draw)
    return {"input": x, **bounds(draw, x.ndim)}


def part_shape(x, spec):
    """The shape of the slice, to draw a value that fits it. TensorFlow refuses the call if this is wrong."""
    try:
        index = strided_slice_index(
            x.ndim, *(spec[key].tolist() for key in ("begin", "end", "strides")), Masks.of(spec)
        )
        return x[(*index, ...)].shape
    except (Error, IndexError):
        return ()


def strided_slice_grad(draw):
    x = tensor(draw, dtypes=NUMBERS)
    spec = bounds(draw, x.ndim)
    dy = draw.array(x.dtype, faulty_shape(draw, part_shape(x, spec)))
    return {"shape": np.array(x.shape, spec["begin"].dtype), **spec, "dy": dy}


def strided_slice_update(draw):
    x = tensor(draw)
    spec = bounds(draw, x.ndim)
    shape = part_shape(x, spec)
    shape = draw.broadcastable(shape) if draw.flag() else faulty_shape(draw, shape)
    return {"input": x, **spec, "value": draw.array(x.dtype, shape)}


CASES = {
    "Slice": slice_,
    "StridedSlice": strided_slice,
    "StridedSliceGrad": strided_slice_grad,
    "TensorStridedSliceUpdate": strided_slice_update,
}

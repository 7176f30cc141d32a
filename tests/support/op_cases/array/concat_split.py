import numpy as np

from .. import INDICES
from .index_operands import any_type, changed, faulty, faulty_shape, signed_axis, tensor


def joinable(draw):
    """Shapes that mostly differ along one axis alone, and that axis."""
    shape = draw.shape(0 if draw.flag(0.1) else 1, 3)
    axis = draw.integer(0, max(0, len(shape) - 1))
    shapes = [changed(shape, axis, draw.integer(0, 3)) if shape else () for _ in range(draw.integer(2, 4))]
    return [faulty_shape(draw, shape) for shape in shapes], signed_axis(draw, axis, len(shape))


def concat(name, axis_types):
    def case(draw):
        (shapes, axis), dtype = joinable(draw), any_type(draw)
        axis = faulty(draw, [axis] if draw.flag(0.1) else axis, draw.choice(axis_types))
        return {name: axis, "values": [draw.array(dtype, shape) for shape in shapes]}

    return case


def concat_offset(draw):
    (shapes, axis), dtype = joinable(draw), draw.choice(INDICES)
    return {"concat_dim": faulty(draw, axis, np.int32), "shape": [np.array(shape, dtype) for shape in shapes]}


def pack(draw):
    shape, dtype = draw.shape(0, 3), any_type(draw)
    values = [draw.array(dtype, faulty_shape(draw, shape)) for _ in range(draw.integer(1, 3))]
    return {"values": values, "axis": faulty(draw, draw.integer(-len(shape) - 1, len(shape))).item()}


def unpack(draw):
    x = tensor(draw, 1)
    axis = draw.integer(-x.ndim, x.ndim - 1)
    return {"value": x, "num": max(1, x.shape[axis] + draw.flag(0.1)), "axis": faulty(draw, axis).item()}


def split(draw):
    shape, count = draw.shape(1, 3), draw.integer(1, 3)
    axis = draw.integer(0, len(shape) - 1)
    x = draw.array(any_type(draw), faulty_shape(draw, changed(shape, axis, shape[axis] * count)))
    return {"axis": faulty(draw, signed_axis(draw, axis, x.ndim), np.int32), "value": x, "num_split": count}


def split_v(draw):
    shape, sizes = draw.shape(1, 3), [draw.integer(0, 3) for _ in range(draw.integer(1, 3))]
    axis = draw.integer(0, len(shape) - 1)
    x = draw.array(any_type(draw), changed(shape, axis, sum(sizes)))
    return {
        "value": x,
        "size_splits": faulty(draw, [-1 if draw.flag(0.2) else size for size in sizes]),
        "axis": faulty(draw, signed_axis(draw, axis, x.ndim), np.int32),
        "num_split": len(sizes),
    }


CASES = {
    "Concat": concat("concat_dim", [np.int32]),
    "ConcatV2": concat("axis", INDICES),
    "ConcatOffset": concat_offset,
    "Pack": pack,
    "Unpack": unpack,
    "Split": split,
    "SplitV": split_v,
}

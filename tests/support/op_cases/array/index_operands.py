"""Draws that the cases of the array ops share."""

import numpy as np

from .. import ANY, INDICES


def any_type(draw, dtypes=ANY):
    """Often an index type, since the shape rules follow the elements of those."""
    return draw.choice(INDICES) if draw.flag(0.35) else draw.choice(dtypes)


def tensor(draw, min_rank=0, max_rank=4, dtypes=ANY):
    return draw.array(any_type(draw, dtypes), draw.shape(min_rank, max_rank))


def faulty(draw, values, dtype=None, chance=0.12):
    """The integers as an array. Now and then one of them is off, which often makes the call invalid."""
    array = np.array(values, dtype or draw.choice(INDICES))
    if array.size and draw.flag(chance):
        array.flat[draw.integer(0, array.size - 1)] += draw.choice([-5, -2, -1, 1, 2, 5])
    return array


def signed_axis(draw, axis, rank):
    return int(axis) - rank * draw.flag()


def changed(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def faulty_shape(draw, shape):
    return tuple(np.abs(faulty(draw, shape, chance=0.06)).tolist())

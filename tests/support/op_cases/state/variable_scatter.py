import numpy as np

from .. import INDICES
from .variables import NUMBER_TYPES, new_variable, read


def rows(draw, count, shape):
    """Now and then one too many."""
    return draw.rng.integers(0, count + draw.flag(0.15), shape).astype(draw.choice(INDICES))


def positions(draw, shape):
    depth, batch = draw.integer(1, len(shape)), draw.shape(1, 2, empty=False)
    indices = np.stack([rows(draw, size, batch) for size in shape[:depth]], axis=-1)
    return indices, batch + shape[depth:]


def gather(program, draw):
    value = draw.array(draw.choice([*NUMBER_TYPES, object]), draw.shape(1, empty=False))
    batch_dims = draw.integer(0, value.ndim - 1)
    shape = value.shape[:batch_dims] + draw.shape(0, 2, empty=False)
    # With batches, TensorFlow lets an index that is too large run on into the next batch.
    indices = rows(draw, value.shape[batch_dims], shape) % (value.shape[batch_dims] + (batch_dims == 0))
    variable = new_variable(program, True, value)
    program.call("ResourceGather", variable, indices, dtype=value.dtype, batch_dims=batch_dims)
    program.call("ResourceGatherNd", variable, positions(draw, value.shape)[0], dtype=value.dtype)


def scatter(op):
    def scenario(program, draw):
        value = draw.array(draw.choice(NUMBER_TYPES), draw.shape(1, 3, empty=False))
        variable = new_variable(program, op.startswith("Resource"), value)
        read(program, variable, value.dtype)
        if "Nd" in op:
            indices, shape = positions(draw, value.shape)
        else:
            indices = rows(draw, len(value), draw.shape(0, 2))
            shape = () if draw.flag(0.2) else indices.shape + value.shape[1:]
        updates = draw.array(value.dtype, shape)
        program.call(op, variable, indices, np.where(updates == 0, 1, updates))
        read(program, variable, value.dtype)

    return scenario


def assign_slice(op):
    def scenario(program, draw):
        value = draw.array(np.float32, (4, 3, 5))
        variable = new_variable(program, op.startswith("Resource"), value)
        row, step = draw.integer(-4, 3), draw.choice([1, 2, -1])
        update = draw.array(np.float32, draw.broadcastable(value[row, ..., ::step].shape))
        masks = {"shrink_axis_mask": 1, "ellipsis_mask": 2, "begin_mask": 4, "end_mask": 4}
        program.call(op, variable, [row, 0, 0], [row + 1, 0, 0], [1, 1, step], update, **masks)
        read(program, variable, value.dtype)

    return scenario


SCATTERS = [f"Scatter{form}{how}" for form in ("", "Nd") for how in ("Update", "Add", "Sub", "Min", "Max")]
SCENARIOS = {
    **dict.fromkeys(["ResourceGather", "ResourceGatherNd"], gather),
    **{form + op: scatter(form + op) for op in [*SCATTERS, "ScatterMul", "ScatterDiv"] for form in ("", "Resource")},
    **{op: assign_slice(op) for op in ("StridedSliceAssign", "ResourceStridedSliceAssign")},
}

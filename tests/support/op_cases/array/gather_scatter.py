import numpy as np

from .. import ANY, NUMBERS, REALS
from .index_operands import any_type, faulty, faulty_shape, signed_axis, tensor


def below(draw, limit, shape, dtype=None):
    return faulty(draw, draw.rng.integers(0, max(1, limit), shape), dtype)


def gather(draw):
    params = tensor(draw, 1, 3)
    return {"params": params, "indices": below(draw, len(params), draw.shape(0, 2))}


def gather_v2(draw):
    params = tensor(draw, 1)
    axis = draw.integer(0, params.ndim - 1)
    batch = draw.integer(0, axis)
    indices = below(draw, params.shape[axis], faulty_shape(draw, params.shape[:batch] + draw.shape(0, 2)))
    return {
        "params": params,
        "indices": indices,
        "axis": faulty(draw, signed_axis(draw, axis, params.ndim)),
        "batch_dims": batch - indices.ndim * draw.flag(0.2),
    }


def positions(draw, shape, min_rank):
    outer, depth = draw.shape(0 if draw.flag(0.1) else min_rank, 2), draw.integer(not draw.flag(0.1), len(shape))
    indices = draw.rng.integers(0, np.maximum(1, np.array(shape[:depth], int)), (*outer, depth))
    policy = draw.choice(["", "", "ERROR", "IGNORE"])
    return {"indices": faulty(draw, indices, chance=0.2), "bad_indices_policy": policy}, outer + shape[depth:]


def gather_nd(draw):
    params = tensor(draw, 1, 3)
    return {"params": params, **positions(draw, params.shape, 0)[0]}


def tensor_scatter(dtypes):
    def case(draw):
        x = tensor(draw, 1, 3, dtypes)
        arguments, shape = positions(draw, x.shape, 1)
        return {"tensor": x, "updates": draw.array(x.dtype, faulty_shape(draw, shape)), **arguments}

    return case


def scatter_nd(draw):
    arguments = tensor_scatter([*NUMBERS, np.bool_])(draw)
    shape = np.array(arguments.pop("tensor").shape, arguments["indices"].dtype)
    return {**arguments, "shape": shape}


def dynamic_partition(draw):
    data, count = tensor(draw), draw.integer(1, 3)
    partitions = below(draw, count, faulty_shape(draw, data.shape[: draw.integer(0, data.ndim)]), np.int32)
    return {"data": data, "partitions": partitions, "num_partitions": count}


def dynamic_stitch(repeats):
    def case(draw):
        """Every row is written, since TensorFlow leaves the others undefined."""
        shapes = [draw.shape(0, 2) for _ in range(draw.integer(1, 3))]
        sizes = [int(np.prod(shape)) for shape in shapes]
        flat = draw.rng.permutation(sum(sizes)) % (draw.integer(1, 9) if repeats else max(1, sum(sizes)))
        if flat.size and draw.flag(0.1):
            flat[0] = -1
        parts = np.split(flat.astype(np.int32), np.cumsum(sizes)[:-1])
        row, dtype = draw.shape(0, 2), any_type(draw)
        return {
            "indices": [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)],
            "data": [draw.array(dtype, faulty_shape(draw, shape + row)) for shape in shapes],
        }

    return case


CASES = {
    "Gather": gather,
    "GatherV2": gather_v2,
    "GatherNd": gather_nd,
    "ScatterNd": scatter_nd,
    "TensorScatterUpdate": tensor_scatter(ANY),
    "TensorScatterAdd": tensor_scatter(NUMBERS),
    "TensorScatterSub": tensor_scatter(NUMBERS),
    "TensorScatterMin": tensor_scatter(REALS),
    "TensorScatterMax": tensor_scatter(REALS),
    "DynamicPartition": dynamic_partition,
    "DynamicStitch": dynamic_stitch(repeats=True),
    "ParallelDynamicStitch": dynamic_stitch(repeats=False),
}

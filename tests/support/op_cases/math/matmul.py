import numpy as np

from .. import COMPLEX, FLOATS

MULTIPLIED = [*FLOATS, *COMPLEX, np.int32, np.int64]


def operands(draw, batches, flags, dtypes=None):
    dtypes = dtypes or [draw.choice(MULTIPLIED)] * 2
    rows, inner, columns = draw.shape(3, 3)
    matrices = [(rows, inner), (inner + draw.flag(0.06), columns)]
    flips = [draw.flag(), draw.flag()]
    shapes = [
        batch + (matrix[::-1] if flip else matrix) for batch, matrix, flip in zip(batches, matrices, flips, strict=True)
    ]
    return *map(draw.array, dtypes, shapes), dict(zip(flags, flips, strict=True))


def matmul(draw):
    a, b, attrs = operands(draw, [(), ()], ["transpose_a", "transpose_b"])
    return {"a": a.ravel() if draw.flag(0.05) else a, "b": b, **attrs}


def batch_matmul(broadcasts, dtypes=None):
    def case(draw):
        batch = draw.shape(0, 3)
        batches = [draw.broadcastable(batch) if broadcasts or draw.flag(0.1) else batch for _ in range(2)]
        x, y, attrs = operands(draw, batches, ["adj_x", "adj_y"], dtypes)
        return {"x": x, "y": y, **attrs}

    return case


def mixed_batch_matmul(draw):
    if draw.flag():
        arguments = batch_matmul(True)(draw)
        return {**arguments, "Tout": arguments["x"].dtype}
    narrow = [draw.choice([np.int8, np.uint8]) for _ in range(2)]
    return {**batch_matmul(True, narrow)(draw), "Tout": np.dtype(np.int32)}


def hinted_matmul(draw):
    a, b, attrs = operands(draw, [(), ()], ["transpose_a", "transpose_b"], [np.float32, np.float32])
    return {"a": a, "b": b, **attrs, "a_is_sparse": draw.flag(), "b_is_sparse": draw.flag()}


CASES = {
    "MatMul": matmul,
    "BatchMatMul": batch_matmul(False),
    "BatchMatMulV2": batch_matmul(True),
    "BatchMatMulV3": mixed_batch_matmul,
    "SparseMatMul": hinted_matmul,
}

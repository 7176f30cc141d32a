import numpy as np
import tensorflow as tf

from regraft.graph.tensors import dtypes

from .. import ANY
from ..sparse.sparse_tensor import sparse

KINDS = [np.float32, np.int64, object]


def parse_tensor(draw):
    draw.shape_depends_on_data = True
    x = draw.array(draw.choice(KINDS))
    listed = tf.make_tensor_proto(x.flat[0] if x.size and draw.flag() else x, x.dtype, x.shape).SerializeToString()
    data = draw.choice([listed, listed, tf.io.serialize_tensor(tf.constant(x, x.dtype)).numpy(), b"\xff"])
    return {"serialized": np.array(data, object), "out_type": x.dtype if draw.flag(0.9) else np.dtype(np.int8)}


def one_sparse(draw):
    parts = sparse(draw, draw.choice(KINDS), draw.shape(1, 3))
    return dict(zip(["sparse_indices", "sparse_values", "sparse_shape"], parts, strict=True))


def triples(name):
    def case(draw):
        draw.shape_depends_on_data = True
        dtype, rank, batch = np.dtype(draw.choice(KINDS)), draw.integer(1, 2), draw.choice([(), (1,), (3,), (2, 2)])
        tensors = [sparse(draw, dtype, draw.shape(rank, rank + draw.flag(0.05))) for _ in np.ndindex(batch)]
        cells = [tf.io.serialize_tensor(tf.constant(x, x.dtype)).numpy() for parts in tensors for x in parts]
        return {name: np.array(cells, object).reshape(*batch, 3), "dtype": dtype}

    return case


def through_variants(op):
    def scenario(program, draw):
        dtype = draw.choice(KINDS)
        packed = program.call(op, *sparse(draw, dtype, draw.shape(2, 3)), out_type=dtypes.VARIANT)
        program.call("DeserializeSparse", packed, dtype=dtype)

    return scenario


CASES = {
    "SerializeTensor": lambda draw: {"tensor": draw.array(draw.choice(ANY))},
    "ParseTensor": parse_tensor,
    **dict.fromkeys(["SerializeSparse", "SerializeManySparse"], one_sparse),
    **dict.fromkeys(["DeserializeSparse", "DeserializeManySparse"], triples("serialized_sparse")),
}
SCENARIOS = {op: through_variants(op) for op in ("SerializeSparse", "SerializeManySparse")}

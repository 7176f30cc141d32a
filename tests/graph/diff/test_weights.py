import math

import numpy as np
import pytest

from regraft.graph.diff.weights import BLOCK_BYTES, Gap, even_blocks, gap
from regraft.graph.proto import wire
from regraft.graph.tensors import dtypes
from regraft.graph.tensors.tensor import ArrayTensor, EncodedTensor


@pytest.mark.parametrize(
    ("old", "new", "dtype", "expected"),
    [
        ([1, math.nan, math.inf], [1, -math.nan, math.inf], "f4", None),
        ([1, math.nan, math.inf], [3, math.nan, math.inf], "f2", Gap(2)),
        ([1.0], [math.nan], "f4", Gap(math.inf)),
        ([0.0], [-0.0], "f4", Gap(0)),
        ([2**62], [2**62 + 1], "i8", Gap(1)),
        ([-(2**63)], [2**63 - 1], "i8", Gap(2.0**64)),
        ([0], [255], "u1", Gap(255)),
        ([True], [False], "?", Gap(1)),
        ([0], [3 + 4j], "c8", Gap(5)),
        ([(-128,)], [(127,)], dtypes.QINT8, Gap(255)),
        ([b"a", b""], [b"a", b""], object, None),
        ([b"a"], [b"a\0"], object, Gap(None)),
        ([1, 2], [[1, 2]], "i4", Gap(None)),
        ([], [], "f4", None),
    ],
)
def test_gap(old, new, dtype, expected):
    assert gap(ArrayTensor(np.array(old, dtype)), ArrayTensor(np.array(new, dtype))) == expected


def test_a_difference_in_a_late_block_is_found_however_the_tensors_are_stored():
    dense = np.ones(BLOCK_BYTES // 2 + 3, np.float32)
    compact = ArrayTensor(np.broadcast_to(np.float32(1), dense.shape))
    assert gap(compact, EncodedTensor(wire.join(ArrayTensor(dense).encoded()))) is None
    dense[-1] = 1.5
    assert gap(compact, EncodedTensor(wire.join(ArrayTensor(dense).encoded()))) == Gap(0.5)


def test_huge_fills_are_not_spelled_out():
    one, three = (ArrayTensor(np.broadcast_to(np.float32(value), (2**20, 2**20))) for value in (1, 3))
    assert gap(one, three) == Gap(2)


def test_uneven_chunks_are_cut_evenly():
    data = np.random.default_rng(0).bytes(2 * BLOCK_BYTES + 5)
    blocks = list(even_blocks([data[:7], data[7:-9], data[-9:]]))
    assert [len(block) for block in blocks] == [BLOCK_BYTES, BLOCK_BYTES, 5]
    assert b"".join(blocks) == data

import numpy as np
import pytest

from regraft.graph.tensors.tensor import ArrayTensor
from regraft.passes.fold_weights import weights

SHAPE = (3, 2, 5, 4)


class InPieces(ArrayTensor):
    def chunks(self):
        data = self.array().tobytes()
        return (data[start : start + 51] for start in range(0, len(data), 51))


@pytest.mark.parametrize("shapes", [[()], [(1, 1, 1, 4)], [(4,), (1, 1, 5, 1)], [(1, 2, 1, 1)], [(3, 1, 1, 1), (4,)]])
def test_weights_that_are_scaled_in_parts_have_the_same_bytes(shapes, monkeypatch):
    monkeypatch.setattr(weights, "STREAMED_BYTES", 0)
    random = np.random.default_rng(0)
    expected = values = random.normal(size=SHAPE).astype(np.float32)
    factors = {shape: random.normal(size=shape) for shape in shapes}
    for factor in factors.values():
        expected = expected * factor.astype(np.float32)
    chunks = list(weights.ScaledWeights(InPieces(values), factors).chunks())
    assert b"".join(chunks) == expected.tobytes()
    assert (len(chunks) == 1) == ((3, 1, 1, 1) in shapes)

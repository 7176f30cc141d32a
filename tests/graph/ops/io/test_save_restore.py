"""The restore kernels give what TensorFlow's do, from the model's checkpoint rather than from a path."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.graph.ops import builtin_registry
from regraft.graph.tensors import dtypes
from regraft.graph.tensors.tensor import ArrayTensor

STORED = np.arange(24, dtype=np.float32).reshape(4, 6)
PARTS = ["", "4 6 1,2:-", "4 6 -:3,2", "4 6 3,2:-", "4 5 -:-", "4 6 -", "x"]
CALLS = [
    *(("RestoreV2", [["w"], [part]], {"dtypes": [np.float32]}) for part in PARTS),
    *(("RestoreSlice", ["w", part], {"dt": np.float32}) for part in PARTS),
    *(("Restore", ["w"], {"dt": dtype}) for dtype in (np.float32, np.int32)),
]


class State:
    def read_checkpoint(self, key):
        return {"w": ArrayTensor(STORED)}[key]


@pytest.mark.parametrize(("op", "inputs", "attrs"), CALLS)
def test_restores_agree_with_tensorflow(tmp_path, op, inputs, attrs):
    file, row = str(tmp_path / "model"), builtin_registry()[op]
    tf.raw_ops.Save(filename=file, tensor_names=["w"], data=[STORED])
    named = dict(zip((argument.name for argument in row.op_def.inputs), [file, *inputs], strict=True))
    ours = [dtypes.as_array(value) for value in ["elsewhere", *inputs]]
    try:
        want = tf.nest.flatten(getattr(tf.raw_ops, op)(**named, **attrs))
    except tf.errors.OpError:
        with pytest.raises(regraft.Error):
            row.compute(ours, row.attrs(attrs), state=State())
    else:
        np.testing.assert_array_equal(row.compute(ours, row.attrs(attrs), state=State()), want, strict=True)

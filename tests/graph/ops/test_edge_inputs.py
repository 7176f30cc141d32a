"""Inputs to the string, sparse and other special ops that random calls seldom hit."""

import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.errors import Error
from regraft.graph.ops import builtin_registry
from regraft.graph.tensors import dtypes

f32, i32 = np.float32, np.int32


def sparse(indices, shape, dtype=np.int64):
    return [np.array(indices, np.int64), np.arange(1, len(indices) + 1).astype(dtype), np.array(shape, np.int64)]


def detections(boxes, scores):
    return [f32(boxes).reshape(1, -1, 1, 4), f32(scores).reshape(1, -1, 1), i32(5), i32(5), f32(0.5), f32(-9)]


SORTED, UNSORTED, REPEATED = (sparse(at, [2, 2]) for at in ([[0, 0], [1, 1]], [[1, 1], [0, 0]], [[0, 1], [0, 1]]))
BOX, OTHER_BOX = [0, 0, 0.5, 0.5], [0.6, 0.6, 1, 1]
LSTM = [f32(np.ones(shape)) for shape in ((1, 1), (1, 1), (1, 1), (2, 4), (1, 1), (1,), (1,), (4,))]
HALFWAY = [b"1.00000005960464477539062500001", b"16777217.0000000001", b"-16777218.9999999999", b"16777217", b"0.1"]
BROKEN_TEXT = ["aé\U0001f600".encode(), b"\xed\xa0\x80", b"a\xe6\x97", b"\xc0\xaf", b"\xf4\x90\x80\x80", b""]

AGREED = [
    ("RegexFullMatch", [[b"a" * 200], b"(a+)+b"], {}),  # a matcher that backtracks would never finish
    *(("RegexReplace", [BROKEN_TEXT, pattern, b"-"], {}) for pattern in (b"", rb"\B", b"(a*)*", rb"\p{Latin}")),
    ("StringToNumber", [[*HALFWAY, b"3.4028235677973366e38", b"1e-999", b"1e999"]], {"out_type": f32}),
    ("DecodeRaw", [[bytes(range(64, 80))]], {"out_type": np.complex64, "little_endian": False}),
    ("StringFormat", [[f32([-np.nan, np.nan])]], {}),
    ("SparseDenseCwiseDiv", [np.int64([[0], [1]]), np.int64([2**62 + 3, -7]), np.int64([2]), np.int64([1, 2])], {}),
    ("SparseReshape", [np.int64([[0, 9]]), np.int64([2, 3]), np.int64([-1, 3])], {}),
    ("SparseReorder", [np.int64([[3], [1], [3]]), np.int64([7, 8, 7]), np.int64([4])], {}),
    *(
        ("MaxPoolWithArgmax", [f32([[[[4, 1, 2, 3]]]])], {"ksize": window, "strides": [1, 1, 1, 2], "padding": "VALID"})
        for window in ([1, 1, 1, 2], [1, 1, 1, 1])
    ),
    ("SparseReorder", REPEATED, {}),
    ("SetSize", REPEATED, {"validate_indices": False}),
    ("CombinedNonMaxSuppression", detections([BOX, OTHER_BOX], [1, -2]), {}),
    (
        "RaggedTensorToTensor",
        [np.int64([2, 1]), f32([7]), f32(0), [np.int64(3), np.int64([1])]],
        {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]},
    ),
]
REFUSED_BY_BOTH = [
    ("StringToHashBucketFast", [[b"a"]], {"num_buckets": -2}),
    ("UnicodeDecode", [[b"a"]], {"input_encoding": "UTF-8", "replacement_char": -1}),
    ("DecodeCSV", [[b"a,b"], [dtypes.as_array([b""])] * 2], {"select_cols": [1, 0]}),
    ("SetSize", REPEATED, {}),
    ("DenseToSparseSetOperation", [np.int64([[1], [2]]), *UNSORTED], {"set_operation": "union"}),
    ("SparseSplit", [np.int64(0), *sparse([[-1]], [2])], {"num_split": 2}),
    ("SparseDenseCwiseDiv", [*sparse([[0]], [2], f32), f32([0, 1])], {}),
    ("ComputeAccidentalHits", [np.int64([[1, 2]]), np.int64([1])], {"num_true": 1}),
    ("LSTMBlockCell", LSTM, {}),
    ("CTCLoss", [f32(np.ones((4, 1, 3))), np.int64([[0, 1], [0, 0]]), i32([0, 1]), i32([4])], {}),
    ("RaggedTensorToVariant", [[np.int64([0, 3])], f32([1])], {"batched_input": True}),
    ("TensorListScatter", [f32([[1, 2]]), i32([0]), i32([3])], {}),
    (
        "RaggedTensorToTensor",
        [np.int64(-1), f32([1, 2]), f32(0), [np.int64(2), np.int64([1, 0])]],
        {"row_partition_types": ["FIRST_DIM_SIZE", "VALUE_ROWIDS"]},
    ),
]
# TensorFlow gives something for these, which follows from no rule or differs between its builds.
ARBITRARY = [
    ("StringUpper", [["\u0264".encode()]], {"encoding": "utf-8"}),
    ("StringLower", [["\U000e0080".encode()]], {"encoding": "utf-8"}),
    ("SparseAdd", [*SORTED, *UNSORTED, np.int64(0)], {}),
    ("SparseAdd", [*REPEATED, *SORTED, np.int64(0)], {}),
    ("SparseReshape", [np.int64([[-1, 1]]), np.int64([2, 3]), np.int64([3, 2])], {}),
    ("SparseReduceMax", [SORTED[0], f32([1, np.nan]), SORTED[2], i32([0, 1])], {}),
    ("SparseCrossV2", [*([part] for part in UNSORTED), [], b"x"], {}),
    ("EditDistance", [*UNSORTED, *SORTED], {}),
    ("CTCGreedyDecoder", [f32([[[1, np.nan, 2]]]), i32([1])], {}),
    ("NonMaxSuppressionV2", [f32([BOX, [np.nan] * 4]), f32([2, 1]), i32(2), f32(0.5)], {}),
    ("CombinedNonMaxSuppression", detections([BOX, BOX, OTHER_BOX], [1, 0, -2]), {}),
    ("QuantizeV2", [f32([1]), f32(-np.inf), f32(1)], {"T": tf.quint8}),
]


def ours(op, inputs, attrs):
    row, arrays = builtin_registry()[op], []
    attrs = {name: dtypes.QUINT8 if value is tf.quint8 else value for name, value in attrs.items()}
    for argument, value in zip(row.op_def.inputs, inputs, strict=True):
        items = [dtypes.as_array(item) for item in (value if argument.is_list else [value])]
        if argument.is_list:
            count = len(items) if argument.number_attr else [item.dtype for item in items]
            attrs[argument.number_attr or argument.type_list_attr] = count
        arrays += items
    return row.compute(arrays, row.attrs(row.op_def.implied_attrs([x.dtype for x in arrays], attrs) | attrs))


def theirs(op, inputs, attrs):
    names = [argument.name for argument in builtin_registry()[op].op_def.inputs]
    return tf.nest.flatten(getattr(tf.raw_ops, op)(**dict(zip(names, inputs, strict=True)), **attrs))


@pytest.mark.parametrize(("op", "inputs", "attrs"), AGREED)
def test_the_result_is_tensorflows_exactly(op, inputs, attrs):
    for got, want in zip(ours(op, inputs, attrs), theirs(op, inputs, attrs), strict=True):
        np.testing.assert_array_equal(got, dtypes.as_array(want.numpy()), strict=True)


@pytest.mark.parametrize(("op", "inputs", "attrs"), REFUSED_BY_BOTH)
def test_what_tensorflow_refuses_is_refused(op, inputs, attrs):
    with pytest.raises(tf.errors.InvalidArgumentError):
        theirs(op, inputs, attrs)
    with pytest.raises(Error):
        ours(op, inputs, attrs)


@pytest.mark.parametrize(("op", "inputs", "attrs"), ARBITRARY)
def test_an_arbitrary_result_is_refused(op, inputs, attrs):
    assert theirs(op, inputs, attrs)
    with pytest.raises(Error):
        ours(op, inputs, attrs)

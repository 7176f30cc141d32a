"""Ops whose results mean what TensorFlow's do without being the same, and ops that the optimizer must leave alone."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.analysis import rounding_shows, zero_sign_shows
from regraft.graph.errors import KernelError
from regraft.graph.ops import builtin_registry
from regraft.graph.tensors import dims, dtypes
from regraft.graph.tensors.tensor_type import TensorType
from support.graphs import parse
from support.op_cases import Draw


def computed(name, inputs, **attrs):
    op = builtin_registry()[name]
    attrs = op.attrs(op.op_def.implied_attrs([x.dtype for x in inputs], attrs) | attrs)
    outputs = op.compute(inputs, attrs)
    for found, output in zip(op.output_types(list(map(TensorType.of_array, inputs)), attrs), outputs, strict=True):
        assert found.dtype == output.dtype and dims.compatible(found.shape, output.shape)
    return outputs


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("shape", [(3, 3), (2, 4, 2), (1, 3), (0, 2, 2)])
@pytest.mark.parametrize("full", [False, True])
def test_svd_is_tensorflows_up_to_the_phase_of_each_vector(dtype, shape, full):
    x = Draw(0).array(dtype, shape)
    values, u, v = got = computed("Svd", [x], full_matrices=full)
    want = [part.numpy() for part in tf.raw_ops.Svd(input=x, full_matrices=full)]
    assert [(part.dtype, part.shape) for part in got] == [(part.dtype, part.shape) for part in want]
    rank = values.shape[-1]
    np.testing.assert_allclose(values, want[0], atol=1e-5)
    np.testing.assert_allclose(computed("Svd", [x], compute_uv=False)[0], want[0], atol=1e-5)
    np.testing.assert_allclose(np.abs(u[..., :rank]), np.abs(want[1][..., :rank]), atol=1e-4)
    np.testing.assert_allclose(u[..., :rank] * values[..., None, :] @ v[..., :rank].mT.conj(), x, atol=1e-5)


def test_a_nan_spoils_one_svd_of_a_stack():
    values, _, _ = computed("Svd", [np.float32([[[np.nan, 1]], [[3, 4]]])])
    np.testing.assert_allclose(values, [[np.nan], [5]])


def test_an_example_in_json_becomes_tensorflows_message():
    features = '"a": {"int64_list": {"value": [1, "-2"]}}, "f": {"floatList": {"value": [0.5]}}'
    features += ', "b": {"bytesList": {"value": ["YWI="]}}'
    texts = dtypes.as_array([b"{}", b'{"features": {"feature": {%b}}}' % features.encode()])
    [got], want = computed("DecodeJSONExample", [texts]), tf.io.decode_json_example(texts).numpy()
    assert list(map(tf.train.Example.FromString, got)) == list(map(tf.train.Example.FromString, want))
    with pytest.raises(KernelError, match="not an Example"):
        computed("DecodeJSONExample", [dtypes.as_array([b'{"features": 3'])])


def test_parallel_concat_agrees_with_tensorflow():
    rows = [Draw(seed).array(np.float32, (1, 2)) for seed in range(3)]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        want = session.run(tf.raw_ops.ParallelConcat(values=rows, shape=(3, 2)))
    np.testing.assert_array_equal(computed("ParallelConcat", rows, N=3, shape=(3, 2))[0], want, strict=True)
    with pytest.raises(KernelError):
        computed("ParallelConcat", rows, N=3, shape=(4, 2))


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_a_glimpse_is_noise_only_outside_the_image(noise):
    inputs = [np.arange(10, 19, dtype=np.float32).reshape(1, 3, 3, 1), np.int32([4, 4]), np.float32([[1, 1]])]
    attrs = {"centered": False, "normalized": False, "uniform_noise": False, "noise": noise}
    [got] = computed("ExtractGlimpseV2", inputs, **attrs)
    want = tf.raw_ops.ExtractGlimpseV2(input=inputs[0], size=inputs[1], offsets=inputs[2], **attrs).numpy()
    np.testing.assert_array_equal(got[:, :2, :2], want[:, :2, :2])
    assert got.min() >= 10 and got.max() <= 18 and len(np.unique(got[:, 2:])) > 2


@pytest.mark.parametrize(("name", "value"), [("StatelessRandomPoisson", np.nan), ("StatelessRandomGammaV2", np.nan)])
def test_a_draw_that_would_never_end_is_refused(name, value):
    with pytest.raises(KernelError, match="NaN"):
        computed(name, [np.int32([2]), np.int32([1, 2]), np.array(value)], dtype=np.dtype(float))


def test_a_few_bytes_cannot_ask_for_a_huge_tensor():
    proto = tf.make_tensor_proto(1.0, shape=[1])
    proto.tensor_shape.dim[0].size = 1 << 40
    with pytest.raises(KernelError, match="too large"):
        computed("ParseTensor", [dtypes.as_array(proto.SerializeToString())], out_type=dtypes.FLOAT32)


MATRIX = "[[1.0,2.0],[3.0,5.0]]"


@pytest.mark.parametrize(
    ("call", "stays"),
    [
        *((f"{op}({MATRIX})", True) for op in ("Svd", "Qr", "Lu")),
        (f"BandedTriangularSolve({MATRIX}, {MATRIX})", True),
        ("StatelessRandomGammaV2([2], [1,2], 2.5)", True),
        (f"SerializeTensor({MATRIX})", True),
        (f"InplaceAdd({MATRIX}, [0], [[1.0,1.0]])", True),
        ('UnicodeTranscode("a", input_encoding="shift_jis", output_encoding="UTF-8")', True),
        ('UnicodeTranscode("a", input_encoding="UTF-8", output_encoding="UTF-8")', False),
        ("DataFormatDimMap([1,3])", False),
    ],
)
def test_only_what_is_exact_is_folded(call, stays):
    module = parse(f"a = {call}\ny = Identity(a)\nreturn y")
    assert bool(regraft.optimize(module, ["y"]).module.graph.find(call.partition("(")[0])) == stays


@pytest.mark.parametrize(
    ("call", "rounding", "zero_sign"),
    [
        ("Svd(a)", True, True),
        ("SerializeTensor(a)", True, True),
        ("RandomGamma([2], a)", True, False),
        ("TensorMapInsert(m, a, 1.0)", True, True),
        ("TensorMapInsert(m, 1, a)", False, False),
        ("DrawBoundingBoxes(x, a)", True, False),
        ("DrawBoundingBoxes(a, x)", False, False),
        ("ExtractGlimpse(x, [2,2], a)", True, False),
    ],
)
def test_a_last_bit_shows_through_the_ops_that_jump(call, rounding, zero_sign):
    module = parse(f"x = Placeholder(dtype=f32)\na = Neg(x)\nm = EmptyTensorMap()\ny = {call}\nreturn y")
    value = module.graph["a"].outputs[0]
    assert (rounding_shows(value), zero_sign_shows(value)) == (rounding, zero_sign)


def test_a_kernel_makes_the_optimizer_no_bolder_with_datasets_or_writes_in_place():
    words = ("Dataset", "Iterator", "Inplace", "ParallelConcat", "Anonymous")
    ops = [op for name, op in builtin_registry().modelled.items() if any(word in name for word in words)]
    assert {(op.effects, op.aliases) for op in ops} == {(regraft.Effects.UNKNOWN, None)}

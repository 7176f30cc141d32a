import contextlib

import pytest
import tensorflow as tf

import regraft
from regraft.passes.targets.element_shapes import declare_element_shape
from regraft.testing import assert_rewrites, parse
from support.clients import built, old_control_flow, prepared, run_tflite, sample
from support.graphs import assert_close, run_tensorflow

X = sample((5, 2, 3))


def recurrent(x):
    """Two layers that read a sequence and write one, with no word of the elements' shape."""
    for _ in range(2):
        steps = tf.shape(x)[0]
        inputs = tf.TensorArray(tf.float32, steps, infer_shape=False).unstack(x)

        def step(time, state, outputs, inputs=inputs):
            state = tf.tanh(tf.ensure_shape(inputs.read(time), [None, 3]) + state @ sample((3, 3)))
            return time + 1, state, outputs.write(time, state)

        start = (0, tf.zeros([tf.shape(x)[1], 3]), tf.TensorArray(tf.float32, steps, infer_shape=False))
        x = tf.while_loop(lambda time, *_, steps=steps: time < steps, step, start)[2].stack()
    return x


def assert_tflite_agrees(module, runtime, folder):
    want = run_tensorflow(module, ["y"], {"x": X})
    path, refused = prepared(module, runtime, folder, feeds={"x": X.shape})
    assert not refused
    assert_close(run_tensorflow(regraft.load(path), ["y"], {"x": X}), want)
    assert_close([run_tflite(path, {"x": X}, "y")], want, 1e-4)


@pytest.mark.parametrize("style", [contextlib.nullcontext, old_control_flow])
def test_a_recurrent_model_converts(style, tmp_path):
    with style():
        module = built(recurrent, [5, None, 3])
    assert_tflite_agrees(module, "tflite", tmp_path)


def test_a_list_of_unknown_batch_is_listed(tmp_path):
    _, refused = prepared(built(recurrent, [5, None, 3]), "tflite", tmp_path)
    assert [reason.partition(" (")[0] for reason in refused] == ["TensorListReserve without a static element shape"]


def test_gelu_still_converts_after_the_default_passes(tmp_path):
    assert_tflite_agrees(built(lambda x: tf.nn.gelu(x @ sample((3, 3))) @ sample((3, 3)), X.shape), None, tmp_path)


def test_ops_that_tflite_lacks_are_rewritten(tmp_path):
    def model(x):
        x = x * (0.5 * (1 + tf.math.erf(x / 2**0.5)))
        x = tf.raw_ops.Concat(concat_dim=1, values=[x, tf.raw_ops.DeepCopy(x=-x)])[None]
        x = tf.nn.max_pool2d(x, 2, 1, [[0, 0], [1, 0], [0, 1], [0, 0]])
        return tf.raw_ops.MaxPoolV2(input=x, ksize=[1, 2, 2, 1], strides=[1, 1, 1, 1], padding="SAME")

    assert_tflite_agrees(built(model, X.shape), "tflite", tmp_path)


def test_what_is_left_is_listed(tmp_path):
    _, refused = prepared(parse("x = Placeholder() : f32[2]\ne = Erf(x)\ny = Atan(e)\nreturn y"), "tflite", tmp_path)
    assert refused == {"Erf": ["e"], "Atan": ["y"]}


@pytest.mark.parametrize(
    ("call", "taken"),
    [
        ("ClipByValue(x, 0.0, 1.0)", False),
        ("FakeQuantWithMinMaxVarsPerChannel(x, [-1.0,-2.0,-3.0], [1.0,2.0,3.0])", False),
        ("Concat(0, x, x)", True),
        ("TanhGrad(x, x)", True),
        ("QuantizeAndDequantizeV2(x, -3.0, 3.0, range_given=true)", True),
    ],
)
def test_the_list_agrees_with_the_converter(call, taken, tmp_path):
    path, refused = prepared(parse(f"x = Placeholder() : f32[5,2,3]\ny = {call}\nreturn y"), "tflite", tmp_path)
    assert (not refused) == taken
    with contextlib.nullcontext() if taken else pytest.raises(Exception, match="neither a custom op nor a flex op"):
        run_tflite(path, {"x": X}, "y")


LIST = """
    a = Placeholder() : f32[2,3]
    b = Placeholder() : f32[{b}]
    empty = TensorListReserve({shape}, 2, element_dtype=f32)
    one = TensorListSetItem(empty, 0, a)
    two = TensorListSetItem(one, 1, b)
    y = TensorListGetItem(two, 0, -1, element_dtype=f32)
    return {fetches}
"""


def test_a_list_takes_the_shape_of_its_writes():
    before, after = (LIST.format(b="2,3", shape=shape, fetches="y") for shape in ("[-1,3]", "[2,3]"))
    assert_rewrites(declare_element_shape, before, after)


@pytest.mark.parametrize(
    ("b", "shape", "fetches"), [("4,3", "-1", "y"), ("?,3", "-1", "y"), ("2,3", "[-1,4]", "y"), ("2,3", "-1", "y, two")]
)
def test_a_list_whose_elements_may_differ_stays(b, shape, fetches):
    assert_rewrites(declare_element_shape, LIST.format(b=b, shape=shape, fetches=fetches))


ARRAY = """
    a = Placeholder() : f32[3]
    array = TensorArrayV3(2, dtype=f32, dynamic_size={grows})
    first = TensorArrayWriteV3(array, 0, a, array:1)
    second = TensorArrayWriteV3(array, 1, a, {second_flow})
    y = TensorArrayReadV3(array, 1, {read_flow}, ^second, dtype=f32)
    return y
"""


def test_an_array_becomes_a_list():
    after = """
        a = Placeholder() : f32[3]
        array = TensorListReserve([3], 2, element_dtype=f32)
        first = TensorListSetItem(array, 0, a)
        second = TensorListSetItem(first, 1, a)
        y = TensorListGetItem(second, 1, [3], element_dtype=f32)
        return y
    """
    assert_rewrites("static_tensor_lists", ARRAY.format(grows="false", second_flow="first", read_flow="second"), after)


@pytest.mark.parametrize(
    ("grows", "second_flow", "read_flow"),
    [
        ("true", "first", "second"),
        ("false", "array:1", "second"),
        ("false", "first", "first"),
        ("false", "0.0", "second"),
    ],
)
def test_an_array_whose_flow_misses_a_write_stays(grows, second_flow, read_flow):
    assert_rewrites("static_tensor_lists", ARRAY.format(grows=grows, second_flow=second_flow, read_flow=read_flow))


def test_an_array_that_is_filled_at_once_dies_with_its_branch():
    module = parse("""
        x = Placeholder() : f32[2,3]
        p = Placeholder() : bool[]
        s = Switch(x, p)
        pivot = Identity(s:1)
        size = Const(2, ^pivot)
        array = TensorArrayV3(size, dtype=f32)
        filled = TensorArrayScatterV3(array, [0,1], x, array:1)
        row = TensorArrayReadV3(array, 1, filled, dtype=f32)
        merged = Merge(row, s)
        y = Neg(merged)
        return y
    """)
    lowered = regraft.optimize(module, "y", config=regraft.Config(only=["static_tensor_lists"])).module
    [filled] = lowered.graph.find("TensorListFromTensor")
    assert [source.name for source in filled.controls] == ["pivot"]
    for taken in (False, True):
        feeds = {"x": X[0], "p": taken}
        assert_close(run_tensorflow(lowered, ["y"], feeds), run_tensorflow(module, ["y"], feeds))

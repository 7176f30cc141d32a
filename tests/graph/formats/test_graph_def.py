import os
import tracemalloc
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st

import regraft
from regraft.graph import text, wire
from regraft.graph.tensor import ArrayTensor, EncodedTensor
from support.graphs import graph_def, v1

FIXTURES = Path(__file__).parents[3] / "fixtures"
UNKNOWN_FIELD = wire.field(wire.tag(900), b"from the future")


def proto(source):
    return text_format.Parse(source, v1.GraphDef())


def traced():
    @tf.function
    def step(i, total):
        first, second = tf.split(total, 2)
        return i + 1, tf.concat([second, first], 0) * tf.constant(np.arange(6000, dtype=np.float32))

    @tf.function
    def model(x):
        tf.debugging.assert_positive(x)
        return tf.while_loop(lambda i, _: i < tf.size(x), step, [0, x])[1]

    return model.get_concrete_function(tf.TensorSpec([6000])).graph.as_graph_def(add_shapes=True)


@pytest.mark.parametrize("suffix", [".pb", ".pbtxt"])
def test_a_graph_with_functions_round_trips(tmp_path, suffix):
    original = traced()
    module = regraft.load(original)
    assert all(function.body is not None for function in module.functions.values())
    regraft.save(module, tmp_path / f"copy{suffix}")
    assert graph_def(regraft.load(tmp_path / f"copy{suffix}")) == original


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("traps/*/graph.pbtxt")), ids=lambda p: p.parent.name)
def test_text_graphs_round_trip(path):
    module = regraft.load(path)
    module.graphs()
    assert graph_def(module) == proto(path.read_text())


def test_unknown_ops_attributes_and_fields_survive(tmp_path):
    original = proto("""
        node { name: "a" op: "Mystery" attr { key: "k" value { s: "\\377" } } }
        node { name: "traced" op: "NoOp" experimental_debug_info { original_node_names: "z" } }
        node { name: "b" op: "Mystery" input: "a:3" input: "^a" input: "^a" device: "/gpu:1" }
        library {
            function { signature {
                name: "generic" input_arg { name: "x" type_attr: "T" } attr { name: "T" type: "type" }
            } }
            gradient { function_name: "generic" gradient_func: "other" }
        }
        versions { producer: 27 bad_consumers: 3 }
    """)
    for message in (
        original,
        original.node[0],
        original.node[0].attr["k"],
        original.library,
        original.library.function[0],
    ):
        message.MergeFromString(UNKNOWN_FIELD)
    result = regraft.optimize(regraft.load(original), config=regraft.Config(disable_meta_optimizer=True))
    assert graph_def(result.module).SerializeToString(deterministic=True) == original.SerializeToString(
        deterministic=True
    )
    with pytest.raises(regraft.Error, match="only the binary form can keep"):
        regraft.save(result.module, tmp_path / "out.pbtxt")


@pytest.mark.parametrize(
    "dtype",
    [
        np.float16,
        ml_dtypes.bfloat16,
        np.float32,
        np.float64,
        np.int8,
        np.uint16,
        np.int64,
        np.uint64,
        np.complex64,
        np.bool_,
    ],
)
@pytest.mark.parametrize("shape", [(), (1,), (2, 3), (0, 2)])
def test_tensors_agree_with_tensorflow_both_ways(dtype, shape):
    array = np.resize(np.array([-0.0, 1, 2.5, 100]), shape).astype(dtype)
    for ours in (array, np.broadcast_to(np.array(3).astype(dtype), shape)):
        encoded = tf.make_tensor_proto(0).FromString(wire.join(ArrayTensor(ours).encoded()))
        assert tf.io.parse_tensor(encoded.SerializeToString(), dtype).numpy().tobytes() == ours.tobytes()
    decoded = EncodedTensor(tf.make_tensor_proto(array).SerializeToString()).array()
    assert (decoded.dtype, decoded.shape, decoded.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize(
    ("listed", "expected"), [("", [0, 0, 0]), ("int_val: 7", [7, 7, 7]), ("int_val: [1, 2]", [1, 2, 2])]
)
def test_a_short_value_list_repeats_its_last(listed, expected):
    source = f"dtype: DT_INT32 tensor_shape {{ dim {{ size: 3 }} }} {listed}"
    tensor = EncodedTensor(text_format.Parse(source, type(tf.make_tensor_proto(0))()).SerializeToString())
    assert (tensor.array().tolist(), tensor.compact) == (expected, True)


def weights_file(path, megabytes):
    with tf.Graph().as_default() as graph:
        weights = tf.identity(tf.constant(np.arange(megabytes << 18, dtype=np.float32)))
        tf.add(v1.placeholder(tf.float32, name="x"), weights, name="y")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def test_weights_are_copied_without_being_held(tmp_path):
    path = weights_file(tmp_path / "in.pb", 32)
    regraft.optimize(regraft.load(FIXTURES / "demo/shapes.pb"))
    tracemalloc.start()
    regraft.save(regraft.optimize(regraft.load(path)).module, tmp_path / "out.pb")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20
    assert regraft.load(tmp_path / "out.pb").graph["y"].inputs[1].constant[-1] == (32 << 18) - 1


def test_a_file_changed_under_a_loaded_model_is_noticed(tmp_path):
    path = weights_file(tmp_path / "in.pb", 1)
    module = regraft.load(path)
    os.truncate(path, 1000)
    with pytest.raises(regraft.Error, match="changed after it was loaded"):
        regraft.save(module, tmp_path / "out.pb")
    assert [file.name for file in tmp_path.iterdir()] == ["in.pb"]


@pytest.mark.parametrize(
    ("nodes", "complaint"),
    [
        (
            '{ name: "input" op: "NoOp" } node { name: "b" op: "NoOp" input: "^inptu" }',
            r"'b' has the input '\^inptu'.*'input'",
        ),
        (
            '{ name: "a" op: "Const" } node { name: "b" op: "Neg" input: "a:1" }',
            "'b' has the input 'a:1'.* no such output",
        ),
        ('{ name: "a" op: "NoOp" } node { name: "a" op: "NoOp" }', "Two nodes are named 'a'"),
        ('{ name: "a" op: "Neg" input: "b" } node { name: "b" op: "Neg" input: "a" }', "cycle: 'b' -> 'a' -> 'b'"),
        (
            '{ name: "a" op: "Unpack" attr { key: "num" value { i: 99999999999 } } }',
            "'a' is invalid: its attribute 'num'",
        ),
        ('{ name: "a" op: "NoOp" }\nnode { nmae: "b" }', "line 2"),
    ],
)
def test_a_broken_graph_is_named_with_its_node(nodes, complaint):
    with pytest.raises(regraft.Error, match=complaint):
        regraft.load(f"node {nodes}".encode())


@pytest.fixture(scope="module")
def binary():
    source = (FIXTURES / "traps/inline_effects_and_names/graph.pbtxt").read_text()
    return proto(source).SerializeToString(deterministic=True)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.data())
def test_any_bytes_give_a_result_or_an_error(binary, data):
    start = data.draw(st.integers(0, len(binary)))
    patch = data.draw(st.binary(max_size=3))
    try:
        module = regraft.load(
            binary[:start] + patch + binary[start + data.draw(st.sampled_from([len(patch), 0, 9999])) :]
        )
        result = regraft.optimize(module)
        assert text.render(result.module).endswith("\n")
    except regraft.Error:
        return

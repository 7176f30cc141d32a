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
from regraft.graph import text
from regraft.graph.proto import wire
from regraft.graph.tensors import dtypes
from regraft.graph.tensors.tensor import ArrayTensor, EncodedTensor
from support.graphs import graph_def, run_tensorflow, v1

FIXTURES = Path(__file__).parents[4] / "fixtures"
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
    tensor = EncodedTensor(tensor_bytes(source))
    assert (tensor.array().tolist(), tensor.compact) == (expected, True)


def tensor_bytes(source):
    return text_format.Parse(source, type(tf.make_tensor_proto(0))()).SerializeToString()


THREE = "tensor_shape { dim { size: 3 } }"


@pytest.mark.parametrize(
    ("dtype", "rest"),
    [
        (tf.float32, 'tensor_shape { dim { size: 0 } } tensor_content: "abcd"'),
        (tf.float32, "tensor_shape { unknown_rank: true } float_val: [3, 4]"),
        (tf.float32, 'float_val: 3 tensor_content: "abcd"'),
        (tf.uint8, THREE + " int_val: [300, -2]"),
        (tf.qint16, THREE + " int_val: [70000, -2]"),
        (tf.bfloat16, THREE + " half_val: [16256, -20000]"),
        (tf.complex64, THREE + " scomplex_val: [1, 2, 3]"),
        (tf.dtypes.experimental.float8_e4m3fn, THREE + r' float8_val: "\001\272"'),
        (tf.dtypes.experimental.int4, THREE + " int_val: [1, -3]"),
        (tf.string, THREE + r' tensor_content: "\001\000\002abc"'),
    ],
)
def test_an_unusual_tensor_is_read_as_tensorflow_reads_it(dtype, rest):
    data = tensor_bytes(f"dtype: {dtype.as_datatype_enum} {rest}")
    ours = EncodedTensor(data).array()
    assert ours.view(dtypes.storage(ours.dtype)).tolist() == tf.io.parse_tensor(data, dtype).numpy().tolist()


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (r'dtype: DT_BOOL tensor_content: "\002"', "neither 0 nor 1"),
        ("dtype: DT_FLOAT tensor_shape {" + "dim { size: 1 }" * 65 + "}", "65 dimensions"),
        ("dtype: DT_FLOAT tensor_shape { dim { size: 0 }" + "dim { size: 4000000000 }" * 2 + "}", "impossible shape"),
    ],
)
def test_a_tensor_that_no_array_can_hold_is_refused(source, complaint):
    with pytest.raises(regraft.Error, match=complaint):
        EncodedTensor(tensor_bytes(source)).array()


def message(*fields):
    return b"".join(wire.field(wire.tag(number), payload) for number, payload in fields)


FLOAT = b"\x30\x01"  # as an AttrValue
START, REST = (message((8, tensor_bytes(part))) for part in (f"dtype: DT_FLOAT {THREE} float_val: 1", "float_val: 2"))


@pytest.mark.parametrize(
    "entries",
    [
        [[(1, b"dtype"), (2, FLOAT)], [(1, b"value"), (2, START), (2, REST)]],
        [[(1, b"dtype"), (2, FLOAT)], [(1, b"value"), (2, START + REST)]],
        [[(1, b"dtype"), (2, b"\x18\x07" + FLOAT)], [(2, START + REST), (1, b"value")]],
        [[(1, b"value"), (2, REST)], [(1, b"dtype"), (2, FLOAT)], [(1, b"value"), (2, START + REST)]],
    ],
    ids=["value in two parts", "tensor in two parts", "last of a oneof", "last of a key"],
)
def test_fields_that_come_twice_mean_what_they_do_to_protobuf(entries):
    data = message((1, message((1, b"c"), (2, b"Const"), *((5, message(*entry)) for entry in entries))))
    assert run_tensorflow(v1.GraphDef.FromString(data), ["c"])[0].tolist() == [1, 2, 2]
    assert regraft.load(data).graph.value("c").constant.tolist() == [1, 2, 2]


@pytest.mark.parametrize(
    ("parts", "producer"),
    [(["version: 30"], 0), (["versions { producer: -1 }"], -1), (["versions { producer: 27 }", "versions {}"], 27)],
)
def test_the_producer_is_the_one_that_tensorflow_sees(parts, producer):
    data = b"".join(proto(part).SerializeToString() for part in ['node { name: "a" op: "NoOp" }', *parts])
    assert regraft.load(data).producer == v1.GraphDef.FromString(data).versions.producer == producer


def function(name, op, more=""):
    return f"""function {{
        signature {{ name: "{name}"
            input_arg {{ name: "a" type: DT_FLOAT }} output_arg {{ name: "r" type: DT_FLOAT }} }}
        node_def {{ name: "n" op: "{op}" input: "a" attr {{ key: "T" value {{ type: DT_FLOAT }} }} {more} }}
        ret {{ key: "r" value: "n:y:0" }}
    }}"""


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (f"library {{ {function('f', 'Neg')} {function('f', 'Abs')} }}", "Two different functions are named 'f'"),
        (f"library {{ {function('Abs', 'Neg')} }}", "'Abs' has the name of one of TensorFlow's ops"),
        ('node { name: "a:0" op: "NoOp" }', "'a:0' has a name that reads as an input"),
        ('node { name: "^a" op: "NoOp" }', "has a name that reads as an input"),
        ('node { name: "a" op: "Placeholder" attr { key: "dtype" value { placeholder: "T" } } }', "of type type"),
    ],
)
def test_what_has_no_one_meaning_is_refused_as_tensorflow_refuses_it(source, complaint):
    with tf.Graph().as_default(), pytest.raises((ValueError, TypeError)):
        v1.import_graph_def(proto(source), name="")
    with pytest.raises(regraft.Error, match=complaint):
        regraft.load(proto(source))


def test_a_function_may_come_twice():
    annotated = function("f", "Neg", 'attr { key: "_output_shapes" value { list { shape {} } } }')
    assert list(regraft.load(proto(f"library {{ {function('f', 'Neg')} {annotated} }}")).functions) == ["f"]


def test_a_function_with_a_boundary_node_of_its_own_is_kept_as_it_came():
    original = proto(f"library {{ {function('f', 'Neg')} }}")
    original.library.function[0].node_def.add(name="stray", op="_Arg").attr["T"].type = 1
    module = regraft.load(original)
    assert module.functions["f"].body is None
    assert graph_def(module) == original


def test_a_corrupt_field_that_is_only_copied_cannot_be_written_as_text(tmp_path):
    module = regraft.load(message((1, message((1, b"a"), (2, b"NoOp"), (6, b"\xff")))))
    with pytest.raises(regraft.Error, match="corrupt"):
        regraft.save(module, tmp_path / "out.pbtxt")


def test_a_meta_graph_is_known_after_a_long_comment_or_an_empty_first_field():
    source = 'meta_info_def {} graph_def { node { name: "a" op: "NoOp" } }'
    for data in (text_format.Parse(source, v1.MetaGraphDef()), ("# a licence\n" * 500 + source).encode()):
        assert list(regraft.load(data).graph.nodes) == ["a"]


@pytest.mark.parametrize("stray", ["\0", "\x1b[0m"])
def test_a_control_character_in_a_text_graph_is_told_with_its_line(stray):
    node = 'node {\n name: "a"\n op: "NoOp"\n}\n'
    with pytest.raises(regraft.Error, match="line 5 holds the control character"):
        regraft.load(f"{node}{stray}".encode())
    assert "a" in regraft.load(f"{node}# {stray}".encode()).graph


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


def test_a_list_of_types_that_is_a_number_is_refused():
    library = """library { function { signature {
        name: "f" attr { name: "Ts" type: "list(type)" } output_arg { name: "y" type_list_attr: "Ts" } } } }"""
    with pytest.raises(regraft.Error, match="'Ts' must be of type list"):
        regraft.load(('node { name: "y" op: "f" attr { key: "Ts" value { i: 2 } } }' + library).encode())


def test_an_assignment_without_a_value_is_named_and_does_not_stop_inference():
    dtype = 'attr { key: "dtype" value { type: DT_FLOAT } }'
    variable = f'node {{ name: "v" op: "VarHandleOp" {dtype} attr {{ key: "shape" value {{ shape {{}} }} }} }}'
    module = regraft.load(f'{variable} node {{ name: "w" op: "AssignVariableOp" input: "v" {dtype} }}'.encode())
    assert module.graph.value("v").shape == ()
    with pytest.raises(regraft.Error, match="AssignVariableOp 'w' is invalid"):
        regraft.optimize(module)


def test_a_meta_graph_in_two_parts_is_their_sum():
    parts = [v1.MetaGraphDef(graph_def=proto(f'node {{ name: "{name}" op: "NoOp" }}')) for name in "ab"]
    parts[0].meta_info_def.tensorflow_version = "2.0"
    joined = b"".join(part.SerializeToString() for part in parts)
    assert [node.name for node in regraft.load(joined).graph] == ["a", "b"]

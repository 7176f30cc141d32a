import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.graph.proto import schema
from regraft.testing import render
from support.commands import assert_refused
from support.commands import regraft as command
from support.graphs import assert_close, parse, run_tensorflow

CHAIN = """
    raw = Placeholder() : u8[1,2,3]
    x = Cast(raw, DstT=f32, _output_shapes=[shape[1,2,3]])
    flat = Reshape(x, [1,6], _class=["loc:@x"])
    y = MatMul(flat, random:f32[6,2], _output_shapes=[shape[1,2]])
"""
PAIR = "z = Placeholder() : f32[4]\nparts = Split(0, z, num_split=2)\ny = Sub(parts, parts:1)"
DROPOUT = """
    x = Placeholder() : f32[2]
    training = PlaceholderWithDefault(true) : bool[]
    s = Switch(x, training)
    size = Shape(s:1)
    noise = RandomUniform(size, dtype=f32)
    dropped = Mul(s:1, noise)
    m = Merge(s, dropped)
    y = Neg(m)
"""


def optimized(source, fetches="y", **request):
    return regraft.optimize(parse(source), fetches, **request).module


def test_setting_a_flag_removes_the_training_branch():
    for value in (False, "false", "False", "0"):
        assert render(optimized(DROPOUT, pin={"training": value})) == "x = Placeholder() : f32[2]\ny = Neg(x)\n"


@pytest.mark.parametrize(
    ("declared", "typed", "expected"),
    [
        ("f32[2]", "1.5", [1.5, 1.5]),
        ("i64[?]", "[1, 2]", [1, 2]),
        ("string[]", "Añb=c", "Añb=c".encode()),
        ("f32[]", "-inf", -np.inf),
        ("f32[4]", "[.5, 1., +2, 1E1]", [0.5, 1, 2, 10]),
    ],
)
def test_values_as_they_are_typed(declared, typed, expected):
    module = optimized(f"x = Placeholder() : {declared}\ny = Identity(x)", pin={"x": typed})
    assert module.graph.value("y").constant.tolist() == expected


def test_a_cut_drops_what_computed_it_even_with_no_fetch_named():
    module = optimized(CHAIN, None, cut=["x"])
    assert "raw" not in module.graph
    assert (module.graph["x"].op, module.graph.value("x").shape) == ("Placeholder", (1, 2, 3))
    feeds = {"x": np.ones((1, 2, 3))}
    assert_close(run_tensorflow(module, ["y"], feeds), run_tensorflow(parse(CHAIN), ["y"], feeds))


@pytest.mark.parametrize("cuts", [["parts:0", "parts:1"], ["parts:1", "parts:0"]])
def test_each_port_of_a_node_can_be_cut(cuts):
    module = optimized(PAIR, cut=cuts)
    assert sorted(module.graph.nodes) == ["parts", "parts_1", "y"]
    assert run_tensorflow(module, ["y"], {"parts": [3, 4], "parts_1": [1, 1]})[0].tolist() == [2, 3]


@pytest.mark.parametrize("fetch", ["y", "logits", None])
def test_inputs_and_outputs_are_renamed(fetch):
    module = optimized(CHAIN, fetch, cut=["x"], rename={"x": "image", "y:0": "logits"})
    ones = np.ones((1, 2, 3))
    assert_close(run_tensorflow(module, ["logits"], {"image": ones}), run_tensorflow(parse(CHAIN), ["y"], {"x": ones}))


def test_one_port_of_several_gets_a_name():
    module = optimized(PAIR, "parts:1", rename={"parts:1": "tail"})
    assert run_tensorflow(module, ["tail"], {"z": [1, 2, 3, 4]})[0].tolist() == [3, 4]


@pytest.mark.parametrize("batch", [None, 3])
def test_a_fixed_batch_is_freed(batch):
    result = regraft.optimize(parse(CHAIN), "y", feeds={"raw": (batch, 2, 3)})
    images = np.arange(18, dtype=np.uint8).reshape(3, 2, 3)
    one_by_one = [run_tensorflow(parse(CHAIN), ["y"], {"raw": image[None]})[0] for image in images]
    assert_close(run_tensorflow(result.module, ["y"], {"raw": images}), [np.concatenate(one_by_one)])
    assert any("'flat'" in note for note in result.notes)


def test_a_fixed_shape_lets_more_fold():
    source = "x = Placeholder() : f32[?,3]\ny = Size(x)"
    assert optimized(source, feeds={"x": (2, 3)}).graph.value("y").constant == 6
    assert optimized(source, feeds=["x"]).graph["y"].op == "Size"


@pytest.mark.parametrize(
    ("source", "request_", "complaint"),
    [
        (CHAIN, {"feeds": {"raw": (1, 2, 4)}}, "Reshape 'flat'"),
        (CHAIN, {"feeds": {"raw": (1, None, 3)}}, "Reshape 'flat'"),
        (CHAIN, {"cut": {"flat": (1, 5)}}, "MatMul 'y'"),
        (CHAIN, {"cut": ["y"]}, "would drop 'y'"),
        (CHAIN, {"cut": ["flat"], "fetches": ["x", "y"]}, "would drop 'x'"),
        (CHAIN, {"rename": {"y": "flat"}}, "name of Reshape 'flat'"),
        (CHAIN, {"rename": {"y": "a b"}}, "letters, digits"),
        (CHAIN, {"rename": {"flat": "inner"}}, "'flat' is neither an input nor an output"),
        (CHAIN, {"pin": {"raw": "300"}}, r"'raw' is uint8\[1,2,3\], and cannot be set to '300'"),
        (CHAIN, {"pin": {"raw": "0.5"}}, "cannot be set"),
        (CHAIN, {"pin": {"raw": "[1, 2]"}}, "a value of shape"),
        (CHAIN, {"pin": {"raw": 1}, "feeds": ["raw"]}, "both set and fed"),
        (PAIR + "\nparts_1 = NoOp()", {"cut": ["parts:1"]}, "'parts_1', but that name is taken"),
        (PAIR, {"pin": {"parts": 1}, "fetches": ["parts:1"]}, "would lose the name 'parts:1'"),
        (PAIR, {"pin": {"parts:1": 1}, "fetches": ["parts:1"]}, "would lose the name 'parts:1'"),
        (PAIR, {"cut": ["parts"], "feeds": ["parts:1"]}, "would lose the name 'parts:1'"),
        (PAIR, {"rename": {"parts": "head"}, "fetches": ["parts:1"]}, "neither an input nor an output"),
        (PAIR, {"pin": {"z": "1e99"}}, "cannot be set"),
        ("y = Placeholder() : string[]", {"pin": {"y": 5}}, "cannot be set"),
        ("y = PlaceholderWithDefault([1,2]) : i32[2]", {"feeds": {"y": [3]}}, r"its default has \[2\]"),
        (PAIR, {"verify": {"parts": [1, 2]}}, "'parts', which is no feed"),
    ],
)
def test_what_cannot_be_done_names_the_node(source, request_, complaint):
    with pytest.raises(regraft.Error, match=complaint):
        optimized(source, **request_)


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    model = tf.Module()
    model.weights = tf.Variable(np.arange(12, dtype=np.float32).reshape(6, 2))

    @tf.function(input_signature=[tf.TensorSpec([1, 2, 3], name="x"), tf.TensorSpec([], name="gain")])
    def serve(x, gain):
        return {"y": gain * tf.reshape(x, [1, 6]) @ model.weights}

    folder = tmp_path_factory.mktemp("surgery") / "model"
    tf.saved_model.save(model, str(folder), serve)
    return folder


def test_signatures_follow(saved_model, tmp_path):
    surgery = ["--feed", "x=[None, 2, 3]", "--set", "gain=2", "--rename", "y=logits", "--rename", "x=image"]
    outcome = command("optimize", saved_model, *surgery, "--verify", "-o", tmp_path / "out")
    assert outcome.status == 0, outcome
    signature = regraft.load(tmp_path / "out").signatures["serving_default"]
    assert [dim.size for dim in signature.outputs["logits"].tensor_shape.dim] == [-1, 2]
    loaded = tf.saved_model.load(str(tmp_path / "out"))
    assert loaded.signatures["serving_default"](image=tf.ones([4, 2, 3]))["logits"].numpy().tolist() == [[60, 72]] * 4


def test_a_contradiction_inside_a_function_is_found(saved_model, tmp_path):
    assert_refused(command("optimize", saved_model, "--feed", "x=1x2x4", "-o", tmp_path / "out"), "Reshape")
    assert not (tmp_path / "out").exists()


def test_freezing_for_one_of_two_signatures(tmp_path):
    model = tf.Module()
    model.gain = tf.Variable(3.0)
    spec = [tf.TensorSpec([], name="x")]
    scale = tf.function(lambda x: {"scaled": x * model.gain}, input_signature=spec)
    shift = tf.function(lambda x: {"shifted": x + model.gain}, input_signature=spec)
    tf.saved_model.save(model, str(tmp_path / "model"), {"scale": scale, "shift": shift})
    frozen = regraft.optimize(regraft.load(tmp_path / "model"), "scaled", freeze=True).module
    assert [key for key in frozen.signatures if not key.startswith("__")] == ["scale"]
    assert regraft.Executor(frozen).run("scaled", {"x": 2}) == 6


def test_without_signatures_to_hold_a_key_its_tensor_is_renamed(saved_model, tmp_path):
    outcome = command("optimize", saved_model, "--rename", "y=logits", "--rename", "x=image", "-o", tmp_path / "out.pb")
    assert outcome.status == 0, outcome
    feeds = {"image": np.ones((1, 2, 3)), "serving_default_gain": 2}
    assert run_tensorflow(regraft.load(tmp_path / "out.pb"), ["logits"], feeds)[0].tolist() == [[60, 72]]


def test_a_sparse_input_follows_the_renaming_of_its_parts():
    module = parse("i = Placeholder() : i64[?,1]\nv = Placeholder() : f32[?]\nn = Const([4]:i64)\ny = Neg(v)")
    signature = schema.message("SignatureDef")()
    signature.outputs["out"].name = "y:0"
    sparse = signature.inputs["in"].coo_sparse
    sparse.indices_tensor_name, sparse.values_tensor_name, sparse.dense_shape_tensor_name = "i:0", "v:0", "n:0"
    module.signatures = {"serving_default": signature}
    renamed = regraft.optimize(module, rename={"v": "values"}).module
    assert renamed.signatures["serving_default"].inputs["in"].coo_sparse.values_tensor_name == "values:0"


def test_a_fed_port_is_fed_under_its_new_name():
    module = optimized(PAIR, feeds=["z", "parts:1"], rename={"parts:1": "tail"})
    assert run_tensorflow(module, ["y"], {"z": [1, 2, 3, 4], "tail": [1, 1]})[0].tolist() == [0, 1]


def test_a_port_that_is_set_and_fetched_has_the_value():
    assert run_tensorflow(optimized(PAIR, "parts", pin={"parts": 7}), ["parts"])[0].tolist() == [7, 7]


@pytest.mark.parametrize("pinned", ["one", "inner", "result"])
def test_what_is_set_inside_a_branch_stays_there(pinned):
    source = """
        x = Placeholder() : f32[]
        p = Placeholder() : bool[]
        q = Placeholder() : bool[]
        s = Switch(x, p)
        pivot = Identity(s:1)
        one = Const(1.0, ^pivot)
        t = Switch(one, q)
        inner = Merge(t, t:1)
        result = Abs(inner)
        y = Merge(result, s)
    """
    module = optimized(source, pin={pinned: "5"}, feeds=["x", "p", "q"])
    assert [run_tensorflow(module, ["y"], {"x": 2, "p": p, "q": True})[0] for p in (False, True)] == [2, 5]


def test_inputs_to_verify_with_go_by_the_names_that_the_user_gave():
    inputs = {"x": np.ones(2, np.float32), "training": True}
    result = regraft.optimize(parse(DROPOUT), "y", pin={"training": False}, rename={"x": "image"}, verify=inputs)
    assert result.report["verified"]["runs"] == 1
    result = regraft.optimize(parse(PAIR), "y", cut=["parts:1"], verify={"z": [1, 2, 3, 4], "parts:1": [1, 1]})
    assert result.report["verified"]["runs"] == 1


GAINED = "x = Placeholder() : f32[?]\nt = PlaceholderWithDefault(1.0) : f32[]\nm = Mul(x, t)\ny = Maximum(m, t)"


@pytest.mark.parametrize("request_", [{"feeds": {"x": (2,)}}, {"pin": {"t": 1}}, {"pin": {"t": 1}, "keep_all": True}])
def test_an_input_that_became_a_constant_cannot_be_fed(request_):
    module = optimized(GAINED, **request_)
    assert "t" not in module.graph
    assert run_tensorflow(module, ["y"], {"x": [0, 2]})[0].tolist() == [1, 2]


def test_a_default_that_is_fetched_can_be_fed_throughout():
    module = optimized(GAINED, ["y", "t"], feeds=["x"])
    assert run_tensorflow(module, ["y"], {"x": [0, 2], "t": 10})[0].tolist() == [10, 20]


def exported(folder, model, serve):
    signature = tf.function(lambda x: {"y": serve(x)}, input_signature=[tf.TensorSpec([2], name="x")])
    tf.saved_model.save(model, str(folder), signature)
    return folder


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    model = tf.Module()
    model.gain = tf.Variable(3.0)
    scale = tf.function(lambda x: tf.identity(x / 2, "scaled"))
    square = tf.function(lambda x: tf.square(x, "squared"))

    def serve(x):
        x = square(square(scale(x)))
        return tf.cond(x[0] > 0, lambda: tf.multiply(x, model.gain, "inside"), lambda: x)

    return exported(tmp_path_factory.mktemp("nested") / "model", model, serve)


def test_a_node_inside_a_call_can_be_cut_and_fetched(nested, tmp_path):
    assert command("optimize", nested, "--cut", "scaled", "--verify", "-o", tmp_path / "cut").status == 0
    serve = (loaded := tf.saved_model.load(str(tmp_path / "cut"))).signatures["serving_default"]
    assert serve(scaled=tf.constant([1.0, 2.0]))["y"].numpy().tolist() == [3, 48], loaded
    module = regraft.optimize(regraft.load(nested), "scaled:0", freeze=True).module
    assert run_tensorflow(module, ["scaled"], {"serving_default_x": [2, 4]})[0].tolist() == [1, 2]
    assert not any(name.startswith(("_regraft", "_grappler")) for node in module.graph for name in node.attrs.stored)
    np.savez(tmp_path / "in.npz", x=np.float32([2, 4]))
    fetch = "PartitionedCall_1/squared"
    assert (
        command("run", nested, "--inputs", tmp_path / "in.npz", "--fetch", fetch, "-o", tmp_path / "o.npz").status == 0
    )
    assert np.load(tmp_path / "o.npz")[fetch].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("name", "complaint"), [("squared", "PartitionedCall_2/squared"), ("cond/inside", "the function")]
)
def test_an_inner_node_that_cannot_be_reached_says_why(nested, name, complaint):
    with pytest.raises(regraft.Error, match=complaint):
        regraft.optimize(regraft.load(nested), name)


def test_writes_that_no_output_reads_can_be_dropped(tmp_path):
    model = tf.Module()
    model.mean, model.gain = tf.Variable([0.0, 0.0]), tf.Variable(3.0)

    def serve(x):
        model.mean.assign_sub((model.mean - x) * 0.1)
        return x * model.gain

    folder = exported(tmp_path / "model", model, serve)
    assert_refused(command("optimize", folder, "-o", tmp_path / "out.pb"), "--drop-writes")
    assert command("optimize", folder, "--drop-writes", "--rename", "y=y", "-o", tmp_path / "out.pb").status == 0
    assert run_tensorflow(regraft.load(tmp_path / "out.pb"), ["y"], {"serving_default_x": [1, 2]})[0].tolist() == [3, 6]


@pytest.mark.parametrize("resource", [False, True])
def test_a_write_that_reaches_an_output_in_a_later_run_stays(resource, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph:
        count, copy, unread = (v1.Variable(0.0, name=name, use_resource=resource) for name in "abc")
        with tf.control_dependencies([v1.assign_add(count, 1.0)]):
            copied = v1.assign(copy, count.read_value())
        with tf.control_dependencies([copied, v1.assign_add(unread, 1.0)]):
            tf.identity(copy.read_value(), "y")
        v1.global_variables_initializer()
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    result = regraft.optimize(regraft.load(tmp_path / "model.pb"), "y", targets="init", drop_writes=True)
    executor = regraft.Executor(result.module)
    executor.run([], targets="init")
    assert [executor.run("y") for _ in range(2)] == [1, 2]
    assert executor.variables()["c"] == 0


def test_feeding_an_input_that_is_set_and_fetched_reaches_none_of_its_readers():
    source = "x = Placeholder() : f32[2]\nk = Placeholder() : f32[2]\na = Mul(x, k)\nn = Neg(k)\nb = Mul(x, n)"
    module = regraft.optimize(parse(source), ["a", "b", "k"], pin={"k": [2, 3]}, verify=True).module
    executor = regraft.Executor(module)
    assert executor.run("k").tolist() == [2, 3]
    assert [y.tolist() for y in executor.run(["a", "b"], {"x": [1, 1], "k": [9, 9]})] == [[2, 3], [-2, -3]]

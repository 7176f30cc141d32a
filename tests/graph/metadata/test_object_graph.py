"""A written SavedModel stands in for the original in a TensorFlow 2 program."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import regraft
from regraft.graph.metadata.object_graph import python_functions
from support.commands import assert_refused
from support.commands import regraft as command
from support.graphs import assert_close
from support.saved_models import edit, run_signature, v1

WIDTH = 40  # a square matrix of this size is a weight
X = np.random.default_rng(0).normal(size=(2, WIDTH)).astype(np.float32)
SPEC = tf.TensorSpec([None, WIDTH], name="x")
DEFAULT, CONSTANTS, VARIABLES = {}, {"freeze": True}, {"freeze": True, "constant_bytes": 0}
every_way = pytest.mark.parametrize("way", [DEFAULT, CONSTANTS, VARIABLES], ids=["default", "constants", "variables"])


def weights(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape or (WIDTH, WIDTH), scale=0.2).astype(np.float32)


def traced(function, *specs, **options):
    return tf.function(function, input_signature=specs or [SPEC], autograph=False, **options)


def optimized(source, out, freeze=False, constant_bytes=None, **loading):
    """The notes. No pass may fail."""
    options = {} if constant_bytes is None else {"freeze": {"constant_bytes": constant_bytes}}
    config = regraft.Config(options=options, fail_on_optimizer_errors=True)
    result = regraft.optimize(regraft.load(source, **loading), freeze=freeze, config=config)
    return " ".join([*result.notes, *regraft.save(result.module, out)])


def meta_graph(folder):
    return SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]


def nodes(folder, op):
    graph = meta_graph(folder).graph_def
    bodies = [graph.node, *(function.node_def for function in graph.library.function)]
    return [node for body in bodies for node in body if node.op == op]


def stored(folder):
    listed = tf.train.list_variables(str(folder / "variables" / "variables"))
    return sorted(shape for key, shape in listed if key != "_CHECKPOINTABLE_OBJECT_GRAPH")


def served(folder, key="serving_default"):
    """The outputs, on which Python, a session and the C loader agree."""
    return [np.float32(value) for value in run_signature(folder, key, x=X).values()]


def with_gradients(function, *variables):
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return [np.asarray(item) for item in (y, *tape.gradient(y, [x, *variables]))]


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A module in the style of TensorFlow Hub: a layer that is called with or without training, and an optimizer."""
    root, folder = tf.Module(), tmp_path_factory.mktemp("hub") / "model"
    root.layer = layer = tf.Module()
    layer.w, layer.scale, root.steps = tf.Variable(weights(1)), tf.Variable(weights(2, WIDTH)), tf.Variable(0)
    root.mean, offset = tf.Variable(weights(3, WIDTH), trainable=False), tf.constant(weights(4, WIDTH))
    root.weights = [layer.w, root.mean, root.steps]
    layer.apply = traced(lambda x: tf.tanh((x @ layer.w) * layer.scale + offset))

    def call(x, training=False):
        if training:
            root.mean.assign(tf.reduce_mean(x, 0))
        return layer.apply(x - root.mean)

    root.__call__ = tf.function(call, autograph=False)
    for training in (False, True):
        root.__call__.get_concrete_function(SPEC, training)
    root.count = traced(lambda x: {"steps": root.steps.assign_add(tf.shape(x)[0])})
    serve = traced(lambda x: {"y": root.__call__(x)})
    tf.saved_model.save(root, str(folder), {"serving_default": serve, "serve": serve, "count": root.count})
    (folder / "keras_metadata.pb").write_bytes(b"positions of objects")
    return folder


def test_by_default_every_object_and_gradient_stays(hub, tmp_path):
    assert "Python functions" not in optimized(hub, tmp_path / "out")
    old, new = (tf.saved_model.load(str(path)) for path in (hub, tmp_path / "out"))
    assert [(v.trainable, v.numpy().tolist()) for v in new.weights] == [
        (v.trainable, v.numpy().tolist()) for v in old.weights
    ]
    for model in (old, new):
        model.layer.w.assign(weights(9))
        model(X, training=True)
    assert_close(with_gradients(new, new.layer.w, new.layer.scale), with_gradients(old, old.layer.w, old.layer.scale))
    assert_close(with_gradients(new.layer.apply), with_gradients(old.layer.apply))
    tf.saved_model.save(new, str(tmp_path / "again"), new.signatures)
    assert_close(served(tmp_path / "again"), [old(X).numpy()])
    assert (tmp_path / "out" / "keras_metadata.pb").read_bytes() == b"positions of objects"


def test_the_saver_leaves_the_library_and_equal_signatures_become_one(hub, tmp_path):
    optimized(hub, tmp_path / "out")
    graph = meta_graph(tmp_path / "out").graph_def
    names = [function.signature.name for function in graph.library.function]
    assert not [name for name in names if "traced_" in name]
    assert sum("signature_wrapper" in name for name in names) == 2
    assert not [node.name for node in graph.node if node.op == "AssignVariableOp" and node.device]
    assert len(nodes(tmp_path / "out", "MatMul")) == 1


@pytest.mark.parametrize("way", [CONSTANTS, VARIABLES], ids=["constants", "variables"])
def test_freezing_keeps_the_roots_functions_and_what_a_signature_writes(hub, tmp_path, way):
    out = tmp_path / "out"
    notes = optimized(hub, out, **way)
    assert "'layer.apply', '__call__ (some traces)'" in notes
    assert "'keras_metadata.pb'" in notes
    assert "no longer finds them: 'mean', 'layer.w', 'layer.scale'." in notes
    old, new = (tf.saved_model.load(str(path)) for path in (hub, out))
    assert_close(with_gradients(new), with_gradients(old))
    assert_close(served(out, "serve"), [old(X).numpy()])
    with pytest.raises(ValueError, match="Could not find matching concrete function"):
        new(X, training=True)
    assert not hasattr(new, "mean")
    assert not hasattr(getattr(new, "layer", None), "w")
    assert [new.count(X)["steps"].numpy(), new.steps.numpy(), [v.numpy() for v in new.weights]] == [2, 2, [2]]
    constants = [node for node in nodes(out, "Const") if len(node.attr["value"].tensor.tensor_content) > 4096]
    assert stored(out).count([WIDTH, WIDTH]) + len(constants) == 1
    assert not (constants and way is VARIABLES)
    assert not new.signatures["serve"].trainable_variables
    assert not nodes(out, "Mul")  # the scale is folded into the matrix, wherever that is stored
    tf.saved_model.save(new, str(tmp_path / "again"), new.signatures)
    optimized(out, tmp_path / "twice", **way)
    for folder in ("again", "twice"):
        assert_close(served(tmp_path / folder), [old(X).numpy()])


def test_a_checkpoint_that_a_session_saves_suits_python(hub, tmp_path):
    out = tmp_path / "out"
    optimized(hub, out, **VARIABLES)
    with tf.Graph().as_default(), v1.Session() as session:
        meta = v1.saved_model.load(session, ["serve"], str(out))
        count, saver = meta.signature_def["count"], meta.saver_def
        session.run(count.outputs["steps"].name, {count.inputs["x"].name: X})
        session.run(saver.save_tensor_name, {saver.filename_tensor_name: str(out / "variables" / "variables")})
    new = tf.saved_model.load(str(out))
    assert new.steps.numpy() == 2
    assert_close([new(X).numpy()], [tf.saved_model.load(str(hub))(X).numpy()])


def test_one_signature_keeps_the_variables_where_they_were(hub, tmp_path):
    notes = optimized(hub, tmp_path / "out", signature="serve")
    assert "functions were left out: '__call__', 'count', 'layer.apply'" in notes
    new = tf.saved_model.load(str(tmp_path / "out"))
    assert (list(new.signatures), callable(new), len(new.weights)) == (["serve"], False, 3)
    new.layer.scale.assign(np.zeros(WIDTH))
    assert_close([new.signatures["serve"](x=X)["y"].numpy()[0]], [np.tanh(weights(4, WIDTH))])


def test_functions_are_found_by_their_python_names(hub):
    module = regraft.load(hub)
    found = python_functions(module)
    assert {"__call__", "count", "layer.apply", "signatures.serve", "signatures.serving_default"} <= found.keys()
    assert len(found["__call__"]) == 2
    [trace] = found["layer.apply"]
    assert trace.inputs == {"x": regraft.TensorType(np.dtype("float32"), (None, WIDTH))}
    assert [(item.kind, item.node.op) for item in trace.captures] == [("variable", "VarHandleOp")] * 2 + [
        ("constant", "Const")
    ]
    assert module.checkpoint[trace.captures[1].key].array().tolist() == weights(2, WIDTH).tolist()


@every_way
def test_a_saved_custom_gradient_keeps_the_tensor_that_it_captured(tmp_path, way):
    root = tf.Module()
    root.w, root.scale = tf.Variable(weights(1)), tf.Variable(weights(2, WIDTH))

    @tf.custom_gradient
    def odd(h):
        return tf.tanh(h), lambda dy: dy * tf.cos(h)

    root.serve = traced(lambda x: odd((x @ root.w) * root.scale + 0.0))
    tf.saved_model.save(root, str(tmp_path / "in"), root.serve)
    # This process knows the gradient by its name, as a fresh one would not.
    file = tmp_path / "in" / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"CustomGradient-", b"UnknownGradient"))
    optimized(tmp_path / "in", tmp_path / "out", **way)
    new = tf.saved_model.load(str(tmp_path / "out"))
    assert_close(with_gradients(new.serve), with_gradients(root.serve))


@every_way
def test_weights_reach_loops_branches_and_compiled_functions(tmp_path, way):
    root = tf.Module()
    root.w = [tf.Variable(weights(seed)) for seed in range(4)]
    root.step, compiled = traced(lambda x: tf.tanh(x @ root.w[0])), traced(lambda x: x @ root.w[1], jit_compile=True)

    def serve(x):
        first, later = root.w[2].read_value(), root.w[3].read_value()

        def step(i, a):
            return i + 1, root.step(tf.cond(i > 0, lambda: a @ later, lambda: a @ first))

        return compiled(tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, [0, x])[1])

    root.serve = traced(serve)
    tf.saved_model.save(root, str(tmp_path / "in"), root.serve)
    optimized(tmp_path / "in", tmp_path / "out", **way)
    new = tf.saved_model.load(str(tmp_path / "out"))
    assert_close(with_gradients(new.serve), with_gradients(root.serve))
    assert_close(served(tmp_path / "out"), [root.serve(X).numpy()])
    assert len(stored(tmp_path / "out")) == (0 if way is CONSTANTS else 4)
    assert tf.function(new.serve).get_concrete_function(SPEC).output_shapes.as_list() == [None, WIDTH]


def test_a_weight_of_two_functions_is_stored_once(tmp_path):
    root = tf.Module()
    root.shared, root.own = tf.Variable(weights(1)), tf.Variable(weights(2))
    root.a, root.b = traced(lambda x: tf.sin(x @ root.shared)), traced(lambda x: tf.cos(x @ root.shared) @ root.own)
    tf.saved_model.save(root, str(tmp_path / "in"))
    optimized(tmp_path / "in", tmp_path / "out", freeze=True)
    new = tf.saved_model.load(str(tmp_path / "out"))
    assert_close([new.a(X).numpy(), new.b(X).numpy()], [root.a(X).numpy(), root.b(X).numpy()])
    assert stored(tmp_path / "out") == [[WIDTH, WIDTH]]
    assert sum(len(node.attr["value"].tensor.tensor_content) > 4096 for node in nodes(tmp_path / "out", "Const")) == 1


@pytest.mark.parametrize(("factor", "seed", "bodies"), [(2.0, None, 1), (3.0, None, 2), (2.0, 7, 2)])
def test_only_traces_that_come_out_the_same_share_a_body(tmp_path, factor, seed, bodies):
    def long(x, by):
        for _ in range(15):
            x = tf.sin(x) * by
        return x + tf.random.uniform([], seed=seed) if seed else x

    root = tf.Module()
    root.a, root.b = traced(lambda x: long(x, 2.0)), traced(lambda x: {"y": long(x, factor)})
    tf.saved_model.save(root, str(tmp_path / "in"))
    optimized(tmp_path / "in", tmp_path / "out")
    old, new = (tf.saved_model.load(str(tmp_path / name)) for name in ("in", "out"))
    assert_close([new.a(X).numpy(), new.b(X)["y"].numpy()], [old.a(X).numpy(), old.b(X)["y"].numpy()])
    assert len(nodes(tmp_path / "out", "Sin")) == 15 * bodies


@pytest.mark.parametrize("function", ["none", "inner", "writer"])
def test_freezing_is_refused_where_it_would_leave_nothing_to_call(tmp_path, function):
    root = tf.Module()
    root.w, root.inner = tf.Variable(weights(1)), tf.Module()
    if function == "inner":
        root.inner.apply = traced(lambda x: x @ root.w)
    elif function == "writer":
        root.apply = traced(lambda x: x @ root.w.assign(root.w * 2))
    tf.saved_model.save(root, str(tmp_path / "in"), signatures={})
    with pytest.raises(regraft.Error, match="nothing to call"):
        optimized(tmp_path / "in", tmp_path / "out", freeze=True)
    if function != "none":
        name = "inner.apply" if function == "inner" else "apply"
        optimized(tmp_path / "in", tmp_path / "out", freeze=True, signature=name)
        [y] = run_signature(tmp_path / "out", name, x=X).values()
        assert_close([np.float32(y)], [X @ weights(1) * (2 if function == "writer" else 1)])


@every_way
def test_tables_nested_arguments_and_no_signature(tmp_path, way):
    root = tf.Module()
    pairs = tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2])
    root.table = tf.lookup.StaticHashTable(pairs, 0, experimental_is_anonymous=True)
    root.prices, root.rows = (
        tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 1.0),
        tf.Variable(weights(1)),
    )
    root.prices.insert(["b"], [5.0])

    def embed(given):
        words = given["words"]
        rows = tf.gather(root.rows, root.table.lookup(words.values)) * root.prices.lookup(words.values)[:, None]
        return words.with_values(rows), [given["k"], given["k"]]

    root.embed = traced(embed, {"words": tf.RaggedTensorSpec([None, None], tf.string), "k": tf.TensorSpec([])})
    tf.saved_model.save(root, str(tmp_path / "in"), signatures={})
    optimized(tmp_path / "in", tmp_path / "out", **way)
    new, given = (
        tf.saved_model.load(str(tmp_path / "out")),
        {"words": tf.ragged.constant([["b"], ["a", "z"]]), "k": 3.0},
    )
    (rows, numbers), (wanted, _) = new.embed(given), root.embed(given)
    assert (rows.to_list(), [k.numpy() for k in numbers], list(new.signatures)) == (wanted.to_list(), [3, 3], [])


def test_an_inner_function_keeps_its_alias(tmp_path):
    root, inner = tf.Module(), traced(tf.tanh)
    root.serve = traced(lambda x: inner(x) * 2)
    tf.saved_model.save(root, str(tmp_path / "in"), options=tf.saved_model.SaveOptions(function_aliases={"f": inner}))
    optimized(tmp_path / "in", tmp_path / "out")
    options = tf.saved_model.LoadOptions(experimental_load_function_aliases=True)
    [function] = tf.saved_model.load(str(tmp_path / "out"), options=options).function_aliases["f"]
    assert [op.type for op in function.graph.get_operations()].count("Tanh") == 1


def test_a_variable_that_python_also_passes_by_hand_is_not_frozen(tmp_path):
    root = tf.Module()
    root.a, root.b = tf.Variable(2.0), tf.Variable(3.0)
    root.read = tf.function(lambda v: v + 1, autograph=False)
    root.read.get_concrete_function(root.a)
    root.serve = traced(lambda x: x * root.read(root.a) * root.b)
    tf.saved_model.save(root, str(tmp_path / "in"), root.serve)
    assert "an argument from Python" in optimized(tmp_path / "in", tmp_path / "out", freeze=True)
    new = tf.saved_model.load(str(tmp_path / "out"))
    assert (new.read(tf.Variable(7.0)).numpy(), hasattr(new, "b")) == (8, False)
    assert_close([new.serve(X).numpy()], [X * 9])


def test_large_weights_of_tensorflow_1_stay_in_the_checkpoint_too(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, WIDTH])
        hidden, large = tf.tanh(x @ v1.Variable(weights(1))), v1.Variable(weights(2, WIDTH, 90))
        with v1.colocate_with(large):
            y = hidden @ large
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "in"), {"x": x}, {"y": y})
    optimized(tmp_path / "in", tmp_path / "out", freeze=True, constant_bytes=10_000)
    assert stored(tmp_path / "out") == [[WIDTH, 90]]
    assert_close(served(tmp_path / "out"), served(tmp_path / "in"))


@every_way
def test_converters_take_the_result(hub, tmp_path, way):
    import onnxruntime
    from tf2onnx import tf_loader, tfonnx

    optimized(hub, tmp_path / "out", **way)
    wanted = tf.saved_model.load(str(hub))(X).numpy()
    converted = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "out"), ["serve"]).convert()
    assert_close([tf.lite.Interpreter(model_content=converted).get_signature_runner()(x=X)["y"]], [wanted])
    graph_def, inputs, outputs = tf_loader.from_saved_model(str(tmp_path / "out"), None, None, signatures=["serve"])
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    onnx = tfonnx.process_tf_graph(graph, input_names=inputs, output_names=outputs, opset=17).make_model("model")
    assert_close(onnxruntime.InferenceSession(onnx.SerializeToString()).run(None, {inputs[0]: X}), [wanted])


def test_a_result_that_is_saved_as_a_graph_def_is_flat(hub, tmp_path):
    optimized(hub, tmp_path / "out.pb", freeze=True, signature="serve")
    flat = regraft.load(tmp_path / "out.pb")
    assert (len(flat.functions), len(flat.graph.find("MatMul"))) == (0, 1)


def first(objects, kind):
    return next(getattr(item, kind) for item in objects.nodes if item.HasField(kind))


def any_trace(objects):
    return objects.concrete_functions[first(objects, "function").concrete_functions[0]]


DAMAGE = {
    "names object 999": lambda objects: objects.nodes[0].children.add(node_id=999, local_name="lost"),
    "names object -1": lambda objects: any_trace(objects).bound_inputs.append(-1),
    "captures 5": lambda objects: any_trace(objects).bound_inputs.extend([0] * 50),
    "the trace 'gone'": lambda objects: first(objects, "function").concrete_functions.append("gone"),
    "the function 'gone'": lambda objects: objects.concrete_functions["gone"].SetInParent(),
    "the constant 'gone'": lambda objects: setattr(first(objects, "constant"), "operation", "gone"),
    "'t:0' in 'gone'": lambda o: o.nodes.add(captured_tensor={"name": "t:0", "concrete_function": "gone"}),
    "an asset": lambda objects: objects.nodes.add(asset={"asset_file_def_index": 3}),
    "no known kind": lambda objects: objects.nodes.add(),
    "no root": lambda objects: objects.ClearField("nodes"),
    "lacks the variable 'new'": lambda o: (
        o.nodes[0].children.add(node_id=len(o.nodes), local_name="new"),
        o.nodes.add(variable={"dtype": 1}),
    ),
}


@pytest.mark.parametrize("complaint", DAMAGE)
def test_a_damaged_object_graph_is_refused(hub, tmp_path, complaint):
    model = shutil.copytree(hub, tmp_path / "model")
    edit(model, lambda meta: DAMAGE[complaint](meta.object_graph_def))
    assert_refused(command("optimize", model, "-o", tmp_path / "out"), "object graph", complaint)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def one_weight(tmp_path_factory):
    root, folder = tf.Module(), tmp_path_factory.mktemp("one_weight")
    root.w = tf.Variable(np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32))
    root.serve = tf.function(lambda x: x @ root.w, input_signature=[tf.TensorSpec([None, 64])])
    tf.saved_model.save(root, str(folder), root.serve)
    return folder


def frozen_within(limit, source, out):
    config = regraft.Config(options={"freeze": {"constant_bytes": limit}})
    return regraft.optimize(regraft.load(source), freeze=True, config=config, output=out)


@pytest.mark.parametrize("limit", ["junk", "-1", ""])
def test_a_bad_limit_for_constants_is_an_error(one_weight, tmp_path, limit):
    with pytest.raises(regraft.Error, match="constant_bytes is a size"):
        frozen_within(limit, one_weight, tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("limit", "variables"), [("1MiB", 0), ("15KiB", 1)])
def test_the_report_counts_the_nodes_that_were_written(one_weight, tmp_path, limit, variables):
    result = frozen_within(limit, one_weight, tmp_path / "out")
    assert [node.op for node in meta_graph(tmp_path / "out").graph_def.node].count("VarHandleOp") == variables
    assert result.report["nodes"]["after"] == regraft.optimize(regraft.load(tmp_path / "out")).report["nodes"]["before"]


def test_a_frozen_variable_may_be_a_result(tmp_path):
    root = tf.Module()
    root.table = tf.Variable(np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def serve(ids):
        rows = tf.gather(root.table, ids)
        return {"y": tf.cond(tf.size(ids) > 2, lambda: rows * root.table[0], lambda: rows), "table": root.table}

    root.serve, ids = serve, tf.constant([1, 2, 3])
    tf.saved_model.save(root, str(tmp_path / "in"), serve)
    optimized(tmp_path / "in", tmp_path / "out", freeze=True)
    got = tf.saved_model.load(str(tmp_path / "out")).serve(ids)
    for key, want in serve(ids).items():
        np.testing.assert_array_equal(got[key], want)


def test_a_branch_that_gets_a_weight_twice_has_a_gradient(tmp_path):
    root, rng = tf.Module(), np.random.default_rng(0)
    weights = rng.normal(size=(40, 40)).astype(np.float32) / 8
    root.w = tf.Variable(weights)

    @tf.function(input_signature=[tf.TensorSpec([None, 40])])
    def serve(x):
        outer = tf.identity(root.w)
        # One branch holds the weight as its own constant, beside the argument that both are given.
        return tf.cond(x[0, 0] > 0, lambda: tf.tanh(x @ outer) @ tf.constant(weights), lambda: x @ outer) @ outer

    root.serve, x = serve, tf.ones([2, 40])
    tf.saved_model.save(root, str(tmp_path / "in"), serve)
    optimized(tmp_path / "in", tmp_path / "out", freeze=True, constant_bytes=0)
    found = []
    for model in (root, tf.saved_model.load(str(tmp_path / "out"))):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = model.serve(x)
        found.append(tape.gradient(y, x))
    np.testing.assert_allclose(*found, rtol=1e-4, atol=1e-5)


def test_a_function_that_only_writes_is_verified(tmp_path):
    root = tf.Module()
    root.total = tf.Variable(0.0)

    @tf.function(input_signature=[tf.TensorSpec([3])])
    def add(x):
        root.total.assign_add(tf.reduce_sum(x * 1.0))

    root.add = add
    tf.saved_model.save(root, str(tmp_path), signatures={})
    assert regraft.optimize(regraft.load(tmp_path), verify=True).report["verified"]["functions"] == ["add"]

    def subtract(graph):
        for node in graph.find("AssignAddVariableOp"):
            graph.update(node, op="AssignSubVariableOp")

    with pytest.raises(regraft.VerificationError, match="function add"):
        regraft.optimize(regraft.load(tmp_path), verify=True, plugins=[regraft.Pass(subtract)])

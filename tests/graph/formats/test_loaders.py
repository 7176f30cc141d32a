"""What TensorFlow's loaders take for granted. Each of them must find in our output what it found in the input."""

import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.saved_model.builder_impl import _SavedModelBuilder

import regraft
from support import c_loader
from support.commands import assert_refused
from support.commands import regraft as command
from support.saved_models import X, edit, run_signature, v1

W = [[1.0, 2.0], [3.0, 4.0]]
PRODUCT = {"y": (X @ W).tolist()}
SPEC = tf.TensorSpec([None, 2], name="x")
either_way = pytest.mark.parametrize("options", [[], ["--freeze"]], ids=["variables", "frozen"])


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def optimized(source, output, *options):
    """The summary, on one line."""
    status, text, errors = command("optimize", source, "-o", output, *options)
    assert (status, errors) == (0, "")
    return " ".join(text.split())


def save_v1(folder, build, tags=("serve",), builder=v1.saved_model.Builder, extras=lambda _: {}):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        y = build(x)
        signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y})}
        options, builder = extras(y), builder(str(folder))
        session.run(v1.global_variables_initializer())
        builder.add_meta_graph_and_variables(session, list(tags), signatures, **options)
        builder.save()


def save_v2(folder, functions, *tracked, specs=(SPEC,), **options):
    root = tf.Module()
    root.tracked = list(tracked)
    root.functions = {key: tf.function(f, input_signature=specs, autograph=False) for key, f in functions.items()}
    options = tf.saved_model.SaveOptions(function_aliases=root.functions, **options)
    tf.saved_model.save(root, str(folder), dict(root.functions), options)


def partitioned_product(x):
    def initial(shape, dtype, partition_info):
        return tf.constant(W[partition_info.var_offset[0]], dtype, shape)

    rows = v1.get_variable("w", [2, 2], initializer=initial, partitioner=v1.fixed_size_partitioner(2))
    return x @ tf.convert_to_tensor(rows)


def looked_up(x, vocabulary):
    vocabulary.write_text("3\n1\n")
    lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.int64, -2, tf.int64, -1)
    return tf.lookup.StaticHashTable(lines, -1).lookup(tf.cast(x, tf.int64))


def add_sibling(folder):
    proto = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    proto.meta_graphs.append(proto.meta_graphs[0])
    proto.meta_graphs[1].meta_info_def.tags.append("train")
    (folder / "saved_model.pb").write_bytes(proto.SerializeToString())


def written(folder):
    return SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]


@either_way
def test_an_untagged_meta_graph_with_parts_and_no_saver_as_on_tensorflow_hub(model, out, options):
    save_v1(model, partitioned_product, tags=(), extras=lambda _: {"strip_default_attrs": True})
    edit(model, lambda graph: graph.ClearField("saver_def"))
    add_sibling(model)
    optimized(model, out, *options)
    assert run_signature(out, tags=(), x=X) == PRODUCT


@either_way
def test_a_saver_that_can_only_restore_still_says_which_key_is_whose(model, out, options):
    def swapped(_):
        a, b = v1.global_variables()
        return {"saver": v1.train.Saver({"a": b, "b": a})}

    def strip(graph):
        [node] = [node for node in graph.graph_def.node if f"{node.name}:0" == graph.saver_def.save_tensor_name]
        graph.graph_def.node.remove(node)

    save_v1(model, lambda x: x * v1.Variable(2.0, name="a") + v1.Variable(3.0, name="b"), extras=swapped)
    edit(model, strip)
    optimized(model, out, *options)
    assert run_signature(out, x=X) == run_signature(model, x=X) == {"y": (X * 2 + 3).tolist()}


def test_a_checkpoint_that_only_another_meta_graph_needs_is_no_mismatch(model, out, tmp_path):
    def build(x):
        return x @ v1.Variable(W) * v1.Variable(1.0, collections=["local_variables"])

    save_v1(model, build, extras=lambda _: {"main_op": v1.local_variables_initializer()})
    add_sibling(model)
    optimized(model, tmp_path / "frozen", "--freeze")
    optimized(tmp_path / "frozen", out)
    assert run_signature(out, x=X) == run_signature(out, tags=("serve", "train"), x=X) == PRODUCT


def test_a_legacy_init_op_with_its_assets_in_a_collection(model, out, tmp_path):
    def extras(_):
        return {"legacy_init_op": v1.tables_initializer(), "assets_collection": v1.get_collection("asset_filepaths")}

    def as_first_written(graph):
        graph.collection_def["legacy_init_op"].CopyFrom(graph.collection_def["saved_model_main_op"])
        del graph.collection_def["saved_model_main_op"]

    save_v1(model, lambda x: looked_up(x, tmp_path / "words"), extras=extras)
    edit(model, as_first_written)
    (tmp_path / "words").unlink()
    optimized(model, out)
    assert run_signature(out, x=X) == {"y": [[1, -1], [0, -1]]}
    assert {"legacy_init_op", "saved_model_assets"} <= set(written(out).collection_def)


def test_a_train_op_survives_unless_a_signature_is_chosen(model, out, tmp_path):
    def extras(y):
        return {"train_op": v1.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(y))}

    save_v1(model, lambda x: x @ v1.Variable(W), builder=_SavedModelBuilder, extras=extras)
    optimized(model, out)
    with tf.Graph().as_default(), v1.Session() as session:
        signatures = v1.saved_model.load(session, ["serve"], str(out)).signature_def
        session.run(*(info.name for info in signatures["__saved_model_train_op"].outputs.values()), {"x:0": X})
        y = session.run(signatures["serving_default"].outputs["y"].name, {"x:0": X})
    assert y.tolist() == (X @ (W - X.sum(0)[:, None])).tolist()
    optimized(model, tmp_path / "frozen.pb", "--signature", "serving_default")


@either_way
def test_aliases_debug_info_defaults_and_a_key_with_underscores(model, out, options):
    w, specs = tf.Variable(W), [SPEC, tf.TensorSpec([], name="k")]
    one = tf.constant(1.0)
    save_v2(model, {"__call__": lambda x, k=one: {"y": x @ w * k}}, w, specs=specs, save_debug_info=True)
    optimized(model, out, *options)
    assert run_signature(out, "__call__", x=X, k=np.float32(1)) == PRODUCT
    graph = written(out)
    assert sorted(graph.signature_def) == ["__call__", "__saved_model_init_op"]
    assert list(graph.signature_def["__call__"].defaults) == ["k"]
    assert set(graph.meta_info_def.function_aliases) <= {f.signature.name for f in graph.graph_def.library.function}


def test_tflite_converts_what_has_no_object_graph(model, out):
    w = tf.Variable(W)
    save_v2(model, {"serving_default": lambda x: {"y": x @ w}}, w)
    optimized(model, out, "--fetch", "y")
    converted = tf.lite.TFLiteConverter.from_saved_model(str(out)).convert()
    assert tf.lite.Interpreter(model_content=converted).get_signature_runner()(x=X)["y"].tolist() == PRODUCT["y"]


def test_a_model_without_variables_needs_no_variables_folder(model, out):
    save_v2(model, {"serving_default": lambda x: {"y": x @ W}})
    shutil.rmtree(model / "variables")
    optimized(model, out)
    assert run_signature(out, x=X) == PRODUCT


def test_sparse_and_ragged_outputs_load(model, out):
    save_v2(
        model, {"s": lambda x: {"y": tf.sparse.from_dense(x)}, "r": lambda x: {"y": tf.RaggedTensor.from_tensor(x)}}
    )
    optimized(model, out, "--signature", "s")
    assert tf.saved_model.load(str(out)).signatures["s"](x=X)["y"].values.numpy().tolist() == X.ravel().tolist()
    optimized(model, out)
    assert tf.saved_model.load(str(out)).signatures["r"](x=X)["y"].to_list() == X.tolist()
    signature = written(out).signature_def["r"]
    parts = [info.name for info in signature.outputs["y"].composite_tensor.components]
    arrays = c_loader.run(out, ["serve"], parts, {signature.inputs["x"].name: X})
    assert [array.tolist() for array in arrays] == [X.ravel().tolist(), [0, 2, 4]]


@either_way
def test_a_signature_without_outputs_still_writes(model, out, options):
    w = tf.Variable(W)

    def reset(x):
        w.assign(x)
        return {}

    save_v2(model, {"serving_default": lambda x: {"y": x @ w}, "reset": reset}, w)
    optimized(model, out, *options)
    loaded = tf.saved_model.load(str(out))
    loaded.signatures["reset"](x=X)
    assert loaded.signatures["serving_default"](x=X)["y"].numpy().tolist() == (X @ X).tolist()


@pytest.mark.parametrize("name", ["out.meta", "out.pb"])
def test_what_only_the_object_graph_can_run_is_refused_in_other_formats(tmp_path, name):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [5]), 0, experimental_is_anonymous=True)
    save_v2(tmp_path / "anonymous", {"f": lambda x: {"y": table.lookup(tf.cast(x, tf.int32))}}, table)
    assert_refused(command("optimize", tmp_path / "anonymous", "-o", tmp_path / name), "experimental_is_anonymous")
    save_v2(tmp_path / "unsigned", {}, tf.Variable(W))
    assert_refused(command("optimize", tmp_path / "unsigned", "-o", tmp_path / name), "signatures=")


@either_way
def test_a_meta_graphs_tables_and_local_variables_get_an_init_op(out, tmp_path, options):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        scale = v1.Variable(np.int64(2)) * v1.Variable(np.int64(5), collections=["local_variables"])
        tf.multiply(looked_up(x, tmp_path / "words"), scale, "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, f"{tmp_path}/model")
        v1.train.write_graph(session.graph, str(tmp_path), "graph.pb", as_text=False)
    optimized(tmp_path / "model.meta", out, "--fetch", "y", *options)
    assert run_signature(out, x=X) == {"y": [[10, -10], [0, -10]]}
    assert_refused(command("optimize", tmp_path / "graph.pb", "-o", out, "--fetch", "y", *options), "--checkpoint")


@either_way
def test_training_resumes_with_its_queue_runners_and_collections(tmp_path, options):
    with tf.Graph().as_default(), v1.Session() as session:
        first = v1.train.input_producer([[1.0, 2.0]], shuffle=False)
        v1.train.input_producer([[0.0]], name="unread")
        batch = v1.train.batch([first.dequeue()], 2)
        hidden = tf.matmul(batch, W)
        v1.add_to_collection("hidden", hidden)
        w = v1.Variable([0.0, 0.0], name="w")
        v1.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(hidden * [2.0, 3.0] * w), name="train")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, f"{tmp_path}/model")
    optimized(tmp_path / "model.meta", tmp_path / "out.meta", "--target", "train", *options)
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(operation_timeout_in_ms=20_000)) as session:
        v1.train.import_meta_graph(f"{tmp_path}/out.meta").restore(session, f"{tmp_path}/out")
        assert [runner.name.split("/")[0] for runner in v1.get_collection("queue_runners")] == [
            "input_producer",
            "batch",
        ]
        coordinator = tf.train.Coordinator()
        threads = v1.train.start_queue_runners(session, coordinator)
        try:
            session.run("train")
            [hidden], [w] = session.run([v1.get_collection("hidden"), v1.global_variables()])
        finally:
            coordinator.request_stop()
            coordinator.join(threads)
    assert (hidden.tolist(), w.tolist()) == ([[7, 10], [7, 10]], [-28, -60])


def test_a_saved_models_collections_name_only_what_keeps_its_value(model, out):
    def build(x):
        hidden = tf.tanh(x)
        for key, tensor in {"input": x, "hidden": hidden}.items():
            v1.add_to_collection(key, tensor)
        return -hidden

    save_v1(model, build)
    optimized(model, out)
    assert list(written(out).collection_def) == ["input"]


def test_an_earlier_checkpoint_beside_a_meta_graph_without_one_is_pointed_out(model, tmp_path):
    save_v1(model, lambda x: x @ v1.Variable(W))
    assert "No checkpoint was written" not in optimized(model, tmp_path / "out.meta")
    assert "No checkpoint was written" in optimized(model, tmp_path / "out.meta", "--freeze")
    assert not regraft.load(tmp_path / "out.meta").checkpoint

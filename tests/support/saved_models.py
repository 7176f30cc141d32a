"""Small models that TensorFlow writes, and its three loaders."""

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from support import c_loader

v1 = tf.compat.v1
WORDS = np.array([b"pear", b"plum", b"apple"], object)
X = np.array([[1, 2], [3, -4]], np.float32)


def write_tf2_model(folder):
    """Variables, a counter, a table filled from an asset, a mutable table, and three signatures."""
    vocabulary = folder.with_name("vocabulary.txt")
    vocabulary.write_text("apple\npear\n")
    model = tf.Module()
    model.w = tf.Variable([[1.0, 2.0], [3.0, 4.0]], name="w")
    model.calls = tf.Variable(5, name="calls")
    lines = tf.lookup.TextFileInitializer(str(vocabulary), tf.string, -2, tf.int64, -1)
    model.table = tf.lookup.StaticHashTable(lines, -1)
    model.prices = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    model.prices.insert([b"plum"], tf.constant([70], tf.int64))

    @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")], autograph=False)
    def dense(x):
        return {"y": x @ model.w, "z": -x}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="words")], autograph=False)
    def look_up(words):
        return {"ids": model.table.lookup(words), "prices": model.prices.lookup(words)}

    @tf.function(input_signature=[], autograph=False)
    def count():
        return {"calls": model.calls.assign_add(1)}

    tf.saved_model.save(model, str(folder), {"serving_default": dense, "look_up": look_up, "count": count})
    (folder / "assets.extra" / "warmup").mkdir(parents=True)
    (folder / "assets.extra" / "warmup" / "requests").write_bytes(b"\x00\x01")
    return folder


def build_training_graph():
    """A reference and a resource variable, a loop, a condition and a step of training."""
    x = v1.placeholder(tf.float32, [None, 2], "x")
    w = v1.Variable([[1.0, 2.0], [3.0, 4.0]], name="w", use_resource=False)
    b = v1.Variable([0.5, -0.5], name="b", use_resource=True)
    y = tf.add(x @ w, b, "y")
    had_v2 = v1.control_flow_v2_enabled()
    v1.disable_control_flow_v2()
    try:
        tf.identity(v1.while_loop(lambda i, _: i < 3, lambda i, a: (i + 1, a * 2), (0, y))[1], "looped")
        tf.identity(v1.cond(tf.reduce_sum(x) > 0, lambda: y + 1, lambda: y - 1), "chosen")
    finally:
        if had_v2:
            v1.enable_control_flow_v2()
    v1.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_sum(y * y), name="train")
    return x, y


def write_meta(prefix, **saver_options):
    with tf.Graph().as_default(), v1.Session() as session:
        build_training_graph()
        session.run(v1.global_variables_initializer())
        session.run("train", {"x:0": X})
        v1.train.Saver(**saver_options).save(session, str(prefix))
    return prefix.with_name(f"{prefix.name}.meta")


def write_tf1_model(folder, tag_sets=(["serve"],), as_text=False):
    builder = v1.saved_model.Builder(str(folder))
    for index, tags in enumerate(tag_sets):
        with tf.Graph().as_default(), v1.Session() as session:
            x, y = build_training_graph()
            signatures = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": y + index})}
            if index:
                builder.add_meta_graph(tags, signatures)
            else:
                session.run(v1.global_variables_initializer())
                builder.add_meta_graph_and_variables(session, tags, signatures)
    builder.save(as_text)
    return folder


def edit(folder, change):
    """`change` edits the first MetaGraph in place."""
    proto = SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    change(proto.meta_graphs[0])
    (folder / "saved_model.pb").write_bytes(proto.SerializeToString())


def run_meta(path, fetch, steps=0):
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(str(path)).restore(session, str(path.with_suffix("")))
        for _ in range(steps):
            session.run("train", {"x:0": X})
        return session.run(fetch, {"x:0": X}).tolist()


def run_signature(folder, key="serving_default", tags=("serve",), **inputs):
    """The outputs as lists, on which all the loaders must agree."""
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, list(tags), str(folder)).signature_def[key]
        feeds = {signature.inputs[name].name: value for name, value in inputs.items()}
        outputs = session.run({name: info.name for name, info in signature.outputs.items()}, feeds)
    loaded = tf.saved_model.load(str(folder), list(tags))
    eager = loaded.signatures[key](**{name: tf.constant(value) for name, value in inputs.items()})
    outputs = {name: value.tolist() for name, value in outputs.items()}
    native = c_loader.run(folder, tags, [signature.outputs[name].name for name in outputs], feeds)
    assert [value.tolist() for value in native] == list(outputs.values())
    assert {name: value.numpy().tolist() for name, value in eager.items()} == outputs
    return outputs


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

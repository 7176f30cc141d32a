"""The summary's sentence on what `--freeze` would drop is held to what it does drop."""

import numpy as np
import pytest
import tensorflow as tf

import regraft

SPEC = [tf.TensorSpec([1, 64])]


class Model(tf.Module):
    def __init__(self, reads_extra):
        self.kernel = tf.Variable(np.ones((64, 64), np.float32), name="kernel")
        self.momentum = tf.Variable(np.ones((64, 64), np.float32), name="momentum")
        self.extra = tf.Variable(np.ones((64, 16), np.float32), name="extra")
        self.train = tf.function(lambda x: self.kernel.assign_add(self.momentum.assign_add(x * self.kernel)), SPEC)
        if reads_extra:
            self.embed = tf.function(lambda x: x @ self.extra, SPEC)


def notes(path, **options):
    return [note for note in regraft.optimize(regraft.load(path), **options).notes if "--freeze drops" in note]


@pytest.mark.parametrize(("reads_extra", "spare", "left"), [(False, "20.0", 1), (True, "16.0", 2)])
def test_the_weight_that_freezing_drops_is_told(tmp_path, reads_extra, spare, left):
    model = Model(reads_extra)
    tf.saved_model.save(model, tmp_path / "in", tf.function(lambda x: x @ model.kernel, SPEC))
    [note] = notes(tmp_path / "in")
    assert f"No output needs {spare} KiB" in note and "'momentum'" in note

    assert notes(tmp_path / "in", freeze=True, output=tmp_path / "out") == []
    frozen = regraft.load(tmp_path / "out")
    constants = [node.outputs[0].tensor for graph in frozen.graphs() for node in graph.find("Const")]
    shapes = {tensor.shape for tensor in (*constants, *frozen.checkpoint.values()) if tensor.nbytes >= 4096}
    assert len([shape for shape in shapes if len(shape) == 2]) == left


def test_slots_are_spare_unless_the_training_step_is_kept(tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        y = tf.matmul(v1.placeholder(tf.float32, [1, 64]), v1.Variable(np.ones((64, 64), np.float32)), name="y")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y), name="train")
        v1.add_to_collection("step", v1.train.create_global_step())
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"))
    [note] = notes(tmp_path / "model.meta", fetches="y")
    assert "32.0 KiB of the checkpoint's 48.0 KiB" in note
    assert notes(tmp_path / "model.meta", fetches="y", targets="train") == []

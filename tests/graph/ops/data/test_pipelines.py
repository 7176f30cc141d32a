"""tf.data pipelines, run by the executor and held to TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support.op_cases.data.pipelines import SCENARIOS

Dataset, ops = tf.data.Dataset, tf.raw_ops
X = np.arange(1, 11, dtype=np.float32).reshape(5, 2)
ROWS = {"output_types": [tf.float32], "output_shapes": [[2]]}
BATCHES = {"output_types": [tf.float32], "output_shapes": [[None, 2]]}


def flattened(dataset):
    """All the numbers, in order, with each component's size."""

    def append(done, element):
        parts = [tf.reshape(tf.cast(part, tf.float32), [-1]) for part in tf.nest.flatten(element)]
        return tf.concat([done, *parts, [tf.cast(tf.size(part), tf.float32) for part in parts]], 0)

    return dataset.reduce(tf.zeros([0]), append)


def rows(x):
    return Dataset.from_tensor_slices(x)


def looped(x):
    total = tf.zeros([2])
    for row in iter(rows(x).map(tf.square)):
        total = total * 2 + row
    return total


def stepped(make, get):
    def pipeline(x):
        tuned = ops.ModelDataset(input_dataset=rows(x).batch(2)._variant_tensor, **BATCHES)
        iterator = make(**BATCHES)
        ops.MakeIterator(dataset=tuned, iterator=iterator)
        return tf.concat([get(iterator=iterator, **BATCHES)[0] * step for step in (1, 2, 3)], 0)

    return pipeline


def named(op):
    return lambda **attrs: op(shared_name="", container="", **attrs)


def first_versions(x):
    negate = tf.function(tf.negative).get_concrete_function(tf.TensorSpec([2]))
    negate.add_to_graph()
    source = rows(x).take(3)._variant_tensor
    mapped = ops.ParallelMapDataset(input_dataset=source, other_arguments=[], num_parallel_calls=2, f=negate, **ROWS)
    batches = ops.BatchDataset(input_dataset=mapped, batch_size=4, **BATCHES)
    return ops.DatasetToSingleElement(dataset=batches, **BATCHES)[0]


PIPELINES = [
    lambda x: flattened(rows((x, x[:, 0])).map(lambda a, b: a * b + x[0]).batch(2)),
    lambda x: flattened(rows(x).map(tf.sqrt, num_parallel_calls=2).batch(2, drop_remainder=True).unbatch()),
    lambda x: flattened(rows(x).filter(lambda row: row[0] > 3).repeat().skip(2).take(5).prefetch(1)),
    lambda x: flattened(Dataset.zip(Dataset.range(9, 0, -2), rows(x).concatenate(Dataset.from_tensors(x[0])).skip(2))),
    lambda x: flattened(rows(x).flat_map(rows).repeat(2).with_options(tf.data.Options()).take(-1)),
    lambda x: flattened(rows(x).skip(-1).repeat()),
    lambda x: rows(x).batch(9).get_single_element(),
    looped,
    first_versions,
    stepped(ops.AnonymousIterator, ops.IteratorGetNext),
    stepped(named(ops.Iterator), ops.IteratorGetNextSync),
    stepped(named(ops.IteratorV2), ops.IteratorGetNext),
    stepped(ops.AnonymousIteratorV3, ops.IteratorGetNext),
]
REFUSED = [
    (lambda x: rows(x).get_single_element(), "exactly one"),
    (lambda x: flattened(Dataset.range(3).map(tf.range).batch(2)), "different shapes"),
    (lambda x: next(iter(rows(x).skip(9))), "at the end"),
]


def traced(pipeline, folder):
    """The pipeline as a function of TensorFlow's, and as a module that calls it."""
    function = tf.function(pipeline, input_signature=[tf.TensorSpec([None, 2])])
    with tf.Graph().as_default() as graph:
        tf.identity(function(tf.compat.v1.placeholder(tf.float32, [None, 2], "x")), "y")
    (path := folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return function, regraft.load(path)


def test_every_dataset_op_gives_tensorflows_result_before_and_after_optimizing(tmp_path_factory):
    used = set()
    for pipeline in PIPELINES:
        function, module = traced(pipeline, tmp_path_factory.mktemp("pipeline"))
        used |= {node.op for graph in module.graphs() for node in graph}
        want = function(X).numpy()
        for model in (module, regraft.optimize(module, ["y"]).module):
            executor = regraft.Executor(model)
            for _ in range(2):
                np.testing.assert_allclose(executor.run("y", {"x": X}), want, rtol=1e-6, strict=True)
    assert set(SCENARIOS) - used == set()


@pytest.mark.parametrize(("pipeline", "cause"), REFUSED)
def test_what_tensorflow_refuses_is_refused(pipeline, cause, tmp_path):
    function, module = traced(pipeline, tmp_path)
    with pytest.raises(tf.errors.OpError):
        function(X)
    with pytest.raises(regraft.Error, match=cause):
        regraft.Executor(module).run("y", {"x": X})


def test_a_missing_kernel_in_a_mapped_function_is_named_before_the_run(tmp_path):
    _, module = traced(lambda x: flattened(rows(x).map(lambda row: tf.math.zeta(row, row))), tmp_path)
    with pytest.raises(regraft.Error, match="no kernel for 'Zeta'"):
        regraft.Executor(module).run("y", {"x": X})

"""Signature defaults, and tables that are named by a reference."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.optimizer.interface.preserve import resolve
from regraft.optimizer.verify import plan_trials

v1, ops = tf.compat.v1, tf.raw_ops


@pytest.fixture(params=[False, True], ids=["placeholder", "default in the graph"])
def with_defaults(request, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2], "x")
        count = v1.placeholder_with_default(1, []) if request.param else v1.placeholder(tf.int32, [])
        y, signatures = tf.tile(x, [count]), {}
        for key, output, default in (("serving_default", "y", 3), ("other", "z", 2)):
            signatures[key] = v1.saved_model.predict_signature_def({"x": x, "count": count}, {output: y})
            signatures[key].defaults["count"].CopyFrom(tf.make_tensor_proto(default))
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    return regraft.load(tmp_path / "model")


@pytest.mark.parametrize("config", [None, regraft.Config()])
def test_an_unfed_input_takes_its_signatures_default(with_defaults, config):
    run = regraft.Executor(with_defaults, config).run
    assert run("y", {"x": [1, 2]}).tolist() == [1, 2] * 3
    assert run("z", {"x": [1, 2]}).tolist() == [1, 2] * 2
    assert run("y", {"x": [1, 2], "count": 4}).tolist() == [1, 2] * 4


def test_the_estimate_takes_the_default(with_defaults):
    peaks = [
        regraft.estimate_memory(with_defaults, "y", inputs=feeds).peak_bytes for feeds in ({}, {"count": np.int32(3)})
    ]
    assert peaks[0] == peaks[1]


def test_verifying_takes_the_default(with_defaults):
    trials = plan_trials(with_defaults, resolve(with_defaults), {"x": np.float32([1, 2])})
    assert [array.size for trial in trials for array in trial.expected.values()] == [6]


def filled_table(kind, keys, values):
    types = {"key_dtype": tf.int64, "value_dtype": tf.float32}
    if kind == "HashTable":
        table = ops.HashTable(**types)
        return table, ops.InitializeTable(table_handle=table, keys=keys, values=values)
    if kind == "MutableHashTableOfTensors":
        types["value_shape"] = values.shape[1:]
    table = getattr(ops, kind)(**types)
    if kind == "MutableHashTable":
        return table, ops.LookupTableImport(table_handle=table, keys=keys, values=values)
    return table, ops.LookupTableInsert(table_handle=table, keys=keys, values=values)


@pytest.mark.parametrize("kind", ["HashTable", "MutableHashTable", "MutableHashTableOfTensors"])
@pytest.mark.parametrize("config", [None, regraft.Config()])
def test_tables_without_the_v2_suffix(kind, config, tmp_path):
    values = np.float32([[1, 2], [3, 4]] if kind.endswith("Tensors") else [1, 2])
    with tf.Graph().as_default() as graph, v1.Session() as session:
        table, fill = filled_table(kind, np.int64([5, 6]), values)
        x = v1.placeholder(tf.int64, [None], "x")
        fetches = [ops.LookupTableFind(table_handle=table, keys=x, default_value=-values[0]).name]
        fetches.append(ops.LookupTableSize(table_handle=table).name)
        session.run(fill)
        expected = session.run(fetches, {x: [6, 7]})
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    executor = regraft.Executor(regraft.load(tmp_path / "model.pb"), config)
    executor.run([], targets=fill.name)
    np.testing.assert_equal(list(executor.run(fetches, {"x": [6, 7]})), expected)


def test_a_graph_def_says_that_it_lacks_the_defaults(with_defaults, tmp_path):
    notes = regraft.optimize(with_defaults, output=tmp_path / "out.pb").notes
    assert "The defaults of 'other' were left out, so these must be fed, or --set: 'count'." in notes

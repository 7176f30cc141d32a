"""A written model holds what its outputs need, or is refused with advice that works."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support.commands import assert_refused
from support.commands import regraft as command
from support.saved_models import WORDS, X, run_signature, v1, write_tf1_model, write_tf2_model

SPEC = tf.TensorSpec([None, 2], name="x")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def optimized(line):
    status, text, errors = command("optimize", *shlex.split(line))
    assert (status, errors) == (0, "")
    return " ".join(text.split())


def advice(line, *phrases):
    """The options that the refusal says to add."""
    outcome = command("optimize", *shlex.split(line))
    assert_refused(outcome, *phrases)
    return " ".join(re.findall(r"--(?:target|feed) '[^']+'", " ".join(outcome.err.split())))


def export(build, saver=lambda: v1.train.Saver(allow_empty=True)):
    """Writes graph.pb, and model.meta with its checkpoint."""
    with tf.Graph().as_default(), v1.Session() as session:
        tf.identity(build(v1.placeholder(tf.float32, [None, 2], "x")), "y")
        v1.tables_initializer()
        session.run(v1.global_variables_initializer())
        saver().save(session, "./model")
        v1.train.write_graph(session.graph, ".", "graph.pb", as_text=False)


def run_graph(path, *steps, fetch="y:0", feeds=None):
    with tf.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(v1.GraphDef.FromString(Path(path).read_bytes()), name="")
        feeds = {"x:0": X} if feeds is None else feeds
        for step in steps:
            session.run(step, feeds)
        return session.run(fetch, feeds).tolist()


def table():
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1, 3], [10.0, 30.0]), 0.0)


def looked_up(x):
    return table().lookup(tf.cast(x, tf.int32))


def looked_up_in_a_branch_of_a_function(x):
    found = table()
    inner = tf.function(lambda x: tf.cond(x[0, 0] > 0, lambda: found.lookup(tf.cast(x, tf.int32)), lambda: x))
    return inner(x)


def looked_up_in_a_mutable_table(x):
    found = tf.lookup.experimental.MutableHashTable(tf.int32, tf.float32, 0.0, checkpoint=False)
    tf.group(found.insert([1, 3], [10.0, 30.0]), name="fill")
    return found.lookup(tf.cast(x, tf.int32))


def iterated(_):
    found = table()
    data = v1.data.Dataset.from_tensors([[1, 2], [3, 4]]).repeat().map(found.lookup)
    return v1.data.make_initializable_iterator(data).get_next()


@pytest.mark.parametrize(
    ("build", "steps"),
    [
        (looked_up, ["init_all_tables"]),
        (looked_up_in_a_branch_of_a_function, ["init_all_tables"]),
        (looked_up_in_a_mutable_table, ["fill"]),
        (iterated, ["init_all_tables", "MakeIterator"]),
    ],
)
def test_a_needed_initializer_is_kept_or_becomes_the_init_op(build, steps):
    export(build)
    assert f"'{steps[-1]}'" in optimized("graph.pb --fetch y -o out.pb")
    if build is not iterated:  # the executor runs no datasets
        assert "Verified" in optimized("graph.pb --fetch y -o verified.pb --verify")
    feeds = {} if build is iterated else {"x:0": X}
    assert run_graph("out.pb", *steps, feeds=feeds) == [[10, 0], [30, 0]]
    regraft.save(regraft.optimize(regraft.load("graph.pb"), "y").module, "out")
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], "out")
        assert session.run("y:0", feeds).tolist() == [[10, 0], [30, 0]]


def test_an_initializer_that_no_output_needs_goes():
    export(lambda x: (looked_up(x), -x)[1])
    optimized("graph.pb --fetch y -o out.pb")
    assert "init_all_tables" not in regraft.load("out.pb").graph


def test_a_variable_whose_read_is_fed_needs_no_initializer():
    export(lambda x: x * v1.Variable(2.0, name="w", use_resource=False))
    optimized("graph.pb --fetch y --feed x --feed w/read -o out.pb")
    assert "w/Assign" not in regraft.load("out.pb").graph


def test_an_iterator_that_must_be_fed_cannot_be_served():
    export(lambda x: v1.data.make_initializable_iterator(v1.data.Dataset.from_tensors(x)).get_next())
    advice("graph.pb --fetch y -o out", "must be fed 'x'")
    optimized("graph.pb --fetch y -o out.pb")
    assert run_graph("out.pb", "MakeIterator") == X.tolist()


def test_a_variable_that_is_assigned_before_it_is_read_needs_nothing():
    def build(x):
        scratch = v1.Variable(X)
        with tf.control_dependencies([scratch.assign(-x)]):
            return scratch.read_value()

    export(build)
    optimized("graph.pb --fetch y -o out")
    assert run_signature(Path("out"), x=X) == {"y": (-X).tolist()}


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("out", ["out", "out --freeze", "out.pb"])
def test_a_variable_that_the_checkpoint_lacks(use_resource, out):
    def build(x):
        w = v1.Variable(2.0, name="w", use_resource=use_resource)
        return x * w * v1.Variable(5.0, name="scale", trainable=False, use_resource=use_resource)

    export(build, lambda: v1.train.Saver(v1.trainable_variables()))
    line = f"model.meta --fetch y -o {out}"
    optimized(f"{line} {advice(line, 'scale', 'not restored')}")
    result = run_graph(out, "scale/Assign") if out == "out.pb" else run_signature(Path("out"), x=X)["y"]
    assert result == (X * 10).tolist()


def test_a_graph_without_a_checkpoint_keeps_its_restore_op():
    export(lambda x: x * v1.Variable(2.0))
    optimized("graph.pb --fetch y -o out.pb")
    assert run_graph("out.pb", "save/restore_all", feeds={"x:0": X, "save/Const:0": "./model"}) == (X * 2).tolist()
    advice("graph.pb --fetch y -o out", "--checkpoint")


def two_variables(x):
    return x * v1.Variable(2.0, name="a", use_resource=False) + v1.Variable(3.0, name="b", use_resource=True)


def swapping_saver(**options):
    return v1.train.Saver(dict(zip("ba", v1.global_variables(), strict=True)), **options)


@pytest.mark.parametrize("sharded", [False, True])
def test_a_graph_is_restored_as_its_own_saver_does(sharded):
    export(two_variables, lambda: swapping_saver(sharded=sharded))
    optimized("graph.pb --checkpoint model --fetch y -o out.pb")
    optimized("graph.pb --checkpoint model --fetch y -o out")
    assert run_graph("out.pb") == run_signature(Path("out"), x=X)["y"] == (X * 2 + 3).tolist()


def test_savers_that_disagree_need_a_choice():
    export(two_variables, lambda: (swapping_saver(), v1.train.Saver())[1])
    line = "graph.pb --checkpoint model --fetch y -o out.pb"
    advice(line, "--restore-op", "save_1/restore_all")
    optimized(f"{line} --restore-op save/restore_all")
    assert run_graph("out.pb") == (X * 3 + 2).tolist()


def test_the_parts_of_a_variable_are_found_by_the_graphs_saver():
    def build(x):
        w = v1.get_variable("w", [2, 2], initializer=v1.ones_initializer(), partitioner=v1.fixed_size_partitioner(2))
        v1.train.get_or_create_global_step()
        return x @ tf.convert_to_tensor(w)

    export(build)
    optimized("graph.pb --checkpoint model --fetch y -o out.pb")
    assert run_graph("out.pb") == (X @ np.ones((2, 2))).tolist()


def test_a_vocabulary_is_taken_only_from_the_models_folder(tmp_path):
    def build(x):
        lines = tf.lookup.TextFileInitializer("../words", tf.int64, -2, tf.int64, -1)
        return tf.lookup.StaticHashTable(lines, -1).lookup(tf.cast(x, tf.int64))

    export(build)
    advice("graph.pb --fetch y -o out", "Put a copy named 'words'")
    assert "still reads '../words'" in optimized("graph.pb --fetch y -o out.pb")
    (tmp_path / "words").write_text("3\n1\n")
    optimized("graph.pb --fetch y -o out")
    (tmp_path / "words").unlink()
    assert run_signature(Path("out"), x=X) == {"y": [[1, -1], [0, -1]]}


def test_the_advice_for_a_table_and_its_asset_keeps_the_outputs(tmp_path):
    (tmp_path / "words").write_text("apple\npear\n")
    root = tf.Module()
    root.table = tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer("words", tf.string, -2, tf.int64, -1), -1)
    serve = tf.function(root.table.lookup).get_concrete_function(tf.TensorSpec([None], tf.string, name="x"))
    tf.saved_model.save(root, "model", serve)
    options = advice("model -o out.pb", "--target", "--feed")
    optimized(f"model -o out.pb {options}")
    _, step, _, path = shlex.split(options)
    feeds = {"serving_default_x:0": WORDS, f"{path}:0": "model/assets/words"}
    [output] = regraft.load("model").signatures["serving_default"].outputs.values()
    assert run_graph("out.pb", step, fetch=output.name, feeds=feeds) == [1, -1, 0]


@pytest.mark.parametrize("skip_saver", [False, True])
def test_python_finds_the_variables_of_a_part_and_saves_them_again(skip_saver):
    root = tf.Module()
    root.a, root.b = tf.Variable(2.0), tf.Variable(3.0, trainable=False)
    serve = tf.function(lambda x: {"y": x * root.a + root.b}, input_signature=[SPEC], autograph=False)
    tf.saved_model.save(root, "model", serve, tf.saved_model.SaveOptions(experimental_skip_saver=skip_saver))
    optimized("model --fetch y -o out")
    loaded = tf.saved_model.load("out")
    assert sorted((float(v.numpy()), v.trainable) for v in loaded.variables) == [(2, True), (3, False)]
    tf.saved_model.save(loaded, "again", loaded.signatures["serving_default"])
    assert run_signature(Path("again"), x=X) == {"y": (X * 2 + 3).tolist()}


def test_a_saved_model_of_tensorflow_1_keeps_its_variable_collections(tmp_path):
    write_tf1_model(tmp_path / "model")
    optimized("model -o out")
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], "out")
        assert [v.name for v in v1.trainable_variables()] == [v.name for v in v1.global_variables()] == ["w:0", "b:0"]
        assert session.run(v1.global_variables()[1]).tolist() == [0.5, -0.5]


def test_collections_and_files_are_kept_or_named(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2], "x")
        v1.add_to_collection("labels", tf.constant(["cat", "dog"]))
        v1.add_to_collection("hidden", tf.tanh(x))
        v1.saved_model.simple_save(session, "model", {"x": x}, {"y": -x})
    for name in ("notes.txt", ".private"):
        (tmp_path / "model" / name).write_text("text")
    for _ in range(2):  # the second run replaces the first's output
        said = optimized("model -o out")
    assert "'hidden'" in said
    assert "'.private'" in said
    assert (tmp_path / "out" / "notes.txt").read_text() == "text"
    assert list(regraft.load("out").packaging.collections) == ["labels"]
    said = optimized("model -o out.pb")
    assert "'labels'" in said
    assert "'notes.txt'" in said


def test_the_empty_tag_chooses_the_untagged_meta_graph(tmp_path):
    write_tf1_model(tmp_path / "model", (["serve"], []))
    assert regraft.load("model", tags=[""]).packaging.tags == ()


def test_inspect_needs_no_weights(tmp_path):
    shutil.rmtree(write_tf2_model(tmp_path / "model") / "variables")
    status, text, _ = command("inspect", "model")
    assert (status, "weights are missing" in text, "look_up" in text) == (0, True, True)
    advice("model -o out", "checkpoint")

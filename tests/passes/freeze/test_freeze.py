"""Models that TensorFlow saved are frozen, and TensorFlow runs both."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft.graph.formats.checkpoint.tensor_bundle import BundledTensor
from regraft.passes.freeze import SPARE_BYTES
from support.graphs import assert_close, unoptimized, v1

X = np.array([[1, -2, 3], [0.5, 0, -1]], np.float32)
VARIABLES = ("VarHandleOp", "VariableV2")
SPEC = [tf.TensorSpec([None, 3], name="x")]


def weights(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def run(path, steps=2):
    with tf.Graph().as_default(), v1.Session(config=unoptimized()) as session:
        signature = v1.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
        fetches = [signature.outputs[key].name for key in sorted(signature.outputs)]
        results = [session.run(fetches, {signature.inputs["x"].name: X}) for _ in range(steps)]
    return [np.asarray(value) for step in results for value in step]


def frozen(path, only=()):
    """The result, once TensorFlow has found that it computes the same."""
    config = regraft.Config(optimizers=only, fail_on_optimizer_errors=True)
    result = regraft.optimize(regraft.load(path / "in"), freeze=True, config=config)
    regraft.save(result.module, path / "out")
    assert_close(run(path / "out"), run(path / "in"))
    return result


def variables(result):
    return sorted(node.name for node in result.module.graph.find(*VARIABLES))


def save_v1(path, build, init=None):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3])
        y = build(x)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(path / "in"), {"x": x}, {"y": y}, init and init())


def save_v2(path, function, *tracked):
    module = tf.Module()
    module.tracked, module.serve = list(tracked), tf.function(function, input_signature=SPEC, autograph=False)
    tf.saved_model.save(module, str(path / "in"), module.serve)


@pytest.fixture
def switch_and_merge():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


@pytest.mark.parametrize("only", [(), ["freeze"]])
@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.usefixtures("switch_and_merge")
def test_variables_in_branches_and_loops(tmp_path, resource, only):
    def build(x):
        w, rows = (v1.Variable(weights(n, 3), use_resource=resource) for n in (3, 5))
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(x @ w))

        def step(i, a):
            known = tf.cast(v1.is_variable_initialized(w), tf.float32)
            return i + 1, tf.tanh(a @ w) * known + tf.nn.embedding_lookup(rows, i)

        looped = v1.while_loop(lambda i, _: i < 3, step, [0, x])[1]
        return v1.cond(tf.reduce_sum(x) > 0, lambda: looped @ w, lambda: x + tf.gather(rows, 1))

    save_v1(tmp_path, build)
    result = frozen(tmp_path, only)
    assert not variables(result)
    assert result.module.saver is None
    assert not result.module.checkpoint
    assert not [note for note in result.notes if "frozen" in note]


@pytest.mark.parametrize("resource", [False, True])
def test_a_written_variable_stays_alone_in_the_saver(tmp_path, resource):
    def build(x):
        count = v1.Variable(5.0, name="count", use_resource=resource)
        return x @ v1.Variable(weights(3, 3), name="w", use_resource=resource) + count.assign_add(1.0)

    save_v1(tmp_path, build)
    result = frozen(tmp_path)
    assert variables(result) == list(result.module.checkpoint) == ["count"]
    assert [note for note in result.notes if "written by AssignAdd" in note and "'count'" in note]
    with tf.Graph().as_default(), v1.Session() as session:
        saver_def = v1.saved_model.load(session, ["serve"], str(tmp_path / "out")).saver_def
        session.run(saver_def.save_tensor_name, {saver_def.filename_tensor_name: str(tmp_path / "again")})
    assert tf.train.list_variables(str(tmp_path / "again")) == [("count", [])]


def test_a_write_by_the_init_op_counts(tmp_path):
    def build(x):
        return x * v1.Variable(2.0, name="late") * v1.Variable(3.0, name="plain")

    save_v1(tmp_path, build, lambda: tf.group(v1.global_variables()[0].assign(7.0)))
    assert variables(frozen(tmp_path)) == ["late"]


@pytest.mark.parametrize("written", [False, True])
def test_the_parts_of_a_variable_are_frozen_together(tmp_path, written):
    def build(x):
        table = v1.get_variable("table", [5, 3], partitioner=v1.fixed_size_partitioner(2))
        with tf.control_dependencies([next(iter(table)).assign_add(tf.ones([3, 3]))] if written else []):
            return x + tf.nn.embedding_lookup(table, [4, 1])

    save_v1(tmp_path, build)
    assert len(variables(frozen(tmp_path))) == 2 * written


@pytest.mark.parametrize("only", [(), ["freeze"]])
def test_variables_in_calls_and_functional_control_flow(tmp_path, only):
    w, rows, unused = (tf.Variable(weights(n, 3)) for n in (600, 500, 7))
    product = tf.function(lambda a, b: a @ b[:3], experimental_implements="product", autograph=False)
    layer = tf.function(lambda a: product(a, w.value()), experimental_attributes={"_noinline": True}, autograph=False)

    def serve(x):
        def step(i, a):
            picked = tf.cond(i > 0, lambda: rows.sparse_read(i), lambda: rows.gather_nd([4]))
            return i + 1, tf.tanh(layer(a)) + picked

        size = tf.raw_ops.VariableShape(input=rows.handle)[1]
        return tf.while_loop(lambda i, _: i < size, step, [0, layer(x)])[1]

    save_v2(tmp_path, serve, w, rows, unused)
    result = frozen(tmp_path, only)
    assert not variables(result)
    assert [f for f in result.module.functions.values() if "_implements" in f.attrs]
    constants = [node.outputs[0].tensor for graph in result.module.graphs() for node in graph.find("Const")]
    assert sorted(tensor.shape for tensor in constants if isinstance(tensor, BundledTensor)) == [(500, 3), (600, 3)]
    loaded = tf.saved_model.load(str(tmp_path / "out"))
    assert_close([loaded.signatures["serving_default"](x=X)["output_0"].numpy()], run(tmp_path / "in", 1))


def test_tables_and_written_variables_survive_a_functional_saver(tmp_path):
    w, count = tf.Variable(weights(3, 3), name="w"), tf.Variable(1.0, name="count")
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
    table.insert(tf.constant([2], tf.int64), [10.0])

    def serve(x):
        return x @ w + count.assign_add(1.0) + table.lookup(tf.shape(x, tf.int64)[0])

    save_v2(tmp_path, serve, w, count, table)
    result = frozen(tmp_path)
    assert variables(result) == ["count"]
    assert len(result.module.checkpoint) == 3
    assert [note for note in result.notes if "table" in note]


def test_a_function_given_both_kinds_is_no_obstacle_once_inlined(tmp_path):
    fixed, count = tf.Variable(2.0, name="fixed"), tf.Variable(1.0, name="count")
    read = tf.function(lambda h: tf.raw_ops.ReadVariableOp(resource=h, dtype=tf.float32), autograph=False)
    read = read.get_concrete_function(tf.TensorSpec([], tf.resource))

    def serve(x):
        count.assign_add(1.0)
        return x * read(fixed.handle) + read(count.handle)

    save_v2(tmp_path, serve, fixed, count)
    result = frozen(tmp_path)
    assert variables(result) == ["count"]
    assert not [note for note in result.notes if "'fixed'" in note]


def test_a_write_deep_in_a_body_counts(tmp_path):
    fixed, count = tf.Variable(2.0, name="fixed"), tf.Variable(1.0, name="count")

    def serve(x):
        def step(i, a):
            return i + 1, a * tf.cond(i > 0, lambda: count.assign_add(fixed), fixed.value)

        return tf.while_loop(lambda i, _: i < 2, step, [0, x])[1]

    save_v2(tmp_path, serve, fixed, count)
    assert variables(frozen(tmp_path)) == ["count"]


def test_a_write_through_another_handle_counts(tmp_path):
    def build(x):
        count = v1.Variable(1.0, name="count", use_resource=True)
        alias = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="count", name="alias")
        with tf.control_dependencies([tf.raw_ops.AssignAddVariableOp(resource=alias, value=1.0)]):
            return x * count.read_value()

    save_v1(tmp_path, build)
    assert variables(frozen(tmp_path)) == ["alias", "count"]


def test_the_largest_stay_where_the_graph_would_be_too_large(tmp_path, monkeypatch):
    def build(x):
        small, large = (v1.Variable(weights(n, 3), name=name) for n, name in ((30_000, "small"), (50_000, "large")))
        row = tf.shape(x)[0]
        return x + tf.gather(small, row) + tf.gather(large, row)

    save_v1(tmp_path, build)
    monkeypatch.setattr("regraft.passes.freeze.MESSAGE_LIMIT", SPARE_BYTES + 800_000)
    result = frozen(tmp_path)
    assert variables(result) == ["large"]
    assert [note for note in result.notes if "2 GB" in note and "'large'" in note]


def test_no_weight_is_read(tmp_path, monkeypatch):
    save_v1(tmp_path, lambda x: x @ v1.Variable(weights(3, 3)))
    model = regraft.load(tmp_path / "in")
    for method in ("array", "chunks"):
        monkeypatch.setattr(BundledTensor, method, lambda _: pytest.fail("a weight was read"))
    assert not variables(regraft.optimize(model, config=regraft.Config(optimizers=["freeze"])))


def test_nothing_is_frozen_unless_asked(tmp_path):
    save_v1(tmp_path, lambda x: x @ v1.Variable(weights(3, 3), name="w"))
    assert variables(regraft.optimize(regraft.load(tmp_path / "in"))) == ["w"]


@pytest.mark.usefixtures("switch_and_merge")
def test_the_refusal_names_the_flag_that_turns_writes_on(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        v, training = v1.Variable(1.0, use_resource=True), v1.placeholder(tf.bool, [], "training")
        tf.identity(tf.cond(training, lambda: v.assign_add(1.0) * 2, lambda: v * 2), "y")
        session.run(v.initializer)
        v1.train.Saver().save(session, str(tmp_path / "model"))
    model = regraft.load(tmp_path / "model.meta")
    with pytest.raises(regraft.Error, match="--set 'training=false'"):
        regraft.save(regraft.optimize(model, ["y"], freeze=True).module, tmp_path / "out.pb")
    regraft.save(regraft.optimize(model, ["y"], pin={"training": False}, freeze=True).module, tmp_path / "out.pb")
    assert regraft.Executor(regraft.load(tmp_path / "out.pb")).run(["y"], {}) == [2]


@pytest.mark.parametrize("written", [False, True])
def test_a_saver_that_is_dropped_whole_is_counted_but_never_read(tmp_path, written):
    w, steps = tf.Variable(weights(3, 3)), tf.Variable(0.0)
    save_v2(tmp_path, lambda x: x @ w + (steps.assign_add(1.0) if written else steps), w, steps)
    module, whole = regraft.load(tmp_path / "in"), regraft.load(tmp_path / "in")
    [save] = [function for function in module.functions.values() if "traced_save" in function.name]
    result = regraft.optimize(module, freeze=True, in_place=True)
    assert (save.loaded, result.module.saver is not None, len(variables(result))) == (written, written, written)
    stored = [node for graph in whole.graphs() for node in graph if node.op not in ("_Arg", "_Retval")]
    assert result.report["nodes"]["before"] == len(stored)
    regraft.save(result.module, tmp_path / "out")
    assert_close(run(tmp_path / "out"), run(tmp_path / "in"))

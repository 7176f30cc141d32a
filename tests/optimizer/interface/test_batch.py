"""A new batch size is followed by every node, or refused: rows are never mixed or dropped."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
import regraft.testing
from regraft.analysis import Axes
from support.graphs import assert_close, parse, run_tensorflow

FILTER = np.arange(12, dtype=np.float32).reshape(2, 2, 1, 3)


def transposed_convolution(x, n):
    return tf.nn.conv2d_transpose(x[:, :, None], FILTER, [n, 4, 2, 1], 2)


def time_major(x, n):
    merged = tf.reshape(tf.transpose(x, [1, 0, 2]), [2 * n, 3])
    return tf.transpose(tf.reshape(tf.nn.softmax(merged), [2, n, 3]), [1, 0, 2])


def in_branch(build):
    return lambda x, n: tf.cond(tf.compat.v1.placeholder_with_default(True, []), *[lambda: build(x, n)] * 2)


def recurrent(start):
    def build(x, n):
        steps = tf.transpose(x, [1, 0, 2])

        def step(i, state):
            return i + 1, tf.ensure_shape(tf.concat([state, steps[i]], 1)[:, 2:5], [None, None])

        return tf.while_loop(
            lambda i, _: i < 2, step, (0, start(x, n)), (tf.TensorShape([]), tf.TensorShape([None, None]))
        )[1]

    return build


def checked(x, n):
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(x > -99), ["low"])]):
        return -x


FOLLOWED = {
    "flatten": lambda x, n: tf.nn.softmax(tf.reshape(x, [n, -1])),
    "boxes": lambda x, n: tf.reshape(x, [n, -1, 2]),
    "open": lambda x, n: tf.reshape(x, [-1, 6]),
    "computed": lambda x, n: tf.reshape(x, [tf.raw_ops.Shape(input=x)[0], -1]),
    "half computed": lambda x, n: tf.reshape(x, [n, tf.raw_ops.Shape(input=x)[1], -1]),
    "merged": lambda x, n: tf.reshape(tf.nn.softmax(tf.reshape(x, [2 * n, 3])), [n, -1]),
    "time major": time_major,
    "slice": lambda x, n: tf.slice(x, [0, 0, 0], [n, 1, 2]),
    "strided": lambda x, n: x[0:n, 1],
    "strided past the end": lambda x, n: x[None, : n + 1, ..., :2][0],
    "after an ellipsis": lambda x, n: tf.transpose(tf.transpose(x)[..., :n]),
    "transposed convolution": transposed_convolution,
    "broadcast": lambda x, n: tf.broadcast_to(x[:, :1], [n, 4, 3]),
    "other axes": lambda x, n: (
        tf.cumsum(tf.gather(tf.split(x, 2, 1)[1], [2, 0], axis=2), 2) - tf.unstack(x, axis=2)[0][:, None]
    ),
    "two halves": lambda x, n: tf.subtract(*tf.split(tf.concat([x, x * x], 0), 2)),
    "assert": checked,
    "loop": recurrent(lambda x, n: 0 * x[:, 0]),
    "branch": in_branch(lambda x, n: tf.reshape(x, [-1, 6])),
}
REFUSED = {
    "first row": (1, lambda x, n: x[0], "StridedSlice"),
    "some rows": (2, lambda x, n: tf.slice(x, [1, 0, 0], [1, 2, 3]), "Slice"),
    "gather": (1, lambda x, n: tf.gather(x, [0]), "GatherV2"),
    "flat gather": (1, lambda x, n: tf.gather(tf.reshape(x, [-1]), tf.argmax(x, 2)), "GatherV2"),
    "split": (2, lambda x, n: tf.subtract(*tf.split(x, 2)), "Split"),
    "unpack": (2, lambda x, n: tf.unstack(x)[1], "Unpack"),
    "tile": (1, lambda x, n: tf.tile(x, [3, 1, 1]), "Tile"),
    "fill": (1, lambda x, n: tf.concat([x, tf.fill([n, 1, 3], 2.0)], 1), "ConcatV2"),
    "constant": (2, lambda x, n: x + np.ones((n, 2, 3), np.float32), "AddV2"),
    "loop state": (1, recurrent(lambda x, n: tf.zeros([n, 3])), "ConcatV2"),
    "broadcast state": (
        1,
        lambda x, n: tf.while_loop(lambda _: True, lambda s: [s + x[:, 0]], [tf.zeros([n, 3])])[0],
        r"\w*While",
    ),
    "map": (2, lambda x, n: tf.map_fn(tf.negative, x), "TensorListFromTensor"),
    "steps": (1, lambda x, n: tf.map_fn(tf.negative, tf.transpose(x, [1, 0, 2])), "TensorListFromTensor"),
    "pairs": (4, lambda x, n: tf.reshape(x, [2, -1]), "Reshape"),
    "maximum": (1, lambda x, n: x / tf.reduce_max(x), "Max"),
    "flat softmax": (1, lambda x, n: tf.nn.softmax(tf.reshape(x, [-1])), "Softmax"),
    "scan": (1, lambda x, n: tf.cumsum(tf.reshape(x, [-1])), "Cumsum"),
    "gram": (1, lambda x, n: tf.matmul(*[tf.reshape(x, [-1, 3])] * 2, transpose_a=True), "MatMul"),
    "masked": (1, lambda x, n: tf.reshape(tf.boolean_mask(x, x > 0), [1, -1]), "Reshape"),
    "branch": (1, in_branch(lambda x, n: tf.reshape(x, [n, -1])), "Reshape .* in the function"),
}


def model(tmp_path, build, shape):
    with tf.Graph().as_default() as graph:
        tf.identity(build(tf.compat.v1.placeholder(tf.float32, shape, "x"), shape[0]), "y")
    (tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return regraft.load(tmp_path / "model.pb")


def assert_row_by_row(module, old, declared):
    x = np.random.default_rng(0).normal(size=(4, 2, 3)).astype(np.float32)
    parts = [run_tensorflow(module, ["y"], {"x": part})[0] for part in np.split(x, 4 // old)]
    result = regraft.optimize(module, "y", feeds={"x": declared}).module
    assert_close(run_tensorflow(result, ["y"], {"x": x}), [np.concatenate(parts)])


@pytest.mark.parametrize(("old", "new"), [(1, 4), (2, None)])
@pytest.mark.parametrize("case", FOLLOWED)
def test_each_row_gives_what_it_gave(case, old, new, tmp_path):
    assert_row_by_row(model(tmp_path, FOLLOWED[case], (old, 2, 3)), old, (new, 2, 3))


@pytest.mark.parametrize("case", ["flatten", "boxes", "slice"])
def test_other_sizes_may_be_unknown(case, tmp_path):
    assert_row_by_row(model(tmp_path, FOLLOWED[case], (1, None, 3)), 1, (None, None, 3))


@pytest.mark.parametrize("case", REFUSED)
def test_a_node_that_would_mix_or_drop_rows_is_named(case, tmp_path):
    old, build, named = REFUSED[case]
    module = model(tmp_path, build, (old, 2, 3))
    for new in {None, 8, 1} - {old}:
        with pytest.raises(regraft.Error, match=f"cannot change from {old}: {named} "):
            regraft.optimize(module, "y", feeds={"x": (new, 2, 3)})
    assert "y" in regraft.optimize(module, "y", feeds={"x": (old, 2, 3)}).module.graph


def test_the_state_of_a_lowered_loop_must_follow_too():
    module = parse("""
        x = Placeholder() : f32[1,3]
        start = Enter([[0.0,0.0,0.0]], frame_name="f")
        rows = Enter(x, frame_name="f", is_constant=true)
        go = Enter(false, frame_name="f", is_constant=true)
        state = Merge(start, next)
        on = LoopCond(go)
        s = Switch(state, on)
        sum = AddV2(s:1, rows)
        next = NextIteration(sum)
        y = Exit(s)
    """)
    with pytest.raises(regraft.Error, match="Merge 'state' starts a loop"):
        regraft.optimize(module, "y", feeds={"x": (2, 3)})


def test_an_inner_tensor_that_is_fed_has_a_batch_too():
    module = parse("x = Placeholder() : f32[1,3]\nh = Neg(x)\ny = Reshape(h, [1,-1])")
    result = regraft.optimize(module, "y", feeds={"h": (2, 3)}).module
    assert regraft.Executor(result).run("y", {"h": np.ones((2, 3))}).shape == (2, 3)


def test_rows_that_met_before_may_meet_still(tmp_path):
    module = model(tmp_path, lambda x, n: tf.reduce_mean(x[1:] - x[:-1], 0), (2, 2, 3))
    result = regraft.optimize(module, "y", feeds={"x": (3, 2, 3)}).module
    assert_close(run_tensorflow(result, ["y"], {"x": np.arange(18).reshape(3, 2, 3)}), [np.full((2, 3), 6, np.float32)])


@pytest.mark.parametrize("cond", [tf.cond, tf.raw_ops.Switch])
def test_a_branch_that_is_switched_off_does_not_count(cond, tmp_path):
    def build(x, n):
        training = tf.compat.v1.placeholder(tf.bool, [], "training")
        if cond is tf.cond:
            return cond(training, lambda: x - tf.reduce_mean(x), lambda: x)
        off, on = cond(data=x, pred=training)
        return tf.raw_ops.Merge(inputs=[off, on - tf.reduce_mean(on)])[0]

    module = model(tmp_path, build, (1, 2, 3))
    with pytest.raises(regraft.Error, match="Mean"):
        regraft.optimize(module, "y", feeds={"x": (4, 2, 3)}, pin={"training": True})
    result = regraft.optimize(module, "y", feeds={"x": (4, 2, 3)}, pin={"training": False}).module
    assert result.graph.value("y").shape == (4, 2, 3)


def test_a_plugins_op_says_whether_it_mixes_rows():
    def resized(**facts):
        op = regraft.Op("Mine", regraft.Effects.NONE, regraft.TensorType.plain, **facts)
        module = regraft.testing.parse("x = Placeholder() : f32[1,2]\ny = Mine(x)", [op])
        return regraft.optimize(module, "y", feeds={"x": (4, 2)}, plugins=[op]).notes

    assert resized(elementwise=True) == []
    assert resized(axes=lambda x, *, out_axis: None if out_axis else Axes([0])) == []
    assert "cannot be followed past 'y'" in resized()[0]
    with pytest.raises(regraft.Error, match="would mix rows"):
        resized(axes=lambda x, *, out_axis: Axes([1]) if out_axis else None)

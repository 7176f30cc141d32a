import pytest
import tensorflow as tf

import regraft
from regraft.passes.targets import onnx
from regraft.testing import parse
from support.clients import built, old_control_flow, prepared, run_onnx, sample
from support.graphs import assert_close, run_tensorflow

X = sample((2, 3))
DEFAULTED = """
    noise = RandomUniform([2,3], dtype=f32)
    x = PlaceholderWithDefault(noise) : f32[2,3]
    y = Relu(x)
    return y
"""


def test_ops_that_tf2onnx_lacks_are_rewritten(tmp_path):
    module = parse("""
        x = Placeholder() : f32[2,3]
        scaled = Mul(x, -0.70710677)
        gate = Erfc(scaled)
        gelu = Mul(x, gate)
        inverse = Inv(x)
        product = MulNoNan(gelu, inverse)
        loss = L2Loss(x)
        y = Xdivy(product, loss)
        return y
    """)
    path, refused = prepared(module, "onnx", tmp_path)
    assert not refused
    assert_close([run_onnx(path, {"x": X}, "y")], run_tensorflow(module, ["y"], {"x": X}), 1e-4)


def test_a_fed_input_loses_its_computed_default(tmp_path):
    result = regraft.optimize(parse(DEFAULTED), "y", feeds=["x"], runtime="onnx")
    assert [node.op for node in result.module.graph] == ["Placeholder", "Relu"]
    assert any("'x' must now be fed" in note for note in result.notes)
    regraft.save(result.module, tmp_path / "model.pb")
    assert_close([run_onnx(tmp_path / "model.pb", {"x": X}, "y")], [X.clip(0)])


def test_a_default_that_nobody_feeds_stays_and_is_named():
    result = regraft.optimize(parse(DEFAULTED), "y", runtime="onnx")
    assert result.module.graph["x"].op == "PlaceholderWithDefault"
    assert any("default of 'x'" in note for note in result.notes)


def test_what_is_left_is_listed(tmp_path):
    _, refused = prepared(parse("x = Placeholder() : f32[2]\ny = Lgamma(x)\nreturn y"), "onnx", tmp_path)
    assert refused == {"Lgamma": ["y"]}


def test_the_list_of_ops_is_that_of_tf2onnx():
    from tf2onnx import handler

    registry = parse(DEFAULTED).registry
    handled = {op for op in handler.tf_op.create_mapping(17, None) if registry[op].known}
    assert handled <= onnx.OPS
    assert set(onnx._HANDLED.split()) <= set(handler.tf_op.create_mapping(18, None))


def in_a_row(x):
    positive = tf.reduce_sum(x) > 0
    y = tf.cond(positive, lambda: x * 2 + 1, lambda: x - 1)
    return tf.cond(positive, lambda: y * 2 + x, lambda: tf.ones_like(y))


def nested(x):
    def inner():
        return tf.cond(tf.reduce_sum(-x) > 0, lambda: x + 1, lambda: x * 2)

    return tf.cond(tf.reduce_sum(x) > 0, inner, lambda: x + 1)


@pytest.mark.parametrize("conditionals", [in_a_row, nested])
def test_branches_share_no_node_after_the_default_passes(conditionals, tmp_path):
    with old_control_flow():
        module = built(conditionals, X.shape)
    path, _ = prepared(module, None, tmp_path)
    assert_close([run_onnx(path, {"x": X}, "y")], run_tensorflow(module, ["y"], {"x": X}))

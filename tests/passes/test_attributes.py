import numpy as np
import tensorflow as tf

import regraft
from regraft.testing import parse
from support.graphs import assert_close, graph_def, run_tensorflow

X = {"x": np.eye(2, dtype=np.float32)}
MODEL = """
    def f(a: f32) {
        b = MatMul(a, a, transpose_a=false, transpose_b=true) on "/cpu:0"
        return b
    }
    x = Placeholder() : f32[2,2]
    w = Const(random:f32[2,2])
    m = MatMul(x, w, transpose_a=false, transpose_b=true) on "/gpu:0"
    y = PartitionedCall(m, Tout=[f32], f=@f)
    return y
"""


def nodes_after(*passes, **settings):
    module = parse(MODEL)
    result = regraft.optimize(module, "y", config=regraft.Config(only=passes, **settings)).module
    assert_close(run_tensorflow(result, ["y"], X), run_tensorflow(module, ["y"], X), 1e-2)
    proto = graph_def(result)
    return [*proto.node, *proto.library.function[0].node_def]


def test_devices_go_from_function_bodies_too():
    assert {node.device for node in nodes_after("strip_devices")} == {""}


def test_only_attributes_that_repeat_their_default_go():
    products = [node for node in nodes_after("strip_default_attributes") if node.op == "MatMul"]
    assert [sorted(node.attr) for node in products] == [["T", "transpose_b"]] * 2


def test_defaults_are_added_to_what_other_final_passes_build():
    options = {"weights_float16": {"min_elements": 2}}
    nodes = nodes_after("add_default_attributes", "weights_float16", options=options)
    assert "Cast" in {node.op for node in nodes}
    for node in nodes:
        assert set(node.attr) == {attr.name for attr in tf.Graph().op_def_for_type(node.op).attr}


def test_none_runs_by_default():
    node = regraft.optimize(parse(MODEL), ["m", "y"]).module.graph["m"]
    assert (node.device, sorted(node.attrs.stored)) == ("/gpu:0", ["T", "transpose_a", "transpose_b"])

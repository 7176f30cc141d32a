"""The gradients that TensorFlow takes of an optimized graph are those of the original."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.function import Defun

import regraft
from regraft import Value, rule
from regraft.testing import assert_rewrites, parse
from support.graphs import assert_close, graph_def, run_tensorflow, v1

X = np.array([[1.3, -2.6], [0.0, 6.0]], np.float32)


@tf.RegisterGradient("TimesSevenForTests")
def _times_seven(op, gradient, *_others):
    return [gradient * 7, *[None] * (len(op.inputs) - 1)]


@tf.RegisterGradient("ClippedForTests")
def _clipped(_op, gradient):
    return tf.clip_by_value(gradient, -1.0, 1.0)


def overridden(op, compute, gradient="TimesSevenForTests"):
    with v1.get_default_graph().gradient_override_map({op: gradient}):
        return compute()


def custom(x):
    return tf.custom_gradient(lambda x: (x * 1.0, lambda gradient: gradient * 7))(x)


def clipped(x):
    return overridden("Identity", lambda: tf.identity(x), "ClippedForTests")


def with_gradient_function(x):
    backward = Defun(tf.float32, tf.float32, func_name="backward")(lambda x, gradient: gradient * 7)
    return Defun(tf.float32, grad_func=backward, func_name="forward")(lambda x: x * 2)(x)


def in_loop(x):
    return tf.while_loop(lambda y: tf.reduce_sum(tf.abs(y)) < 50, lambda y: [y * 2], [x])[0]


MODELS = {
    "straight through": lambda x: x + tf.stop_gradient(tf.round(x) - x),
    "stopped factor": lambda x: x * tf.stop_gradient(x),
    "custom": custom,
    "custom in a call": lambda x: tf.function(custom, autograph=False)(x),
    "custom in a branch": lambda x: tf.cond(x[0, 0] > 0, lambda: custom(x), lambda: x),
    "identity": lambda x: overridden("Identity", lambda: tf.identity(x)),
    "neutral": lambda x: overridden("Mul", lambda: x * 1.0),
    "idle reshape": lambda x: overridden("Reshape", lambda: tf.reshape(x, [2, 2])),
    "inner negation": lambda x: -overridden("Neg", lambda: -x),
    "inner difference": lambda x: tf.square(overridden("Sub", lambda: x - 2.0)),
    "layer": lambda x: overridden("MatMul", lambda: x @ tf.constant(X)) * [2.0, 3.0],
    "scale before a layer": lambda x: overridden("Mul", lambda: x * [2.0, 3.0]) @ tf.constant(X),
    "zeros": lambda x: x + overridden("ZerosLike", lambda: tf.raw_ops.ZerosLike(x=x)),
    "copies that clip": lambda x: clipped(x) + clipped(x),
    "gradient function": with_gradient_function,
    "loop counter": in_loop,
}


def built(model):
    with tf.Graph().as_default() as graph:
        tf.identity(model(v1.placeholder(tf.float32, [2, 2], "x")) + 1, "y")
    return graph


def imported(module):
    with tf.Graph().as_default() as graph:
        v1.import_graph_def(graph_def(module), name="")
    return graph


def gradient(graph):
    with graph.as_default():
        [found] = tf.gradients(graph.get_tensor_by_name("y:0"), graph.get_tensor_by_name("x:0"))
    return run_tensorflow(graph.as_graph_def(), [found.name], {"x": X})


def optimized(graph, runtime=None, **settings):
    config = regraft.Config(fail_on_optimizer_errors=True, **settings)
    return regraft.optimize(regraft.load(graph.as_graph_def()), ["y"], runtime=runtime, config=config)


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_is_the_same(name):
    result = optimized(built(MODELS[name])).module
    assert_close(gradient(imported(result)), gradient(built(MODELS[name])))


def test_a_forbidden_gradient_stays_forbidden():
    result = optimized(built(lambda x: tf.raw_ops.PreventGradient(input=x, message="not here"))).module
    with pytest.raises(LookupError, match="not here"):
        gradient(imported(result))


@pytest.mark.parametrize(
    "request_",
    [{"runtime": "tflite"}, {"aggressive": ["shape"]}, {"options": {"shape": {"inference_only": "true"}}}],
    ids=str,
)
def test_for_inference_only_the_marks_go(request_):
    graph = optimized(built(lambda x: custom(tf.stop_gradient(x))), **request_).module.graph
    assert not graph.find("StopGradient")
    assert bool(graph.find("IdentityN")) == ("aggressive" in request_)  # AGGRESSIVE frees only its own pass


def test_the_option_is_true_or_false():
    with pytest.raises(regraft.Error, match="true or false"):
        optimized(built(custom), options={"shape": {"inference_only": "maybe"}})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("s = StopGradient(n)\ny = Neg(s)", "y = Neg(n)"),
        ("s = StopGradient(2.0)\ny = Mul(x, s)", "y = Mul(x, 2.0)"),
        ("s = StopGradient(x)\ny = Mul(s, 1.0)", "y = StopGradient(x)"),
        ("a = StopGradient(x)\nb = StopGradient(x)\ny = Sub(a, b)", "a = StopGradient(x)\ny = Sub(a, a)"),
    ],
)
def test_what_no_gradient_depends_on_still_goes(before, after):
    inputs = "x = Placeholder() : f32[2]\nn = Placeholder() : i32[2]\n"
    passes = ["constfold", "shape", "arithmetic", "common_subgraph_elimination"]
    assert_rewrites(passes, f"{inputs}{before}\nreturn y, x, n", f"{inputs}{after}\nreturn y, x, n")


def test_a_call_with_its_ordinary_gradient_is_inlined():
    source = """
        def f(a: f32) {
            b = Sin(a)
            return b
        }
        x = Placeholder() : f32[2]
        y = PartitionedCall(x, f=@f, _gradient_op_type="PartitionedCall-12")
    """
    assert not regraft.optimize(parse(source), ["y"]).module.functions


def test_calls_that_hold_a_custom_gradient_are_not_merged():
    source = """
        def f(a: f32, _noinline=true) {
            b = Sin(aMARK)
            return b
        }
        x = Placeholder() : f32[2]
        u = PartitionedCall(x, f=@f)
        v = PartitionedCall(x, f=@f)
        y = Sub(u, v)
    """
    for mark, calls in (("", 1), (', _gradient_op_type="Clipped"', 2)):
        graph = regraft.optimize(parse(source.replace("MARK", mark)), ["y"]).module.graph
        assert len(graph.find("PartitionedCall")) == calls


def test_freezing_keeps_the_custom_gradient_of_a_node_that_passes_on_a_handle(tmp_path):
    with tf.Graph().as_default(), v1.Session() as runner:
        x, w = v1.placeholder(tf.float32, [2, 2], "x"), v1.get_variable("w", initializer=2.0, use_resource=True)
        marked, handle = overridden("IdentityN", lambda: tf.identity_n([x, w.handle]), "TimesSevenForTests")
        tf.multiply(marked, tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32), "y")
        runner.run(w.initializer)
        v1.train.Saver().save(runner, str(tmp_path / "model"))
    result = regraft.optimize(regraft.load(tmp_path / "model.meta"), ["y"], freeze=True).module
    assert not result.graph.find("VarHandleOp")
    assert (gradient(imported(result))[0] == 14).all()


def test_a_plugins_rule_cannot_look_through_a_stop():
    @rule("Neg")
    def through_a_stop(node, new):
        match node.inputs:
            case [Value("StopGradient", [x])]:
                return new.op("Neg", x)

    source = "x = Placeholder() : f32[2]\ns = StopGradient(x)\ny = Neg(s)\nreturn y"
    assert_rewrites(through_a_stop, source)
    assert_rewrites(through_a_stop, source, "x = Placeholder() : f32[2]\ny = Neg(x)\nreturn y", aggressive=True)


def test_a_saved_custom_gradient_keeps_its_node_and_its_function(tmp_path):
    model = tf.Module()
    signature = tf.function(lambda x: {"y": custom(x) * 2}, input_signature=[tf.TensorSpec([2], name="x")])
    tf.saved_model.save(model, tmp_path / "in", signatures=signature)
    result = regraft.optimize(regraft.load(tmp_path / "in"))
    [mark] = [node for graph in result.module.graphs() for node in graph.find("IdentityN")]
    assert len(mark.inputs) == 2
    assert result.module.registered_gradients[mark.attrs["_gradient_op_type"]] in result.module.functions

"""What took the original takes the result: the TensorFlow that wrote it, TensorFlow with oneDNN, and OpenCV."""

import functools
import itertools
import signal

import numpy as np
import pytest

import regraft
from regraft.graph.ops import builtin_registry
from regraft.optimizer.testing.fuzzing.generator import generate
from regraft.testing import parse
from support import ordinary
from support.clients import prepared, run_opencv, sample
from support.graphs import assert_close, run_tensorflow
from support.ordinary import OrdinarySession, in_server

LAYER = "w = Const(random:f32[2,2]); m = MatMul(x, w); b = BiasAdd(m, [1.0,2.0])"
PADDED = "w = Const(random:f32[3,3,2,2]); p = Pad(x, [[0,0],[1,1],[1,1],[0,0]])"
STRIDED = 'padding="VALID", strides=[1,2,2,1]'
DEPTHWISE = f"c = DepthwiseConv2dNative(p, w, {STRIDED}); y = BiasAdd(c, [1.0,2.0,3.0,4.0])"


def model(shape, body):
    return parse("\n".join([f"x = Placeholder() : f32{list(shape)}", *body.split(";"), "return y"]))


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ((3, 2), f"{LAYER}; r = Maximum(b, 0.0); y = Neg(r)"),
        ((3, 2), f"{LAYER}; c = Minimum(b, 6.0); r = Relu(c); y = Neg(r)"),
        ((3, 2), f"{LAYER}; c = Maximum(b, 0.0); r = Minimum(c, 6.0); y = Neg(r)"),
        ((1, 8, 8, 2), f"{PADDED}; {DEPTHWISE.replace('y =', 'b =')}; y = Neg(b)"),
    ],
)
def test_onednn_neither_aborts_nor_loses_a_nan(shape, body):
    module, x = model(shape, body), sample(shape)
    x.flat[0] = np.nan
    session = OrdinarySession(regraft.optimize(module, "y").module)
    assert_close(session.run(["y"], {"x": x}, targets=()), run_tensorflow(module, ["y"], {"x": x}))


def test_onednn_still_finds_a_fetched_product():
    module, x = model((1, 3), "y = Mul(0.5, x); m = Mul(0.5, x); z = Maximum(x, m)"), sample((1, 3))
    session = OrdinarySession(regraft.optimize(module, ["y", "z"]).module)
    assert_close(session.run(["y", "z"], {"x": x}, targets=()), run_tensorflow(module, ["y", "z"], {"x": x}))


def test_grappler_keeps_a_write_that_only_two_negations_wait_for():
    module = parse("""
        v = VariableV2() : i32[2]
        init = Assign(v, [1,2])
        write = AssignAdd(v, [10,10])
        a = Neg(v, ^write)
        b = Neg(a)
        y = AssignAdd(v, b, ^a)
        return y, ^init
    """)
    session = OrdinarySession(regraft.optimize(module, "y", targets=["init"]).module)
    session.run([], {}, targets=["init"])
    assert session.run(["y"], {}, targets=())[0].tolist() == [22, 24]


@pytest.mark.parametrize("second", ["Fill([2,40000], 2.0)", "ZerosLike(x)"])
def test_grappler_takes_a_concat_that_has_come_to_wait(second):
    module = parse(f"""
        x = Placeholder() : f32[2,?]
        check = CheckNumerics(x, message="x")
        n = Neg(x)
        i = Identity(n, ^check)
        first = Fill([2,40000], 1.0)
        second = {second}
        c = ConcatV2(i, first, second, 1)
        y = Tanh(c)
        return y
    """)
    feeds, optimized = {"x": sample((2, 3))}, regraft.optimize(module, "y").module
    assert not optimized.graph["c"].controls  # Grappler only sometimes gets as far as failing the run
    assert_close(OrdinarySession(optimized).run(["y"], feeds, targets=()), run_tensorflow(module, ["y"], feeds))
    with pytest.raises(regraft.Error, match="NaN"):
        OrdinarySession(optimized).run(["y"], {"x": feeds["x"] * float("nan")}, targets=())


def test_an_abort_is_an_error_and_the_next_call_works(monkeypatch):
    monkeypatch.setattr(ordinary, "_server", functools.cache(ordinary._server.__wrapped__))  # spares the shared one
    with pytest.raises(regraft.Error, match="aborted"):
        in_server(signal.raise_signal, signal.SIGKILL)
    assert in_server(abs, -1) == 1


@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative"])
def test_opencv_pads_as_before_at_any_stride(op, tmp_path):
    for size, stride, after in itertools.product((8, 9), (1, 2, 3, 4, 5), (1, 2)):
        pad = f"w = Const(random:f32[3,3,2,1]); p = Pad(x, [[0,0],[1,{after}],[1,{after}],[0,0]])"
        module = model((1, size, size, 2), f'{pad}; y = {op}(p, w, padding="VALID", strides=[1,{stride},{stride},1])')
        x = sample((1, size, size, 2))
        assert_close([run_opencv(prepared(module, None, tmp_path)[0], x)], run_tensorflow(module, ["y"], {"x": x}))


@pytest.mark.parametrize(
    ("body", "producer", "newer"),
    [
        (f"{PADDED}; y = Conv2D(p, w, {STRIDED})", 27, "EXPLICIT"),
        ("m = Mul(0.1, x); y = Maximum(m, x)", 26, "LeakyRelu"),
        ("n = Neg(x); e = Exp(x); y = Sub(e, n)", 24, "AddV2"),
    ],
)
def test_nothing_is_written_that_the_producer_did_not_know(body, producer, newer):
    def written(version):
        module = model((1, 8, 8, 2), body)
        module.producer = version
        graph = regraft.optimize(module, "y").module.graph
        return {node.op for node in graph} | {node.attrs.get("padding") for node in graph}

    assert newer in written(134)
    assert newer not in written(producer)
    assert newer not in written(0)


def test_a_newer_op_shows_the_version_that_freezing_dropped():
    module = model([2], "m = Mul(0.1, x); r = Maximum(m, x); p = Less(x, 1.0); y = SelectV2(p, x, r)")
    module.producer = 0
    assert regraft.optimize(module, "y").module.graph.has("LeakyRelu")


def test_random_graphs_gain_only_ops_of_tensorflow_1_0():
    oldest = """
        Add AddN BiasAdd Cast ConcatV2 Const Exit Fill Gather Identity Mul Neg NoOp Pack Pad Relu6 Reshape Shape Square
        SquaredDifference Squeeze StridedSlice Sub Transpose ZerosLike
        Maximum Minimum Equal NotEqual Less LessEqual Greater GreaterEqual
    """
    # The first three are written only if the producer knows them, and the others only in place of newer ops.
    vouched = {"AddV2", "GatherV2", "LeakyRelu", "IdentityN", "PartitionedCall", "StatefulPartitionedCall"}
    for seed in range(60):
        case = generate(seed, builtin_registry())
        interface, module = case.interface, case.module
        result = regraft.optimize(module, interface.fetches, targets=interface.targets, feeds=interface.feeds).module
        before, after = ({node.op for graph in m.graphs() for node in graph} for m in (module, result))
        assert after - before - set(result.functions) <= {*oldest.split(), *vouched}

"""A default `optimize` keeps what the model does to save memory."""

import numpy as np
import pytest

import regraft
from regraft.analysis import reachable
from regraft.testing import assert_rewrites, render
from support.graphs import assert_close, parse, run_tensorflow
from support.memory_graphs import wide

X = "x = Placeholder() : f32[16,16]\n"
FIRST = X + "a = Exp(x)\n"
FEEDS = {"x": np.linspace(-1, 1, 256, dtype=np.float32).reshape(16, 16)}


def optimized(source):
    """Optimized twice, since the second run must keep what the first left."""
    module, config = parse(source), regraft.Config(fail_on_optimizer_errors=True)
    for _ in range(2):
        module = regraft.optimize(module, "y", config=config).module
    assert_close(run_tensorflow(module, ["y"], FEEDS), run_tensorflow(parse(source), ["y"], FEEDS))
    return module.graph


def edges(graph):
    return {(source.name, node.name) for node in graph for source in node.controls}


@pytest.mark.parametrize(
    "later",
    [
        "b = Sin(x, ^a)",
        "n = NoOp(^a)\nb = Sin(x, ^n)",
        "i = Identity(a)\nb = Sin(x, ^i)",
        "i = Identity(x, ^a)\nb = Sin(i)",
        "unread = Sum(a, [0,1])\nb = Sin(x, ^unread)",
        "c = Const(2.0, ^a)\nm = Mul(x, c)\nb = Sin(m)",
        "c = Const(2.0, ^a)\nd = Neg(c)\nm = Mul(x, d)\nb = Sin(m)",
        "one = Const(1.0, ^a)\nm = Mul(x, one)\nb = Sin(m)",
        "m = Mul(x, 1.0, ^a)\nb = Sin(m)",
        "t = Transpose(x, [1,0], ^a)\nu = Transpose(t, [1,0])\nb = Sin(u)",
        "s = Shape(x, ^a)\nr = Reshape(x, s)\nb = Sin(r)",
        "same = Reshape(a, [16,16])\nb = Sin(x, ^same)",
        "b = PartitionedCall(x, ^a, f=@sine)",
        "n = NoOp(^a)\nb = sine(x, ^n)",
    ],
)
def test_work_that_is_ordered_after_other_work_stays_so(later):
    sine = "def sine(v: f32) {\nw = Sin(v)\nreturn w\n}\n"
    graph = optimized(sine + FIRST + later + "\ny = Maximum(a, b)\nreturn y")
    assert graph["a"] in reachable(graph.find("Sin"))


def test_work_that_is_ordered_after_a_call_follows_its_results():
    source = X + "a = PartitionedCall(x, f=@f)\nb = Sin(x, ^a)\ny = Maximum(a, b)\nreturn y\n"
    graph = optimized("def f(v: f32) {\nw = Exp(v)\nreturn w\n}\n" + source)
    assert [source.op for source in graph["b"].controls] == ["Exp"]


@pytest.mark.parametrize(
    "source",
    [
        X + "c = Const(2.0)\nb = Sin(x, ^c, ^x)\ny = Cos(b)",
        X + "unread = Exp(x)\ny = Sin(x, ^unread)",
        FIRST + "b = Sin(x)\nm = Maximum(a, b)\nn = NoOp(^a, ^b)\ny = Identity(m, ^n)",
        FIRST + "s = Shape(a)\nn = Prod(s, [0])\nb = Sin(x, ^n)\ny = Maximum(a, b)",
        FIRST + "s = Shape(a)\nr = Reshape(x, s)\nb = Sin(r)\ny = Maximum(a, b)",
        X + "m = Sum(x, [0,1])\na = Exp(m)\nb = Sin(m, ^a)\ny = Maximum(a, b)",
    ],
)
def test_edges_that_order_only_trivial_work_go(source):
    assert not edges(optimized(source + "\nreturn y"))


def test_sizes_that_are_read_at_their_origin_leave_no_edge_in_a_deep_graph():
    source = "h0 = Placeholder() : f32[?,16]\n" + "".join(f"h{n + 1} = Sin(h{n})\n" for n in range(60))
    source += "s = Shape(h59)\nt = Shape(h58)\na = Fill(s, 1.5)\nb = Fill(t, 2.5)\nz = Pack(a, b, h60)\nreturn z"
    graph = regraft.optimize(parse(source), "z").module.graph
    assert not edges(graph)
    assert len(graph.find("Shape")) == 1


def test_a_constant_hands_its_edge_to_its_reader_and_is_shared():
    graph = optimized(X + "a = Mul(x, 3.0)\nc = Const(3.0, ^a)\nb = Pow(c, x)\ny = Maximum(a, b)\nreturn y")
    assert edges(graph) == {("a", "b")}
    assert len(graph.find("Const")) == 1


@pytest.mark.parametrize(("edge", "copies"), [(", ^gradient", 2), ("", 1)])
def test_a_recomputed_segment_stays_apart_from_its_original(edge, copies):
    forward = FIRST + "b = Tanh(a)\ngradient = Cos(b)\n"
    graph = optimized(forward + f"a2 = Exp(x{edge})\nb2 = Tanh(a2)\ny = Mul(gradient, b2)\nreturn y")
    assert len(graph.find("Exp")) == len(graph.find("Tanh")) == copies


def test_an_executor_with_a_config_keeps_a_recomputed_copy():
    source = FIRST + "gradient = Cos(a)\ncopy = Exp(x, ^gradient)\ny = Mul(gradient, copy)\nreturn y"
    seen = []
    spy = regraft.Pass(lambda graph: seen.append(edges(graph)), name="spy", final=True)
    regraft.Executor(parse(source), config=regraft.Config(), plugins=[spy]).run(["y"], FEEDS)
    assert seen == [{("gradient", "copy")}]


def test_the_order_that_the_memory_pass_wrote_survives():
    ordered = regraft.optimize(parse(wide(4)), "y", config=regraft.Config(enable=["memory"])).module
    assert edges(ordered.graph)
    assert edges(regraft.optimize(ordered, "y").module.graph) == edges(ordered.graph)


@pytest.mark.parametrize("batch", ["16", "?"])
def test_a_random_tensor_is_not_drawn_before_the_layer_whose_shape_it_has(batch):
    source = f"x = Placeholder() : f32[{batch},16]\nh0 = Exp(x)\n"
    for n in range(3):
        source += f"s{n} = Shape(h{n})\nr{n} = RandomUniform(s{n}, dtype=f32)\nh{n + 1} = Maximum(h{n}, r{n})\n"
    graph = regraft.optimize(parse(source + "return h3"), "h3").module.graph
    assert all(graph[f"h{n}"] in reachable([graph[f"r{n}"]]) for n in range(3))


def backward(length, other, edge=""):
    chain = "".join(f"h{n + 1} = Sin(h{n})\n" for n in range(length))
    product = f"g = Cos(h{length})\np = Mul(g, a)\nc = Const(0.5{edge})\nscaled = Mul(p, c)\n"
    return f"{FIRST}h0 = Tanh(a)\n{chain}{product}other = {other}\ny = Maximum(scaled, other)\nreturn y"


def test_a_gradients_constant_factor_follows_the_product_that_it_scales():
    assert_rewrites("dependency", backward(20, "Sub(g, a)"), backward(20, "Sub(g, a)", ", ^p"))
    once = optimized(backward(20, "Sub(g, a)"))
    assert edges(once) == {("p", "c")}
    assert render(regraft.optimize(once.module, "y").module) == render(once)


def test_a_shared_factor_is_copied():
    graph = optimized(backward(20, "ClipByValue(g, c, a)"))
    assert [[source.name for source in node.controls] for node in graph.find("Const")] in ([[], ["p"]], [["p"], []])


def test_a_factor_stays_free_if_no_tensor_would_be_live_for_longer():
    assert_rewrites("dependency", backward(3, "Sub(g, a)"))
    assert_rewrites("dependency", backward(20, "Neg(g)"))

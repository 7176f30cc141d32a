import numpy as np
import pytest

import regraft
from regraft.testing import parse
from support.graphs import assert_close, run_tensorflow

RANDOM = np.random.default_rng(0)


def loop(body, memory="f32[?,64]", handed_on="m"):
    return f"""
        def test(i: i32, n: i32, h: f32, m: f32) {{; r = Less(i, n); return r; }}
        def step(i: i32, n: i32, h: f32, m: f32) {{
            j = AddV2(i, 1); w = Const(random:f32[64,64]); {body}; s = AddV2(h, k); t = Sin(s)
            return j, n, t, {handed_on}
        }}
        n = Placeholder() : i32[]; x = Placeholder() : f32[?,64]; memory = Placeholder() : {memory}
        loop = StatelessWhile(0, n, x, memory, cond=@test, body=@step)
        y = Identity(loop:2)
        return y""".replace(";", "\n")


def products(source):
    """The optimized module, and how many products it has outside the loop."""
    module = regraft.optimize(parse(source), "y", config=regraft.Config(fail_on_optimizer_errors=True)).module
    return module, len(module.graph.find("MatMul"))


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize("body", ["k = MatMul(m, w)", "p = MatMul(m, w); b = BiasAdd(p, random:f32[64]); k = Tanh(b)"])
def test_a_product_of_invariants_runs_before_the_loop(body, count):
    module, outside = products(loop(body))
    assert outside == 1
    assert not any(function.body.has("MatMul", "Tanh") for function in module.functions.values())
    feeds = {name: RANDOM.normal(size=(2, 64)).astype(np.float32) for name in ("x", "memory")} | {"n": np.int32(count)}
    assert_close(run_tensorflow(module, ["y"], feeds), run_tensorflow(parse(loop(body)), ["y"], feeds))


@pytest.mark.parametrize(
    "source",
    [
        loop("k = MatMul(m, w)", handed_on="t"),
        loop("k = MatMul(m, w)", memory="f32[?,?]"),
        loop("ok = Less(i, 9); c = Assert(ok, i); k = MatMul(m, w, ^c)"),
        loop("p = MatMul(m, w); q = MatMul(h, w); k = AddV2(p, q)"),
    ],
    ids=["varies", "may fail", "waits", "shares its weights"],
)
def test_a_near_miss_stays_in_the_loop(source):
    assert products(source)[1] == 0

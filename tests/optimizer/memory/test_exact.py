import random

import numpy as np
import pytest

from regraft import Error, Executor
from regraft.graph.tensors.tensor import DerivedTensor
from regraft.optimizer.memory.exact import estimate_exact
from support.graphs import parse

CHAIN = """
    x = Placeholder() : f32[?,100]
    w = Const(random:f32[100,50])
    h = MatMul(x, w)
    r = Relu(h)
    y = Sum(r, 1)
"""
TRAINING = """
    x = Placeholder() : f32[8,100]
    v = VariableV2() : f32[100,50]
    r = VarHandleOp(dtype=f32, shape=[8,50], shared_name="r")
    set_v = Assign(v, 1.0:f32[100,50])
    set_r = AssignVariableOp(r, 1.0:f32[8,50])
    init = NoOp(^set_v, ^set_r)
    read = Identity(v)
    bias = ReadVariableOp(r, dtype=f32)
    h = MatMul(x, read)
    y = Add(h, bias)
    gradient = MatMul(x, y, transpose_a=true)
    update_v = ApplyGradientDescent(v, 0.1, gradient)
    update_r = ResourceApplyGradientDescent(r, 0.1, y)
    train = NoOp(^update_v, ^update_r)
"""
FUNCTIONS = """
    def grow(x: f32) {
        big = Tile(x, [10])
        part = Slice(big, [0], [100])
        return part
    }
    def same(x: f32) {
        return x
    }
    def below(i: i32, x: f32) {
        less = Less(i, 3)
        return less
    }
    def double(i: i32, x: f32) {
        j = Add(i, 1)
        y = ConcatV2(x, x, 0)
        return j, y
    }
    x = Placeholder() : f32[100]
    p = Placeholder() : bool[]
    a = Neg(x)
    b = grow(a)
    c = PartitionedCall(b, f=@same, Tout=[f32])
    called = Exp(c)
    chosen = If(p, a, then_branch=@grow, else_branch=@same, Tout=[f32])
    looped = While(0, a, cond=@below, body=@double)
    s = Switch(a, p)
    wide = Tile(s:1, [7])
    merged = Merge(s, wide)
"""
X = np.ones(100, np.float32)


def assert_estimate_is_measured(source, fetches, feeds, targets=(), devices=None):
    module = parse(source)
    executor = Executor(module, devices=devices)
    if "init" in module.graph:
        executor.run(targets="init")
    measured = executor.run(fetches, feeds, targets=targets, measure=True).measurement.devices
    estimate = estimate_exact(module, fetches, feeds, targets=targets, devices=devices)
    assert estimate.exact
    assert {name: (d.peak_bytes, d.persistent_bytes) for name, d in estimate.devices.items()} == {
        name: (usage.peak_bytes, usage.persistent_bytes) for name, usage in measured.items()
    }
    return estimate


def test_what_is_alive_at_the_peak():
    estimate = estimate_exact(parse(CHAIN), "y", {"x": (10, 100)})
    [device] = estimate.devices.values()
    assert (device.peak_bytes, device.persistent_bytes) == (4000 + 2000 + 40, 20_000 + 4)
    assert [(item.tensor, item.bytes, item.last_reader) for item in device.live] == [
        ("x", 4000, "h"),
        ("r", 2000, "y"),
        ("y", 40, None),
    ]
    assert estimate.steps[device.peak_step] == "y"
    assert [(item.tensor, estimate.steps[item.birth]) for item in device.timeline[1:]] == [(n, n) for n in "hry"]
    assert estimate.flops["MatMul"] == 2 * 10 * 100 * 50


@pytest.mark.parametrize("devices", [None, ["/GPU:0"]])
def test_a_training_step(devices):
    assert_estimate_is_measured(TRAINING, ["y"], {"x": np.ones((8, 100), np.float32)}, ["train"], devices)


@pytest.mark.parametrize("p", [False, True])
@pytest.mark.parametrize("fetch", ["called", "chosen", "looped:1", "merged"])
def test_calls_and_control_flow_that_the_feeds_settle(fetch, p):
    assert_estimate_is_measured(FUNCTIONS, [fetch], {"x": X, "p": np.array(p)})


def random_graph(rng):
    lines, sizes = ["n0 = Placeholder() : f32[6]"], [6]
    for number in range(1, 25):
        a = rng.randrange(number)
        b = rng.choice([other for other, size in enumerate(sizes) if size == sizes[a]])
        line, size = rng.choice(
            [
                (f"Neg(n{a})", sizes[a]),
                (f"Add(n{a}, n{b})", sizes[a]),
                (f"Identity(n{a})", sizes[a]),
                (f"Reshape(n{a}, [-1])", sizes[a]),
                (f"Tile(n{a}, [3])", sizes[a] * 3),
                (f"Slice(n{a}, [0], [2])", 2),
                (f"ConcatV2(n{a}, n{b}, 0)", sizes[a] * 2),
            ]
        )
        lines.append(f'n{number} = {line} on "{rng.choice(["/cpu:0", "/cpu:1", "/gpu:0"])}"')
        sizes.append(size)
    return "\n".join(lines)


@pytest.mark.parametrize("devices", [None, ["/CPU:0", "/CPU:1", "/GPU:0"]])
def test_random_graphs(devices):
    for seed in range(15):
        source, fetches = random_graph(random.Random(seed)), [f"n{number}" for number in range(20, 25)]
        estimate = assert_estimate_is_measured(source, fetches, {"n0": X[:6]}, devices=devices)
        if devices is None:
            assert all(d.peak_bytes <= d.file_order_peak_bytes for d in estimate.devices.values())


def test_the_files_order_is_given_beside_ours():
    source = "a = Fill([1000], 1.0)\nb = Fill([1000], 2.0)\nsa = Sum(a, 0)\nsb = Sum(b, 0)\ny = Add(sa, sb)"
    [device] = assert_estimate_is_measured(source, ["y"], {}).devices.values()
    assert (device.peak_bytes, device.file_order_peak_bytes) == (4008, 8004)


@pytest.mark.parametrize(
    ("source", "fetch", "blamed"),
    [
        ("x = Placeholder() : bool[5]\nw = Where(x)\ny = Neg(w)", "y", "w"),
        ("x = Placeholder() : string[5]", "x", "x"),
        ("x = Placeholder() : f32[5]\nm = Mystery(x)", "m", "m"),
        (FUNCTIONS, "chosen", "chosen"),
        (FUNCTIONS, "merged", "s"),
        (FUNCTIONS.replace("Less(i, 3)", "RandomShuffle(true)"), "looped", "looped"),
        (CHAIN, "y", "x"),
    ],
)
def test_what_depends_on_data_is_blamed(source, fetch, blamed):
    estimate = estimate_exact(parse(source), fetch)
    assert not estimate.exact
    assert [assumption.nodes for assumption in estimate.assumptions] == [[blamed]]
    assert estimate.peak_bytes > 0


def test_an_unknown_predicate_counts_the_hungrier_branch():
    module = parse(FUNCTIONS)
    known = [estimate_exact(module, "chosen", {"p": np.array(p)}).peak_bytes for p in (False, True)]
    assert estimate_exact(module, "chosen").peak_bytes >= max(known) > min(known)


def test_an_endless_loop_is_cut_short(monkeypatch):
    monkeypatch.setattr("regraft.optimizer.memory.size_interpreter.MAX_REPEATED_STEPS", 500)
    source = FUNCTIONS.replace("Less(i, 3)", "Less(0, 3)").replace("ConcatV2(x, x, 0)", "Neg(x)")
    estimate = estimate_exact(parse(source), "looped", file_order=False)
    assert [assumption.nodes for assumption in estimate.assumptions] == [["looped"]]


def test_neither_huge_tensors_nor_weights_are_made():
    module = parse(CHAIN)
    weights = module.graph["w"]
    unreadable = DerivedTensor(np.dtype(np.float32), (100, 50), lambda: pytest.fail("the weights were decoded"))
    module.graph.redefine(weights, attrs=weights.attrs.updated({"value": unreadable}))
    assert estimate_exact(module, "y", {"x": (10**9, None)}).peak_bytes == 604 * 10**9


def test_unsettled_inputs_are_listed():
    estimate = estimate_exact(parse(CHAIN))
    assert (estimate.unsettled, estimate.feeds) == ({"x": (None, 100)}, {"x": (1, 100)})


def test_shapes_that_contradict_the_graph_are_errors():
    with pytest.raises(Error, match=r"'x' has the shape \[1,99\]"):
        estimate_exact(parse(CHAIN), "y", {"x": (1, 99)})
    with pytest.raises(Error, match="MatMul 'h'"):
        estimate_exact(parse(CHAIN.replace("[?,100]", "[?,?]")), "y", {"x": (1, 99)})


@pytest.mark.parametrize(("asked", "kept"), [(10, 10), (500, 100)])
def test_a_suppression_keeps_all_the_boxes_that_it_may(asked, kept):
    source = f"b = Placeholder() : f32[100,4]\ny = NonMaxSuppressionV2(b, 1.0:f32[100], {asked}, 0.5)"
    [device] = estimate_exact(parse(source), "y").devices.values()
    assert device.timeline[-1].type.shape == (kept,)


def test_names_stay_short_and_distinct_however_deep_the_calls():
    call, depth = "call" * 50, 40
    text = "def f0(x: f32) {\n y = Tanh(x)\n return y\n}\n"
    text += "".join(
        f"def f{i + 1}(x: f32) {{\n {call} = f{i}(x)\n y = Tanh({call})\n return y\n}}\n" for i in range(depth)
    )
    steps = estimate_exact(parse(f"{text}x = Placeholder() : f32[4]\ny = f{depth}(x)"), "y").steps
    assert len({name for name in steps if name.endswith("/y")}) == depth + 1
    assert max(map(len, steps)) < 1500

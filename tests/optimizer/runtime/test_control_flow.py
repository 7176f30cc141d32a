import gc
import tracemalloc

import numpy as np
import pytest
import tensorflow as tf

import regraft
from regraft import Error, Executor
from support.graphs import assert_close, parse, run_tensorflow

v1 = tf.compat.v1

BRANCH = """
    p = Placeholder() : bool[]
    s = Switch(1.0, p)
    no = Neg(s)
    yes = Identity(s:1)
    after_switch = Const(5.0, ^s)
    in_branch = Const(6.0, ^yes)
    trigger = ControlTrigger(^yes)
    always = Const(7.0, ^trigger)
    m = Merge(no, in_branch, ^yes)
"""
COUNTING = """
    n = Placeholder() : i32[]
    start = Enter(0, frame_name="f")
    limit = Enter(n, frame_name="f", is_constant=true)
    i = Merge(start, next)
    less = Less(i, limit)
    go = LoopCond(less)
    s = Switch(i, go)
    pivot = Identity(s:1)
    one = Const(1, ^pivot)
    more = Add(pivot, one)
    next = NextIteration(more)
    out = Exit(s)
"""
FUNCTIONAL_COUNTING = """
    def below(i: i32, n: i32) {
        less = Less(i, n)
        return less
    }
    def count(i: i32, n: i32) {
        more = Add(i, 1)
        return more, n
    }
    n = Placeholder() : i32[]
    out = While(0, n, cond=@below, body=@count)
"""
FACTORIAL = """
    def base(n: i32) {
        one = Const(1)
        return one
    }
    def deeper(n: i32) {
        less = Sub(n, 1)
        rest = If(less, less, then_branch=@deeper, else_branch=@base, Tout=[i32])
        sum = Add(n, rest)
        return sum
    }
    n = Placeholder() : i32[]
    out = PartitionedCall(n, f=@deeper, Tout=[i32])
"""


@pytest.mark.parametrize("p", [False, True])
def test_deadness_follows_tensorflow(p):
    module, fetches = parse(BRANCH), ["after_switch", "always", "m", "m:1"]
    got = Executor(module).run(fetches, {"p": p}, targets=["no", "yes"])
    assert_close(got, run_tensorflow(module, fetches, {"p": p}, ["no", "yes"]))


@pytest.mark.parametrize("fetch", ["yes", "in_branch", "s:1"])
def test_a_dead_fetch_is_an_error(fetch):
    with pytest.raises(Error, match=f"'{fetch}' has no value: it is dead"):
        Executor(parse(BRANCH)).run(fetch, {"p": False})


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 3])
def test_a_lowered_case_takes_one_way_before_and_after_optimizing(index):
    ways = "".join(f"way{port} = Identity(s:{port})\nk{port} = Const({port + 5}.0, ^way{port})\n" for port in range(3))
    module = parse(f"i = Placeholder() : i32[]\ns = _SwitchN(i, i, num_outs=3)\n{ways}y = Merge(k0, k1, k2)")
    want = run_tensorflow(module, ["y"], {"i": index})
    result = regraft.optimize(module, "y").module
    assert_close(run_tensorflow(result, ["y"], {"i": index}), want)
    assert_close(Executor(module).run(["y"], {"i": index}), want)


def test_a_predicate_must_be_a_scalar():
    with pytest.raises(Error, match=r"Switch 's' failed.*scalar bool"):
        Executor(parse("s = Switch(1.0, [true])")).run("s:1")


@pytest.mark.parametrize("source", [COUNTING, FUNCTIONAL_COUNTING], ids=["frames", "While"])
def test_a_long_loop_takes_constant_memory_without_the_collector(source):
    executor = Executor(parse(source))
    assert [executor.run("out", {"n": n}) for n in (0, 1, 5)] == [0, 1, 5]
    gc.disable()
    tracemalloc.start()
    try:
        assert executor.run("out", {"n": 2000}) == 2000
        assert tracemalloc.get_traced_memory()[1] < 30_000
    finally:
        tracemalloc.stop()
        gc.enable()


def test_an_interrupt_stops_a_loop_and_leaves_the_executor_usable():
    def interrupt(name, _slot, value, _reference):
        if name == "more" and value == 50:
            raise KeyboardInterrupt

    executor = Executor(parse(COUNTING), on_value=interrupt)
    with pytest.raises(KeyboardInterrupt):
        executor.run("out", {"n": 2**31 - 1}, measure=True)
    assert not tracemalloc.is_tracing()
    assert executor.run("out", {"n": 3}) == 3


@pytest.mark.parametrize(
    ("extra", "fetch", "complaint"),
    [
        ("", "more", "'more' is inside a loop"),
        ("bad = Add(pivot, n)\ny = Exit(bad)", "y", "'bad' come from different frames"),
        ("y = Exit(n)", "y", "'y' is not inside a loop"),
        ('back = Enter(out, frame_name="f")\ny = Exit(back)', "y", "The loop 'f' cannot be run"),
        # In the last iteration, `start` is no longer there to be added.
        ("late = Add(s, start)\ny = Exit(late)", "y", "'y' has no value"),
    ],
)
def test_misuse_of_frames(extra, fetch, complaint):
    with pytest.raises(Error, match=complaint):
        Executor(parse(COUNTING + extra)).run(fetch, {"n": 2})


def nested_loops_with_gradient():
    x, n = v1.placeholder(tf.float32, [2], "x"), v1.placeholder(tf.int32, [], "n")

    def inner(i, y):
        def body(j, z):
            return j + 1, tf.cond(j % 2 > 0, lambda: tf.sin(z) * x, lambda: z + x)

        return i + 1, tf.while_loop(lambda j, _: j < i, body, [0, y])[1]

    y = tf.cond(n > 1, lambda: tf.while_loop(lambda i, _: i < n, inner, [0, x])[1], lambda: x * x)
    rows = tf.scan(lambda total, row: total * row, tf.stack([y, x, y]))
    tf.identity(rows, "y")
    tf.identity(tf.gradients(rows, x)[0], "dx")


@pytest.mark.parametrize("functional", [False, True])
def test_nested_loops_branches_and_their_gradients_follow_tensorflow(functional):
    (v1.enable_control_flow_v2 if functional else v1.disable_control_flow_v2)()
    try:
        with tf.Graph().as_default() as graph:
            nested_loops_with_gradient()
    finally:
        v1.enable_control_flow_v2()
    executor = Executor(regraft.load(graph.as_graph_def()))
    for n in (0, 4):
        feeds = {"x:0": np.array([0.5, -1.5], np.float32), "n:0": n}
        assert_close(executor.run(["y", "dx"], feeds), run_tensorflow(graph.as_graph_def(), ["y", "dx"], feeds))


BRANCHES = """
    def first(x: f32) {
        return x
    }
    def second(x: f32) {
        y = Neg(x)
        return y
    }
"""


@pytest.mark.parametrize(
    ("predicate", "taken"), [("true", 1), ("0.0", -1), ("2", 1), ('""', -1), ('"a"', 1), ("[0]", 1), ("0:i32[0]", -1)]
)
def test_if_takes_any_predicate(predicate, taken):
    module = parse(BRANCHES + f"y = If({predicate}, 1.0, then_branch=@first, else_branch=@second, Tout=[f32])")
    assert Executor(module).run("y") == taken


@pytest.mark.parametrize(("index", "taken"), [(0, 1), (1, -1), (2, -1), (-1, -1)])
def test_a_case_out_of_range_takes_the_last_branch(index, taken):
    assert (
        Executor(parse(BRANCHES + f"y = Case({index}, 1.0, branches=[@first, @second], Tout=[f32])")).run("y") == taken
    )


@pytest.mark.parametrize("call", ["bump(v)", "StatefulPartitionedCall(v, f=@bump, Tout=[f32])"])
def test_a_bodys_effects_run_though_no_result_needs_them(call):
    executor = Executor(
        parse(f"""
            def bump(v: resource) {{
                add = AssignAddVariableOp(v, 1.0)
                unused = GatherV2([1], 9, 0)
                zero = Const(0.0)
                return zero
            }}
            v = VarHandleOp(dtype=f32, shape=[], shared_name="v")
            init = AssignVariableOp(v, 1.0)
            y = {call}
        """)
    )
    executor.run(targets="init")
    executor.run("y")
    assert executor.variables() == {"v": 2}


def test_recursion_may_be_deep_but_not_endless():
    executor = Executor(parse(FACTORIAL))
    assert executor.run("out", {"n": 1500}) == 1500 * 1501 // 2 + 1
    with pytest.raises(Error, match="recursion"):
        executor.run("out", {"n": -1})


def test_a_missing_function_is_named():
    module = parse(FACTORIAL)
    module.functions = {"deeper": module.functions["deeper"]}
    with pytest.raises(Error, match="the function 'base', which the model lacks"):
        Executor(module).run("out", {"n": 1})


def test_a_failure_in_a_function_is_named_with_its_call():
    source = "def f(i: i32) {\n y = GatherV2([1], i, 0)\n return y\n}\ncall = f(4)"
    with pytest.raises(Error, match="'call/y' failed"):
        Executor(parse(source)).run("call")

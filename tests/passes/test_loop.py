import numpy as np
import pytest
import tensorflow as tf

from regraft import Config, optimize
from regraft.optimizer.interface.preserve import marked
from regraft.testing import assert_rewrites, parse
from support.graphs import assert_close, run_tensorflow

INPUTS = """
    x = Placeholder() : f32[2]
    p = Placeholder() : bool[]
    n = Placeholder() : i32[]
"""


def outcome(module, fetches, feeds):
    try:
        return run_tensorflow(module, fetches, {name: feeds[name] for name in feeds if name in module.graph})
    except tf.errors.InvalidArgumentError:
        return []


def optimized(source, only=("loop",)):
    """The graph after the pass, which TensorFlow must find to give the same values and the same errors."""
    before = parse(INPUTS + source)
    interface = marked(before.graph)
    config = Config(only=only, fail_on_optimizer_errors=True)
    after = optimize(before, interface.fetches, targets=interface.targets, feeds=interface.feeds, config=config).module
    for p, n in ((True, 3), (False, 0)):
        feeds = {"x": np.float32([1, -2]), "p": p, "n": n}
        assert_close(outcome(after, interface.fetches, feeds), outcome(before, interface.fetches, feeds))
    return after.graph


def counting(start="0", limit="n", variable="Neg(v_body)", extra="", initial="x", fetch="v_exit"):
    return f"""
        i_enter = Enter({start}, frame_name="w")
        v_enter = Enter({initial}, frame_name="w")
        limit = Enter({limit}, frame_name="w", is_constant=true)
        i = Merge(i_enter, i_next)
        v = Merge(v_enter, v_next)
        less = Less(i, limit)
        go = LoopCond(less)
        i_switch = Switch(i, go)
        v_switch = Switch(v, go)
        i_body = Identity(i_switch:1)
        v_body = Identity(v_switch:1)
        one = Const(1, ^v_body)
        i_new = AddV2(i_body, one)
        {extra}
        v_new = {variable}
        i_next = NextIteration(i_new)
        v_next = NextIteration(v_new)
        i_exit = Exit(i_switch)
        v_exit = Exit(v_switch)
        return {fetch}
    """


def test_an_untaken_branch_goes():
    assert_rewrites(
        ["loop", "dependency"],
        """
        x = Placeholder() : f32[2]
        s = Switch(x, false)
        a = Neg(s)
        shape = Shape(s:1)
        noise = RandomUniform(shape, dtype=f32)
        y = Merge(noise, a)
        return y
        """,
        """
        x = Placeholder() : f32[2]
        a = Neg(x)
        y = Identity(a)
        return y
        """,
    )


@pytest.mark.parametrize("predicate", ["q = Const(true)\nfeed q", "q = Const([true])", "q = Identity(p)"])
def test_a_predicate_that_is_fed_or_no_scalar_decides_nothing(predicate):
    assert_rewrites("loop", f"{INPUTS}{predicate}\ns = Switch(x, q)\na = Neg(s)\ny = Merge(a, s:1)\nreturn y")


@pytest.mark.parametrize("fetch", ["y", "m:1"])
@pytest.mark.parametrize("inputs", ["s, s:1", "s:1, s", "s, t, t:1", "t, t:1, s"])
def test_value_index_keeps_its_numbering(inputs, fetch):
    graph = optimized(f"s = Switch(x, true)\nt = Switch(x, p)\nm = Merge({inputs})\ny = Neg(m:1)\nreturn {fetch}")
    assert ("s" in graph and graph["s"].op == "Switch") == (inputs == "s, t, t:1" and fetch == "m:1")


def test_a_dead_fetch_stays_dead():
    graph = optimized("s = Switch(x, true)\na = Neg(s)\nb = Abs(s)\ny = Merge(b, s:1)\nreturn a, y")
    assert "b" not in graph
    assert graph["a"].inputs[0].op == "Switch"


def test_a_constant_predicate_keeps_the_branch_that_it_is_in():
    graph = optimized("""
        outer = Switch(p, p)
        pivot = Identity(outer:1)
        q = Const(true, ^pivot)
        s = Switch(x, q)
        a = Neg(s)
        y = Merge(a, s:1)
        return y
    """)
    assert graph.find("Switch") == [graph["outer"]]


def test_an_enclosing_switch_decides_an_inner_one():
    graph = optimized("""
        outer = Switch(x, p)
        q = LogicalNot(p)
        inner = Switch(outer:1, q)
        never = Exp(inner:1)
        always = Neg(inner)
        m = Merge(never, always)
        y = Merge(outer, m)
        return y
    """)
    assert "never" not in graph
    assert graph.find("Switch", "Merge") == [graph["outer"], graph["y"]]


def test_a_check_that_only_the_dead_branch_led_to_still_runs():
    graph = optimized(
        """
        check = Assert(p, x)
        checked = Identity(x, ^check)
        s = Switch(checked, false)
        t = Switch(x, false)
        a = Neg(s:1)
        y = Merge(t, a)
        return y
        """,
        only=("pruning", "loop", "dependency"),
    )
    assert graph.has("Assert")
    assert not graph.has("Switch", "Merge")


def test_a_branch_goes_though_it_alone_reads_a_feed_with_an_effect_behind_it():
    graph = optimized("""
        checked = CheckNumerics(x, message="")
        image = PlaceholderWithDefault(checked) : f32[2]
        s = Switch(image, false)
        stored = Const([1.0, 2.0])
        y = Merge(stored, s:1)
        feed x, image
        return y
    """)
    assert not graph.has("Switch", "Merge")
    assert [source.inputs[0].name for source in graph["y"].controls] == ["image"]


def test_a_dead_control_input_does_not_kill_what_was_a_merge():
    graph = optimized("t = Switch(x, p)\nc = Identity(t)\ns = Switch(x, true)\ny = Merge(s, s:1, ^c)\nreturn y")
    assert graph.find("Switch") == [graph["t"]]


def test_a_loop_in_an_untaken_branch_goes():
    loop = counting(start="zero", initial="s:1", extra="", fetch="").replace("return", "")
    graph = optimized(f"""
        s = Switch(x, false)
        pivot = Identity(s:1)
        zero = Const(0, ^pivot)
        {loop}
        y = Merge(v_exit, s)
        return y
    """)
    assert not graph.has("Enter", "Merge", "Switch", "Exit")


def test_a_predicate_may_enter_a_loop_as_a_constant():
    extra = 'q = Enter(true, frame_name="w", is_constant=true)\ns = Switch(v_body, q)\na = Exp(s)\nb = Neg(s:1)'
    graph = optimized(counting(extra=extra, variable="Merge(a, b)"))
    assert not graph.has("Exp")
    assert len(graph.find("Switch")) == 2


def test_a_check_in_a_loop_is_not_kept_running_by_the_dead_branch_of_the_iteration_before():
    extra = """
        q = Const(true, ^v_body)
        fails = Const(false, ^v_body)
        check = Assert(fails, v_body)
        checked = Identity(v_body, ^check)
        s = Switch(checked, q)
        t = Switch(v_body, q)
    """
    assert optimized(counting(extra=extra, variable="Merge(s, t:1)"), only=("pruning", "loop")).has("Assert")


def test_a_loop_that_never_goes_round_goes():
    assert not optimized(counting(limit="0")).has("Enter", "Merge", "Switch", "Exit", "Neg")
    assert optimized(counting(limit="1")).has("LoopCond")


def test_a_loop_that_never_goes_round_keeps_a_check_that_only_its_body_led_to():
    extra = 'check = Assert(p, x)\nc = Enter(x, ^check, frame_name="w", is_constant=true)'
    graph = optimized(counting(limit="0", extra=extra, variable="Mul(v_body, c)"), only=("pruning", "loop"))
    assert graph.has("Assert")


def test_an_invariant_variable_becomes_a_constant_enter():
    graph = optimized(counting(variable="Identity(v_body)", fetch="v_exit, i_exit"))
    assert graph["v_enter"].attrs["is_constant"]
    assert graph.find("Merge") == [graph["i"]]


def test_a_variable_that_only_places_constants_goes():
    graph = optimized(counting(fetch="i_exit"))
    assert graph.find("Merge") == [graph["i"]]
    assert not graph.has("Neg")


def test_a_variable_that_leads_to_a_check_stays():
    graph = optimized(counting(variable='CheckNumerics(v_body, message="")', fetch="i_exit"))
    assert len(graph.find("Merge")) == 2

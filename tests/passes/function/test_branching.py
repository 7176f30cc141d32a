"""Inlining bodies that have Switch and Merge. TensorFlow is the judge."""

import numpy as np
import pytest
import tensorflow as tf

import regraft
from support.graphs import assert_close, parse, run_tensorflow

HEAD = "x = Placeholder() : f32[]\np = Placeholder() : bool[]\n"
CHOOSE = """
    def choose(a: f32, p: bool) {
        s = Switch(a, p)
        pivot = Identity(s:1)
        yes = Const(7.0, ^pivot)
        no = Neg(s)
        m = Merge(no, yes)
        return m
    }
"""
DOUBLE = """
    def double(a: f32) {
        start = Enter(a, frame_name="loop")
        i = Merge(start, next)
        limit = Const(100.0, ^i)
        less = Less(i, limit)
        more = LoopCond(less)
        s = Switch(i, more)
        twice = Add(s:1, s:1)
        next = NextIteration(twice)
        out = Exit(s)
        return out
    }
"""
VARIABLE = HEAD + 'v = VarHandleOp(shared_name="v") : f32[]\ninit = AssignVariableOp(v, 5.0)\n'


def optimized(source, fetches, targets=(), only=("function",)):
    config = regraft.Config(optimizers=only, fail_on_optimizer_errors=True)
    return regraft.optimize(parse(source), fetches, targets=targets, config=config).module


def is_inlined_and_same(source, fetches, init=()):
    results = [optimized(source, fetches, init, only) for only in (["function"], [])]
    for flag in (False, True):
        feeds = {"x": np.float32(3), "p": flag}
        want = run_tensorflow(parse(source), fetches, feeds, init=init, steps=2)
        for result in results:
            needed = {name: value for name, value in feeds.items() if name in result.graph}
            assert_close(run_tensorflow(result, fetches, needed, init=init, steps=2), want)
    return not results[0].callees(results[0].graph)


def test_a_constant_argument_decides_the_branch():
    source = CHOOSE + HEAD + "c = PartitionedCall(x, false, f=@choose)\ny = Abs(c)"
    assert is_inlined_and_same(source, ["y"])
    assert not optimized(source, ["y"], only=()).graph.has("Switch", "Merge")


def test_each_copy_of_a_loop_has_a_frame_of_its_own():
    source = DOUBLE + HEAD + "c = double(x)\nd = Mul(c, 0.125)\ny = double(d)"
    assert is_inlined_and_same(source, ["y"])


def test_a_loop_in_a_loop_of_the_same_name():
    outer = """
        start = Enter(x, frame_name="loop")
        i = Merge(start, next)
        limit = Const(500.0, ^i)
        less = Less(i, limit)
        more = LoopCond(less)
        s = Switch(i, more)
        c = double(s:1)
        sum = Add(c, s:1)
        next = NextIteration(sum)
        y = Exit(s)
    """
    assert is_inlined_and_same(DOUBLE + HEAD + outer, ["y"])


@pytest.mark.parametrize("call", ["choose(x, p, ^pivot)", "double(x, ^pivot)", "either(x, ^pivot)", "double(s:1)"])
def test_the_body_dies_with_the_call(call):
    either = "def either(a: f32) {\nm = Merge(a, a)\nreturn m\n}\n"
    branch = f"s = Switch(x, p)\npivot = Identity(s:1)\nc = {call}\nkept = Identity(c, ^c)\n"
    source = CHOOSE + DOUBLE + either + HEAD + branch + "t = ControlTrigger(^kept)\nno = Abs(s, ^t)\ny = Merge(c, no)"
    assert is_inlined_and_same(source, ["y", "y:1"])


def test_a_check_in_a_branch_still_runs_when_its_result_is_not_read():
    source = """
        def checked(a: f32, p: bool) {
            s = Switch(a, p)
            yes = CheckNumerics(s:1, message="bad")
            m = Merge(s, yes)
            n = Neg(a)
            return n, m
        }
    """
    source += HEAD + "c = StatefulPartitionedCall(x, p, f=@checked)\ny = Abs(c, ^c)"
    assert is_inlined_and_same(source, ["y"])
    with pytest.raises(tf.errors.InvalidArgumentError, match="bad"):
        run_tensorflow(optimized(source, ["y"], only=()), ["y"], {"x": np.nan, "p": True})


def test_a_write_after_the_call_waits_for_a_read_in_a_branch():
    source = """
        def read(h: resource, a: f32, p: bool) {
            s = Switch(a, p)
            pivot = Identity(s:1)
            yes = ReadVariableOp(h, ^pivot, dtype=f32)
            m = Merge(s, yes)
            return m
        }
    """
    source += VARIABLE + "c = StatefulPartitionedCall(v, x, p, f=@read)\nadd = AssignAddVariableOp(v, x, ^c)\n"
    source += "y = Neg(c, ^add)"
    assert is_inlined_and_same(source, ["y"], ["init"])
    assert [node.op for node in optimized(source, ["y"], ["init"]).graph["add"].controls] == ["Merge"]


def test_a_body_that_writes_a_variable_stays():
    source = """
        def bump(h: resource, a: f32, p: bool) {
            s = Switch(a, p)
            add = AssignAddVariableOp(h, s:1)
            yes = Identity(s:1, ^add)
            m = Merge(s, yes)
            return m
        }
    """
    source += VARIABLE + "c = StatefulPartitionedCall(v, x, p, f=@bump)\ny = ReadVariableOp(v, ^c, dtype=f32)"
    assert not is_inlined_and_same(source, ["y"], ["init"])


def test_a_body_with_a_result_that_may_be_dead_stays():
    source = """
        def half(a: f32, p: bool) {
            s = Switch(a, p)
            yes = CheckNumerics(s:1, message="bad")
            n = Neg(a)
            return n, yes
        }
    """
    assert not is_inlined_and_same(source + HEAD + "c = StatefulPartitionedCall(x, p, f=@half)\ny = Abs(c)", ["y"])

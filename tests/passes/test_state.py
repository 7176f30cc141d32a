"""State that is reached in roundabout ways. TensorFlow is the judge."""

import pytest
import tensorflow as tf

import regraft
from support.graphs import assert_close, parse, run_tensorflow

FEEDS = {"x": [1.0, 2.0, 3.0]}
X = "x = Placeholder() : f32[?]\n"
A = 'a = VarHandleOp(shared_name="a") : f32[2]\n'
SHAPE_OF_A = "r = ReadVariableOp(a, ^write, dtype=f32)\ny = Shape(r)"

CASES = {
    "handles swapped by a loop": f"""
        def test(i: i32, p: resource, q: resource, x: f32) {{
            more = Less(i, 2)
            return more
        }}
        def step(i: i32, p: resource, q: resource, x: f32) {{
            write = AssignVariableOp(p, x)
            next = Add(i, 1, ^write)
            return next, q, p, x
        }}
        {X}{A}b = VarHandleOp(shared_name="b") : f32[2]
        write = While(0, b, a, x, cond=@test, body=@step)
        {SHAPE_OF_A}""",
    "a handle made by a function": f"""
        def make(_noinline=true) {{
            {A}return a
        }}
        {X}a = StatefulPartitionedCall(f=@make, Tin=[])
        write = AssignVariableOp(a, x)
        {SHAPE_OF_A}""",
    "a handle inside a variant": f"""
        {X}{A}box = OptionalFromValue(a)
        b = OptionalGetValue(box, output_types=[resource], output_shapes=[[]])
        write = AssignVariableOp(b, x)
        {SHAPE_OF_A}""",
    "two handles without a name": f"""
        {X}a = VarHandleOp() : f32[2]
        b = VarHandleOp() : f32[?]
        write = AssignVariableOp(b, x)
        {SHAPE_OF_A}""",
    "the default container by its name": f"""
        {X}{A}b = VarHandleOp(shared_name="a", container="localhost") : f32[?]
        write = AssignVariableOp(b, x)
        {SHAPE_OF_A}""",
    "a temporary variable destroyed by its name": f"""
        def f(x: f32) {{
            t = TemporaryVariable(shape=[3], dtype=f32)
            write = Assign(t, x)
            d = DestroyTemporaryVariable(write, var_name="t")
            return d
        }}
        {X}y = StatefulPartitionedCall(x, f=@f)""",
    "an argument written in place": f"""
        def f(a: f32, x: f32, _noinline=true) {{
            sum = InplaceAdd(a, [0,1,2], x)
            return sum
        }}
        {X}ones = Fill([3], 1.0)
        y = PartitionedCall(ones, x, f=@f)""",
    "a result written in place": f"""
        def f(_noinline=true) {{
            ones = Fill([3], 1.0)
            return ones
        }}
        {X}c = PartitionedCall(f=@f, Tin=[])
        y = InplaceAdd(c, [0,1,2], x)""",
}


def optimized(source, targets=()):
    config = regraft.Config(fail_on_optimizer_errors=True)
    return regraft.optimize(parse(source), ["y"], feeds=["x"], targets=targets, config=config).module


@pytest.mark.parametrize("case", CASES)
def test_the_second_step_gives_the_same(case):
    want = run_tensorflow(parse(CASES[case]), ["y"], FEEDS, steps=2)
    assert_close(run_tensorflow(optimized(CASES[case]), ["y"], FEEDS, steps=2), want)


def test_two_switches_on_a_variable_may_go_different_ways():
    source = f"""
        {X}v = VariableV2() : bool[]
        init = Assign(v, false)
        first = Switch(x, v)
        pivot = Identity(first:1)
        m = Merge(first, pivot)
        flip = Assign(v, true, ^m)
        second = Switch(x, v, ^flip)
        y = Neg(second:1, ^pivot)
    """
    for module in (parse(source), optimized(source, ["init"])):
        with pytest.raises(tf.errors.InvalidArgumentError, match="does not have value"):
            run_tensorflow(module, ["y"], FEEDS, init=["init"])


def test_a_declared_shape_is_trusted_once_the_assignment_that_may_change_it_is_gone():
    source = """
        def resize(h: resource, a: i32) {
            write = AssignVariableOp(h, a)
            return a, ^write
        }
        def leave(h: resource, a: i32) {
            return a
        }
        v = VarHandleOp(shared_name="v") : i32[2]
        x = Placeholder() : i32[*]
        r = ReadVariableOp(v, dtype=i32)
        y = ZerosLike(r)
        p = Less(2, 1)
        flag = Placeholder() : bool[]
        q = LogicalAnd(p, flag)
        z = If(q, v, x, Tout=[i32], then_branch=@resize, else_branch=@leave)
    """
    graph = regraft.optimize(parse(source), ["y", "z"]).module.graph
    assert graph["y"].op == "Const"

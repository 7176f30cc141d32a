import numpy as np
import pytest

import regraft
from regraft.passes.loop.functional import simplify_functional
from regraft.testing import assert_rewrites
from support.graphs import assert_close, parse, run_tensorflow

X = {"x": np.array([1, 2], np.float32)}
BRANCHES = """
    def yes(a: f32) {
        r = Square(a)
        return r
    }
    def no(a: f32) {
        r = Neg(a)
        return r
    }
    x = Placeholder() : f32[2]
"""


def check(before, after, fetches, feeds=X, init=(), passes=(simplify_functional,)):
    result = assert_rewrites(list(passes), before, after)
    want = run_tensorflow(parse(before), fetches, feeds, init=init)
    assert_close(run_tensorflow(result, fetches, feeds, init=init), want)
    return result


def just(op):
    return f"x = Placeholder() : f32[2]\n r = {op}(x)\n y = Identity(r)\n return y"


@pytest.mark.parametrize(
    ("predicate", "op"),
    [
        *((true, "Square") for true in ("true", "-2.0", '"no"', "[false]", "x")),
        *((false, "Neg") for false in ("false", "0", '""', "[]:f32[0]")),
    ],
)
def test_an_if_with_a_known_predicate_is_its_branch(predicate, op):
    check(f"{BRANCHES} y = StatelessIf({predicate}, x, then_branch=@yes, else_branch=@no)\n return y", just(op), ["y"])


@pytest.mark.parametrize("shape", ["[]", "[?]"])
def test_an_if_with_an_unknown_predicate_stays(shape):
    choice = "y = StatelessIf(p, x, then_branch=@yes, else_branch=@no)"
    assert_rewrites(simplify_functional, f"{BRANCHES} p = Placeholder() : bool{shape}\n {choice}\n return y")


@pytest.mark.parametrize(("index", "op"), [(0, "Square"), (1, "Neg"), (2, "Neg"), (-2, "Neg")])
def test_a_case_out_of_range_takes_its_last_branch(index, op):
    check(f"{BRANCHES} y = StatelessCase({index}, x, branches=[@yes,@no])\n return y", just(op), ["y"])


def test_the_branch_dies_with_its_predicate():
    source = f"""{BRANCHES}
        p = Placeholder() : bool[]
        s = Switch(x, p)
        pivot = Identity(s:1)
        always = Const(true, ^pivot)
        c = StatelessIf(always, x, then_branch=@yes, else_branch=@no)
        y = Merge(c, s)
    """
    result = regraft.optimize(parse(source), ["y", "y:1"], plugins=[regraft.Pass(simplify_functional)]).module
    assert not result.functions
    assert run_tensorflow(result, ["y:1"], {**X, "p": False}) == [1]


LOOP = """
    def more(i: i32, a: f32) {
        less = Less(i, 3)
        return less
    }
    def step(i: i32, a: f32) {
        next = Add(i, 1)
        twice = Add(a, a)
        return next, twice
    }
    x = Placeholder() : f32[2]
    y = StatelessWhile(START, x, cond=@more, body=@step)
    return y:1
"""


def test_a_loop_that_never_runs_goes():
    check(LOOP.replace("START", "3"), "x = Placeholder() : f32[2]\n y = IdentityN(3, x)\n return y:1", ["y:1"])


def test_a_loop_that_runs_once_stays():
    assert_rewrites(simplify_functional, LOOP.replace("START", "2"))


def test_unused_variables_go_and_constant_invariants_move_in():
    check(
        """
        def more(a: f32, idle: f32, scale: f32, i: i32, _input_shapes=[shape[2],shape[?],shape[],shape[]]) {
            less = Less(i, 3)
            return less
        }
        def step(a: f32, idle: f32, scale: f32, i: i32) {
            product = Mul(a, scale)
            wasted = Add(idle, a)
            next = Add(i, 1)
            return product, wasted, scale, next
        }
        x = Placeholder() : f32[2]
        w = StatelessWhile(x, x, 2.0, 0, cond=@more, body=@step, output_shapes=[shape[2],shape[?],shape[],shape[]])
        count = Neg(w:3)
        y = Neg(w)
        return y, count
        """,
        """
        def more(a: f32, i: i32, _input_shapes=[shape[2],shape[]]) {
            less = Less(i, 3)
            return less
        }
        def step(a: f32, i: i32) {
            product = Mul(a, 2.0)
            next = Add(i, 1)
            return product, next
        }
        x = Placeholder() : f32[2]
        w = StatelessWhile(x, 0, cond=@more, body=@step, output_shapes=[shape[2],shape[]])
        count = Neg(w:1)
        y = Neg(w)
        return y, count
        """,
        ["y", "count"],
    )


def test_variables_that_swap_are_neither_unused_nor_invariant():
    assert_rewrites(
        simplify_functional,
        """
        def more(a: f32, b: f32, i: i32) {
            less = Less(i, 3)
            return less
        }
        def step(a: f32, b: f32, i: i32) {
            next = Add(i, 1)
            return b, a, next
        }
        y = StatelessWhile(1.0, 2.0, 0, cond=@more, body=@step)
        return y
        """,
    )


def test_the_counter_and_its_limit_keep_their_places():
    loop = """
        def more(count: i32, limit: i32, a: i32) {
            less = Less(a, 9)
            return less
        }
        def step(count: i32, limit: i32, a: i32) {
            COUNTING
            twice = Add(a, a)
            return NEXT, limit, twice
        }
        w = StatelessWhile(0, -1, 1, cond=@more, body=@step)
        y = Neg(w:2)
        return y
    """
    before = loop.replace("COUNTING", "next = Add(count, 1)").replace("NEXT", "next")
    check(before, loop.replace("COUNTING", "").replace("NEXT", "count"), ["y"], {})


def test_the_limit_starts_no_other_invariant():
    source = """
        def more(count: i32, limit: i32, i: i32, length: i32) {
            less = Less(i, length)
            return less
        }
        def step(count: i32, limit: i32, i: i32, length: i32) {
            next = Add(i, 1)
            return count, limit, next, length
        }
        five = Const(5)
        y = StatelessWhile(0, five, 1, five, cond=@more, body=@step)
    """
    result = regraft.optimize(parse(source), "y:2").module
    assert [value.constant for value in result.graph["y"].inputs] == [0, 5, 1]
    assert run_tensorflow(result, ["y:2"]) == [5]


@pytest.mark.parametrize(("lowered", "control_results"), [("false", ["add"]), ("true", [])])
def test_a_variable_that_only_an_effect_reads_stays_and_so_does_the_effect(lowered, control_results):
    source = """
        def more(h: resource, idle: f32, a: f32, i: i32) {
            less = Less(i, 3)
            return less
        }
        def step(h: resource, idle: f32, a: f32, i: i32) {
            add = AssignAddVariableOp(h, a)
            wasted = Neg(idle, ^add)
            twice = Add(a, a)
            next = Add(i, 1)
            return h, wasted, twice, next
        }
        x = Placeholder() : f32[2]
        v = VarHandleOp(shared_name="v") : f32[2]
        init = AssignVariableOp(v, [0.0,0.0])
        w = While(v, x, x, 0, cond=@more, body=@step, _lower_using_switch_merge=LOWERED)
        y = ReadVariableOp(v, ^w, dtype=f32)
    """
    result = regraft.optimize(parse(source.replace("LOWERED", lowered)), "y", targets="init").module
    assert result.graph.has("While")
    assert run_tensorflow(result, ["y"], X, init=["init"])[0].tolist() == [7, 14]
    assert list(result.functions["step"].control_results.values()) == control_results


CHOICE = """
    def yes(a: f32, unused: f32, h: resource, c: f32) {
        r = ReadVariableOp(h, dtype=f32)
        sum = Add(r, c)
        wasted = Neg(unused)
        return wasted, sum
    }
    def no(a: f32, unused: f32, h: resource, c: f32) {
        return unused, a
    }
    x = Placeholder() : f32[2]
    p = Placeholder() : bool[]
    v = VarHandleOp(shared_name="v") : f32[2]
    init = AssignVariableOp(v, [3.0,4.0])
    sine = Sin(x)
    i = If(p, x, sine, v, 2.0, then_branch=@yes, else_branch=@no, _read_only_resource_inputs=[3])
    y = Neg(i:1)
"""


def test_an_if_loses_unused_arguments_and_results_and_takes_constants():
    check(
        f"{CHOICE} return y, ^init",
        """
        def yes(a: f32, h: resource) {
            r = ReadVariableOp(h, dtype=f32)
            sum = Add(r, 2.0)
            return sum
        }
        def no(a: f32, h: resource) {
            return a
        }
        x = Placeholder() : f32[2]
        p = Placeholder() : bool[]
        v = VarHandleOp(shared_name="v") : f32[2]
        init = AssignVariableOp(v, [3.0,4.0])
        i = If(p, x, v, then_branch=@yes, else_branch=@no, _read_only_resource_inputs=[2])
        y = Neg(i)
        return y, ^init
        """,
        ["y"],
        {**X, "p": True},
        ["init"],
        ["function"],
    )


def test_another_caller_keeps_the_function_it_had():
    source = f"{CHOICE} j = If(p, x, sine, v, x, then_branch=@yes, else_branch=@no)"
    fetches, config = ["y", "j", "j:1"], regraft.Config(optimizers=["function"], fail_on_optimizer_errors=True)
    result = regraft.optimize(parse(source), fetches, targets="init", config=config).module
    assert len(result.functions) == 4
    for taken in (False, True):
        feeds = {**X, "p": taken}
        want = run_tensorflow(parse(source), fetches, feeds, init=["init"])
        assert_close(run_tensorflow(result, fetches, feeds, init=["init"]), want)


def test_a_dropped_argument_still_kills_the_call():
    source = """
        def f(a: f32, unused: f32, _noinline=true) {
            r = Neg(a)
            return r
        }
        x = Placeholder() : f32[2]
        p = Placeholder() : bool[]
        s = Switch(x, p)
        c = f(x, s:1)
        y = Merge(c, s)
    """
    result = regraft.optimize(parse(source), ["y:1"], config=regraft.Config(fail_on_optimizer_errors=True)).module
    assert len(result.functions["f"].arguments) == 1
    assert run_tensorflow(result, ["y:1"], {**X, "p": False}) == [1]


@pytest.mark.parametrize(("other", "arguments"), [("Neg(a)", 1), ("Sub(a, w)", 2)])
def test_a_weight_moves_only_into_a_single_reader(other, arguments):
    source = f"""
        def yes(a: f32, w: f32) {{
            r = Add(a, w)
            return r
        }}
        def no(a: f32, w: f32) {{
            r = {other}
            return r
        }}
        x = Placeholder() : f32[64,64]
        p = Placeholder() : bool[]
        w = Const(random:f32[64,64])
        y = StatelessIf(p, x, w, then_branch=@yes, else_branch=@no)
    """
    result = regraft.optimize(parse(source), "y").module
    assert len(result.functions["yes"].arguments) == arguments
    assert sum(len(graph.find("Const")) for graph in result.graphs()) == 1


def test_a_composite_function_keeps_its_signature():
    assert_rewrites(
        "function",
        """
        def f(a: f32, unused: f32, c: f32, _implements="fused") {
            r = Add(a, c)
            return r, a
        }
        x = Placeholder() : f32[2]
        y = PartitionedCall(x, x, 1.0, f=@f)
        return y
        """,
    )


@pytest.mark.parametrize(("size", "folds"), [(2, True), (3, False)])
def test_a_body_knows_the_shapes_that_all_its_callers_agree_on(size, folds):
    source = f"""
        def f(a: f32, _implements="size") {{
            r = Size(a)
            return r
        }}
        x = Placeholder() : f32[2]
        z = Placeholder() : f32[{size}]
        first = PartitionedCall(x, f=@f)
        second = PartitionedCall(z, f=@f)
    """
    result = regraft.optimize(parse(source), ["first", "second"]).module
    assert result.functions["f"].body.has("Size") != folds
    assert run_tensorflow(result, ["first", "second"], {**X, "z": np.ones(size, np.float32)}) == [2, size]


def test_a_loop_variable_that_grows_has_no_fixed_shape():
    source = """
        def more(a: f32) {
            size = Size(a)
            less = Less(size, 7)
            return less
        }
        def step(a: f32) {
            longer = ConcatV2(a, a, 0)
            return longer
        }
        x = Placeholder() : f32[2]
        y = StatelessWhile(x, cond=@more, body=@step)
    """
    result = regraft.optimize(parse(source), "y").module
    assert result.functions["more"].body.has("Size")
    assert run_tensorflow(result, ["y"], X)[0].shape == (8,)

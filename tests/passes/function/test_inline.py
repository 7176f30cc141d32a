import numpy as np
import pytest

import regraft
from regraft.testing import assert_rewrites
from support.graphs import assert_close, graph_def, parse, run_tensorflow

X = {"x": np.array([1, 2], np.float32)}
COUNTER = """
    x = Placeholder() : f32[2]
    v = VarHandleOp(shared_name="v") : f32[2]
    init = AssignVariableOp(v, [0.0,0.0])
"""
BUMP = """
    def bump(h: resource, a: f32) {
        add = AssignAddVariableOp(h, a)
        return a, ^add
    }
"""


def optimized(source, fetches, targets=(), only=("function",)):
    config = regraft.Config(optimizers=only, fail_on_optimizer_errors=True)
    return regraft.optimize(parse(source), fetches, targets=targets, config=config).module


def assert_same(source, fetches, feeds=X, init=(), targets=(), steps=2):
    """Under this pass alone and under all; returns the first result."""
    want = run_tensorflow(parse(source), fetches, feeds, targets, init, steps)
    results = [optimized(source, fetches, [*init, *targets], only) for only in (["function"], [])]
    for result in results:
        assert_close(run_tensorflow(result, fetches, feeds, targets, init, steps), want)
    return results[0]


@pytest.mark.parametrize("call", ["PartitionedCall(x, f=@outer)", "outer(x)"])
def test_nested_calls_become_their_bodies(call):
    assert_rewrites(
        "function",
        f"""
        def inner(a: f32) {{
            r = Neg(a)
            return r
        }}
        def outer(a: f32) {{
            r = inner(a)
            s = Mul(r, 2.0)
            return s
        }}
        x = Placeholder() : f32[2]
        c = {call}
        y = Exp(c)
        return y
        """,
        """
        x = Placeholder() : f32[2]
        r = Neg(x)
        s = Mul(r, 2.0)
        y = Exp(s)
        return y
        """,
    )


@pytest.mark.parametrize(
    "mark", ['_implements="lstm"', 'api_implements="lstm"', "_noinline=true", "_XlaMustCompile=true"]
)
def test_a_marked_function_stays(mark):
    assert_rewrites(
        "function",
        f"""
        def f(a: f32, {mark}) {{
            r = Neg(a)
            return r
        }}
        x = Placeholder() : f32[2]
        y = PartitionedCall(x, f=@f)
        return y
        """,
    )


def test_a_mark_that_is_false_keeps_nothing():
    source = (
        "def f(a: f32) {\n return a\n }\n x = Placeholder() : f32[2]\n y = PartitionedCall(x, f=@f, _XlaMustCompile={})"
    )
    assert not optimized(source.replace("{}", "false"), ["y"]).functions
    assert optimized(source.replace("{}", "true"), ["y"]).functions


def test_a_fetched_call_keeps_its_name_and_ports():
    assert_rewrites(
        "function",
        """
        def swap(a: f32, b: f32) {
            return b, a, a
        }
        x = Placeholder() : f32[2]
        y = swap(x, 1.0)
        return y:1
        """,
        """
        x = Placeholder() : f32[2]
        y = IdentityN(1.0, x)
        return y:1
        """,
    )


def test_results_and_waiters_come_after_effects():
    source = f"""{BUMP}{COUNTER}
        first = StatefulPartitionedCall(v, x, f=@bump)
        after_result = Identity(first)
        seen = ReadVariableOp(v, ^after_result, dtype=f32)
        second = StatefulPartitionedCall(v, seen, f=@bump)
        total = ReadVariableOp(v, ^second, dtype=f32)
    """
    assert not assert_same(source, ["seen", "total"], init=["init"]).functions


def test_a_call_that_is_a_target_still_has_its_effects():
    source = f"""{BUMP}{COUNTER}
        step = StatefulPartitionedCall(v, x, f=@bump)
        total = ReadVariableOp(v, dtype=f32)
    """
    result = optimized(source, ["total"], ["init", "step"])
    assert result.graph["step"].op == "NoOp"
    assert run_tensorflow(result, ["total"], X, init=["init"])[0].tolist() == [0, 0]
    assert [node.op for node in result.graph["step"].controls] == ["AssignAddVariableOp"]


def test_a_stateful_node_that_no_result_needs_still_runs():
    source = f"""{BUMP.replace(", ^add", "")}{COUNTER}
        y = StatefulPartitionedCall(v, x, f=@bump)
        total = ReadVariableOp(v, ^y, dtype=f32)
    """
    result = assert_same(source, ["total"], init=["init"])
    assert result.graph.has("AssignAddVariableOp")


@pytest.mark.parametrize("taken", [False, True])
@pytest.mark.parametrize("link", ["v, x, s:1", "v, x, x, ^pivot"])
def test_the_whole_body_dies_with_the_call(link, taken):
    source = f"""
        def f(h: resource, a: f32, unused: f32) {{
            add = AssignAddVariableOp(h, [1.0,1.0])
            return [5.0,5.0], a, ^add
        }}
        {COUNTER}
        p = Placeholder() : bool[]
        s = Switch(x, p)
        pivot = Identity(s:1)
        c = StatefulPartitionedCall({link}, f=@f)
        other = Neg(s)
        constant = Merge(c, other)
        argument = Merge(c:1, other)
        total = ReadVariableOp(v, ^constant, dtype=f32)
    """
    fetches = ["constant", "constant:1", "argument", "argument:1", "total"]
    assert not assert_same(source, fetches, {**X, "p": taken}, ["init"]).functions


def test_constants_of_the_body_join_the_loop():
    source = """
        def step(i: i32) {
            two = Add(1, 1)
            next = Add(i, two)
            return next
        }
        n = Placeholder() : i32[]
        enter = Enter(0, frame_name="loop")
        limit = Enter(n, frame_name="loop", is_constant=true)
        i = Merge(enter, next)
        less = Less(i, limit)
        more = LoopCond(less)
        s = Switch(i, more)
        c = step(s:1)
        next = NextIteration(c)
        y = Exit(s)
    """
    assert not assert_same(source, ["y"], {"n": 5}).functions


def test_a_reference_is_read_when_the_call_starts():
    source = """
        def same(a: f32) {
            return a
        }
        v = VariableV2() : f32[]
        init = Assign(v, 1.0)
        add = AssignAdd(v, 1.0)
        c = PartitionedCall(v, ^add, f=@same)
        y = Neg(c)
    """
    assert not assert_same(source, ["y"], {}, ["init"]).functions


def test_names_devices_and_colocations():
    source = """
        def f(a: f32) {
            r = Neg(a, _output_shapes=[shape[7]])
            s = Exp(r, _class=["loc:@r","loc:@x"]) on "/device:CPU:0"
            return s
        }
        x = Placeholder() : f32[2]
        c/r = Square(x)
        c = PartitionedCall(c/r, f=@f) on "/job:localhost/device:CPU:0"
        y = Sin(c)
    """
    graph = assert_same(source, ["y"]).graph
    [negated], [raised] = graph.find("Neg"), graph.find("Exp")
    assert graph["c/r"].op == "Square"
    assert raised.attrs["_class"] == [f"loc:@{negated.name}"]
    assert negated.device == raised.device == "/job:localhost/device:CPU:0"


DRAW = """
    def draw() {
        r = RandomUniform([2], dtype=f32, seed=SEED, seed2=SEED)
        return r
    }
    a = StatefulPartitionedCall(f=@draw)
    b = StatefulPartitionedCall(^a, f=@draw)
"""


def test_two_calls_keep_sharing_a_seeded_generator():
    assert assert_same(DRAW.replace("SEED", "7"), ["a", "b"], {}).functions


def test_one_call_may_have_its_seeded_generator_inlined():
    assert not assert_same(DRAW.replace("SEED", "7").partition("b =")[0], ["a"], {}).functions


def test_unseeded_generators_may_be_repeated():
    assert len(optimized(DRAW.replace("SEED", "0"), ["a", "b"]).graph.find("RandomUniform")) == 2


@pytest.mark.parametrize(("sharing", "stays"), [("use_node_name_sharing=true", True), ('shared_name="t"', False)])
def test_a_table_known_by_its_node_name_stays_in_its_function(sharing, stays):
    source = f"""
        def size() {{
            table = MutableHashTableV2(key_dtype=i64, value_dtype=i64, {sharing})
            n = LookupTableSizeV2(table)
            return n
        }}
        y = StatefulPartitionedCall(f=@size)
    """
    assert bool(assert_same(source, ["y"], {}).functions) == stays


def test_recursion_is_not_unrolled():
    module = parse("def f(a: f32) {\n r = PartitionedCall(a, f=@f, Tout=[f32])\n return r\n }\n y = f(1.0)")
    result = regraft.optimize(module, "y", config=regraft.Config(fail_on_optimizer_errors=True))
    assert list(result.module.functions) == ["f"]
    assert result.rounds <= 2


def test_calls_that_fan_out_stop_growing():
    levels = ["def f0(a: f32) {\n r = Sin(a)\n return r\n }"]
    calls = "\n".join(f"r{i + 1} = fN(r{i})" for i in range(8))
    levels += [f"def f{n + 1}(r0: f32) {{\n {calls.replace('fN', f'f{n}')}\n return r8\n }}" for n in range(12)]
    result = optimized("\n".join([*levels, "x = Placeholder() : f32[2]", "y = f12(x)"]), ["y"])
    assert "f0" not in result.functions
    assert sum(map(len, result.graphs())) < 2000


WEIGHTY = """
    def layer(a: f32) {
        w = Const(random:f32[64,64])
        r = MatMul(a, w)
        return r
    }
    def held(a: f32, _noinline=true) {
        r = layer(a)
        return r
    }
    x = Placeholder() : f32[1,64]
    first = layer(x)
"""


@pytest.mark.parametrize(("second", "functions"), [("layer", []), ("held", ["layer", "held"])])
def test_weights_are_stored_once(second, functions):
    result = optimized(f"{WEIGHTY}\n y = {second}(first)", ["y"], only=["pruning", "function"])
    assert list(result.functions) == functions
    assert sum(len(graph.find("Const")) for graph in result.graphs()) == 1


def test_a_call_keeps_its_own_gradient_where_that_is_taken():
    source = """
        def square(a: f32) {
            r = Mul(a, a)
            return r
        }
        def straight_through(a: f32, gradient: f32) {
            r = Identity(gradient)
            return r
        }
        def outer(a: f32) {
            r = square(a)
            return r
        }
        x = Placeholder() : f32[]
        y = outer(x)
        slope = SymbolicGradient(x, 1.0, f=@outer, Tout=[f32])
    """
    module = parse(source)
    module.set("gradients", {"square": "straight_through"})
    for candidate in (module, regraft.optimize(module, ["y", "slope"]).module):
        assert run_tensorflow(candidate, ["y", "slope"], {"x": 3}) == [9, 1]


@pytest.mark.parametrize(("mark", "name"), [("", "c/kept"), (", _noinline=true", "kept")])
def test_a_node_marked_not_to_be_removed_survives_in_a_body(mark, name):
    source = f"""
        def f(a: f32) {{
            kept = Identity(a, _grappler_do_not_remove=true)
            r = Neg(kept)
            return r
        }}
        x = Placeholder() : f32[2]
        c = PartitionedCall(x, f=@f{mark})
        y = Abs(c)
    """
    result = regraft.optimize(regraft.load(graph_def(parse(source))), "y").module
    assert any(name in graph for graph in result.graphs())

"""The built-in passes see what a plugin does inside a function. TensorFlow is the judge."""

import numpy as np
import pytest

import regraft
from regraft.analysis import CallGraph
from support.graphs import graph_def, parse, run_tensorflow

F32 = np.dtype("float32")
X = {"x": np.float32([1, 2])}
TWICE = """
    def inner(a: f32, _noinline=true) {
        r = Neg(a)
        return r
    }
    def outer(a: f32, _noinline=true) {
        r = StatefulPartitionedCall(a, f=@inner)
        return r
    }
    x = Placeholder() : f32[2]
    v = VarHandleOp(shared_name="v") : f32[]
    init = AssignVariableOp(v, 0.0)
    one = StatefulPartitionedCall(x, f=@outer)
    two = StatefulPartitionedCall(x, f=@outer)
    y = AddV2(one, two)
    count = ReadVariableOp(v, ^y, dtype=f32)
"""


def once(edit, **order):
    done = []

    def plugin(module):
        if not done:
            done.append(True)
            edit(module)

    return regraft.Pass(plugin, scope="module", **order)


def optimized(source, fetches, plugin, **options):
    config = regraft.Config(fail_on_optimizer_errors=True)
    return regraft.optimize(parse(source), fetches, feeds=["x"], plugins=[plugin], config=config, **options).module


def add_effect(function):
    body = function.body
    handle = body.add("VarHandleOp", attrs={"shared_name": "v", "dtype": F32, "shape": ()}).outputs[0]
    function.set_control_results([body.add("AssignAddVariableOp", [handle, body.constant(1.0)])])


def add_call(function):
    callee = function.module.add_function("bump", attrs={"_noinline": True})
    add_effect(callee)
    call = function.body.add("StatefulPartitionedCall", attrs={"f": callee.name, "Tout": []})
    function.set_control_results([call])


def add_loop(function):
    test, step = (function.module.add_function(name) for name in ("test", "step"))
    for part, op, operand in ((test, "Less", 3), (step, "AddV2", 1)):
        counter = part.add_argument("i", np.dtype("int32"))
        part.add_result(part.body.add(op, [counter, part.body.constant(operand)]).outputs[0])
    add_effect(step)
    loop = function.body.add("While", [function.body.constant(0)], attrs={"cond": "test", "body": "step"})
    function.set_control_results([loop])


@pytest.mark.parametrize(("edit", "count"), [(add_effect, 2), (add_call, 2), (add_loop, 6)])
def test_calls_that_a_plugin_gave_an_effect_are_not_merged(edit, count):
    def inside(module):
        assert module.graph["one"].pure
        edit(module.functions["inner"])

    plugin = once(inside, after=["function"], before=["constfold", "common_subgraph_elimination", "dependency"])
    result = optimized(TWICE, ["count"], plugin, targets=["init"])
    assert run_tensorflow(result, ["count"], X, init=["init"])[0] == count


SIZED = """
    def size(a: f32, _noinline=true) {
        n = Size(a)
        return n
    }
    x = Placeholder() : f32[2]
    n = PartitionedCall(x, f=@size)
    k = Placeholder() : i32[]
    y = AddV2(n, k)
"""


def call_on_three(module):
    graph = module.graph
    call = graph.copy(graph["n"], [graph.constant(np.float32([1, 2, 3]))])
    graph.set_input(graph["y"], 1, call.outputs[0])


def test_a_new_call_withdraws_the_shapes_that_a_body_was_told():
    result = optimized(SIZED, ["y"], once(call_on_three, after=["function"], before=["constfold", "shape"]))
    assert run_tensorflow(result, ["y"], X)[0] == 5


def test_a_new_call_is_refused_once_the_body_relies_on_another_shape():
    with pytest.raises(regraft.Error, match="already optimized for"):
        optimized(SIZED, ["y"], once(call_on_three, after=["constfold", "shape"]))


def test_a_failing_plugin_leaves_the_functions_as_they_were():
    def failing(module):
        add_loop(module.functions["inner"])
        module.functions["outer"].keep_results([])
        module.remove_function(module.functions["inner"])
        raise ValueError("no")

    options = {"targets": ["init"], "plugins": [once(failing, after=["function"], before=["constfold"])]}
    failed = regraft.optimize(parse(TWICE), ["count"], **options)
    assert any("undone" in warning for warning in failed.warnings)
    assert graph_def(failed.module) == graph_def(regraft.optimize(parse(TWICE), ["count"], targets=["init"]).module)


def test_a_plugin_may_not_remove_a_function_that_is_still_called():
    with pytest.raises(regraft.Error, match="'inner', which is still called"):
        optimized(TWICE, ["y"], once(lambda module: module.remove_function(module.functions["inner"])))


def test_the_call_graph_follows_edits_and_their_undoing():
    module = parse(TWICE)
    calls, graph, outer = CallGraph(module), module.graph, module.functions["outer"]

    def callers():
        return {name: len(calls.callers[name]) for name in module.functions}

    with graph.rewrite("edit") as step:
        copy = module.copy_function(outer, "outer")
        graph.update(graph["one"], attrs={"f": copy.name})
        assert callers() == {"inner": 2, "outer": 1, "outer_1": 1}
        graph.update(graph["two"], attrs={"f": copy.name})
        calls.remove_uncalled(["outer", "inner"])
        assert callers() == {"inner": 1, "outer_1": 2}
        step.undo()
    assert callers() == {"inner": 1, "outer": 2}


COUNTED = """
    def test(i: i32, n: i32, a: DTYPE) {
        limit = Cast(9, DstT=DTYPE)
        r = Less(a, limit)
        return r
    }
    def step(i: i32, n: i32, a: DTYPE) {
        j = AddV2(i, 1)
        b = AddV2(a, a)
        return j, n, b
    }
    x = Placeholder() : DTYPE[]
    w = StatelessWhile(0, -1, x, cond=@test, body=@step)
    y = Identity(w:2)
"""


@pytest.mark.parametrize(
    ("dtype", "runtime", "variables"),
    [("i32", None, 3), ("i32", "onnx", 3), ("i32", "tensorflow", 1), ("f32", "tensorflow", 3)],
)
def test_a_counter_and_its_limit_stay_only_for_tf2onnx_or_a_gradient(dtype, runtime, variables):
    result = regraft.optimize(parse(COUNTED.replace("DTYPE", dtype)), ["y"], runtime=runtime).module
    assert len(result.graph["w"].inputs) == variables
    assert run_tensorflow(result, ["y"], {"x": 1})[0] == 16

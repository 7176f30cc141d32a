import numpy as np
import pytest

import regraft
from regraft import Effects
from regraft.graph.ir import summaries
from regraft.graph.ir.verify import verify
from regraft.testing import render
from support.graphs import graph_def, parse, run_tensorflow

F32, I32 = np.dtype("float32"), np.dtype("int32")
NESTED = """
    def inner(a: f32, b: f32) {
        r = Neg(b)
        return a, r
    }
    def outer(a: f32) {
        r = inner(a, a)
        return r:1
    }
    x = Placeholder() : f32[2]
    y = PartitionedCall(x, f=@outer)
    return y
"""


def test_tensorflow_runs_a_function_that_was_built_from_nothing():
    module = parse("x = Placeholder() : f32[2]\nreturn x")
    function = module.add_function("Square")
    value = function.add_argument("a", F32)
    function.add_result(function.body.add("Mul", [value, value]).outputs[0])
    module.graph.add(function.name, [module.graph.value("x")], name="y")
    assert function.name == "Square_1"
    assert run_tensorflow(module, ["y"], {"x": np.float32([2, 3])})[0].tolist() == [4, 9]


def test_a_narrower_signature_reaches_the_call_and_can_be_undone():
    module = parse(NESTED)
    inner, body, before = module.functions["inner"], module.functions["outer"].body, graph_def(module)
    with body.rewrite("narrow") as step:
        inner.keep_results([1])
        inner.keep_arguments([1])
        call = body["r"]
        body.replace_uses(call.outputs[1], call.outputs[0])
        body.update(call, op="inner", inputs=call.inputs[1:])
        verify(module)
        assert run_tensorflow(module, ["y"], {"x": np.float32([2, 3])})[0].tolist() == [-2, -3]
        step.undo()
    assert graph_def(module) == before
    assert len(inner.info.op_def.inputs) == 2


@pytest.mark.parametrize(("kept", "cause"), [([0], "still needs it"), ([0, 5], "none at index 5")])
def test_keeping_the_wrong_arguments_is_refused(kept, cause):
    module = parse(NESTED)
    before = render(module)
    with pytest.raises(regraft.Error, match=cause):
        module.functions["inner"].keep_arguments(kept)
    assert render(module) == before
    verify(module)


def test_direct_calls_follow_a_retyped_result():
    module = parse(NESTED)
    inner = module.functions["inner"]
    inner.retype(inner.results[0], I32)
    assert [value.dtype for value in module.functions["outer"].body["r"].outputs] == [I32, F32]


def test_a_removal_is_one_edit_and_undoing_it_keeps_the_order():
    module = parse(NESTED)
    before, start = graph_def(module), module.journal.position
    with module.graph.rewrite("drop") as step:
        module.remove_function(module.functions["inner"])
        assert module.journal.position == start + 1
        assert module.graph["y"].effects is Effects.UNKNOWN
        step.undo()
    assert graph_def(module) == before
    assert module.graph["y"].pure


def test_effects_of_a_call_follow_edits_of_a_nested_body():
    module = parse(NESTED)
    call, body = module.graph["y"], module.functions["inner"].body
    assert call.pure
    with body.rewrite("guard") as step:
        body.add("Assert", [body.constant(True), body.value("a")])
        assert call.effects is Effects.RAISES
        step.undo()
    assert call.pure


def test_every_function_of_a_cycle_has_the_effects_of_all():
    module = parse(NESTED)
    inner, outer = (module.functions[name].body for name in ("inner", "outer"))
    outer.add("Assert", [outer.constant(True), outer.value("a")])
    assert outer["r"].pure
    inner.add("outer", [inner.value("a")])
    assert module.graph["y"].effects is outer["r"].effects is Effects.RAISES


def test_each_body_of_a_chain_is_summarized_once(monkeypatch):
    bodies = ["Neg(a)", *(f"f{depth}(a)" for depth in range(49))]
    source = "".join(f"def f{depth}(a: f32) {{\nr = {body}\nreturn r\n}}\n" for depth, body in enumerate(bodies))
    module = parse(source + "y = f49(1.0)\nreturn y").copy()
    seen, own_effects = [], summaries._own_effects
    monkeypatch.setattr(summaries, "_own_effects", lambda function: seen.append(function) or own_effects(function))
    assert all(node.pure for graph in module.graphs() for node in module.calls_in(graph))
    assert len(seen) == 50

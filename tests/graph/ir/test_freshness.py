"""Analyses follow a plugin's edits, and nobody clears a cache."""

from regraft.analysis import rounding_shows
from regraft.testing import parse


def test_a_node_that_is_moved_into_a_loop_takes_its_readers_along():
    graph = parse("""
        x = Placeholder() : f32[]
        enter = Enter(x, frame_name="loop", is_constant=true)
        a = Neg(x)
        b = Exp(a)
    """).graph
    assert graph.frames.of_outputs(graph["b"]) == ()
    with graph.rewrite("move") as step:
        graph.set_input(graph["a"], 0, graph.value("enter"))
        assert graph.frames.of_outputs(graph["b"]) == ("loop",)
        step.undo()
    assert graph.frames.of_outputs(graph["b"]) == ()


def test_a_new_assignment_ends_the_trust_in_a_declared_shape():
    graph = parse("v = VariableV2() : f32[2]\ny = Neg(v)").graph
    assert graph.value("y").shape == (2,)
    graph.add("Assign", [graph.value("v"), graph.constant([1.0, 2.0, 3.0])], attrs={"validate_shape": False})
    assert graph.value("y").shape is None


def test_an_edit_of_a_body_changes_the_type_of_its_calls():
    module = parse("""
        def f(a: f32) {
            b = Identity(a)
            return b
        }
        x = Placeholder() : f32[2,3]
        y = PartitionedCall(x, f=@f)
    """)
    body = module.functions["f"].body
    assert module.graph.value("y").shape == (2, 3)
    body.update(body["b"], op="Transpose", inputs=[body.value("a"), body.constant([1, 0])])
    assert module.graph.value("y").shape == (3, 2)


def test_a_step_that_is_added_during_a_pass_is_seen_at_once():
    graph = parse("x = Placeholder() : f32[2]\na = Neg(x)\ny = Exp(a)").graph
    graph.journal.pass_name = "plugin"
    assert not rounding_shows(graph.value("a"))
    graph.add("Floor", [graph.value("y")])
    assert rounding_shows(graph.value("a"))

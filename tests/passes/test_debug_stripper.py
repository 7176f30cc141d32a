import pytest

from regraft import optimize
from regraft.testing import assert_rewrites, parse

CHECKED = """
    x = Placeholder() : f32[2]
    positive = Greater(x, 0.0)
    all = All(positive, [0])
    check = Assert(all, x)
    text = StringFormat(x)
    said = PrintV2(text)
    finite = CheckNumerics(x, ^check, ^said, message="x")
    total = Sum(x, [0])
    shown = Print(finite, total)
    watched = DebugIdentity(shown)
    y = Neg(watched)
    return y
"""


def test_checks_prints_and_what_only_fed_them_go():
    assert_rewrites(["debug_stripper", "dependency"], CHECKED, "x = Placeholder() : f32[2]\ny = Neg(x)\nreturn y")


def test_it_is_off_by_default():
    graph = optimize(parse(CHECKED), "y").module.graph
    assert len(graph.find("Assert", "PrintV2", "CheckNumerics", "Print", "DebugIdentity")) == 5


@pytest.mark.parametrize(
    ("source", "waits"),
    [
        ("s = Switch(x, p)\nvalue = Identity(s:1)", "^value"),
        (
            "v = VarHandleOp() : f32[2]\nwrite = AssignVariableOp(v, x)\nvalue = ReadVariableOp(v, ^write, dtype=f32)",
            "^value",
        ),
    ],
)
def test_deadness_and_the_order_of_effects_stay(source, waits):
    start = f"x = Placeholder() : f32[2]\np = Placeholder() : bool[]\n{source}\n"
    assert_rewrites(
        "debug_stripper",
        start + "shown = Abs(value)\ncheck = Assert(true, shown)\ny = Neg(x, ^check)\nreturn y, ^check",
        start + f"check = NoOp({waits})\ny = Neg(x, ^check)\nreturn y, ^check",
    )

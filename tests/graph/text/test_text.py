import textwrap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import regraft
from regraft.graph import text
from support.graphs import parse

EVERYTHING = textwrap.dedent(r"""
    def bump(handle: resource, a: f32, _noinline=true) {
        update = AssignAddVariableOp(handle, a)
        product = Mul(a, 3.0)
        return product, ^update
    }
    x = Placeholder() : f32[?,3] on "/cpu:0"
    anything = Placeholder() : i64[*]
    v = VarHandleOp(shared_name="v") : f32[2]
    %"odd name\x1b" = Const(["a\x00\xff\"",""], ^x)
    half = Cast([1.5,nan,-inf,-0.0]:f16, DstT=bf16)
    padded = AddV2(0.0:f32[100,100], []:f32[0,1,1])
    turned = Conj(1+2j:c64)
    parts = Split(1, x, num_split=3)
    call = StatefulPartitionedCall(v, parts:2, ^half, ^half, Tout=[f32], f=@bump)
    custom = Custom(x, sizes=[1,2], window=shape[2,?])
    feed x
    return call, parts:1, ^custom
""").lstrip()


def test_text_is_printed_as_it_was_read():
    assert text.render(parse(EVERYTHING)) == EVERYTHING


def test_literals_have_tensorflows_default_types():
    graph = parse('a = Const([1,2])\nb = Const(1.5)\nc = Const("s")\nd = Const(7:u8[2,2])').graph
    assert [graph.value(name).dtype for name in "abcd"] == [np.int32, np.float32, object, np.uint8]
    assert graph.value("d").constant.tolist() == [[7, 7], [7, 7]]


def test_canonical_text_ignores_order_and_inner_names_but_not_structure():
    def canonical(middle):
        return text.render(parse(f"x = Placeholder() : f32[]\n{middle}\nreturn y"), canonical=True)

    reference = canonical("a = Neg(x)\nb = Abs(x)\ny = Sub(a, b)")
    assert canonical("q = Abs(x)\nr = Neg(x)\ny = Sub(r, q)") == reference
    assert canonical("a = Neg(x)\nb = Abs(x)\ny = Sub(b, a)") != reference


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[3].glob("fixtures/dependency/*.pbtxt")), ids=lambda p: p.stem
)
def test_real_graphs_survive_the_text_form(path):
    module = regraft.load(path)
    assert text.render(parse(text.render(module))) == text.render(module)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("x = Placeholder() : f32[2]\n\ny = Neg(z)", "Line 3 .* no node 'z'"),
        ("x = Placeholder() : f33[2]", "Line 1 .* 'f33' is not an element type"),
        ("x = Const(1)\nx = Const(2)", "Line 2 .* two nodes are named 'x'"),
        ("x = Const(" + "[" * 5000, "nested too deeply"),
        ("x = Const(1)\ny = Neg(x:-1)", "Line 2 .* the number of an output"),
        ("x = Custom(sizes=[[1]])", "cannot be an attribute"),
        ('x = Placeholder(dtype="a,(")', "cannot be an attribute"),
        ("x = Const(1.5:string)", "either strings, or numbers"),
        ("x = Const(value=[c64])", "either strings, or numbers"),
        ('x = Const([1,"a"])', "either strings, or numbers"),
        ("x = Const(99999999999999999999)", "at most 64 bits"),
        ('x = Const("a":f32)', "strings are not of type float32"),
        ("x = Const(random:string[2])", "a type of number"),
        ("x = Const(1:resource)", "cannot be a constant"),
        ("x = Const([1,2]:i32[?])", "shape must be known"),
        ('%"" = NoOp()', "a name is empty"),
        (r'x = NoOp() on "\xff"', "Line 1 .* decode"),
        ("def f() {\na = _Arg(T=f32)\n}", "Line 2 .* comes from its `def`"),
        ("def Neg() {\n}", "already the name"),
    ],
)
def test_a_mistake_is_told_with_its_line(source, complaint):
    with pytest.raises(regraft.Error, match=complaint):
        parse(source)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.data())
def test_any_text_gives_a_module_or_an_error(data):
    start = data.draw(st.integers(0, len(EVERYTHING)))
    insert = data.draw(st.text('()[]{},:=^@%"\\-.?* \n019aefxj', max_size=4))
    try:
        module = parse(EVERYTHING[:start] + insert + EVERYTHING[start + data.draw(st.integers(0, 12)) :])
    except regraft.Error:
        return
    assert text.render(module).endswith("\n")

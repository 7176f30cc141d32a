"""`replace` looks after all that a careless rule would get wrong, so the rules here are careless."""

import numpy as np
import pytest

from regraft import Error, Value, rule
from regraft.testing import assert_rewrites


@rule("Neg")
def cancel(node, new):
    match node.inputs:
        case [Value("Neg", [x])]:
            return x


@rule("Mul")
def first_operand(node, new):
    return node.inputs[0] if node.inputs[1].constant == 1 else None


@rule("Square")
def as_power(node, new):
    return new.op("Pow", node.inputs[0], new.constant(np.float32(2)))


@rule("Sub")
def zero(node, new):
    return new.constant(np.int32(0)) if node.inputs[0] is node.inputs[1] else None


X = "x = Placeholder() : f32[2]\n"
BRANCH = X + "p = Placeholder() : bool[]\ns = Switch(x, p)\n"


def test_readers_move_and_what_only_the_node_needed_goes():
    assert_rewrites(cancel, X + "a = Neg(x)\nb = Neg(a)\ny = Abs(b)\nreturn y", X + "y = Abs(x)\nreturn y")


def test_a_node_with_another_reader_stays_and_is_not_waited_for():
    assert_rewrites(
        cancel, X + "a = Neg(x)\nb = Neg(a)\ny = Abs(b)\nreturn y, a", X + "a = Neg(x)\ny = Abs(x)\nreturn y, a"
    )


def test_a_fetched_name_survives_as_an_identity():
    assert_rewrites(cancel, X + "a = Neg(x)\ny = Neg(a)\nreturn y", X + "y = Identity(x)\nreturn y")


def test_a_new_node_takes_the_name_device_and_colocation():
    module = assert_rewrites(
        as_power,
        X + 'y = Square(x, _class=["loc:@x"]) on "/cpu:0"\nreturn y',
        X + 'c = Const(2.0, _class=["loc:@x"]) on "/cpu:0"\ny = Pow(x, c, _class=["loc:@x"]) on "/cpu:0"\nreturn y',
    )
    assert module.graph["y"].attrs["T"] == np.float32


def test_a_colocation_with_a_removed_node_goes():
    assert_rewrites(
        cancel, X + 'a = Neg(x)\nb = Neg(a)\ny = Abs(b, _class=["loc:@a"])\nreturn y', X + "y = Abs(x)\nreturn y"
    )


def test_an_effect_that_a_skipped_node_waited_for_is_still_waited_for():
    check = X + "c = Assert(true, x)\n"
    assert_rewrites(
        cancel,
        check + "a = Neg(x, ^c)\nb = Neg(a)\ny = Abs(b)\nreturn y",
        check + "b = Identity(x, ^c)\ny = Abs(b)\nreturn y",
    )


def test_waiters_wait_for_the_new_value():
    assert_rewrites(
        cancel,
        X + 'c = CheckNumerics(x, message="")\na = Neg(c)\nb = Neg(a)\ny = Abs(x, ^b)\nreturn y',
        X + 'c = CheckNumerics(x, message="")\ny = Abs(x, ^c)\nreturn y',
    )


def test_a_waiter_never_waits_for_a_switch_itself():
    tail = "t = Const([1.0,2.0], ^b)\ny = Merge(s, t)\nreturn y"
    assert_rewrites(cancel, BRANCH + "a = Neg(s:1)\nb = Neg(a)\n" + tail, BRANCH + "b = Identity(s:1)\n" + tail)


def test_a_constant_dies_with_its_branch():
    head = "n = Placeholder() : i32[]\np = Placeholder() : bool[]\ns = Switch(n, p)\n"
    assert_rewrites(
        zero,
        head + "z = Sub(s:1, s:1)\ny = Merge(s, z)\nreturn y",
        head + "pivot = Identity(s:1)\nz = Const(0, ^pivot)\ny = Merge(s, z)\nreturn y",
    )


def test_a_dropped_operand_still_kills_the_result():
    head = BRANCH + "pivot = Identity(s:1)\n"
    assert_rewrites(
        first_operand,
        head + "one = Const(1.0, ^pivot)\nt = Mul(x, one)\ny = Merge(s, t)\nreturn y",
        head + "t = Identity(x, ^pivot)\ny = Merge(s, t)\nreturn y",
    )


def test_a_new_constant_is_placed_in_the_loop():
    loop = """
        x = Placeholder() : f32[]
        e = Enter(x, frame_name="loop")
        m = Merge(e, n)
        limit = Const(-100.0, ^m)
        less = Less(m, limit)
        c = LoopCond(less)
        s = Switch(m, c)
        body = Identity(s:1)
        {}
        n = NextIteration(next)
        y = Exit(s)
        return y
    """
    assert_rewrites(
        as_power, loop.format("next = Square(body)"), loop.format("k = Const(2.0, ^body)\nnext = Pow(body, k)")
    )


def test_no_pattern_sees_through_a_fed_value():
    assert_rewrites(cancel, X + "a = Neg(x)\ny = Neg(a)\nfeed a\nreturn y")
    assert_rewrites(first_operand, X + "one = Const(1.0)\ny = Mul(x, one)\nfeed one\nreturn y")


def test_a_fed_node_is_not_replaced():
    assert_rewrites(cancel, X + "a = Neg(x)\nb = Neg(a)\ny = Abs(b)\nfeed b\nreturn y")


@pytest.mark.parametrize("source", ["v", "read"])
def test_a_copy_of_a_reference_variable_is_not_bypassed(source):
    head = "v = VariableV2() : f32[2]\ninit = Assign(v, [1.0,2.0])\nread = Identity(v)\n"
    assert_rewrites(first_operand, head + f"copy = Mul({source}, 1.0)\ny = Abs(copy)\nreturn y, read, ^init")


@pytest.mark.parametrize("operand", ["v", "read"])
def test_two_reads_of_a_reference_variable_are_not_taken_for_one_value(operand):
    @rule("Sub")
    def undo_sum(node, new):
        match node.inputs:
            case [Value("AddV2", [x, a]), b] if a is b:
                return x

    head = "x = Placeholder() : i32[2]\nv = VariableV2() : i32[2]\nread = Identity(v)\n"
    tail = f"sum = AddV2(x, {operand})\nwrite = Assign(v, [5,7], ^sum)\ny = Sub(sum, {operand}, ^write)\nreturn y, read"
    assert_rewrites(undo_sum, head + tail)
    plain = head + "n = Neg(x)\nsum = AddV2(x, n)\ny = Sub(sum, n)\nreturn y, read"
    assert_rewrites(undo_sum, plain, head + "y = Identity(x)\nreturn y, read", run=False)


def test_one_output_cannot_stand_for_a_node_whose_others_are_used():
    @rule("TopKV2")
    def values_only(node, new):
        return node.inputs[0]

    assert_rewrites(values_only, X + "t = TopKV2(x, 2)\ny = Neg(t)\nreturn y, t:1")


@pytest.mark.parametrize(
    ("replacement", "complaint"),
    [
        (lambda node, new: new.constant(1), "is float32, but its replacement is int32"),
        (lambda node, new: new.op("Abs", node.outputs[0]), "computed from it"),
        (lambda node, new: new.op("Abs"), r"Cannot make a Abs: it takes the inputs \(x\)"),
        (lambda node, new: new.op("Nonesuch"), "There is no op 'Nonesuch'"),
    ],
)
def test_a_senseless_replacement_is_an_error(replacement, complaint):
    with pytest.raises(Error, match=complaint):
        assert_rewrites(rule("Neg")(replacement), X + "y = Neg(x)\nreturn y")

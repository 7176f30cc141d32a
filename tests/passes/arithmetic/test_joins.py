import pytest

from regraft.passes.arithmetic import joins
from support.identities import BLOCK, FLOATS, INTEGERS, TWO_FLOATS, Case, assert_covers, case_name, check

CASES = [
    Case(joins.shorten_concat, INTEGERS, "y = ConcatV2(0:i32[5000], [1], n, 0)"),
    Case(joins.pack_of_unpack, BLOCK, "u = Unpack(x, num=2); y = Pack(u, u:1, axis=-3)", "y = Identity(x)"),
    Case(joins.pack_of_unpack, BLOCK, "u = Unpack(x, num=2); y = Pack(u, u:1, axis=2)", "y = Transpose(x, [1,2,0])"),
    Case(joins.pack_of_unpack, BLOCK, "u = Unpack(x, num=2); y = Pack(u:1, u)"),
    Case(
        joins.unpack_of_pack,
        "x: f32[4]; w: f32[4]",
        "p = Pack(x, w); u = Unpack(p, num=2); y = Sub(u:1, u)",
        "y = Sub(w, x)",
    ),
    Case(joins.unpack_of_pack, "x: f32[2]; w: f32[2]", "p = Pack(x, w); u = Unpack(p, num=2, axis=1); y = Sub(u:1, u)"),
    Case(joins.concat_of_split, FLOATS, "s = Split(1, x, num_split=2); y = ConcatV2(s, s:1, -1)", "y = Identity(x)"),
    Case(
        joins.concat_of_split,
        FLOATS,
        "s = SplitV(x, [3,5], 1, num_split=2); y = ConcatV2(s:1, s, s:1, 1)",
        "s = SplitV(x, [3,5], 1, num_split=2); y = ConcatV2(s:1, x, 1)",
    ),
    Case(joins.concat_of_split, FLOATS, "s = Split(1, x, num_split=2); y = ConcatV2(s, s:1, 0)"),
    Case(
        joins.split_of_concat,
        TWO_FLOATS,
        "c = ConcatV2(x, w, 1); s = Split(1, c, num_split=2); y = Sub(s:1, s)",
        "y = Sub(w, x)",
    ),
    Case(joins.split_of_concat, FLOATS, "y = Split(1, x, num_split=1)", "y = Identity(x)"),
    Case(joins.split_of_concat, TWO_FLOATS, "c = ConcatV2(x, w, 0); s = Split(0, c, num_split=2); y = Sub(s:1, s)"),
    Case(
        joins.flatten_concats, TWO_FLOATS, "c = ConcatV2(x, w, -1); y = ConcatV2(w, c, 1)", "y = ConcatV2(w, x, w, 1)"
    ),
    Case(joins.flatten_concats, "x: f32[2,2]; w: f32[4,1]", "c = ConcatV2(x, x, 0); y = ConcatV2(w, c, 1)"),
    Case(
        joins.shorten_concat,
        INTEGERS,
        "y = ConcatV2([1], [2,3], n, []:i32[0], [4], 0)",
        "y = ConcatV2([1,2,3], n, [4], 0)",
    ),
    Case(joins.shorten_concat, INTEGERS, "y = ConcatV2([1], n, [2], 0)"),
    Case(
        joins.pack_for_concat,
        INTEGERS,
        "a = ExpandDims(n, -1); b = ExpandDims(n, 1); y = ConcatV2(a, b, 1)",
        "y = Pack(n, n, axis=1)",
    ),
    Case(joins.pack_for_concat, INTEGERS, "a = ExpandDims(n, 0); y = ConcatV2(a, a, 1)"),
    Case(joins.pack_of_unpack, "n: i16[2,3]", "u = Unpack(n, num=2); y = Pack(u, u:1, axis=1)"),  # for TFLite
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, joins.RULES)

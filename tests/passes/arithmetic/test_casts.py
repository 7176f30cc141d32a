import pytest

from regraft.passes.arithmetic import casts
from support.identities import FLOATS, INTEGERS, Case, assert_covers, case_name, check

CASES = [
    Case(casts.drop_cast_to_same_type, FLOATS, "y = Cast(x, DstT=f32)", "y = Identity(x)"),
    Case(casts.drop_cast_to_same_type, FLOATS, "y = Cast(x, DstT=f64)"),
    Case(casts.skip_lossless_cast, FLOATS, "c = Cast(x, DstT=f64); y = Cast(c, DstT=f32)", "y = Identity(x)"),
    Case(casts.skip_lossless_cast, "n: u8[6]", "c = Cast(n, DstT=i32); y = Cast(c, DstT=f32)", "y = Cast(n, DstT=f32)"),
    Case(casts.skip_lossless_cast, INTEGERS, "c = Cast(n, DstT=i64); y = Cast(c, DstT=u8)", "y = Cast(n, DstT=u8)"),
    Case(casts.skip_lossless_cast, INTEGERS, "c = Cast(n, DstT=f64); y = Cast(c, DstT=f32)", "y = Cast(n, DstT=f32)"),
    Case(
        casts.skip_lossless_cast, "p: bool[4]", "c = Cast(p, DstT=f16); y = Cast(c, DstT=i64)", "y = Cast(p, DstT=i64)"
    ),
    Case(casts.skip_lossless_cast, INTEGERS, "c = Cast(n, DstT=f32); y = Cast(c, DstT=i32)"),
    Case(casts.skip_lossless_cast, INTEGERS, "c = Cast(n, DstT=u64); y = Cast(c, DstT=f32)"),
    Case(casts.skip_lossless_cast, "n: i16[6]", "c = Cast(n, DstT=f32); y = Cast(c, DstT=u8)"),
    Case(casts.skip_lossless_cast, "x: f16[6]", "c = Cast(x, DstT=bf16); y = Cast(c, DstT=f16)"),
    Case(casts.skip_lossless_cast, INTEGERS, "c = Cast(n, DstT=f64); y = Cast(c, DstT=f32, Truncate=true)"),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case)


def test_every_rule_has_a_rewrite_and_a_near_miss():
    assert_covers(CASES, casts.RULES)

import pytest

from regraft.passes.fold_weights.standalone import shorten_normalization as shorten
from support.folded import fold, ops
from support.identities import Case, case_name, check

IMAGE = "x: f32[?,2,2,2]"
STATISTICS = "[4.0,6.0], [1.0,1.0], [1.0,2.0], [3.0,8.0]"
NORM = f"FusedBatchNormV3(x, {STATISTICS}, epsilon=1.0, is_training=false)"

CASES = [
    Case(
        shorten,
        "x: f32[?,2,2,1]",
        "y = FusedBatchNorm(x, [4.0], [1.0], [1.0], [3.0], epsilon=1.0, is_training=false)",
        "m = Mul(x, 2.0); y = AddV2(m, -1.0)",
    ),
    Case(shorten, IMAGE, f"y = {NORM}", "m = Mul(x, [2.0,2.0]); y = BiasAdd(m, [-1.0,-3.0])"),
    Case(
        shorten,
        IMAGE,
        "d = Sub(x, [1.0,2.0]); q = RealDiv(d, [2.0,4.0]); s = Mul(q, [3.0,1.0]); y = AddV2(s, [1.0,1.0])",
        "m = Mul(x, [1.5,0.25]); y = AddV2(m, [-0.5,0.5])",
    ),
    Case(shorten, IMAGE, f"y = FusedBatchNormV3(x, {STATISTICS})"),
    Case(shorten, IMAGE, f"y = {NORM}; return y, y:1"),
    Case(shorten, IMAGE, f'y = FusedBatchNormV3(x, {STATISTICS}, is_training=false, data_format="NCHW")'),
    Case(shorten, IMAGE, "y = FusedBatchNorm(x, [1.0,1.0], [0.0,0.0], [1e6,1e6], [1.0,1.0], is_training=false)"),
    Case(shorten, IMAGE, "y = FusedBatchNorm(x, [1.0,1.0], [0.0,0.0], [0.0,0.0], [1.0,-1.0], is_training=false)"),
    Case(shorten, IMAGE, "a = Mul(x, 3.0); b = AddV2(a, 1.0); y = Mul(b, 5.0)"),
    Case(shorten, IMAGE, "a = Mul(x, [3.0,4.0]); b = AddV2(a, 12582912.0); y = Sub(b, 12582912.0)"),
    Case(shorten, IMAGE, "a = Mul(x, [3.0,4.0]); b = Sub(1.0, a); y = AddV2(b, 1e-09)"),
    Case(
        shorten,
        "x: f32[1,2,1,3]",
        f'n = {NORM[:-1]}, data_format="NCHW"); y = Mul(n, [1.0,2.0,3.0])',
    ),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_rule(case):
    check(case, special=False, tolerance=1e-5)


def test_a_batch_norm_after_an_activation_goes_into_the_next_layer():
    source = f"""
        v = Placeholder() : f32[1,2,2,2]; x = Relu(v); n = {NORM}
        c = Conv2D(n, random:f32[1,1,2,2], padding="SAME", strides=[1,1,1,1]); y = BiasAdd(c, [1.0,2.0])
    """
    assert ops(fold(source)) == ["Relu", "Conv2D", "BiasAdd"]

import cv2
import numpy as np
import pytest

import regraft
from regraft.passes.targets import opencv
from regraft.testing import assert_rewrites, parse
from support.clients import prepared, run_opencv, sample
from support.folded import signed
from support.graphs import assert_close, run_tensorflow
from support.identities import assert_same_results

X = sample((1, 6, 8, 4))
V = "[1.0,2.0,3.0,4.0]"
POOL = 'y = MaxPool(s, ksize=[1,1,2,1], strides=[1,1,1,1], padding="VALID")'
ROWS = "m = Mean(c, [1,2]); w = Const(random:f32[4,4])"
DILATED = "strides=[1,1,1,1], dilations=[1,2,3,1]"

# OpenCV refuses each of these as written, or computes something else.
REPAIRED = [
    "y = Neg(c)",
    "y = Sub(1.5, c)",
    f"y = Sub({V}, c)",
    "y = Div(c, d)",
    "s = Exp(d); y = RealDiv(2.0, s)",
    "s = Exp(d); y = Inv(s)",
    "s = Exp(d); y = Rsqrt(s)",
    "y = Rint(c)",
    "y = Pow(c, 2.0)",
    "y = SquaredDifference(c, d)",
    "y = Maximum(c, 0.5)",
    "y = Minimum(0.5, c)",
    "y = Maximum(c, 0.0)",
    "r = Relu(c); y = Minimum(r, 6.0)",
    "m = Mul(d, 0.1); p = GreaterEqual(d, 0.0); y = SelectV2(p, d, m)",
    "y = IdentityN(c)",
    "s = IdentityN(c, d); y = Sub(s, s:1)",
    "y = StopGradient(c)",
    "y = LeakyRelu(c)",
    "y = BiasAdd(c, 2.0:f32[4])",
    f"m = Mul(d, {V}); y = Add(m, c)",
    f"p = Mean(c, [1,2], keep_dims=true); m = Mul(d, {V}); y = AddV2(m, p)",
    f"b = BiasAdd(c, {V}); y = AddV2(b, c)",
    f"{ROWS}; p = MatMul(m, w); y = Add(p, m)",
    f"{ROWS}; y = MatMul(m, w, transpose_b=true)",
    f"{ROWS}; y = BatchMatMulV2(m, w, adj_y=true)",
    f"s = DepthToSpace(c, block_size=2); {POOL}",
    f"e = ConcatV2(c, d, 3); s = DepthToSpace(e, block_size=2); {POOL}",
    f"s = SpaceToDepth(x, block_size=2); {POOL}",
    "s = Softmax(c); y = ConcatV2(s, d, 3)",
    f"r = Reshape(c, [1,192]); t = Tanh(r); s = Reshape(t, [1,8,6,4]); {POOL}",
    "m = Mean(c, [1,2]); a = ExpandDims(m, 1); b = ExpandDims(a, 1); s = Mul(d, b); y = Reshape(s, [1,192])",
    f'w = Const(random:f32[3,3,4,4]); y = Conv2D(d, w, padding="SAME", {DILATED})',
    f'w = Const(random:f32[3,3,4,2]); y = Conv2D(d, w, padding="VALID", {DILATED})',
    f"y = FusedBatchNormV2(d, {V}, [0.5,0.0,1.0,2.0], [1.0,0.0,0.0,1.0], [2.0,1.0,3.0,1.0], is_training=false)",
    'y = MaxPoolV2(c, [1,2,2,1], [1,2,2,1], padding="VALID")',
    "y = PadV2(c, [[0,0],[1,2],[1,0],[0,0]], 0.0)",
    "s = SplitV(c, [1,-1], -1, num_split=2); y = ConcatV2(s:1, s, 3)",
    "y = StridedSlice(c, [0,1], [0,-1], [1,1], ellipsis_mask=1)",
    "y = StridedSlice(c, [5,2], [0,4], [1,1], begin_mask=3, end_mask=1)",
    "y = Mean(c, [-2,1])",
    "y = Reshape(c, [1,192]:i64)",
    "m = Mean(c, [1,2], keep_dims=true); y = Squeeze(m, squeeze_dims=[-2,-3])",
]


def source(body):
    start = """
        x = Placeholder() : f32[1,6,8,4]
        k = Const(random:f32[1,1,4,4])
        c = Conv2D(x, k, padding="SAME", strides=[1,1,1,1])
        d = Tanh(c)
    """
    return "\n".join([start, *body.split(";"), "return y"])


def only(module, name):
    config = regraft.Config(only=["pruning", name], fail_on_optimizer_errors=True)
    return regraft.optimize(module, "y", config=config)


@pytest.mark.parametrize("body", REPAIRED)
def test_opencv_computes_what_tensorflow_does(body, tmp_path):
    module = parse(source(body))
    [want] = run_tensorflow(module, ["y"], {"x": X})
    lowered = only(module, "for_opencv").module
    assert_close(run_tensorflow(lowered, ["y"], {"x": X}), [want])
    assert not any(map(opencv.refusal, lowered.graph))
    assert not any(record.changes for record in only(lowered, "for_opencv").passes)
    regraft.save(lowered, tmp_path / "lowered.pb")
    for path in (tmp_path / "lowered.pb", prepared(module, "opencv", tmp_path)[0]):
        assert_close([run_opencv(path, X)], [want], 1e-4)


@pytest.mark.parametrize(
    "body",
    [
        "m = Minimum(d, 0.5); y = Maximum(m, -inf)",
        "m = Minimum(d, inf); y = Maximum(m, 0.1)",
        "m = Minimum(d, inf); y = Maximum(m, 0.0)",
        "m = Minimum(d, 0.5); y = Maximum(m, 0.0)",
        "q = Square(d); s = Sum(q, 3, keep_dims=true); m = Maximum(s, 0.0); r = Rsqrt(m); y = Mul(d, r)",
        "a = Abs(d); q = Square(a); s = Sum(q, 3, keep_dims=true); m = Maximum(s, 1e-12); r = Rsqrt(m); y = Mul(a, r)",
        f"n = Neg(d); r = Relu(n); m = Mul({V}, r); p = Relu(d); y = AddV2(p, m)",
    ],
)
def test_formulas_that_opencv_knows_by_their_spelling_survive_the_default_passes(body, tmp_path):
    module = only(parse(source(body)), "add_default_attributes").module
    path, _ = prepared(module, None, tmp_path)
    assert_close([run_opencv(path, X)], run_tensorflow(module, ["y"], {"x": X}), 1e-4)


def test_every_rule_is_tried():
    modules = [only(parse(source(body)), "for_opencv").module for body in REPAIRED]
    assert {rewrite.rule for module in modules for rewrite in module.journal.rewrites} >= {r.name for r in opencv.RULES}


@pytest.mark.parametrize(
    "body",
    [
        "y = Neg(x)",
        "y = Sub(1.5, x)",
        "y = Maximum(x, 0.5)",
        "y = Minimum(x, 0.5)",
        "y = DepthToSpace(x, block_size=2)",
        "y = SpaceToDepth(x, block_size=2)",
    ],
)
def test_nan_and_infinity_stay_where_they_are(body):
    module = parse(f"x = Placeholder() : f32[?,2,4,4]\n{body}\nreturn y")
    lowered = only(module, "for_opencv").module
    assert lowered.graph["y"].op != module.graph["y"].op
    assert_same_results(module, lowered, special=True, tolerance=0)


@pytest.mark.parametrize(
    "body",
    [
        "m = Mul(0.1, c); y = Maximum(m, c)",
        "q = Square(c); s = Sum(q, 3, keep_dims=true); m = Maximum(s, 1e-12); r = Rsqrt(m); y = Mul(c, r)",
        f"y = BiasAdd(d, {V})",
        "y = PadV2(c, [[0,0],[1,2],[1,0],[0,0]], 1.0)",
        "y = StridedSlice(c, [0], [1], [1], shrink_axis_mask=1)",
        "y = Pow(c, 3.0)",
        "m = Mean(c, [1,2]); n = Cast(m, DstT=i32); e = ExpandDims(n, 1); y = ExpandDims(e, 1)",
        "r = Reshape(c, [1,192]); y = Reshape(r, [1,8,6,4])",
    ],
)
def test_near_misses_and_patterns_that_opencv_knows_stay(body):
    assert_rewrites(opencv.RULES, source(body).replace("return y", "return y, d"))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("y = Maximum(c, d)", "Maximum"),
        ("y = Transpose(c, [0,2,1,3])", "Transpose other than between NHWC and NCHW"),
        ('y = MirrorPad(c, [[0,0],[1,1],[1,1],[0,0]], mode="SYMMETRIC")', "MirrorPad in SYMMETRIC mode"),
        ("y = Sum(c, [1,3])", "Sum over several axes other than height and width"),
        ("w = Const(random:f32[1,6,8,4]); y = AddV2(c, w)", "AddV2 with a constant that is not per channel"),
    ],
)
def test_what_is_listed_as_refused_is(body, reason, tmp_path):
    module = parse(source(body))
    path, refused = prepared(module, "opencv", tmp_path)
    assert refused == {reason: ["y"]}
    with pytest.raises((cv2.error, AssertionError)):
        np.testing.assert_allclose(run_opencv(path, X), run_tensorflow(module, ["y"], {"x": X})[0], atol=1e-3)


def test_a_budget_writes_nothing_that_opencv_refuses(tmp_path):
    same = 'strides=[1,1,1,1], padding="SAME"'
    module = parse(f"""
        x = Placeholder() : f32[1,64,64,2]
        c = Conv2D(x, random:f32[1,1,2,64], {same})
        t = Tanh(c)
        y = Conv2D(t, random:f32[1,1,64,2], {same})
        return y
    """)
    assert regraft.optimize(module, "y", budget=500_000).report["budget"]["split"]
    with pytest.raises(regraft.BudgetError, match="control edges, which opencv cannot read") as refusal:
        prepared(module, "opencv", tmp_path, budget=500_000)
    path, refused = prepared(module, "opencv", tmp_path, budget=refusal.value.smallest)
    x = sample((1, 64, 64, 2))
    assert not refused
    assert_close([run_opencv(path, x)], run_tensorflow(module, ["y"], {"x": x}), 1e-4)


@pytest.mark.parametrize("x", ["Identity(x)", "Conv2D(x, random:f32[1,1,4,4], {0})", "Relu(x)"])
def test_opencv_takes_merged_layers(x, tmp_path):
    same = 'strides=[1,1,1,1], padding="SAME"'
    module = parse(f"""
        x = Placeholder() : f32[1,6,8,4]
        c = {x.format(same)}
        h = Conv2D(c, {signed(3, 3, 4, 48)}, {same})
        y = Conv2D(h, {signed(1, 1, 48, 3)}, {same})
        return y
    """)
    path, _ = prepared(module, None, tmp_path)
    assert regraft.load(path).graph.has("Sub")
    assert_close([run_opencv(path, X)], run_tensorflow(module, ["y"], {"x": X}), 1e-4)

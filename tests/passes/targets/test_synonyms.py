import pytest

from regraft.passes.targets import onnx, synonyms, tflite
from regraft.passes.targets.gelu import spell_gelu
from regraft.testing import parse
from support.identities import Case, case_name, check

IMAGES = "x: f32[4,4,4,2]"
WINDOW = "ksize=[1,3,3,1], strides=[1,2,2,1]"
BOXES = "boxes: f32[9,4]; scores: f32[9]"
LOWEST = "-3.4028235e38"
GELU = "h = Mul(0.5, x); s = RealDiv(x, 1.4142135); e = Erf(s); g = AddV2(1.0, e)"

CASES = [
    Case(synonyms.plain_identity, IMAGES, "s = DeepCopy(x); y = Neg(s)", "y = Neg(x)"),
    Case(synonyms.reciprocal, "x: f32[24]", "y = Inv(x)", "y = Reciprocal(x)"),
    Case(synonyms.round_to_even, IMAGES, "y = Rint(x)", "y = Round(x)"),
    Case(synonyms.half_sum_of_squares, "x: f16[200]", "y = L2Loss(x)"),
    Case(
        synonyms.block_as_input,
        IMAGES,
        "s = SpaceToBatch(x, [[1,1],[0,2]], block_size=2); y = BatchToSpace(s, [[0,1],[1,0]], block_size=2)",
        "s = SpaceToBatchND(x, [2,2], [[1,1],[0,2]]); y = BatchToSpaceND(s, [2,2], [[0,1],[1,0]])",
    ),
    Case(
        synonyms.window_as_attribute,
        IMAGES,
        'y = MaxPoolV2(x, [1,3,3,1], [1,2,2,1], padding="SAME")',
        f'y = MaxPool(x, {WINDOW}, padding="SAME")',
    ),
    Case(synonyms.window_as_attribute, f"{IMAGES}; k: i32[4]", 'y = MaxPoolV2(x, k, [1,2,2,1], padding="SAME")'),
    Case(synonyms.pad_before_pool, IMAGES, f'y = MaxPool(x, {WINDOW}, padding="SAME")'),
    Case(
        synonyms.select_zero,
        "x: f32[24,1]; z: f32[24]",
        "y = MulNoNan(x, z)",
        "m = Mul(x, z); e = Equal(z, 0.0); y = SelectV2(e, 0.0, m)",
    ),
    Case(
        synonyms.select_zero,
        "x: f32[24,1]; z: f32[24]",
        "y = Xlogy(x, z)",
        "l = Log(z); m = Mul(x, l); e = Equal(x, 0.0); y = SelectV2(e, x, m)",
    ),
    Case(
        synonyms.select_zero,
        "x: f32[24,1]; z: f32[24]",
        "y = Xdivy(x, z)",
        "m = RealDiv(x, z); e = Equal(x, 0.0); y = SelectV2(e, x, m)",
    ),
    Case(
        synonyms.separate_shapes,
        "x: f32[?,2]; z: f32[?]",
        "s = ShapeN(x, z); y = Mul(s, s:1)",
        "a = Shape(x); b = Shape(z); y = Mul(a, b)",
    ),
]
# With ordinary numbers only.
FINITE_CASES = [
    Case(
        synonyms.pad_before_pool,
        IMAGES,
        f'n = Neg(x); y = MaxPool(n, {WINDOW}, padding="EXPLICIT", explicit_paddings=[0,0,1,2,0,1,0,0])',
        f'n = Neg(x); p = PadV2(n, [[0,0],[1,2],[0,1],[0,0]], {LOWEST}); y = MaxPool(p, {WINDOW}, padding="VALID")',
    ),
    Case(
        synonyms.suppression_with_thresholds,
        BOXES,
        "n = Neg(scores); y = NonMaxSuppressionV2(boxes, n, 5, 0.25)",
        f"n = Neg(scores); y = NonMaxSuppressionV3(boxes, n, 5, 0.25, {LOWEST})",
    ),
    Case(
        synonyms.suppression_with_thresholds,
        BOXES,
        "y = NonMaxSuppression(boxes, scores, 5, iou_threshold=0.25)",
        f"y = NonMaxSuppressionV3(boxes, scores, 5, 0.25, {LOWEST})",
    ),
    Case(
        synonyms.half_sum_of_squares,
        IMAGES,
        "y = L2Loss(x)",
        "r = Reshape(x, [-1]); q = Square(r); s = Sum(q, 0); y = Mul(s, 0.5)",
    ),
    Case(
        spell_gelu,
        IMAGES,
        "h = Mul(x, 0.5); n = Neg(x); s = Mul(n, 0.70710677); g = Erfc(s); y = Mul(h, g)",
        f"{GELU}; y = Mul(h, g)",
    ),
    Case(
        spell_gelu,
        IMAGES,
        "s = Mul(0.70710677, x); e = Erf(s); g = Add(e, 1.0); h = Mul(g, 0.5); y = Mul(h, x)",
        f"{GELU}; y = Mul(h, g)",
    ),
    Case(
        spell_gelu,
        IMAGES,
        "s = Mul(x, -0.70710677); g = Erfc(s); y = Mul(x, g)",
        f"{GELU}; m = Mul(h, g); y = Mul(m, 2.0)",
    ),
    Case(spell_gelu, IMAGES, "s = Mul(x, 0.70710677); g = Erfc(s); y = Mul(x, g)"),
    Case(spell_gelu, IMAGES, "s = Mul(x, 0.7); e = Erf(s); g = Add(e, 1.0); y = Mul(x, g)"),
    Case(spell_gelu, f"{IMAGES}; z: f32[2]", "s = Mul(x, -0.70710677); g = Erfc(s); y = Mul(z, g)"),
]


@pytest.mark.parametrize("case", CASES, ids=case_name)
def test_synonym(case):
    check(case, tolerance=1e-6)


@pytest.mark.parametrize("case", FINITE_CASES, ids=case_name)
def test_synonym_on_ordinary_numbers(case):
    check(case, special=False, tolerance=1e-5)


@pytest.mark.parametrize("target", [tflite, onnx])
def test_rules_make_only_ops_that_the_target_has(target):
    for case in [*CASES, *FINITE_CASES]:
        if case.after and case.rule in target.RULES:
            assert {node.op for node in parse(case.source(case.after)).graph} <= target.OPS | {"Erf"}

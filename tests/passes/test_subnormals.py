import pytest

import regraft
from support.graphs import assert_close, parse, run_tensorflow


@pytest.mark.parametrize(
    ("formula", "folds"),
    [
        ("Greater(k, 0.0)", False),
        ("Log(k)", False),
        ("Mul(k, 1e38)", False),
        ("Cast(k, DstT=bool)", False),
        ("AddV2(k, 0.001)", True),
        ("Mul(k, 30.0)", True),
        ("Reshape(k, [2,1])", True),
    ],
)
def test_a_subnormal_number_is_folded_only_where_flushing_it_would_not_show(formula, folds):
    module = parse(f"k = Const([1e-40,2.0])\ny = {formula}\nreturn y")
    optimized = regraft.optimize(module, "y").module
    assert (optimized.graph["y"].op == "Const") is folds
    assert_close(run_tensorflow(optimized, ["y"], {}), run_tensorflow(module, ["y"], {}))

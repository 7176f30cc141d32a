"""A bug in a shape rule or a kernel is reported; nonsense in a model is not."""

import numpy as np
import pytest

import regraft
from regraft import Effects, KernelError, Op, ShapeError, TensorType
from regraft.testing import assert_rewrites, parse

SHAPES = "x = Placeholder() : f32[2]\na = Mine(x)\nb = Mine(a)\ny = Shape(b, T=f32)"
VALUES = "a = Mine([1.0,2.0])\nb = Mine([3.0,4.0])\ny = AddV2(a, b, T=f32)"


def raising(error):
    def function(x):
        raise error

    return function


def warnings(source, *ops):
    return regraft.optimize(parse(source, ops=ops), ["y"], plugins=ops).warnings


@pytest.mark.parametrize(
    ("source", "op"),
    [
        (SHAPES, Op("Mine", Effects.NONE, raising(AttributeError("shap")))),
        (VALUES, Op("Mine", Effects.NONE, TensorType.plain, raising(AttributeError("shap")))),
        (VALUES, Op("Mine", Effects.NONE, None, raising(AttributeError("shap")))),
    ],
)
def test_a_bug_warns_once_and_fails_a_test(source, op):
    [warning] = warnings(source, op)
    assert "'Mine'" in warning
    assert "AttributeError('shap')" in warning
    with pytest.raises(regraft.Error, match="has a bug") as caught:
        assert_rewrites(["constfold", "shape"], source, ops=[op])
    assert isinstance(caught.value.__cause__, AttributeError)


@pytest.mark.parametrize(
    ("source", "infer", "kernel", "phrase"),
    [
        (SHAPES, lambda x: x.shape, None, "must return 1 TensorType"),
        (SHAPES, lambda x: TensorType(x.dtype, (-1,)), None, "an unknown one is None"),
        (VALUES, TensorType.plain, lambda x: x.sum(), "its kernel returned"),
        (VALUES, TensorType.plain, lambda x: x.astype(np.float64), "its kernel returned"),
        (VALUES, TensorType.plain, lambda x: None, "returned 0 array"),
    ],
)
def test_a_wrong_result_is_a_bug_and_is_not_folded(source, infer, kernel, phrase):
    op = Op("Mine", Effects.NONE, infer, kernel)
    result = regraft.optimize(parse(source, ops=[op]), ["y"], plugins=[op])
    [warning] = result.warnings
    assert phrase in warning
    assert len(result.module.graph.find("Mine")) == 2


def test_a_shape_rule_may_spell_a_type_as_numpy_does():
    op = Op("Mine", Effects.NONE, lambda x: TensorType(np.float32, [np.prod(x.shape) * 2]))
    result = regraft.optimize(parse(SHAPES, ops=[op]), ["y"], plugins=[op])
    assert (result.warnings, result.module.graph.value("y").constant.tolist()) == ([], [8])


def test_a_refusal_is_no_bug():
    assert warnings(SHAPES, Op("Mine", Effects.NONE, raising(ShapeError("no")))) == []
    assert warnings(VALUES, Op("Mine", Effects.NONE, TensorType.plain, raising(KernelError("no")))) == []


@pytest.mark.parametrize("source", ['y = Neg("text")', "y = Sqrt([4,9])", "y = AddV2([1,2], [1,2,3])"])
def test_a_node_that_tensorflow_would_refuse_is_no_bug(source):
    assert warnings(source) == []

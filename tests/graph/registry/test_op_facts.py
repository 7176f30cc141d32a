"""A plugin's op states the same facts as a built-in one, and the built-in ones are true."""

import numpy as np
import pytest

import regraft
from regraft import Effects, Exactness, Op, TensorType
from regraft.graph.ops import builtin_registry
from regraft.testing import parse

THIRD = "t = Third([3.0,7.0])\n"


def remaining(source, *others, **facts):
    third = Op("Third", Effects.NONE, TensorType.plain, lambda x: x / x.dtype.type(3), **facts)
    ops = [third, *others]
    return regraft.optimize(parse(source, ops=ops), ["y"], plugins=ops).module.graph.has("Third")


@pytest.mark.parametrize(
    ("facts", "stays"),
    [
        ({}, False),
        ({"foldable": False}, True),
        ({"costly": True}, True),
        ({"costly": lambda x, *, results: results[0].size == 2}, True),
        ({"costly": lambda x: x.size > 2}, False),
        ({"unspecified": lambda x: (x == 7).any()}, True),
        ({"unspecified": lambda x: (x == 8).any()}, False),
    ],
)
def test_facts_decide_whether_an_op_is_folded(facts, stays):
    assert remaining(THIRD + "y = Neg(t, T=f32)", **facts) == stays


def test_only_an_exact_op_is_folded_before_a_jump():
    source = THIRD + "y = Floor(t, T=f32)"
    assert remaining(source)
    assert not remaining(source, exactness=Exactness.IEEE)


@pytest.mark.parametrize(("jumps", "stays"), [(False, False), (True, True), ((0,), False), ((1,), True)])
def test_a_plugins_op_can_jump(jumps, stays):
    step = Op("Step", Effects.NONE, lambda x, _: x.plain(), np.add, jumps=jumps)
    assert remaining(THIRD + "x = Placeholder() : f32[2]\ny = Step(x, t)", step) == stays


@pytest.mark.parametrize("name", [name for name, info in builtin_registry().modelled.items() if info.commutative])
def test_a_commutative_op_gives_the_same_bits_both_ways(name):
    info = builtin_registry()[name]
    numbers = [0, 1, 6] if name.startswith(("Logical", "Bitwise")) else [0.0, -0.0, 0.1, -7.0]
    x = np.array(numbers, bool if name.startswith("Logical") else None)
    [one], [other] = (info.compute(pair, info.attrs({})) for pair in ([x, x[:, None]], [x[:, None], x]))
    assert one.tobytes() == other.tobytes()

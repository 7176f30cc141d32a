import numpy as np
import pytest

import regraft
from regraft.testing import parse

WRITE = """
    x = Placeholder() : f32[2,1]
    e = Exp(x)
    view = Identity(e)
    earlier = Neg(e)
    y = InplaceAdd(view, [0,1], earlier)
    later = Neg(e, ^y)
"""
FEEDS = {"x": np.zeros((2, 1), np.float32)}


def test_a_write_that_nothing_else_sees_runs():
    assert regraft.Executor(parse(WRITE)).run("y", FEEDS).tolist() == [[0], [0]]


@pytest.mark.parametrize("witness", ["e", "later"])
def test_a_write_that_would_show_elsewhere_is_refused(witness):
    with pytest.raises(regraft.Error, match="would write into 'e'"):
        regraft.Executor(parse(WRITE)).run(["y", witness], FEEDS)

"""Tables of rewrites, held to their expected form and to TensorFlow."""

from typing import NamedTuple

import numpy as np

from regraft import Error
from regraft.graph.tensors import dtypes
from regraft.testing import assert_rewrites, parse

from .graphs import assert_close, run_tensorflow
from .ordinary import OrdinarySession

SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 6.0, 0.5, 3e38, -3e38, 1e-30]
UNKNOWN_SIZE = 3

# The usual inputs of a Case.
FLOATS = "x: f32[?,8]"
TWO_FLOATS = "x: f32[?,8]; w: f32[?,8]"
INTEGERS = "n: i32[6]"
BLOCK = "x: f32[2,3,4]"


class Case(NamedTuple):
    """`inputs` is like "x: f32[2]; n: i32[]". Statements are separated by semicolons, and `y` is returned.

    With no `after`, the case is a near miss, which the rule must leave alone.
    """

    rule: object
    inputs: str
    before: str
    after: str | None = None

    def source(self, body):
        declared = (item.split(":") for item in self.inputs.split(";"))
        lines = [f"{name.strip()} = Placeholder() :{kind}" for name, kind in declared] + body.split(";")
        return "\n".join(lines if "return" in body else [*lines, "return y"])


def case_name(case):
    return f"{case.rule.name}-{'rewrites' if case.after else 'leaves'}"


def check(case, *, special=True, tolerance=0.0):
    """With `special`, inputs hold NaN, infinities and the extremes of their type; without, they are positive."""
    before, after = case.source(case.before), case.after and case.source(case.after)
    rewritten = assert_rewrites(case.rule, before, after, aggressive=case.rule.aggressive)
    if after:
        assert_same_results(parse(before), rewritten, special=special, tolerance=tolerance)


def assert_same_results(original, rewritten, *, special=False, tolerance=1e-5):
    graph, random = original.graph, np.random.default_rng(0)
    fetches = [value.name for node in graph for value in node.outputs if value.fetched]
    feeds = {node.name: _sample(node.outputs[0], random, special) for node in graph.find("Placeholder")}
    used = {name: value for name, value in feeds.items() if name in rewritten.graph}
    want = run_tensorflow(original, fetches, feeds)
    assert_close(run_tensorflow(rewritten, fetches, used), want, tolerance)
    # Grappler and oneDNN take liberties of their own, which count only if they leave the original right.
    if complaint := _ordinary_complaint(rewritten, fetches, used, want, tolerance):
        assert _ordinary_complaint(original, fetches, feeds, want, tolerance), f"With oneDNN on: {complaint}"


def _ordinary_complaint(module, fetches, feeds, want, tolerance):
    try:
        assert_close(OrdinarySession(module).run(fetches, feeds, targets=()), want, max(tolerance, 1e-5))
    except (AssertionError, Error) as error:
        return repr(error)
    return None


def assert_covers(cases, rules):
    assert {case.rule for case in cases if case.after} == set(rules)
    assert {case.rule for case in cases if not case.after} == set(rules)


def _sample(value, random, special):
    shape = [UNKNOWN_SIZE if size is None else size for size in (value.shape if value.shape is not None else [None])]
    dtype, size = value.dtype, int(np.prod(shape))
    if dtype == dtypes.BOOL:
        pool = [True, False]
    elif dtypes.is_integer(dtype):
        pool = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 7, 100]
    else:
        pool = [*SPECIAL_FLOATS, *random.normal(0, 4, 12)] if special else random.uniform(0.1, 2, max(size, 1))
    with np.errstate(over="ignore"):
        return random.permutation(np.resize(np.array(pool).astype(dtype), size)).reshape(shape)

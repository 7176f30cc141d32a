"""NumPy 1 picks a result's type by the values of scalars, and NumPy 2 by their types. No kernel may hang on which.

The other tests hold the kernels to TensorFlow under NumPy 2. NumPy 1.26 can follow either rule, so this one runs there.
"""

import contextlib
import os
import zlib

import numpy as np
import pytest

from regraft.graph.ops import builtin_registry
from regraft.graph.tensors import dtypes
from support.op_cases import Draw, all_cases, as_node

pytestmark = pytest.mark.skipif(not np.__version__.startswith("1."), reason="scripts/check_lowest.sh runs it")
DRAWS = int(os.environ.get("REGRAFT_OP_DRAWS", "40"))
CASES = all_cases()


class OneCall:
    node_name = "node"

    def private(self, create):
        return create()


@contextlib.contextmanager
def by_type():
    np._set_promotion_state("weak")
    try:
        yield
    finally:
        np._set_promotion_state("legacy")


def assert_same(got, want):
    assert [(x.dtype, x.shape) for x in got] == [(x.dtype, x.shape) for x in want]
    for ours, theirs in zip(got, want, strict=True):
        if dtypes.is_float(ours.dtype) or ours.dtype.kind == "c":
            allowed = 3e-2 if ours.itemsize < 4 else 2e-5  # a formula may work in a wider type, and round less
            ours, theirs = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (ours, theirs))
            np.testing.assert_allclose(ours, theirs, rtol=allowed, atol=allowed)
        elif not dtypes.is_handle(ours.dtype):
            assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("name", sorted(CASES))
def test_a_kernel_gives_the_same_under_both_rules(name):
    row, ran = builtin_registry()[name], 0
    for index in range(DRAWS):
        with by_type():
            inputs, attrs = as_node(row, CASES[name](Draw([zlib.crc32(name.encode()), index])))
            try:
                want = row.compute(inputs, attrs, state=OneCall())
            except Exception:  # some calls are meant to be refused
                continue
        assert_same(row.compute(inputs, attrs, state=OneCall()), want)
        ran += 1
    assert ran, "the kernel refused every call"

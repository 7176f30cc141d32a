import numpy as np
import scipy.special

from regraft.graph.ops.math.special import erf


def test_erf_of_a_float32_is_good_to_its_last_bit():
    x = np.concatenate([np.linspace(-6, 6, 100_001), np.geomspace(1e-44, 1e38, 10_000)]).astype(np.float32)
    exact = scipy.special.erf(x.astype(np.float64))
    assert (np.abs(erf(x) - exact) <= 0.7 * np.spacing(np.abs(exact).astype(np.float32)).astype(np.float64)).all()


def test_erf_keeps_its_edges_in_place():
    x = np.float32([[0.0, -0.0, 4, -4], [np.inf, -np.inf, 3e38, np.nan]])
    erf(x, out=x)
    np.testing.assert_array_equal(x, [[0, 0, 1, -1], [1, -1, 1, np.nan]])
    assert np.signbit(x[0, :2]).tolist() == [False, True]

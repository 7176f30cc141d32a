import pytest

import regraft
from regraft.testing import parse
from support.graphs import assert_close, run_tensorflow


@pytest.mark.parametrize(
    ("earlier", "later"),
    [("Neg(v)", "AddV2(v, n, ^write)"), ("Neg(v)", "Sub(v, n, ^write)"), ("AddV2(x, v)", "Sub(n, v, ^write)")],
)
def test_reads_before_and_after_a_write_stay_apart(earlier, later):
    module = parse(f"""
        x = Placeholder() : i32[2]
        v = VariableV2() : i32[2]
        init = Assign(v, [1,-2])
        n = {earlier}
        write = Assign(v, [5,7], ^n)
        y = {later}
        return y, x, ^init
    """)
    optimized = regraft.optimize(module, ["y", "x"], targets=["init"]).module
    got, want = (run_tensorflow(model, ["y"], {"x": [3, 4]}, init=["init"]) for model in (optimized, module))
    assert_close(got, want)

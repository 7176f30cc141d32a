import numpy as np
import pytest

from regraft import Error, estimate_memory
from regraft.optimizer.interface.preserve import Interface
from regraft.optimizer.memory.budget import FIXED, MAX_BATCH, PARTICULAR, largest_batch
from regraft.optimizer.pipeline.peaks import Peaks
from support.graphs import parse

MAX_NODES = 100

# A row takes 16 bytes fed and 32 computed, and the weights take 128.
DENSE = "x = Placeholder() : f32[?,4]\nw = Const(random:f32[4,8])\nh = MatMul(x, w)\ny = Relu(h)"
LONG_CHAIN = "\n".join(
    ["n0 = Placeholder() : f32[3]", *(f"n{n + 1} = Neg(n{n})" for n in range(MAX_NODES)), f"y = Neg(n{MAX_NODES})"]
)


def budget_of(source, budget, **options):
    return estimate_memory(parse(source), "y", budget=budget, **options)


def test_weights_and_working_memory_are_apart():
    found = estimate_memory(parse(DENSE), shapes={"x": (10, 4)})
    assert (found.peak_bytes, found.persistent_bytes, found.exact) == (480, 128, True)
    assert found.report["flops"]["MatMul"] == 2 * 10 * 4 * 8
    assert str(found) == "480 B at the peak, and 128 B of weights"


def test_only_the_headline_figures_are_public():
    found = estimate_memory(parse(DENSE))
    public = [name for name in dir(found) if not name.startswith("_")]
    assert public == [
        "exact",
        "fits",
        "html",
        "largest_batch",
        "peak_bytes",
        "persistent_bytes",
        "report",
        "tensorflow_peak_bytes",
    ]
    assert (found.fits, found.largest_batch) == (None, None)


def test_a_guess_about_data_comes_with_the_way_to_measure():
    [advice] = estimate_memory(parse("x = Placeholder() : bool[9]\ny = Where(x)")).report["advice"]
    assert "regraft run" in advice
    assert "regraft run" not in " ".join(estimate_memory(parse(DENSE)).report["advice"])


def test_a_batch_of_a_billion():
    assert estimate_memory(parse(DENSE), shapes={"x": "1000000000,4"}).peak_bytes == 48 * 10**9


def test_small_inputs_settle_shapes():
    module = parse("n = Placeholder() : i32[2]\ny = Fill(n, 1.0)")
    found = estimate_memory(module, inputs={"n": [100, 5]})
    assert (found.peak_bytes, found.exact) == (2008, True)
    assert [assumption["nodes"] for assumption in estimate_memory(module).report["assumptions"]] == [["y"]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "guess"}, "no method 'guess'"),
        ({"shapes": {"x": (2, 5)}}, r"'x' has the shape \[2,5\]"),
        ({"shapes": {"h": (2, 4), "h:0": (2, 4)}, "method": "classic"}, "same tensor"),
        ({"shapes": {"w": (5, 8), "x": (2, 4)}}, "MatMul 'h'"),
        ({"shapes": {"w": (5, 8)}, "method": "classic"}, "MatMul 'h'"),
        ({"shapes": {"x": 32}}, "The shape of 'x' must be"),
        ({"shapes": {"x": (2.5, 4)}}, "The shape of 'x'"),
        ({"shapes": {"x": (2, 4)}, "inputs": {"x": np.zeros((2, 4))}}, "both a shape and a value"),
        ({"inputs": {"x": [[1], [1, 2]]}}, "differ in length"),
        ({"budget": "lots"}, "not a size"),
        ({"budget": -1}, "negative"),
        ({"budget": float("inf")}, "infinite"),
    ],
)
def test_bad_requests(options, words):
    with pytest.raises(Error, match=words):
        estimate_memory(parse(DENSE), "y", **options)


@pytest.mark.parametrize(("budget", "largest"), [(175, 0), (176, 1), (607, 9), (608, 10), (48 * 10**9 + 128, 10**9)])
def test_the_largest_batch_is_right_to_the_byte(budget, largest):
    found = budget_of(DENSE, budget, shapes={"x": (10, 4)})
    assert (found.largest_batch, found.report["budget"]["largest_batch_exact"], found.fits) == (
        largest,
        True,
        largest >= 10,
    )


@pytest.mark.parametrize("options", [{"method": "classic"}, {"devices": "/GPU:0"}])
def test_the_largest_batch_fits_and_the_next_does_not(options):
    source = "x = Placeholder() : f32[?,3]\ny = MatMul(x, x, transpose_b=true)"
    largest = budget_of(source, "1MiB", **options).largest_batch
    verdicts = [budget_of(source, "1MiB", shapes={"x": (n, 3)}, **options).fits for n in (largest, largest + 1)]
    assert verdicts == [True, False]


def test_inputs_that_share_the_batch_grow_together_and_the_others_stay():
    source = """
        a = Placeholder() : f32[?]
        b = Placeholder() : f32[?]
        table = Placeholder() : f32[?]
        total = Sum(table, 0)
        both = AddV2(a, b)
        y = Mul(both, total)
    """
    shapes = {"table": [100], "a": [2], "b": [2]}
    assert budget_of(source, 12 * 50 + 408, shapes=shapes).largest_batch == 50


@pytest.mark.parametrize(
    ("source", "note"),
    [
        ("x = Placeholder() : f32[2,4]\ny = Neg(x)", FIXED),
        ("x = Placeholder() : f32[?,4]\ny = Reshape(x, [4])", PARTICULAR),
        ("x = Placeholder() : f32[?,4]\ns = Placeholder() : string[]\ny = Reshape(x, [4], ^s)", PARTICULAR),
    ],
)
def test_no_batch_to_choose(source, note):
    found = budget_of(source, "1KiB")
    assert (found.fits, found.largest_batch, found.report["budget"]["note"]) == (True, None, note)


def test_a_budget_is_not_checked_against_guessed_sizes():
    with pytest.raises(Error, match=r"Dimensions 0, 1 of 'x' are unknown: give --feed x=N,N,3"):
        budget_of("x = Placeholder() : f32[?,?,3]\ny = Neg(x)", "1GiB")


@pytest.mark.parametrize(
    "need",
    [
        lambda n: 1000 + 48 * n,
        lambda n: max(5000 + n, 70 * n),
        lambda n: n * n,
        lambda n: -(-n // 256) * 256,
        lambda n: 7,
    ],
)
@pytest.mark.parametrize("budget", [0, 6000, 10**7, 10**11])
def test_the_search_is_right_and_short(need, budget):
    tried = []
    found = largest_batch(lambda n: tried.append(n) or need(n), budget)
    assert found == 0 or need(found) <= budget
    assert found == MAX_BATCH or need(found + 1) > budget
    assert len(tried) <= 60


def test_a_linear_need_takes_four_tries_however_large_the_batch():
    for batch in (100, 10**9):
        tried = []
        assert largest_batch(lambda n, tried=tried: tried.append(n) or 1000 + 48 * n, 1000 + 48 * batch) == batch
        assert len(tried) == 4


@pytest.mark.parametrize(
    ("source", "want"),
    [
        (DENSE.replace("?", "10"), (480, True, "")),
        (DENSE, (48, False, "batch of 1")),
        ("x = Placeholder() : f32[?,?]\ny = Neg(x)", (8, False, "unknown sizes as 1")),
        ("x = Placeholder() : bool[9]\ny = Where(x)", None),
        ("x = Placeholder() : f32[3]\ny = Reshape(x, [2])", None),
        (LONG_CHAIN, None),
    ],
    ids=["static", "batch", "sizes", "data", "invalid", "large"],
)
def test_the_peak_for_a_summary(source, want):
    peaks = Peaks(parse(source), MAX_NODES, [])
    for _ in ("before", "after"):
        peaks.take(Interface(("y",)))
    found = peaks.report().get("peak_bytes")
    assert (found and (found["after"], found["exact"], found["assuming"])) == want

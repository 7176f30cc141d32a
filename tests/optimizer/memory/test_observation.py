import numpy as np
import pytest

from regraft import Executor, estimate_memory
from support.graphs import parse

THINNED = """
    x = Placeholder() : f32[?]
    positive = Greater(x, 0.0)
    kept = Where(positive)
    y = Tile(kept, [1, 1000])
"""
CHOSEN = """
    def grow(x: f32) {
        big = Tile(x, [100])
        return big
    }
    def same(x: f32) {
        return x
    }
    x = Placeholder() : f32[?]
    total = Sum(x, 0)
    p = Greater(total, 0.0)
    y = If(p, x, then_branch=@grow, else_branch=@same, Tout=[f32])
"""
DOUBLED = """
    def small(x: f32) {
        total = Sum(x, 0)
        going = Greater(total, -20000.0)
        return going
    }
    def double(x: f32) {
        y = ConcatV2(x, x, 0)
        return y
    }
    x = Placeholder() : f32[?]
    y = While(x, cond=@small, body=@double)
"""
FEEDS = {"x": np.float32([1, 1, *[-1] * 998])}


@pytest.mark.parametrize("source", [THINNED, CHOSEN, DOUBLED], ids=["size", "branch", "loop"])
def test_what_depends_on_data_is_found_by_running(source):
    module = parse(source)
    [usage] = Executor(module).run(["y"], FEEDS, measure=True).measurement.devices.values()
    guessed, found = estimate_memory(module, "y", shapes={"x": (1000,)}), estimate_memory(module, "y", inputs=FEEDS)
    assert (found.exact, found.peak_bytes) == (True, usage.peak_bytes)
    assert not guessed.exact
    assert not 0.5 < guessed.tensorflow_peak_bytes / found.tensorflow_peak_bytes < 2


def test_a_model_that_cannot_run_is_still_guessed():
    found = estimate_memory(
        parse(THINNED.replace("Greater(x, 0.0)", "Mystery(x)").replace("ve)", "ve, T=bool)")), "y", inputs=FEEDS
    )
    assert not found.exact


def test_a_model_whose_sizes_follow_from_its_shapes_is_not_run(monkeypatch):
    monkeypatch.delattr("regraft.optimizer.memory.observation._ObservedSession")
    assert estimate_memory(parse("x = Placeholder() : f32[?]\ny = Neg(x)"), "y", inputs=FEEDS).exact


def test_no_largest_batch_is_made_up_from_guesses():
    found = estimate_memory(parse(THINNED), "y", inputs=FEEDS, budget=100_000)
    assert (found.fits, found.largest_batch) == (True, None)

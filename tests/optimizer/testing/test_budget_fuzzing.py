from collections import Counter

from regraft.optimizer.testing.fuzzing.budgets import budget_failures
from regraft.passes.memory.split import spans
from support.judge import TensorFlowSession, differentiate


def test_networks_stay_right_under_tight_budgets():
    tally = Counter()
    assert not list(budget_failures(range(4), TensorFlowSession, differentiate, tally))
    assert tally["split"] and tally["recomputed"]


def test_a_missing_halo_is_caught(monkeypatch):
    def no_halo(along, start, stop, _size, total, *_):
        return start // along.divisor, (total - stop) // along.divisor

    monkeypatch.setattr(spans.Along, "spare_strides", no_halo)
    assert "A value changed" in next(budget_failures(range(20), TensorFlowSession, differentiate))

import importlib
from collections import Counter

import pytest

from regraft.optimizer.testing.fuzzing.budgets import budget_failures
from regraft.passes.memory.split import spans
from support.judge import TensorFlowSession, differentiate


@pytest.fixture(autouse=True)
def few_slices(monkeypatch):
    """The smallest budgets would take dozens, and most of the time."""
    monkeypatch.setattr(importlib.import_module("regraft.passes.memory.split.plan"), "MAX_SLICES", 3)


def test_networks_stay_right_under_tight_budgets():
    tally = Counter()
    assert not list(budget_failures(range(4), TensorFlowSession, differentiate, tally))
    assert tally["split"] and tally["recomputed"]


def test_a_missing_halo_is_caught(monkeypatch):
    def no_halo(along, start, stop, _size, total, *_):
        return start // along.divisor, (total - stop) // along.divisor

    monkeypatch.setattr(spans.Along, "spare_strides", no_halo)
    assert "A value changed" in next(budget_failures(range(20), TensorFlowSession, differentiate))

from regraft.graph.ops.data import datasets, iterators

# tests/graph/ops/data/test_pipelines.py checks that its pipelines use each of these.
SCENARIOS = [op.name for op in (*datasets.OPS, *iterators.OPS)]

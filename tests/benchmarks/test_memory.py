"""The memory estimator, the executor's order and the memory pass: `pytest -s tests/benchmarks/test_memory.py`.

REGRAFT_BERT names a frozen BERT-base GraphDef. Without one, the command's own cost is not measured.
"""

import os
import statistics
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import regraft
from regraft import estimate_memory
from regraft.optimizer.memory.exact import estimate_exact
from support.graphs import assert_close, parse, run_tensorflow
from support.memory_graphs import random_dag, tensorflow_peak, wide

MIB = 2**20
# A child's peak memory starts from its parent's, so a small process stands between this one and the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)
"""


def test_tensorflows_peak_before_and_after_the_pass():
    module = parse(wide(16, width=256))
    feeds = {"x": np.random.default_rng(0).normal(size=(512, 256)).astype(np.float32)}
    ordered = regraft.optimize(module, "y", config=regraft.Config(only=["memory"])).module
    before, after = (tensorflow_peak(model, ["y"], feeds) for model in (module, ordered))
    edges, ours = sum(len(node.controls) for node in ordered.graph), estimate_memory(ordered, "y", inputs=feeds)
    print(f"\nTensorFlow: {before / MIB:.1f} MiB, and {after / MIB:.1f} MiB with {edges} edges. Estimate: {ours}")
    assert_close(run_tensorflow(ordered, ["y"], feeds), run_tensorflow(module, ["y"], feeds), tolerance=0)
    assert after < before / 4


def best_peak(graph):
    """Over every order, by the executor's rules: the feed stays, and a Neg writes over an input that dies there."""
    nodes = [node for node in graph if node.op not in ("Const", "Placeholder")]
    size = {node: node.outputs[0].type.nbytes for node in nodes}
    needs = {node: {value.node for value in node.inputs if value.node in size} for node in nodes}

    def alive(done):
        return {node for node in done if not done.issuperset(node.outputs[0].readers)}

    @cache
    def rest(done):
        held, options = sum(size[node] for node in alive(done)), []
        for node in nodes:
            if node not in done and needs[node] <= done:
                after = done | {node}
                reused = node.info.in_place and any(size[old] == size[node] for old in needs[node] - alive(after))
                options.append(max(held + (0 if reused else size[node]), rest(after)))
        return min(options, default=0)

    return graph.value("x").type.nbytes + rest(frozenset())


def test_the_chosen_order_against_exhaustive_search():
    chosen, filed = [], []
    for seed in range(200):
        module = parse(random_dag(np.random.default_rng(seed), 8 + seed % 6))
        [device], best = estimate_exact(module, "y").devices.values(), best_peak(module.graph)
        chosen.append(device.peak_bytes / best)
        filed.append(device.file_order_peak_bytes / best)
    for name, ratios in (("The chosen order", chosen), ("The file's order", filed)):
        print(f"\n{name} over the best: mean {statistics.mean(ratios):.4f}, worst {max(ratios):.3f}")
    assert min(chosen) >= 1
    assert statistics.mean(chosen) <= 1.05


def cost(*arguments):
    """The least CPU seconds and the most bytes of three runs."""
    command = [sys.executable, "-c", MEASURE, Path(sys.executable).with_name("regraft"), *arguments]
    runs = [subprocess.run(command, check=True, capture_output=True).stdout.split() for _ in range(3)]
    return min(float(seconds) for seconds, _ in runs), max(int(size) for _, size in runs)


@pytest.mark.skipif("REGRAFT_BERT" not in os.environ, reason="REGRAFT_BERT names no model")
def test_the_command_is_small_and_no_slower_than_optimize(tmp_path):
    model = os.environ["REGRAFT_BERT"]
    inputs = estimate_memory(regraft.load(model)).report["feeds"]
    feeds = [[f"--feed={name}={batch},128" for name in inputs] for batch in (1, 10**9)]
    optimize = cost("optimize", model, "-o", tmp_path / "out.pb")
    small, huge = (cost("memory", model, *own) for own in feeds)
    for name, (seconds, size) in (("optimize", optimize), ("memory", small), ("memory, batch of a billion", huge)):
        print(f"\n{name}: {seconds:.2f} s of CPU, {size / 1e6:.0f} MB")
    assert max(small[1], huge[1]) < 150e6
    assert small[0] <= optimize[0]

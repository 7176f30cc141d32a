"""Random networks, and their gradients, under tight memory budgets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from ....graph import Error, Module, text
from ....graph.tensors.dtypes import Array
from ...api.optimize import Result, optimize
from ...config.rewriter_config import Config
from ...errors import BudgetError
from .judge import Judge
from .networks import Network

# Given a module, a fetch and some tensors, it returns a module with the gradients by those too, and their names.
Differentiator: TypeAlias = Callable[[Module, str, Sequence[str]], tuple[Module, list[str]]]
Feeds: TypeAlias = Mapping[str, Array]
_TRAINING = 0.35  # the share of networks that get a backward pass
_OTHER_RUNS = 4
_ERROR = 5e-4  # relative to a tensor's largest value, or to 1
_STRICT = Config(fail_on_optimizer_errors=True)


def budget_failures(
    seeds: Iterable[int],
    judge: Judge,
    differentiate: Differentiator,
    tally: Counter[str] | None = None,
    client: Judge | None = None,
) -> Iterator[str]:
    """Yields a report for each network that comes out wrong. `tally` counts those that were split or recomputed."""
    for seed in seeds:
        network = Network(seed)
        try:
            _check(network, judge, client, differentiate, Counter() if tally is None else tally)
        except AssertionError as error:
            yield f"{error} (seed={seed}, graphs=1)\n\n{text.render(network.module)}"


def _check(
    network: Network, judge: Judge, client: Judge | None, differentiate: Differentiator, tally: Counter[str]
) -> None:
    module, fetches, random = network.module, network.finish(), network.random
    is_dilated = any(2 in node.attrs["dilations"] for node in module.graph.find("Conv2D"))
    is_training = random.random() < _TRAINING and not is_dilated  # TensorFlow's CPU kernels lack that gradient
    if is_training:
        module, gradients = differentiate(module, fetches[0], ["x", *network.weights])
        fetches += gradients
    runs = [network.feeds(network.shape)]
    runs += [network.feeds(network.other_shape(), broadcast=bool(number % 2)) for number in range(_OTHER_RUNS)]
    if is_training:
        runs[1:] = [feeds for feeds in runs[1:] if _has_pixels(network.module, feeds)]
    try:
        result = _fitted(module, fetches, runs[0], random.choice((0, 0.3, 0.6)))
        again = optimize(result.module, fetches=fetches, config=_STRICT)
    except Error as error:
        raise AssertionError(f"The optimizer failed: {error}") from None
    tally.update(key for key in ("split", "recomputed") if result.report["budget"][key])
    expected = _outcomes(judge, module, fetches, runs)
    if isinstance(expected[0], Error):
        raise AssertionError(f"The network is invalid: {expected[0]}")
    for stage, found in (("under a budget", result), ("after a second run", again)):
        _compare(stage, runs, expected, _outcomes(judge, found.module, fetches, runs))
    if client:  # on the budget's inputs alone, since oneDNN's convolution gives an empty input the wrong shape
        served = [_outcomes(client, each, fetches, runs[:1]) for each in (module, result.module)]
        _compare("in the client", runs[:1], *served)
    if not is_training and result.report["budget"]["split"]:
        (before, old), (after, new) = (differentiate(each, fetches[0], ["x"]) for each in (module, result.module))
        _compare(
            "in its gradient", runs[:2], _outcomes(judge, before, old, runs[:2]), _outcomes(judge, after, new, runs[:2])
        )


def _has_pixels(module: Module, feeds: Feeds) -> bool:
    """Whether every convolution and pool makes some. If not, TensorFlow leaves a filter's gradient uninitialized."""
    sized = module.copy()
    for node in sized.graph.find("Placeholder"):
        sized.graph.update(node, attrs={"shape": feeds[node.name].shape})
    windows = [node for node in sized.graph if "padding" in node.attrs]
    return all(all((node.outputs[0].type.static_shape or (0, 0))[1:]) for node in windows)


def _fitted(module: Module, fetches: list[str], inputs: Feeds, share: float) -> Result:
    """Under that share of its working peak, or else under the smallest budget that the refusal names."""

    def under(budget: int) -> Result:
        return optimize(module, fetches=fetches, budget=budget, inputs=inputs, config=_STRICT)

    report = under(1 << 40).report
    try:
        return under(report["budget"]["persistent_bytes"] + 1 + int(share * report["peak_bytes"]["after"]))
    except BudgetError as error:
        return under(error.smallest)


def _outcomes(judge: Judge, module: Module, fetches: list[str], runs: Sequence[Feeds]) -> list[Sequence[Array] | Error]:
    """Each run has a session of its own, since a failed run may or may not have drawn random numbers."""
    outcomes: list[Sequence[Array] | Error] = []
    session = None
    for feeds in runs:
        try:
            session = session or judge(module)
            outcomes.append(
                session.run(tuple(fetches), {k: v for k, v in feeds.items() if k in module.graph}, targets=())
            )
        except Error as error:
            outcomes.append(error)
        session = None if module.has("RandomUniform") else session
    return outcomes


def _compare(
    stage: str, runs: Sequence[Feeds], expected: list[Sequence[Array] | Error], found: list[Sequence[Array] | Error]
) -> None:
    for feeds, want, got in zip(runs, expected, found, strict=True):
        where = f"{stage}, on {', '.join(f'{name} {list(array.shape)}' for name, array in feeds.items())}"
        if isinstance(want, Error):
            continue
        if isinstance(got, Error):
            raise AssertionError(f"The optimized graph fails {where}: {got}")
        for number, (a, b) in enumerate(zip(want, got, strict=True)):
            scale = np.abs(a[np.isfinite(a)]).max(initial=1)
            if a.shape != b.shape or not np.allclose(b, a, rtol=0, atol=_ERROR * scale, equal_nan=True):
                raise AssertionError(f"A value changed {where}: fetch {number}, of shape {list(a.shape)}")

"""Many graphs against one set of passes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

from attrs import evolve, frozen

from ....graph import Error
from ....graph.errors import suggestion
from ...config.arguments import as_names
from ...config.rewriter_config import Config
from ...plugins.discovery import Plugins, installed
from ...plugins.hooks import Pass
from ...plugins.rule_driver import Rule
from .case import Case
from .generator import generate
from .judge import Judge
from .shrink import shrink
from .trial import Fault, Trial, rules_applied


@frozen
class Failure:
    seed: int
    case: Case
    fault: Fault

    def __str__(self) -> str:
        case, fault = self.case, self.fault
        parts = [f"{fault.kind} (seed={self.seed}, graphs=1): {fault.detail}", case.render() + case.describe_runs()]
        if fault.optimized:
            parts.append(
                f"# optimized by {rules_applied(fault.optimized) or 'no rule'}\n{case.render(fault.optimized)}"
            )
        return "\n\n".join(parts)


def fuzz(
    passes: object = (),
    *,
    graphs: int = 200,
    seed: int = 0,
    judge: Judge | None = None,
    ops: str | Sequence[str] = (),
    alone: bool = False,
    client: Judge | None = None,
) -> None:
    """Optimize random graphs, and raise AssertionError with a minimal one if any comes out wrong.

    `passes` is one or a list of: rules, passes, their functions or names, ops, and plugin modules. They run together
    with the default passes, unless `alone`. Every graph holds one of `ops`. Graph number n has the seed `seed + n`.
    `client` is a second judge, which must get the result right wherever it gets the original right.
    """
    if graphs < 1:
        raise Error(f"With graphs={graphs} nothing would be tried. Ask for at least one.")
    for failure in failures(passes, seeds=range(seed, seed + graphs), judge=judge, ops=ops, alone=alone, client=client):
        raise AssertionError(str(failure))


def failures(
    passes: object = (),
    *,
    seeds: Iterable[int],
    judge: Judge | None = None,
    ops: str | Sequence[str] = (),
    alone: bool = False,
    client: Judge | None = None,
) -> Iterator[Failure]:
    """As `fuzz`, but it yields each failure and goes on."""
    available, names = _with_passes(passes)
    if alone and not names:
        raise Error("There is no pass to run alone.")
    config = Config(only=names if alone else (), enable=names, fail_on_optimizer_errors=True)
    trial, registry, favoured = (
        Trial(available, config, judge or _own_judge(), client),
        available.registry(),
        as_names(ops),
    )
    for name in favoured:
        if not registry[name].known:
            raise Error(f"There is no op {name!r}.{suggestion(name, registry.modelled)}")
    for seed in seeds:
        case = generate(seed, registry, favoured)
        if fault := trial.fault(case, trial.outcomes(case, case.module)):
            yield Failure(seed, *shrink(trial, case, fault))


def _with_passes(given: object) -> tuple[Plugins, list[str]]:
    """Returns the installed plugins extended with those given, and the names of the given passes."""
    items = list(cast("Sequence[Any]", given)) if isinstance(given, list | tuple) else [given]
    rules = [item for item in items if isinstance(item, Rule)]
    names = [item for item in items if isinstance(item, str)]
    plugins = [Pass(item) if callable(item) else item for item in items if not isinstance(item, Rule | str)]
    plugins += [Pass.from_rules("rules", rules)] if rules else []
    offered = Plugins().extended(plugins)
    # A plugin under test is often installed too, and then the one that was given takes its place.
    known = installed()
    others = evolve(
        known,
        passes={name: item for name, item in known.passes.items() if name not in offered.passes},
        ops={name: info for name, info in known.ops.items() if name not in offered.ops},
        targets={name: item for name, item in known.targets.items() if name not in offered.targets},
        faults=[],
    )
    return others.extended(plugins), [*names, *offered.passes]


def _own_judge() -> Judge:
    from ...runtime.session import Session

    return Session

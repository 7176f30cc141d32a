"""What regraft's own tests use, for the authors of plugins: the text form, `assert_rewrites` and `fuzz`."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from attrs import evolve

from .graph import Error, Graph, Module, Op, text
from .graph.errors import suggestion
from .graph.ir.finalize import finalize
from .optimizer.config.rewriter_config import Config
from .optimizer.errors import VerificationError
from .optimizer.interface.preserve import Interface, mark_preserved, marked
from .optimizer.manager.pass_manager import PassManager
from .optimizer.plugins.discovery import installed
from .optimizer.plugins.hooks import Pass
from .optimizer.plugins.rule_driver import Rule
from .optimizer.testing.fuzzing import fuzz
from .optimizer.verify import Tolerance, Trial, check, plan_trials

__all__ = ["assert_rewrites", "fuzz", "parse", "render"]

Rewriter = Rule | Pass | str | Callable[..., object]


def parse(source: str, ops: Iterable[Op] = ()) -> Module:
    """A module from its text form. `ops` describe custom ops that no installed plugin has."""
    return text.parse(source, installed().extended(ops).registry())


def render(model: Module | Graph) -> str:
    """The text form of a module."""
    return text.render(model.module if isinstance(model, Graph) else model)


def assert_rewrites(
    rewriter: Rewriter | Sequence[Rewriter],
    before: str,
    after: str | None = None,
    *,
    aggressive: bool = False,
    options: Mapping[str, Any] | None = None,
    ops: Iterable[Op] = (),
    inputs: Mapping[str, Any] | None = None,
    run: bool = True,
) -> Module:
    """Check that rules or passes (or passes' names) turn one graph into another; with no `after`, that they leave it.

    The order of the lines, and the names of nodes that are not returned, do not count. The result must also be valid,
    compute what `before` does (on `inputs`, or on made-up ones), and not change in a second run. Say `run=False` for a
    graph that cannot run, or a rewrite that is meant to change values. Returns the rewritten module.
    """
    ops = list(ops)
    module, expected = parse(before, ops), parse(before if after is None else after, ops)
    interface = marked(module.graph)
    mark_preserved(expected, marked(expected.graph))
    trials = _trials(module, interface, inputs) if run and after is not None else []
    lossy = _run(module, interface, rewriter, aggressive, options or {})
    _require_same(expected, module, "The graph is not as expected")
    try:
        check(module, trials, 0, Tolerance(lossy=lossy))
    except VerificationError as error:
        raise AssertionError(str(error)) from None
    again = module.copy()
    _run(again, interface, rewriter, aggressive, options or {})
    _require_same(module, again, "A second run changed the graph again")
    return module


def _trials(module: Module, interface: Interface, inputs: Mapping[str, Any] | None) -> list[Trial]:
    try:
        return plan_trials(module, interface, inputs)
    except Error as error:
        raise AssertionError(f"{error} For assert_rewrites, that is inputs=; or say run=False.") from None


def _run(module: Module, interface: Interface, rewriter: Any, aggressive: bool, options: Mapping[str, Any]) -> float:
    """Returns the error that the passes ask to be allowed."""
    items: list[Any] = list(rewriter) if type(rewriter) in (list, tuple) else [rewriter]
    rules = [item for item in items if isinstance(item, Rule)]
    items = [*([Pass.from_rules("rules", rules)] if rules else []), *(i for i in items if not isinstance(i, Rule))]
    plugins = installed()
    for name in items:
        if isinstance(name, str) and name not in plugins.passes:
            raise Error(f"There is no installed pass {name!r}.{suggestion(name, plugins.passes)}")
    passes = [plugins.passes[i] if isinstance(i, str) else i if isinstance(i, Pass) else Pass(i) for i in items]
    passes = [p if plugins.passes.get(p.name, p) is p else evolve(p, name=f"{p.name}_under_test") for p in passes]
    names = [item.name for item in passes]
    config = Config(
        optimizers=names,
        aggressive=names if aggressive else (),
        options=dict.fromkeys(names, options),
        fail_on_optimizer_errors=True,
    )
    mark_preserved(module, interface)
    PassManager(module, config, evolve(plugins, faults=[]).extended(passes)).run()
    finalize(module)
    return max(item.tolerance for item in passes)


def _require_same(expected: Module, actual: Module, complaint: str) -> None:
    want, got = (text.render(module, canonical=True).splitlines() for module in (expected, actual))
    if want != got:
        difference = "\n".join(difflib.unified_diff(want, got, "expected", "actual", lineterm="", n=50))
        raise AssertionError(f"{complaint}:\n{difference}")

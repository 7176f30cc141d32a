"""What a plugin offers: the hooks, and the passes that they return."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

import pluggy
from attrs import Factory, define, field, frozen
from attrs.validators import in_

from ...graph import Error, Graph, Module, Node, Op, TensorType
from ...graph.ir.restraints import Restraints
from ..config.arguments import as_names
from ..config.parse import parse_size
from ..config.rewriter_config import Config
from ..errors import ConfigError
from .rule_driver import Rule, apply_rules

PROJECT = "regraft"  # also the entry-point group
hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@frozen
class MemoryBudget:
    """The bytes that one run's weights and working peak must fit in. The names are the main graph's."""

    bytes: int
    inputs: Mapping[str, TensorType]  # by `node:port`; a pass may have removed one that nothing needs
    fetches: tuple[str, ...]
    targets: tuple[str, ...]


@define
class Context:
    """A pass's optional second parameter."""

    module: Module
    aggressive: bool = False
    options: Mapping[str, Any] = field(factory=dict[str, Any])
    config: Config = field(factory=Config)
    notes: list[str] = field(factory=list[str])
    # The journal's position when this pass last finished; None on its first run.
    since: int | None = None
    memo: dict[Any, Any] = field(factory=dict[Any, Any])  # the pass's own, kept from round to round
    budget: MemoryBudget | None = None
    report: dict[str, Any] = field(factory=dict[str, Any])  # what the budget pass found
    _keyed: dict[str, str] = field(factory=dict[str, str], init=False)

    def size_option(self, name: str, default: int, *, least: int = 0) -> int:
        """An option such as 4096 or 1MiB. A bad one stops the job, since it is no fault of the pass."""
        text = str(self.options.get(name, default))
        with suppress(Error):
            if (size := parse_size(text)) >= least:
                return size
        raise ConfigError(f"The option {name} is a size of at least {least}, such as 4096 or 1MiB, not {text!r}.")

    def note(self, sentence: str | None, *, key: str | None = None) -> None:
        """Tell the user something, in the summary and the report. A note replaces the last one with the same `key`.

        None only takes that one back.
        """
        if key is not None:
            if (last := self._keyed.pop(key, None)) in self.notes:
                self.notes.remove(last)
            if sentence:
                self._keyed[key] = sentence
        if sentence and sentence not in self.notes:
            self.notes.append(sentence)


def _function_name(own: Pass) -> str:
    return getattr(own.function, "__name__", type(own.function).__name__)


def _first_line(own: Pass) -> str:
    return (own.function.__doc__ or "").strip().partition("\n")[0]


@frozen(eq=False)
class Pass:
    """A function that edits a graph. It is called for the main graph, then for each function's body.

    With `scope="module"` it is called once a round, with the Module.

    `before` and `after` name other passes, and hold when both run. A `final` pass runs once, after the rounds.
    `tolerance` is for a pass that changes values on purpose: the relative error that verifying allows it by default.
    `obstacle`, if given, says why the pass leaves a node as it is, or returns None.
    """

    function: Callable[[Any], object] | Callable[[Any, Context], object]
    before: tuple[str, ...] = field(default=(), converter=as_names, kw_only=True)
    after: tuple[str, ...] = field(default=(), converter=as_names, kw_only=True)
    default: bool = field(default=True, kw_only=True)
    final: bool = field(default=False, kw_only=True)
    name: str = field(default=Factory(_function_name, takes_self=True), kw_only=True)
    description: str = field(default=Factory(_first_line, takes_self=True), kw_only=True)
    tolerance: float = field(default=0.0, kw_only=True)
    obstacle: Callable[[Node, Context], str | None] | None = field(default=None, kw_only=True)
    scope: Literal["graph", "module"] = field(default="graph", validator=in_(("graph", "module")), kw_only=True)

    @staticmethod
    def from_rules(name: str, rules: Iterable[Rule], **settings: Any) -> Pass:
        """A pass that applies `@rule` functions until none matches. It takes the same keywords as Pass."""
        rules = list(rules)
        if wrong := [item for item in rules if type(item) is not Rule]:
            raise TypeError(f"{wrong[0]!r} is not a rule; decorate it with @rule(op)")

        def run(graph: Graph, context: Context) -> None:
            apply_rules(graph, [item for item in rules if context.aggressive or not item.aggressive])

        settings.setdefault("description", ", ".join(item.name for item in rules))
        return Pass(run, name=name, **settings)

    def run(self, subject: Graph | Module, context: Context) -> None:
        function: Any = self.function
        function(subject, *([context] if self._wants_context else []))

    @cached_property
    def _wants_context(self) -> bool:
        parameters = inspect.signature(self.function).parameters.values()
        return sum(item.kind not in (item.KEYWORD_ONLY, item.VAR_KEYWORD) for item in parameters) > 1


@frozen
class Target:
    """A runtime that may read the result. `--for` runs its `passes`, and lists each `refusal` that is left.

    The `restraints` of all targets hold by default. Under `--for` only that target's do, unless it declares none.
    A runtime that is `inference_only` takes no gradients, so `--for` lets every pass change them.
    Each rewrite for a budget writes control edges, so none is made unless the runtime `takes_control_edges`.
    """

    name: str
    passes: tuple[str, ...] = field(default=(), converter=as_names)
    refusal: Callable[[Node], str | None] | None = None
    version: str = ""
    restraints: Callable[[Graph], Restraints] | None = field(default=None, kw_only=True)
    inference_only: bool = field(default=True, kw_only=True)
    takes_control_edges: bool = field(default=True, kw_only=True)


@_hookspec
def regraft_passes() -> list[Pass]:
    """The plugin's passes."""
    ...


@_hookspec
def regraft_ops() -> list[Op]:
    """Op infos for custom ops, so that they are folded, run and sized."""
    ...


@_hookspec
def regraft_targets() -> list[Target]:
    """Runtimes that a model can be prepared for."""
    ...

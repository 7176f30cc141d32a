"""Finding plugins. The built-in passes come through an entry point like anyone's. A broken one breaks only itself."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import pluggy
from attrs import define, field

from ...graph import Error, Op
from ...graph.ops import builtin_registry
from ...graph.registry.op import Registry
from ..errors import PluginError
from . import hooks
from .hooks import PROJECT, Pass, Target

T = TypeVar("T", Pass, Op, Target)
NO_AUTOLOAD = "REGRAFT_DISABLE_PLUGINS"  # set to anything: load no installed plugin but regraft's own
_WRAP = "Pass(function) and Pass.from_rules(name, rules) make a Pass."
DIRECT = "python"  # the origin of what is passed to `optimize` directly


@define
class Plugins:
    """All that the plugins offer, regraft's own first."""

    passes: dict[str, Pass] = field(factory=dict[str, Pass])
    ops: dict[str, Op] = field(factory=dict[str, Op])
    targets: dict[str, Target] = field(factory=dict[str, Target])
    origins: dict[Pass | Op | Target, str] = field(factory=dict[Pass | Op | Target, str])  # the package of each
    faults: list[str] = field(factory=list[str])

    def registry(self, base: Registry | None = None) -> Registry:
        base = base or builtin_registry()
        missing = [info for info in self.ops.values() if base.modelled.get(info.name) is not info]
        return base.extended(missing) if missing else base

    def is_builtin(self, item: Pass) -> bool:
        return self.origins[item] == PROJECT

    def title(self, item: Pass) -> str:
        return f"The pass {item.name!r}" + ("" if self.is_builtin(item) else f" (from {self.origins[item]})")

    def extended(self, plugins: Iterable[object]) -> Plugins:
        """With more: passes, ops and targets themselves, or modules and objects that implement the hooks."""
        more = Plugins(dict(self.passes), dict(self.ops), dict(self.targets), dict(self.origins), list(self.faults))
        for plugin in plugins:
            if isinstance(plugin, Pass | Op | Target):
                more._add(plugin, DIRECT)
            elif isinstance(plugin, Plugins):
                for item, origin in plugin.origins.items():
                    more._add(item, origin)
            elif not more.register(plugin, getattr(plugin, "__name__", DIRECT)):
                raise PluginError(f"{plugin!r} is not a Pass, an Op, or an object with a @hookimpl function. {_WRAP}")
        return more

    def register(self, plugin: object, origin: str) -> bool:
        """Call the plugin's hooks, each on its own. Says whether it has any."""
        manager = pluggy.PluginManager(PROJECT)
        manager.add_hookspecs(hooks)
        try:
            manager.register(plugin)
            manager.check_pending()
        except pluggy.PluginValidationError as error:
            self.faults.append(f"The plugin from {origin} was left out: {first_line(error)}.")
            return True
        for hook, kind in (("regraft_ops", Op), ("regraft_passes", Pass), ("regraft_targets", Target)):
            try:
                offered: list[Any] = [item for result in getattr(manager.hook, hook)() for item in result]
                if wrong := [item for item in offered if not isinstance(item, kind)]:
                    raise TypeError(f"it must return a list of {kind.__name__}, and gave {wrong[0]!r}")
            except (Exception, SystemExit) as error:
                self.faults.append(f"The hook {hook} from {origin} failed: {first_line(error)}.")
                continue
            for item in offered:
                self._add(item, origin)
        return bool(manager.get_hookcallers(plugin))

    def _add(self, item: Pass | Op | Target, origin: str) -> None:
        table: dict[str, Any] = (
            self.passes if isinstance(item, Pass) else self.ops if isinstance(item, Op) else self.targets
        )
        taken = isinstance(item, Op) and item.name in builtin_registry().modelled
        if item.name in table or taken:
            owner = PROJECT if taken else self.origins[table[item.name]]
            if table.get(item.name) is not item:
                kind = type(item).__name__.lower()
                self.faults.append(
                    f"The {kind} {item.name!r} from {origin} was left out: {owner} has one of that name."
                )
        else:
            table[item.name] = item
            self.origins[item] = origin


def load_file(path: Path) -> Plugins:
    """Runs a Python file that the user has named, and returns what its hooks offer. Any fault in it is an error."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise PluginError(f"Cannot read the plugin {path}: {error.strerror}.") from None
    module = ModuleType(f"regraft plugin {path}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        where = f" at line {lines[-1]}" if lines else ""
        raise PluginError(f"The plugin {path} failed{where}: {first_line(error)}.") from error
    offered = Plugins()
    if not offered.register(module, str(path)):
        raise PluginError(f"The plugin {path} has no function marked @hookimpl, such as regraft_passes.")
    if faults := offered.faults or installed().extended([offered]).faults[len(installed().faults) :]:
        raise PluginError(faults[0])
    return offered


def installed() -> Plugins:
    return _installed(bool(os.environ.get(NO_AUTOLOAD)))


@cache
def _installed(own_only: bool) -> Plugins:
    from importlib.metadata import entry_points

    found = [(point.dist.name if point.dist else point.module, point) for point in entry_points(group=PROJECT)]
    if not any(origin == PROJECT for origin, _ in found):
        raise PluginError("regraft finds its passes through its package's entry point. Install it with pip first.")
    plugins = Plugins()
    for origin, point in sorted(found, key=lambda pair: (pair[0] != PROJECT, pair[0], pair[1].name)):
        if origin == PROJECT or not own_only:
            try:
                plugin = point.load()
            except (Exception, SystemExit) as error:
                if origin == PROJECT:
                    raise PluginError(f"regraft is not installed properly: {first_line(error)}.") from error
                plugins.faults.append(
                    f"The plugin {point.name!r} from {origin} could not be imported: {first_line(error)}."
                )
                continue
            if not plugins.register(plugin, origin):
                plugins.faults.append(f"The plugin {point.name!r} from {origin} has no function marked @hookimpl.")
    return plugins


def first_line(error: BaseException) -> str:
    text = str(error).strip().partition("\n")[0].rstrip(".")[:300]
    return text if isinstance(error, Error) else f"{type(error).__name__}: {text}".rstrip(": ")

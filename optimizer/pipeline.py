"""The whole job: settle what must survive, run the passes, and leave a tidy graph."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence

from ..graph import Module
from ..graph.errors import listing
from ..graph.tidy import tidy
from .config import Config, as_names
from .interface import hold, release, resolve
from .manager import PassManager
from .plugins import Catalog, installed
from .result import Census, Result


def optimize(
    module: Module,
    fetches: str | Sequence[str] = (),
    *,
    feeds: str | Sequence[str] | None = None,
    targets: str | Sequence[str] = (),
    keep_all: bool = False,
    config: Config | None = None,
    plugins: Iterable[object] = (),
) -> Result:
    """Optimize a copy of `module`. With no fetch or target, its signatures survive, or else the graph's ends."""
    catalog = installed().extended(plugins)
    return optimize_in_place(
        module.copy(catalog.registry(module.registry)),
        as_names(fetches or ()),
        as_names(targets or ()),
        None if feeds is None else as_names(feeds),
        keep_all,
        config or Config(),
        catalog,
    )


def optimize_in_place(
    module: Module,
    fetches: Sequence[str],
    targets: Sequence[str],
    feeds: Sequence[str] | None,
    keep_all: bool,
    config: Config,
    catalog: Catalog,
) -> Result:
    began, before = time.perf_counter(), Census.of(module)
    manager = PassManager(module, config, catalog)
    interface = resolve(module, fetches, targets, feeds, keep_all)
    if interface.guessed:
        manager.notes.append(
            f"No --fetch was given, so the graph's ends were kept: {listing([*interface.fetches, *interface.targets])}."
        )
    hold(module, interface)
    manager.run()
    tidy(module)
    release(module.graph)
    seconds = {"optimize": time.perf_counter() - began}
    records = list(manager.records.values())
    return Result(
        module, interface, before, Census.of(module), records, manager.rounds, manager.notes, manager.faults, seconds
    )

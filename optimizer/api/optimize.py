"""`regraft.optimize` and its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from attrs import asdict

from ...graph import Module
from ..config.arguments import Names, NamesOrShapes, as_module, as_names, as_shapes
from ..config.request import Request
from ..config.rewriter_config import Config, as_config
from ..errors import ArgumentError
from ..pipeline.job import Job
from ..pipeline.result import JobResult
from ..plugins.discovery import installed


class Result(JobResult):
    """The optimized `module`, and an account of how it came about."""

    def html(self) -> str:
        """The page that `--html` writes."""
        from ..views.report import result_page

        assert self.original is not None
        return result_page(self.original, self)

    def _repr_html_(self) -> str:
        from ..views.page import notebook_frame

        return notebook_frame(self.html())

    def __repr__(self) -> str:
        return f"<Result: {self.before.nodes} -> {self.after.nodes} nodes>"


def optimize(
    module: Module,
    fetches: Names | None = None,
    *,
    feeds: NamesOrShapes | None = None,
    targets: Names | None = None,
    keep_all: bool = False,
    cut: NamesOrShapes = (),
    pin: Mapping[str, Any] | None = None,
    rename: Mapping[str, str] | None = None,
    freeze: bool = False,
    drop_writes: bool = False,
    runtime: str | None = None,
    config: Config | None = None,
    plugins: Iterable[object] = (),
    verify: bool | Mapping[str, Any] = False,
    rtol: float | None = None,
    atol: float | None = None,
) -> Result:
    """Optimize a copy of `module`. With no fetch or target, its signatures survive, or else the graph's ends.

    The keywords are the options of `regraft optimize`: `pin` is --set and `runtime` is --for. `feeds` and `cut` may map
    names to shapes. `verify` is True, or the inputs to verify with. `plugins` are passes, ops, or modules with hooks.
    """
    if isinstance(verify, str | PathLike):
        raise ArgumentError("verify is True, or maps names to arrays. For a file, give it numpy.load(path).")
    request = Request(
        fetches=as_names(fetches),
        targets=as_names(targets),
        feeds=None if feeds is None else as_shapes(feeds),
        keep_all=keep_all,
        cuts=as_shapes(cut),
        pins=pin or {},
        renames=rename or {},
        freeze=freeze,
        drop_writes=drop_writes,
        runtime=runtime,
        config=as_config(config),
        verify=isinstance(verify, Mapping) or bool(verify),
        inputs=verify if isinstance(verify, Mapping) else None,
        rtol=rtol,
        atol=atol,
    )
    module, catalog = as_module(module), installed().extended(plugins)
    done = Job(module.copy(catalog.registry(module.registry)), request, catalog).run()
    result = Result(**asdict(done, recurse=False))
    result.original = module
    return result

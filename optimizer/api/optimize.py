"""`regraft.optimize` and its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from attrs import asdict

from ...graph import Error, Module
from ...graph.errors import listing
from ...graph.formats import Format, Progress
from ...graph.formats.files.paths import local_path
from ..config.arguments import Names, NamesOrShapes, as_module, as_names, as_shapes, as_size, expect
from ..config.request import Request
from ..config.rewriter_config import Config, as_config
from ..errors import ArgumentError, ConfigError
from ..pipeline.job import Job
from ..pipeline.result import JobResult
from ..plugins.discovery import installed


class Result(JobResult):
    """The optimized `module`, and an account of how it came about."""

    def html(self) -> str:
        """The page that `--html` writes."""
        from ..views.report import result_page

        if self.original is None:
            raise Error("The page needs the original model. Optimize without in_place.")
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
    format: str | None = None,
    output: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    dump: str | PathLike[str] | None = None,
    peak_nodes: int = 0,
    in_place: bool = False,
    budget: int | str | None = None,
    inputs: Mapping[str, Any] | None = None,
) -> Result:
    """Optimize a copy of `module`. With no fetch or target, its signatures survive, or else the graph's ends.

    The keywords are the options of `regraft optimize`: `pin` is --set and `runtime` is --for. `feeds` and `cut` may map
    names to shapes. `verify` is True, or the inputs to verify with. `plugins` are passes, ops, or modules with hooks.

    `format` is what the result will be saved as: "GraphDef", "MetaGraphDef" or "SavedModel". `output` implies it, and
    writes the result as `save` does. A graph of up to `peak_nodes` nodes has its peak memory reported. `in_place` saves
    the time of the copy, and gives up `module`.

    `budget` is bytes, or a size such as "512MiB", that one run on `inputs` must fit in; if it cannot, BudgetError is
    raised. `verify=True` uses `inputs` too.
    """
    if isinstance(verify, str | PathLike) or getattr(verify, "ndim", 0):
        raise ArgumentError("verify is True, or maps names to arrays. For a file, give it numpy.load(path).")
    if inputs is not None:
        expect(inputs, Mapping, "inputs maps names to arrays. For a file, give it numpy.load(path).")
        if budget is None and not verify:
            raise ArgumentError("inputs are for a budget or for verify. Give one of those, or leave them out.")
    checked = verify if isinstance(verify, Mapping) else inputs
    path = None if output is None else local_path(output)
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
        inputs=checked,
        budget=None if budget is None else as_size(budget),
        budget_inputs=inputs or checked or {},
        rtol=rtol,
        atol=atol,
        format=_as_format(format, path),
        output=path,
        dump=None if dump is None else local_path(dump),
        peak_nodes=peak_nodes,
    )
    module, available = as_module(module), installed().extended(plugins)
    registry = available.registry(module.registry)
    subject = module if in_place and registry is module.registry else module.copy(registry)
    result = Result(**asdict(Job(subject, request, available).run(progress), recurse=False))
    result.original = None if subject is module else module
    return result


def _as_format(name: str | None, output: Path | None) -> Format | None:
    formats = {known.value: known for known in Format}
    if name is not None and name not in formats:
        raise ConfigError(f"There is no format {name!r}. There are: {listing(formats)}.")
    if output is None:
        return None if name is None else formats[name]
    implied = Format.of_output(output)
    if name not in (None, implied.value):
        raise ConfigError(f"{output} would be written as a {implied.value}, not as a {name}.")
    return implied

"""The check before every write: the model holds, or is given, all that its outputs need."""

from __future__ import annotations

import math

from attrs import evolve

from ...analysis.barriers import Barriers
from ...analysis.call_site import callers_in
from ...inlining.calls import inline_calls
from ...ir.module import Module
from ...ir.node import CASES, IFS, Value
from ...ir.topological import reachable
from ...metadata import endpoints, initializers, object_edits, references, variable_defs
from ..files.detect import Format
from . import asset_files, large_weights, objects, startup, unsupported
from .saved_model import KERAS_METADATA


def completed(module: Module, file_format: Format) -> tuple[Module, list[str]]:
    """The module as it is to be written, and sentences on what it lacks or has gained. Raises if it would not run."""
    if module.object_graph and file_format is not Format.SAVED_MODEL:
        module = _without_objects(module)
    module = _without_stale_files(module)
    unsupported.check(module, file_format)
    steps, notes = startup.plan(module, file_format)
    if file_format is Format.SAVED_MODEL:
        module, copied = asset_files.with_vocabularies(startup.with_init_op(module, steps))
        notes += copied
        is_limited = _is_limited(module)
        if is_limited or module.object_graph:
            module = module.copy()
            notes += large_weights.move_to_checkpoint(module) if is_limited else []
            _separate_branch_arguments(module)
        if module.object_graph:
            objects.complete(module)
    if file_format is not Format.GRAPH_DEF and not module.object_graph:
        module = variable_defs.with_collections(module)
    return module, [*unsupported.notes(module, file_format), *notes, *asset_files.notes(module, file_format)]


def _separate_branch_arguments(module: Module) -> None:
    """TensorFlow cannot take the gradient of a conditional that is given one tensor twice, so repeats get a copy."""
    for graph in module.graphs():
        for node in graph.find(*IFS, *CASES):
            firsts: dict[Value, int] = {}
            for position, value in enumerate(node.inputs[1:], 1):
                if firsts.setdefault(value, position) != position:
                    copy = graph.add("Identity", [value], name=f"{node.name}/input_{position}", device=node.device)
                    graph.set_input(node, position, copy.outputs[0])


def _without_stale_files(module: Module) -> Module:
    """Keras 2's metadata holds only while every object is where it was."""
    files = dict(module.packaging.extra_assets)
    is_true = not (module.packaging.objects_moved or _is_limited(module))
    if is_true or files.pop(KERAS_METADATA, None) is None:
        return module
    module = module.copy()
    module.packaging = evolve(
        module.packaging, extra_assets=files, left_out=(*module.packaging.left_out, KERAS_METADATA)
    )
    return module


def _is_limited(module: Module) -> bool:
    return module.packaging.constant_bytes not in (None, math.inf)


def _without_objects(module: Module) -> Module:
    """A copy without the object graph. If it was optimized, the calls that stayed for Python's sake are inlined."""
    module = module.copy()
    object_edits.drop(module)
    if module.outputs:
        needed = references.needed_functions(module)
        references.remove_functions(module, [f for f in module.functions.values() if f not in needed])
        references.preserve(module)
        endpoints.keep(module.graph, [*module.inputs, *module.targets])
        for value in map(module.graph.value, module.outputs):
            module.graph.preserve(value.node, [value.index])
        served = reachable(initializers.wanted_nodes(module))
        inline_calls([node for node in callers_in(module.graph) if node in served], Barriers(module.graph))
    return module

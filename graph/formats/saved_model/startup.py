"""Checks that a written model fills the variables, tables and iterators that its outputs need."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from ...errors import Error, listing
from ...ir.module import Module
from ...ir.node import Node
from ...metadata import collection_defs, endpoints, saver
from ...metadata.initializers import (
    Initializers,
    filled_by,
    needed_nodes,
    nodes_named,
    restores,
    state_of,
    wanted_nodes,
)
from ...metadata.resources import Resource, has_resources
from ..files.detect import Format


def check(module: Module, file_format: Format) -> None:
    """Raise what `plan` would. In other formats, all is left to the user but the variables of a checkpoint."""
    if file_format is Format.SAVED_MODEL or _had_checkpoint(module):
        plan(module, file_format)


def plan(module: Module, file_format: Format) -> tuple[list[Node], list[str]]:
    """The nodes that a SavedModel's init op must also run, and notes on what is left to the user.

    Raises unless every resource that an output needs will be restored, initialized or fed.
    """
    steps = _listed_steps(module) if file_format is Format.SAVED_MODEL else []
    if not has_resources(module):
        return steps, []
    found = Initializers(module, [*module.inputs, *endpoints.offered_names(module, "inputs")])
    wanted = wanted_nodes(module)
    listed = found.resources.running(nodes_named(module, collection_defs.initializers(module)))
    targeted = found.resources.running(nodes_named(module, module.targets))
    fetched = set(nodes_named(module, [*module.outputs, *endpoints.offered_names(module, "outputs")]))
    outputs = [
        node for node in wanted if file_format is not Format.SAVED_MODEL or node in fetched or not found.is_one(node)
    ]
    running = found.resources.running(outputs if file_format is Format.SAVED_MODEL else ())
    own_saver = module.saver is not None and file_format is Format.META_GRAPH and not module.checkpoint
    done = set(found.resources.usage(saver.restoring(module) if own_saver else steps).fills)
    manual: dict[Resource, list[Node]] = {}
    stuck: list[Resource] = []
    while lacking := [r for r in found.lacking([*outputs, *steps]) if r not in done]:
        done.update(lacking)
        for resource in lacking:
            fillers = found.of(resource)
            chosen = [node for node in fillers if node in targeted] or [node for node in fillers if node in listed]
            if file_format is Format.SAVED_MODEL:
                # Only the user can say that a variable is to have its initial value, which is seldom the trained one,
                # or that a table which a SavedModel served empty is not to be.
                is_choice = resource.kind == "variable" or (resource.starts_empty and module.packaging.is_saved_model)
                offered = chosen or ([] if is_choice else [node for node in fillers if node not in running])
                automatic = [node for node in offered if not found.inputs(node) and not restores(node)]
                if len(automatic) == 1:
                    steps += automatic
                    continue
                is_left = bool(chosen) or (module.packaging.is_saved_model and bool(fillers))
            else:  # it is run as it was before, unless the user gave weights and takes them to be all
                is_left = bool(chosen) or not (resource.kind == "variable" and _had_checkpoint(module))
                is_left = is_left or (file_format is Format.META_GRAPH and bool(fillers))
            if not (is_left or resource.starts_empty):
                stuck.append(resource)
            elif not (chosen and file_format is not Format.SAVED_MODEL) and (fillers or not resource.starts_empty):
                manual[resource] = chosen or fillers
    if stuck:
        raise Error(_refusal(module, found, stuck))
    _check_order(found, [step for step in steps if step not in listed], steps)
    steps = list(dict.fromkeys(steps))
    added = [f"Loading the SavedModel will run {listing(step.name for step in steps)}."] if steps else []
    return steps, [*added, *_left_to_user(found, manual)]


def with_init_op(module: Module, steps: Collection[Node]) -> Module:
    """The module, or a copy whose init op also runs these nodes. The C++ loader of a SavedModel runs nothing else."""
    if not steps:
        return module
    names = [*([module.init_op] if module.init_op else []), *(node.name for node in steps)]
    module = module.copy()
    module.init_op = module.graph.add("NoOp", name="init_op", controls=[module.graph[name] for name in names]).name
    module.signatures = {key: found for key, found in module.signatures.items() if key != endpoints.INIT_SIGNATURE}
    return module


def _listed_steps(module: Module) -> list[Node]:
    """The needed initializers of tables and local variables, which whoever imports a .meta finds in its collections."""
    listed = [] if module.init_op else nodes_named(module, collection_defs.initializers(module))
    state = state_of(module, needed_nodes(module)) if listed else {}
    return [node for node in listed if filled_by(module, [node], state)]


def _had_checkpoint(module: Module) -> bool:
    return bool(module.checkpoint) or module.packaging.had_checkpoint


def _check_order(found: Initializers, added: list[Node], steps: list[Node]) -> None:
    """An init op runs its steps all at once. An iterator reads nothing until it is asked for an element."""
    for step in added:
        usage = found.resources.usage([step])
        if any(isinstance(resource, Resource) and resource.kind == "iterator" for resource in usage.fills):
            continue
        if early := [r.name for r in usage.needed if r not in found.loaded and not r.starts_empty and len(steps) > 1]:
            raise Error(
                f"A SavedModel's init op cannot fill {listing(early)} before it runs {step.name!r}. "
                "Write a .pb or a .meta file, and run its initializers in order."
            )


def _handles(found: Initializers, fillers: Iterable[Node]) -> list[str]:
    """The fewest names by which to run these nodes."""
    fillers = list(fillers)
    groups = found.groups(fillers)
    grouped = {member for group in groups for member in group.controls}
    return [node.name for node in dict.fromkeys([*groups, *fillers]) if node not in grouped]


def _left_to_user(found: Initializers, manual: dict[Resource, list[Node]]) -> list[str]:
    notes: list[str] = []
    if filled := [resource.name for resource, fillers in manual.items() if fillers]:
        names = _handles(found, (node for fillers in manual.values() for node in fillers))
        notes.append(f"Loading does not fill {listing(filled)}. What does was kept, to be run first: {listing(names)}.")
    if empty := [resource.name for resource, fillers in manual.items() if not fillers]:
        notes.append(f"Nothing in the model, as given or as written, fills {listing(empty)}. Your program must.")
    return notes


def _refusal(module: Module, found: Initializers, stuck: list[Resource]) -> str:
    kind = stuck[0].kind
    stuck = [resource for resource in stuck if resource.kind == kind]
    names = listing(resource.name for resource in stuck)
    options = [[node for node in found.of(resource) if not restores(node)] for resource in stuck]
    if kind != "variable":
        start = f"The outputs need the {kind} {names}, which a SavedModel's loader could not fill."
        if not all(options):
            return f"{start} The graph has no initializer for it. Export the graph again, with its initializer."
        if inputs := [placeholder.name for nodes in options for node in nodes for placeholder in found.inputs(node)]:
            return (
                f"{start} Its initializer must be fed {listing(inputs)}. Write a .pb or a .meta file, which keeps it."
            )
        return f"{start} Choose its initializer with --target: {listing(n.name for nodes in options for n in nodes)}."
    if _had_checkpoint(module):
        start = f"The outputs need the variables {names}, which are not restored from the checkpoint."
        start += " Give a model and a --checkpoint that were saved with them."
    else:
        start = f"The outputs need the variables {names}, and the model has no values for them. Give --checkpoint."
    if not all(options):
        return start
    chosen = [nodes[0] for nodes in options]
    whole = [group for group in found.groups(chosen) if group.controls.keys() >= set(chosen)]
    targets = " ".join(f"--target {node.name!r}" for node in whole[:1] or chosen)
    return f"{start} To use their initial values instead, add {targets}."

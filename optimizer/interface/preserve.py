"""What of a model must survive: its fetches, feeds and targets, and the nodes that the model itself names."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from attrs import evolve, field, frozen

from ...graph import Graph, Module, Node, Value
from ...graph.errors import GraphError, listing
from ...graph.formats import Format
from ...graph.formats.saved_model import startup, unsupported
from ...graph.ir.node import DO_NOT_REMOVE
from ...graph.metadata import collection_defs, endpoints, initializers, object_edits, object_graph, references
from ...graph.metadata.saver import free_ends
from ...graph.metadata.stored_variables import limit_constants
from ...graph.proto import schema
from ...graph.proto.messages import copied


@frozen
class Interface:
    """Tensor and node names in the main graph. `feeds` is None when the user has not said what may be fed."""

    fetches: tuple[str, ...]
    targets: tuple[str, ...] = ()
    feeds: tuple[str, ...] | None = None
    keep_all: bool = False
    guessed: bool = field(default=False, eq=False)  # the graph's ends were taken, for want of anything better


def choose_objects(module: Module, file_format: Format | None, *, is_part: bool, for_converter: bool) -> None:
    """Drop the object graph unless the whole model is to be a SavedModel for TensorFlow."""
    with module.graph.rewrite("interface"):
        if is_part or for_converter or file_format not in (None, Format.SAVED_MODEL):
            object_edits.drop(module)
        if for_converter:
            limit_constants(module, math.inf)


def resolve(
    module: Module,
    fetches: Sequence[str] = (),
    targets: Sequence[str] = (),
    feeds: Sequence[str] | None = None,
    keep_all: bool = False,
) -> Interface:
    """From a user's names. With no fetch or target, the signatures count; without those, the graph's ends.

    Targets that only initialize the model are kept besides those.
    """
    wanted = [endpoints.find_output(module, name) for name in fetches]
    wanted += [endpoints.find_target(module, name) for name in targets]
    fed = None if feeds is None else [endpoints.find_input(module, name) for name in feeds]
    signatures = list(endpoints.public_signatures(module).values())
    steps = [item for item in wanted if isinstance(item, Node)]
    if fetches or not (steps and initializers.are_initializers(module, steps)):
        steps = []
    if wanted and not steps:
        signatures = [signature for signature in signatures if _offers(module, signature.outputs, wanted)]
    else:
        wanted = [endpoints.by_tensor_name(module.graph, name) for s in signatures for name in _names(s.outputs)]
    if signatures:
        fed = [*(fed or ()), *(module.graph.value(name) for s in signatures for name in _names(s.inputs))]
    if module.object_graph and not (wanted or steps):  # its functions are what is wanted
        return Interface((), (), tuple(dict.fromkeys(value.name for value in fed or ())), keep_all)
    guessed = not (wanted or steps)
    if guessed:
        wanted = guess_ends(module)
    elif not wanted:
        results = [end for end in guess_ends(module) if isinstance(end, Value)]
        wanted = [value for value in results if value.node not in steps and not value.is_reference]
    wanted = [*wanted, *steps]
    return Interface(
        tuple(dict.fromkeys(item.name for item in wanted if isinstance(item, Value))),
        tuple(dict.fromkeys(item.name for item in wanted if isinstance(item, Node))),
        None if fed is None else tuple(dict.fromkeys(value.name for value in fed)),
        keep_all,
        guessed and not keep_all,
    )


def guess_ends(module: Module) -> list[Value | Node]:
    """The graph's ends. Those that are no result, being inside a loop or a conditional's unused pivot, are targets."""

    def is_result(node: Node) -> bool:
        match node.outputs:
            case [Value("Identity", [Value("Switch", [data, predicate])])] if data is predicate:
                return False
            case _:
                return bool(node.outputs) and not module.graph.frames.of_outputs(node)

    return [item for node in free_ends(module) for item in (node.outputs if is_result(node) else [node])]


def marked(graph: Graph) -> Interface:
    """The interface that a graph's marks describe, such as the text form's `return` and `feed`."""
    kept = [graph[name] for name in graph.preserved]
    fetches = tuple(value.name for node in kept for value in node.outputs if value.fetched)
    targets = tuple(node.name for node in kept if not node.fed and not any(value.fetched for value in node.outputs))
    feeds = tuple(value.name for node in kept for value in node.outputs if value.fed)
    return Interface(fetches, targets, feeds or None)


def mark_preserved(module: Module, interface: Interface) -> None:
    """Mark the main graph, so that passes preserve what the interface names and see through nothing that is fed."""
    graph = module.graph
    clear_marks(graph)
    for name in interface.fetches:
        value = graph.value(name)
        if graph.frames.of_outputs(value.node):
            raise GraphError(f"{name!r} is inside a loop, so it cannot be fetched. Fetch the loop's Exit instead.")
        graph.preserve(value.node, [value.index])
    for name in interface.targets:
        graph.preserve(graph[name])
    for node in graph:
        if interface.keep_all or DO_NOT_REMOVE in node.attrs.stored:
            graph.preserve(node, None)
    for name in interface.feeds or ():
        _feed(graph.value(name))
    references.preserve(module)
    initializers.keep(module, interface.feeds or ())
    if interface.feeds is None or interface.keep_all:
        for node in graph.find("PlaceholderWithDefault"):
            node.outputs[0].fed = True


def fit_to_format(module: Module, interface: Interface, file_format: Format | None = None) -> None:
    """Fit the model's metadata to the interface and to the format that it will be written in, and mark it again.

    This comes after freezing and before the passes, and raises if that format would lose something. With no format,
    all that the model came with is kept.
    """
    with module.graph.rewrite("interface"):
        module.set("inputs", interface.feeds or ())
        module.set("outputs", () if interface.guessed else interface.fetches)
        module.set("targets", () if interface.guessed else interface.targets)
        if file_format:
            unsupported.check(module, file_format)
            startup.check(module, file_format)
        if file_format is Format.GRAPH_DEF:
            old = module.packaging
            module.set("signatures", endpoints.public_signatures(module))
            module.set("packaging", evolve(old, collections={}, shortened=(*old.shortened, *old.collections)))
            module.set("saver", None)
            module.set("checkpoint", {})
            module.set("init_op", None)
            module.set("asset_feeds", {})
    mark_preserved(module, interface)
    collection_defs.keep_preserved(module, for_training=is_for_training(module, file_format))
    if file_format:
        unsupported.check_size(module)


def is_for_training(module: Module, file_format: Format | None) -> bool:
    return file_format is Format.META_GRAPH or (file_format is None and not module.packaging.is_saved_model)


def clear_marks(graph: Graph) -> None:
    graph.preserved.clear()
    graph.types.clear()
    for node in graph:
        for value in node.outputs:
            value.fed = False


def narrow_signatures(module: Module, interface: Interface) -> list[str]:
    """An output that is not preserved may keep its name and yet change its value, so no signature may offer it."""
    graph = module.graph
    wanted = {*map(graph.value, interface.fetches), *(graph[name] for name in interface.targets)}
    signatures: dict[str, schema.Message] = dict(module.signatures)
    lost: list[str] = []
    for key, signature in endpoints.public_signatures(module).items():
        unwanted = [
            output
            for output, info in sorted(signature.outputs.items())
            if any(endpoints.by_tensor_name(graph, name) not in wanted for name in endpoints.tensor_names(info))
        ]
        if unwanted and len(unwanted) == len(signature.outputs):
            del signatures[key]
            lost.append(key)
        elif unwanted:
            signatures[key] = copied(signature)
            for output in unwanted:
                del signatures[key].outputs[output]
    with graph.rewrite("interface"):
        module.set("signatures", signatures)
    return [f"No output of these signatures was fetched, so they were left out: {listing(lost)}."] if lost else []


def require_something_to_call(module: Module) -> None:
    """Freezing keeps only the signatures and the root's own functions, so it may have taken the whole model."""
    lost = module.packaging.lost_functions
    if module.object_graph is None or not (lost or module.packaging.lost_variables):
        return
    if not (endpoints.public_signatures(module) or object_graph.methods(module)):
        choice = f" Or choose a function with --signature: {listing(lost)}." if lost else ""
        raise GraphError(
            "Freezing would leave nothing to call: the model has no signature, and its root has no function that "
            f"only reads variables. Leave out --freeze, or export the model with a signature.{choice}"
        )


def _feed(value: Value) -> None:
    value.fed = True
    value.node.graph.preserve(value.node)


def _names(infos: Mapping[str, object]) -> list[str]:
    return [name for key in sorted(infos) for name in endpoints.tensor_names(infos[key])]


def _offers(module: Module, outputs: Mapping[str, object], wanted: list[Value | Node]) -> bool:
    return any(endpoints.by_tensor_name(module.graph, name) in wanted for name in _names(outputs))

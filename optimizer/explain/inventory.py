"""What became of each thing that a SavedModel offers or holds: signatures, functions, variables and assets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from ...graph import Module
from ...graph.formats import Format
from ...graph.ir.graph import split_name
from ...graph.ir.topological import reachable
from ...graph.metadata import endpoints, object_graph
from ...graph.metadata.object_edits import KERAS_BOOKKEEPING
from ...graph.metadata.saver import OBJECT_GRAPH_KEY, restored_variables
from ...graph.metadata.stored_variables import stored_variables
from ...graph.proto import schema
from ...graph.proto.file_range import FileRange
from ...graph.tensors import dims, dtypes
from ..config.parse import describe_size
from .history import History

if TYPE_CHECKING:
    from ..pipeline.result import JobResult

_VALUE_SUFFIX = f"/.ATTRIBUTES/{object_graph.VARIABLE_VALUE}"


class Item(NamedTuple):
    name: str
    detail: str
    fate: Literal["kept", "narrowed", "frozen", "inlined", "dropped"]
    why: str = ""
    function: str | None = None  # the graph that shows it


class Inventory:
    """Each list is complete. A program can tell the loss of any item but one of `graph_functions`."""

    def __init__(self, original: Module, result: JobResult, history: History) -> None:
        self._original, self._module, self._result = original, result.module, result
        self._format = result.format or Format.SAVED_MODEL
        self._was_frozen = any(record.name == "freeze" for record in result.passes)
        self._traces = python_functions(original)
        self.signatures = list(self._signatures())
        self.python_functions = list(self._python_functions())
        self.variables = list(self._variables())
        self.assets = list(self._assets())
        self.graph_functions = list(self._graph_functions(history))

    def _signatures(self) -> Iterator[Item]:
        news = endpoints.public_signatures(self._module)
        for key, old in endpoints.public_signatures(self._original).items():
            detail = f"{', '.join(sorted(old.inputs)) or '()'} → {', '.join(sorted(old.outputs)) or '()'}"
            if self._format is Format.GRAPH_DEF:
                yield Item(key, detail, "dropped", "A GraphDef has no signatures. Feed and fetch tensors by name.")
            elif key not in news:
                yield Item(key, detail, "dropped", "None of its outputs was asked for.")
            elif lost := sorted(_keys(old) - _keys(news[key])):
                yield Item(key, detail, "narrowed", f"What was asked for does without {', '.join(lost)}.")
            else:
                yield Item(key, detail, "kept")

    def _python_functions(self) -> Iterator[Item]:
        news = python_functions(self._module)
        writes = "writes a variable that was frozen"
        for path, traces in self._traces.items():
            detail = "; ".join(dict.fromkeys(f"({', '.join(trace.inputs)})" for trace in traces))
            left, function = news.get(path, []), traces[0].function.name
            if len(left) >= len(traces):
                yield Item(path, detail, "kept", "", left[0].function.name)
            elif left:
                why = f"Only {len(left)} of its {len(traces)} traces stay, since a dropped one {writes}."
                yield Item(path, detail, "narrowed", why, left[0].function.name)
            elif self._format is not Format.SAVED_MODEL:
                yield Item(path, detail, "dropped", f"A {self._format.value} has no Python functions.", function)
            elif not self._module.object_graph or not self._was_frozen:
                why = "A part of the model, or one for a converter, is called through its signatures."
                yield Item(path, detail, "dropped", why, function)
            elif "." in path or path in KERAS_BOOKKEEPING:
                why = "Freezing keeps the signatures and the root's own functions, less Keras's bookkeeping."
                yield Item(path, detail, "dropped", why, function)
            else:
                yield Item(path, detail, "dropped", f"It {writes}.", function)
        for path in self._original.packaging.lost_functions:
            yield Item(path, "", "dropped", "Only some signatures were asked for.")

    def _variables(self) -> Iterator[Item]:
        nodes, used = restored_variables(self._original), self._used_keys()
        freezing = [
            (item.obstacle, context) for item, context in self._result.contexts.items() if item.name == "freeze"
        ]
        for key, tensor in self._original.checkpoint.items():
            if key == OBJECT_GRAPH_KEY:
                continue
            node, name = nodes.get(key), key.removesuffix(_VALUE_SUFFIX)
            detail = dtypes.name(tensor.dtype) + dims.describe(tensor.shape)
            detail = detail if node is None or node.name == name else f"{node.name}: {detail}"
            if key in self._module.checkpoint:
                reason = next((obstacle(node, context) for obstacle, context in freezing if node and obstacle), None)
                yield Item(name, detail, "kept", f"It was not frozen, since {reason}." if reason else "")
            elif self._was_frozen and key in used:
                yield Item(name, detail, "frozen", "Nothing that stays writes it, so its value is part of the model.")
            else:
                yield Item(name, detail, "dropped", "Nothing that stays reads it.")

    def _used_keys(self) -> set[str]:
        """The keys of the variables that the original needs for what the result still offers."""
        original, interface = self._original, self._result.interface
        names = [*interface.fetches, *interface.targets, *filter(None, [original.init_op])]
        for key in endpoints.public_signatures(self._module).keys() & original.signatures.keys():
            kept = self._module.signatures[key].outputs
            infos = (info for output, info in original.signatures[key].outputs.items() if output in kept)
            names += [name for info in infos for name in endpoints.tensor_names(info)]
        needed = reachable(filter(None, (original.graph.nodes.get(split_name(name)[0]) for name in names)))
        keys = {stored.key for node, stored in stored_variables(original).items() if node in needed}
        keys |= {key for key, node in restored_variables(original).items() if node in needed}
        staying = (self._traces.get(item.name, ()) for item in self.python_functions if item.fate != "dropped")
        return keys | {capture.key for traces in staying for trace in traces for capture in trace.captures}

    def _assets(self) -> Iterator[Item]:
        olds, news = map(_files, (self._original, self._module))
        for path, data in olds.items():
            detail = describe_size(len(data))
            if self._format is not Format.SAVED_MODEL:
                yield Item(path, detail, "dropped", f"A {self._format.value} has no folder for it.")
            elif path not in news:
                yield Item(path, detail, "dropped", "Nothing that stays reads it.")
            else:
                yield Item(path, detail, "kept")

    def _graph_functions(self, history: History) -> Iterator[Item]:
        olds = {function.name for function in self._original.called()}
        news = {function.name for function in self._module.called()}
        for name in sorted(self._original.functions):
            step = history.function_ending(name)
            by = f" ({step.pass_name}: {step.rule})" if step else ""
            if name not in olds:
                yield Item(name, "", "kept" if name in self._module.functions else "dropped", "Nothing called it.")
            elif name in news:
                yield Item(name, "", "kept", "", name)
            elif history.was_inlined(name):
                yield Item(name, "", "inlined", "Its nodes were copied into its callers.", name)
            else:
                yield Item(name, "", "dropped", f"Nothing calls it any more{by}.", name)


def python_functions(module: Module) -> dict[str, list[object_graph.Trace]]:
    """The model's Python functions, less the signatures and those that only the loader calls."""
    hidden = object_graph.loader_functions(module)
    return {
        path: traces
        for path, traces in object_graph.python_functions(module).items()
        if not path.startswith(f"{object_graph.SIGNATURES}.") and traces[0].function.name not in hidden
    }


def _files(module: Module) -> dict[str, FileRange]:
    extras = module.packaging.extra_assets
    return {**module.assets, **{path: data for path, data in extras.items() if path.startswith("assets")}}


def _keys(signature: schema.Message) -> set[str]:
    return {*signature.inputs, *signature.outputs}

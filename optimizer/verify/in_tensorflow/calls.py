"""Finding the same outputs and inputs in two models, which may be of different formats."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

from ....graph import Error, Module, Node, Value
from ....graph.errors import GraphError, listing
from ....graph.formats import Format
from ....graph.formats.files import detect
from ....graph.metadata import endpoints
from ....graph.metadata.saver import free_ends
from ....graph.tensors import dtypes
from ....graph.tensors.dtypes import Array
from ...runtime.feeds import as_feed, signature_defaults
from ..trials import Trial, initializers_of, made_up_feeds
from .process import Call

_Finder = Callable[[Module, str], Value | Node]
_HEAD_BYTES = 4096


@frozen
class Model:
    path: Path
    module: Module


class Pair:
    """Two models and the outputs that are compared. Each list in it has the first model's item, then the second's."""

    def __init__(self, before: Model, after: Model, fetches: Sequence[str]) -> None:
        self.models = [before, after]
        self.names = list(fetches) or self._default_outputs()
        found = [self._in_both(endpoints.find_output, name) for name in self.names]
        for name, items in zip(self.names, found, strict=True):
            for model, item in zip(self.models, items, strict=True):
                if not isinstance(item, Value):
                    raise Error(f"{model.path} has no output {name!r}. Name outputs that both have with --fetch.")
        self._outputs = [[item for items in found if isinstance(item := items[side], Value)] for side in (0, 1)]
        signatures = [self._signature(side) for side in (0, 1)]
        self._signatures = signatures if all(signatures) else ["", ""]
        self.calls = [self._call(side) for side in (0, 1)]

    def feed_choices(self, inputs: Mapping[str, Any]) -> Iterator[list[dict[str, Array]]]:
        """Feeds for both models: the given ones, with others made up. The likeliest come first."""
        given: list[dict[Value, Any]] = [{}, {}]
        for name, array in inputs.items():
            for own, value in zip(given, self._in_both(endpoints.find_input, name), strict=True):
                if isinstance(value, Value):
                    own[value] = array
        for side, model in enumerate(self.models if inputs else ()):
            defaults = signature_defaults(model.module, _names(self._outputs[side]), _names(given[side]))
            given[side] |= {model.module.graph.value(name): array for name, array in defaults.items()}
        # The second model may declare narrower shapes, and need fewer inputs.
        for second in self._made_up(1, given[1]):
            shared = {
                counterpart: array
                for value, array in second.items()
                if (counterpart := self._first_models_input(value))
            }
            first = next(self._made_up(0, shared | given[0]))
            yield [self._spelled(0, first), self._spelled(1, second)]

    def _default_outputs(self) -> list[str]:
        """The second model's, since optimizing may have kept only some."""
        before, after = (model.module for model in self.models)
        if endpoints.public_signatures(after):
            return endpoints.default_outputs(after)
        ends = [value for node in free_ends(after) for value in node.outputs if not dtypes.is_handle(value.dtype)]
        names = [value.name for value in ends if value.node.name in before.graph and not value.is_reference]
        if not names:
            raise Error("The two models have no signature or output in common. Name outputs with --fetch.")
        return names

    def _in_both(self, find: _Finder, name: str) -> list[Value | Node | None]:
        """A signature's key in one model stands for the tensor of the same name in the other."""
        modules = [model.module for model in self.models]
        found = [_found(find, module, name) for module in modules]
        known = found[0] or found[1] or find(modules[0], name)  # the last raises, with a suggestion
        return [item or _found(find, module, known.name) for module, item in zip(modules, found, strict=True)]

    def _first_models_input(self, value: Value) -> Value | None:
        signatures = endpoints.public_signatures(self.models[1].module).values()
        keys = [key for signature in signatures for key in _keys(signature.inputs, [value])]
        for name in (*keys, value.name):
            if isinstance(found := _found(endpoints.find_input, self.models[0].module, name), Value):
                return found
        return None

    def _made_up(self, side: int, given: Mapping[Value, Any]) -> Iterator[dict[Value, Array]]:
        module = self.models[side].module
        for feeds in made_up_feeds(module, _names(self._outputs[side]), given):
            values = map(module.graph.value, feeds)
            yield {
                value: as_feed(value.name, value, array) for value, array in zip(values, feeds.values(), strict=True)
            }

    def _signature(self, side: int) -> str:
        """The key of a signature that a TensorFlow 2 program would call for these outputs, or nothing."""
        module, outputs = self.models[side].module, self._outputs[side]
        signatures = endpoints.public_signatures(module) if module.packaging.had_object_graph else {}
        for key in sorted(signatures, key=lambda key: key != endpoints.DEFAULT_SIGNATURE):
            is_dense = all(info.name for info in endpoints.all_infos(signatures[key]))
            if is_dense and len(_keys(signatures[key].outputs, outputs)) == len(outputs):
                return key
        return ""

    def _spelled(self, side: int, feeds: Mapping[Value, Array]) -> dict[str, Array]:
        if not self._signatures[side]:
            return dict(zip(_names(feeds), feeds.values(), strict=True))
        infos = self.models[side].module.signatures[self._signatures[side]].inputs
        spelled = {key: array for value, array in feeds.items() for key in _keys(infos, [value])}
        if missing := infos.keys() - spelled.keys():
            raise Error(f"The signature also takes {listing(sorted(missing))}. Give all its inputs with --inputs.")
        return spelled

    def _call(self, side: int) -> Call:
        model, signature, outputs = self.models[side], self._signatures[side], self._outputs[side]
        module, path, packaging = model.module, model.path, model.module.packaging
        if packaging.is_saved_model:
            kind, path = Format.SAVED_MODEL, module.files[0] if path.is_dir() else path.parent
        else:
            kind = Format.META_GRAPH if packaging.is_meta_graph else Format.GRAPH_DEF
            if kind is Format.META_GRAPH and path.suffix.lower() != ".meta" and module.files:
                path = module.files[0]  # a checkpoint's folder or prefix stood for it
        if kind is Format.GRAPH_DEF and not path.is_file():
            raise Error(f"{path} is no file, and TensorFlow must read it several times. Save it first.")
        initializers = initializers_of(module, Trial(tuple(_names(outputs)), (), {}))
        return Call(
            path=str(path.absolute()),
            format=kind.value,
            is_text=kind is Format.GRAPH_DEF and _is_text(path),
            tags=list(packaging.tags),
            checkpoint=str(path.absolute().with_suffix("")) if module.checkpoint else "",
            signature=signature,
            initializers=[node.name for node in initializers],
            outputs=_keys(module.signatures[signature].outputs, outputs) if signature else _names(outputs),
        )


def _found(find: _Finder, module: Module, name: str) -> Value | Node | None:
    try:
        return find(module, name)
    except GraphError:
        return None


def _names(values: Mapping[Value, Any] | Sequence[Value]) -> list[str]:
    return [f"{value.node.name}:{value.index}" for value in values]


def _keys(infos: Mapping[str, Any], values: Sequence[Value]) -> list[str]:
    """A key for each of the values that has one."""
    keys = {info.name: key for key, info in sorted(infos.items(), reverse=True)}
    return [keys[name] for name in _names(values) if name in keys]


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return path.suffix.lower() == ".pbtxt" or (detect.of_binary(head) is None and detect.is_text(head))

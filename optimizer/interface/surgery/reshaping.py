"""Giving inputs new shapes."""

from __future__ import annotations

from collections.abc import Iterable

from attrs import frozen

from ....graph import Module, Node, TensorType, Value
from ....graph.errors import ShapeError
from ....graph.ir.node import PLACEHOLDERS
from ....graph.ir.shape_inference.infer import LAST_LEGACY_PLACEHOLDER, Types
from ....graph.ir.topological import reachable, topological
from ....graph.metadata import endpoints
from ....graph.proto import schema
from ....graph.registry import attr_value
from ....graph.tensors import dims
from ...config.parse import ShapeSpec
from ...config.request import Shapes
from .signatures import edit_signatures

_HINTS = ("_output_shapes", "_input_shapes", "_user_specified_shape")


@frozen
class NewShape:
    value: Value
    before: ShapeSpec | None
    after: ShapeSpec

    @property
    def narrows(self) -> bool:
        """Whether all that was known of the input still holds."""
        return dims.compatible(self.before, self.after) and dims.merge_shapes(self.after, self.before) == self.after

    @property
    def old_batch(self) -> int | None:
        """The size of the first axis, if that was fixed and has changed."""
        if not self.before or len(self.before) != len(self.after) or self.before[0] == self.after[0]:
            return None
        return self.before[0]

    @property
    def probe(self) -> ShapeSpec:
        """The new shape, with another size wherever a fixed one has become unknown: the graph must take that too."""
        if self.before is None or len(self.before) != len(self.after):
            return self.after
        return tuple(2 * old if new is None and old else new for old, new in zip(self.before, self.after, strict=True))


def declare_shapes(module: Module, feeds: Shapes) -> list[NewShape]:
    graph = module.graph
    values = {endpoints.find_input(module, name): shape for name, shape in feeds.items()}
    changes = [NewShape(v, _unfed_shape(v), shape) for v, shape in values.items() if shape is not None]
    with graph.rewrite("feed"):
        for change in changes:
            node = change.value.node
            can_state_it = change.after or module.producer > LAST_LEGACY_PLACEHOLDER  # in old files, () is unknown
            if node.op in (*PLACEHOLDERS, "PlaceholderWithDefault") and can_state_it:
                if change.before != change.after:
                    graph.update(node, attrs={"shape": change.after})
            else:
                graph.types.declare(change.value, TensorType(change.value.dtype, change.after))
        changes = [change for change in changes if change.before != change.after]
        for change in changes:
            node = change.value.node
            if node.op == "PlaceholderWithDefault" and not dims.compatible(node.inputs[0].shape, change.after):
                raise ShapeError(
                    f"{node!r} cannot have the shape {dims.describe(change.after)}: its default has "
                    f"{dims.describe(node.inputs[0].shape)}. Use --cut to drop the default."
                )
        if not all(change.narrows for change in changes):
            _drop_shape_hints(module)
    return changes


def _unfed_shape(value: Value) -> ShapeSpec | None:
    """The shape that the graph was built for. Inference forgets it for an inner tensor that may be fed."""
    fed, value.fed = value.fed, False
    shape = Types(value.node.graph).of(value).shape
    value.fed = fed
    return None if shape is None else tuple(map(dims.known, shape))


def check_shapes(module: Module, changes: list[NewShape], roots: Iterable[Node]) -> None:
    """Raise if the new shapes lead to a contradiction that the old ones did not."""
    order = topological(reachable(roots))

    def contradiction(shapes: Iterable[ShapeSpec | None]) -> ShapeError | None:
        given = {c.value: TensorType(c.value.dtype, shape) for c, shape in zip(changes, shapes, strict=True)}
        types = Types(module.graph, {**module.graph.types.given, **given}, strict=True)
        try:
            for node in order:
                types.of_node(node)
        except ShapeError as error:
            return error
        return None

    error = contradiction(c.probe for c in changes) if changes else None
    if error and contradiction(c.before for c in changes) is None:
        asked = ", ".join(f"{c.value.name}={dims.describe(c.after)}" for c in changes)
        raise ShapeError(f"The graph does not allow {asked!r}. {error}")


def restate_signatures(module: Module, changes: list[NewShape]) -> None:
    """Give the signatures the shapes that now hold."""
    graph, narrowed = module.graph, all(change.narrows for change in changes)

    def restate(signature: schema.Message) -> None:
        for info in endpoints.all_infos(signature):
            found = endpoints.exists(graph, info.name) and endpoints.by_tensor_name(graph, info.name)
            if isinstance(found, Value):
                stated = attr_value.shape_from_proto(info.tensor_shape)
                still_holds = narrowed and dims.compatible(stated, found.shape)
                shape = dims.merge_shapes(found.shape, stated if still_holds else None)
                info.tensor_shape.CopyFrom(attr_value.shape_to_proto(shape))

    if changes:
        with graph.rewrite("feed"):
            edit_signatures(module, restate)


def _drop_shape_hints(module: Module) -> None:
    """TensorFlow believes them, and would refuse the new shapes."""
    for function in module.called():
        if any(hint in function.attrs for hint in _HINTS):
            module.set("attrs", function.attrs.without(*_HINTS), function)
    for graph in module.graphs():
        for node in graph:
            hints = [*_HINTS, *(["output_shapes"] if node.op.endswith(("If", "While", "Case")) else [])]
            if (stated := [hint for hint in hints if hint in node.attrs.stored]) and node.op != "VarHandleOp":
                graph.update(node, remove_attrs=stated)

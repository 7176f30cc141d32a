"""Type and shape inference, on demand.

A node is typed only after all its sources. An edit forgets the types downstream of it, and the next question works
them out again. Stored hints such as `_output_shapes` may be stale, and are ignored.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from attrs import define, evolve, field

from ...errors import ShapeError
from ...registry.attr_value import Attrs
from ...registry.op import Effects
from ...tensors import dims, dtypes
from ...tensors.dims import Dim, Symbol, Unknown
from ...tensors.tensor_type import MAX_ELEMENTS, TensorType
from ..node import BRANCHINGS, EXITS, MERGES, NEXT_ITERATIONS, PLACEHOLDERS, VARIABLE_OPS, WHILES, Node, Value
from ..topological import reachable, topological
from .costly import is_costly
from .op_bugs import report_failure
from .rounding import last_bit_may_differ, zero_sign_may_differ
from .unspecified import hangs_on_subnormals, is_unspecified
from .variable_shapes import assigned, is_resized_temporary

if TYPE_CHECKING:
    from ..graph import Graph

MAX_CALL_DEPTH = 24
MAX_CALLED_NODES = 500_000  # calls that fan out can ask for exponential work; past this their results are unknown
MAX_ANSWERS = 4096
LAST_LEGACY_PLACEHOLDER = 21  # up to this GraphDef version, a Placeholder's empty shape means "unknown"
_ASSUMERS = MERGES | {"VarHandleOp"}  # their types depend on values computed from them


@define
class _Calls:
    depth: int = 0
    nodes: int = 0
    bodies: dict[Graph, int] = field(factory=dict["Graph", int])  # those that were read, with their counts of edits
    results: dict[object, list[TensorType]] = field(factory=dict[object, list[TensorType]])  # within one outer call
    # What the shape rules gave lately. Like layers repeat a question, and so does every edit upstream.
    answers: dict[object, tuple[Attrs, list[TensorType]]] = field(factory=dict[object, tuple[Attrs, list[TensorType]]])


class Types:
    """The types of a graph's values. `graph.types` follows the graph's edits; make another to ask "what if".

    `given` holds the types of values that come from outside: fed tensors and a function's arguments. With `strict`,
    shapes that contradict each other are an error. Otherwise they are merely unknown, since the node may never run.
    """

    def __init__(self, graph: Graph, given: Mapping[Value, TensorType] | None = None, *, strict: bool = False) -> None:
        self.graph = graph
        self.given = dict(given or {})
        self.strict = strict
        self._types: dict[Node, Sequence[TensorType]] = {}
        self._widened: dict[Node, TensorType] = {}  # what loops and assignments have been found to allow
        self._calls = _Calls()
        # The types of variables and calls depend on more than their inputs. These were inferred in `_epoch`.
        self._resizable: dict[Node, bool] = {}
        self._callers: list[Node] = []
        self._epoch = -1

    def of(self, value: Value) -> TensorType:
        if self._resizable or self._callers:
            self._check_epoch()
        types = self._types.get(value.node)
        if types is None:
            types = self.of_node(value.node)
        return types[value.index] if value.index < len(types) else TensorType(None)

    def of_node(self, node: Node) -> Sequence[TensorType]:
        if self._resizable or self._callers:
            self._check_epoch()
        if node not in self._types and (self.strict or not self._infer_directly(node)):
            self._infer_batch(node)
        return self._types[node]

    def declare(self, value: Value, given: TensorType) -> None:
        self.given[value] = given
        self.forget(value.node)

    def clear(self) -> None:
        self._types.clear()
        self._widened.clear()

    def forget(self, node: Node) -> None:
        types = self._types
        pending = [node] if node in types else None
        while pending:
            node = pending.pop()
            if types.pop(node, None) is not None:
                self._widened.pop(node, None)
                for value in node.outputs:
                    pending += value.readers

    def input_changed(self, node: Node, old: Value, new: Value) -> None:
        types = self._types
        if node in types and ((was := self._known(old)) is None or self._known(new) != was):
            self.forget(node)

    def _check_epoch(self) -> None:
        """Forget the types that an edit elsewhere in the module has outdated: an assignment, or a function's body."""
        if self._epoch == (epoch := self.graph.journal.epoch):
            return
        self._epoch, bodies = epoch, self._calls.bodies
        stale = [node for node, was in self._resizable.items() if not node.alive or _may_resize(node) != was]
        if any(len(body.edited) != edits for body, edits in bodies.items()):
            stale, self._callers = stale + self._callers, []
            bodies.clear()
        for node in stale:
            self._resizable.pop(node, None)
            self.forget(node)

    def _known(self, value: Value) -> TensorType | None:
        """The value's cached type. Nothing is inferred, since the graph may be invalid in the middle of an edit."""
        types = self._types.get(value.node, ())
        return types[value.index] if value.index < len(types) else None

    def _untyped_needs(self, node: Node) -> list[Node]:
        if self.given and node.outputs and all(map(self.given.__contains__, node.outputs)):
            return []
        needs = (*node.inputs, *assigned(node)) if node.op in _ASSUMERS else node.inputs
        return [value.node for value in needs if value.node not in self._types]

    def _infer_directly(self, root: Node) -> bool:
        """Type the root and its sources in one walk. Return False on meeting a loop, an assignment or a cycle."""
        types, pending, waiting = self._types, [root], set[Node]()
        while pending:
            node = pending[-1]
            if node not in types:
                if node.op in _ASSUMERS:
                    return False
                if node.inputs and node not in waiting and (needs := self._untyped_needs(node)):
                    waiting.add(node)
                    if not waiting.isdisjoint(needs):
                        return False
                    pending += needs
                    continue
                types[node] = self._infer(node)
            pending.pop()
        return True

    def _infer_batch(self, root: Node) -> None:
        """Assume that loops and assignments keep shapes, then widen each assumption that fails, until none does."""
        batch = reachable([root], self._untyped_needs)

        def earlier(node: Node) -> list[Node]:
            return [value.node for value in _forward_inputs(node) if value.node in batch]

        order = topological(reversed(batch), earlier)
        assumers = [node for node in order if node.op in _ASSUMERS]
        strict, self.strict = self.strict, self.strict and not assumers
        try:
            while True:
                for node in order:
                    self._types[node] = self._infer(node)
                if not [node for node in assumers if self._widen(node)]:
                    break
        finally:
            self.strict = strict
        if strict and assumers:
            for node in order:
                self._infer(node)

    def _widen(self, node: Node) -> bool:
        assumed = self._types[node][0]
        if node.outputs[0] in self.given:
            return False
        if node.op in MERGES:
            widened = either([assumed, *(self.of(value) for value in node.inputs if _is_back_edge(value))])
        elif assumed.content is not None and dims.static(assumed.content.shape) is not None:
            widened = evolve(assumed, content=either([assumed.content, *map(self.of, assigned(node))]))
        else:
            widened = evolve(assumed, content=assumed.content and TensorType(assumed.content.dtype))
        # A Symbol of this node's own stands for whatever comes round, so it is no assumption.
        if _named(widened, node, 0) == assumed:
            return False
        self._widened[node] = widened
        return True

    def _infer(self, node: Node) -> Sequence[TensorType]:
        given = self.given
        if given and node.outputs and all(map(given.__contains__, node.outputs)):
            found = [given[value] for value in node.outputs]
        else:
            try:
                found = self._computed(node)
            except Exception as error:
                report_failure(node, "shape rule", error)
                if self.strict and isinstance(error, ShapeError):
                    raise ShapeError(f"The shapes at {node!r} do not fit: {error}.") from None
                found = _unknown(node)
            if given or node.fed:
                found = [self._as_fed(value, item) for value, item in zip(node.outputs, found, strict=False)]
        if len(found) == 1:
            return (_named(found[0], node, 0),)
        return [_named(item, node, port) for port, item in enumerate(found)]

    def _as_fed(self, value: Value, computed: TensorType) -> TensorType:
        if value in self.given:
            return self.given[value]
        declared = value.node.op in PLACEHOLDERS or value.node.op == "PlaceholderWithDefault"
        return computed if declared or not value.fed else TensorType(computed.dtype)

    def _computed(self, node: Node) -> list[TensorType]:
        op, info = node.op, node.info
        if op == "Const" and (tensor := node.attrs.tensor("value")):
            return [TensorType(tensor.dtype, tensor.shape, tensor)]
        inputs = [*map(self.of, _forward_inputs(node))]
        if op in MERGES:
            merged = either([*inputs, *([self._widened[node]] if node in self._widened else [])])
            if len(inputs) < len(node.inputs):
                merged = TensorType(merged.dtype, merged.shape, content=merged.content)
            return [merged, TensorType(dtypes.INT32, ())]
        if op in EXITS:
            return [self._outside(inputs[0], node)]
        if info.effects is Effects.CALLS:
            self._callers.append(node)
            return self._of_call(node, inputs)
        if not info.known:
            return _unknown(node)
        if not inputs:
            found = info.output_types(inputs, node.attrs)
            return [self._trusted(node, found[0]), *found[1:]] if found else found
        answers, question = self._calls.answers, (op, id(node.attrs), *inputs)
        answer = answers.get(question)
        if answer is None:
            found = info.output_types(inputs, node.attrs)
            if len(answers) >= MAX_ANSWERS:
                answers.clear()
            # It holds the attributes, so that their id stays theirs.
            answer = node.attrs, evaluated(node, inputs, found, exactly=True) if info.pure else found
            answers[question] = answer
        return answer[1]

    def _trusted(self, node: Node, declared: TensorType) -> TensorType:
        """A declared shape, as far as it can be believed."""
        resizable = _may_resize(node)
        if node.op in VARIABLE_OPS or node.op == "TemporaryVariable":
            self._resizable[node] = resizable
        if node.op == "VarHandleOp":
            unsized = evolve(declared, content=declared.content and TensorType(declared.content.dtype))
            return unsized if resizable else self._widened.get(node, declared)
        legacy = node.op == "Variable" or (
            node.op == "Placeholder" and node.graph.module.producer <= LAST_LEGACY_PLACEHOLDER
        )
        return TensorType(declared.dtype) if resizable or (legacy and declared.shape == ()) else declared

    def _outside(self, inside: TensorType, exit_node: Node) -> TensorType:
        """A loop variable's type as seen after its Exit.

        A Symbol inside a loop is one iteration's size. Only those of values that enter mean the same outside.
        """
        loop_variable = exit_node.inputs[0].node.inputs[:1]
        entering = [self.of(v) for value in loop_variable for v in _forward_inputs(value.node) if v.node in self._types]
        is_variable = loop_variable and loop_variable[0].node.op in MERGES
        return _restricted(inside, _unknowns(entering if is_variable else []))

    def _of_call(self, node: Node, inputs: list[TensorType]) -> list[TensorType]:
        attrs = node.attrs
        if node.op in WHILES:
            state = [TensorType(item.dtype, item.shape, content=item.content) for item in inputs]
            while True:
                after = self._of_function(attrs["body"].name, state)
                widened = [either(pair) for pair in zip(state, after, strict=True)]
                if widened == state:
                    return state
                state = widened
        if node.op in BRANCHINGS:
            branches = attrs.get("branches") or [attrs["then_branch"], attrs["else_branch"]]
            results = [self._of_function(branch.name, inputs[1:]) for branch in branches]
            return [either(options) for options in zip(*results, strict=True)]
        found = self._of_function(node.op if node.op in self.graph.module.functions else attrs["f"].name, inputs)
        return found if len(found) == len(node.outputs) else _unknown(node)

    def _of_function(self, name: str, inputs: list[TensorType]) -> list[TensorType]:
        function, calls = self.graph.module.functions[name], self._calls
        body, key = function.body, (name, *inputs)
        if key in calls.results:
            return calls.results[key]
        if body is None or calls.depth >= MAX_CALL_DEPTH or calls.nodes >= MAX_CALLED_NODES:
            return [TensorType(dtypes.from_number(result.type)) for result in function.op_def.output_arg]
        arguments = (argument.outputs[0] for argument in function.arguments)
        inner = Types(body, dict(zip(arguments, inputs, strict=True)))
        inner._calls, inner._epoch = calls, self.graph.journal.epoch
        calls.bodies.setdefault(body, len(body.edited))
        calls.depth, calls.nodes = calls.depth + 1, calls.nodes + len(body)
        try:
            given = _unknowns(inputs)
            calls.results[key] = [_restricted(inner.of(result.inputs[0]), given) for result in function.results]
            return calls.results[key]
        finally:
            calls.depth -= 1
            if not calls.depth:
                calls.results.clear()


def _may_resize(node: Node) -> bool:
    return node.graph.module.may_resize(node) if node.op in VARIABLE_OPS else is_resized_temporary(node)


def either(options: Sequence[TensorType]) -> TensorType:
    """What is known of a value that has one of these types."""
    first, *others = options
    for other in others:
        if other != first:
            content = either([first.content, other.content]) if first.content and other.content else None
            first = TensorType(first.dtype, dims.common(first.shape, other.shape), content=content)
    return first


def _named(found: TensorType, node: Node, port: int) -> TensorType:
    """Give each unknown dimension an identity: the place where it first appears."""
    if found.shape is None or None not in found.shape:
        return found
    shape = tuple(
        [Symbol(((node.serial, port, axis),)) if dim is None else dim for axis, dim in enumerate(found.shape)]
    )
    return TensorType(found.dtype, shape, found.tensor, found.partial, found.content)


def _unknowns(types: Sequence[TensorType]) -> set[Unknown]:
    shown = (dim for item in types for dim in (*(item.shape or ()), *(item.partial or ())))
    return {unknown for dim in shown if isinstance(dim, Symbol) for unknown in dim.unknowns}


def _restricted(found: TensorType, unknowns: set[Unknown]) -> TensorType:
    """Forget the Symbols that are not made of these: they differ from one call or iteration to the next."""

    def kept(sizes: tuple[Dim, ...] | None) -> tuple[Dim, ...] | None:
        return sizes and tuple(
            None if isinstance(d, Symbol) and not unknowns.issuperset(d.unknowns) else d for d in sizes
        )

    content = found.content and _restricted(found.content, unknowns)
    return TensorType(found.dtype, kept(found.shape), found.tensor, kept(found.partial), content)


def evaluated(
    node: Node, inputs: list[TensorType], found: list[TensorType], *, exactly: bool = False
) -> list[TensorType]:
    """Compute small values from small constants. Shapes are computed through any op, even by way of floats.

    With `exactly`, only where TensorFlow is sure to give the same bits: a size or a predicate may depend on the last.
    """
    if node.info.kernel is None or not node.info.foldable:
        return found
    for item in inputs:
        if item.tensor is None and (item.partial is None or dims.static(item.partial) is None):
            return found
    sizes = dims.static(item.size for item in (*inputs, *found))
    if sizes is None or max(sizes) > MAX_ELEMENTS or all(item.tensor for item in found):
        return found
    if any(item.dtype is None or item.dtype.hasobject for item in found):  # few strings may be of any length
        return found
    arrays = [array for item in inputs if (array := item.constant) is not None]
    try:
        if is_unspecified(node, arrays) or is_costly(node, arrays, found):
            return found
        outputs = node.info.compute(arrays, node.attrs)
        if hangs_on_subnormals(node, arrays, outputs):
            return found
        if exactly and (last_bit_may_differ(node, arrays, outputs) or zero_sign_may_differ(node, arrays, outputs)):
            return found
    except Exception as error:  # then it fails at run time too, if it runs
        report_failure(node, "kernel", error)
        return found
    return [*map(TensorType.of_array, outputs)]


def _unknown(node: Node) -> list[TensorType]:
    op_def = node.info.op_def
    return [TensorType(dtype) for dtype in (op_def.output_dtypes(node.attrs) if op_def else [None] * len(node.outputs))]


def _is_back_edge(value: Value) -> bool:
    return value.node.op in NEXT_ITERATIONS


def _forward_inputs(node: Node) -> Sequence[Value]:
    return [value for value in node.inputs if not _is_back_edge(value)] if node.op in MERGES else node.inputs

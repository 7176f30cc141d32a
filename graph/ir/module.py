"""A module is what is loaded, optimized and saved: a graph with its functions, variables, assets and signatures."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from attrs import evolve, field, frozen

from ..errors import GraphError, suggestion
from ..proto import schema, wire
from ..proto.file_range import FileRange
from ..registry.attr_value import Attrs
from ..registry.op import Effects, Op, Registry
from ..tensors.tensor import Tensor
from . import edits
from .function import Function
from .graph import Graph, output
from .journal import Changes, Journal
from .node import Node
from .restraints import ActiveRestraints
from .shape_inference.variable_shapes import VariableKey, resizable, variable_key
from .summaries import Summaries, call_effects

_T = TypeVar("_T")
CHECKPOINT_PREFIX = b"variables/variables"  # what a saver is fed; restoring reads `Module.checkpoint`, not this path


@frozen
class StartupStep:
    targets: tuple[str, ...]
    feeds: Mapping[str, bytes]  # scalar strings, by tensor name


@frozen
class Saver:
    """The nodes that write and read a checkpoint."""

    filename: str  # the tensor that is fed the checkpoint's prefix
    save_tensor: str  # the same as `filename` if the nodes that save have been stripped
    restore_op: str
    saver_def: bytes  # as it is written

    @property
    def names(self) -> tuple[str, str, str]:
        return self.filename, self.save_tensor, self.restore_op


@frozen
class Packaging:
    """What a MetaGraph or a SavedModel holds that has no bearing on running it."""

    info: bytes = b""  # the MetaInfoDef, less its tags
    tags: tuple[str, ...] = ()
    collections: Mapping[str, schema.Message] = field(factory=dict[str, schema.Message])  # CollectionDefs by key
    shortened: tuple[str, ...] = ()  # the keys of the collections that have lost entries
    unknown: tuple[wire.Piece, ...] = ()  # the MetaGraphDef's other fields
    had_object_graph: bool = False
    # The checkpoint's TrackableObject for each object that has values, by its position in the object graph.
    saved_objects: Mapping[int, schema.Message] = field(factory=dict[int, schema.Message])
    objects_moved: bool = False  # whether some were removed or added, so that other files number them wrongly
    lost_functions: tuple[str, ...] = ()  # the paths of the Python functions that were taken out of the object graph
    lost_variables: tuple[str, ...] = ()  # and those of the variables
    constant_bytes: float | None = None  # once frozen, how many bytes of weights a SavedModel may hold as constants
    trainable: frozenset[str] = frozenset()  # the variables that the object graph calls so, by their nodes' names
    had_checkpoint: bool = False  # freezing may since have emptied it
    left_out: tuple[str, ...] = ()  # the files of the model's folder that were not read
    is_meta_graph: bool = False
    is_saved_model: bool = False
    extra_assets: Mapping[str, FileRange] = field(factory=dict[str, FileRange])  # by their paths in the model's folder
    # The SavedModel's other MetaGraphs by their tags, and the whole checkpoint, which they share with this one.
    siblings: tuple[tuple[tuple[str, ...], wire.Payload], ...] = ()
    shared_checkpoint: Mapping[str, Tensor] = field(factory=dict[str, Tensor])


class Module:
    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.journal = Journal()
        self.serials = itertools.count()
        self.later_outputs = 0  # made so far, besides each node's first
        self.graphs_by_op: dict[str, dict[Graph, None]] = {}  # the graphs that have, or once had, each op
        self.graph = Graph(self)
        self.functions: Mapping[str, Function] = {}
        self.gradients: Mapping[str, str] = {}  # a function's name, and that of its gradient
        self.registered_gradients: Mapping[str, str] = {}  # a `_gradient_op_type`, and its gradient's name
        self.library_extra = b""  # the FunctionDefLibrary's other fields
        self.extra: tuple[wire.Piece, ...] = ()  # the GraphDef's other fields, `versions` among them
        self.producer = 0  # the GraphDef version that wrote it
        self.signatures: Mapping[str, schema.Message] = {}  # SignatureDefs by key; never edited in place
        self.checkpoint: Mapping[str, Tensor] = {}  # what the saver restores, by checkpoint key
        self.assets: Mapping[str, FileRange] = {}  # by the path that the graph is fed for each
        self.asset_feeds: Mapping[str, str] = {}  # the path that each asset's tensor is fed, by the tensor's name
        self.saver: Saver | None = None
        self.init_op: str | None = None  # what a loader runs once the variables are restored
        self.object_graph: schema.Message | None = None  # a SavedObjectGraph; never edited in place
        # The functions that the object graph names, each with its tensors that a saved gradient captures.
        self.entry_points: Mapping[str, tuple[str, ...]] = {}
        self.packaging = Packaging()
        # What it was optimized for. These make its signature, if it is to be served and has none.
        self.inputs: tuple[str, ...] = ()
        self.outputs: tuple[str, ...] = ()
        self.targets: tuple[str, ...] = ()
        self.op_bugs: dict[str, tuple[str, Exception]] = {}  # by op: a sentence for the user, and its cause
        self.files: tuple[Path, ...] = ()  # what it was loaded from, and so must not be written over
        self.restraints = ActiveRestraints()  # the pass manager sets them for each run of a pass
        self.keeps_gradients = True  # False while a pass runs that may rewrite for inference only
        self._suffixes: dict[str, int] = {}
        self.summaries = Summaries()
        self.edited_calls: list[Node | Function] = []  # each edit of a node that may call, or of the library
        self._reached: tuple[object, list[Function]] = None, []  # what `called` last found, and in which state
        self._epoch = -1
        self._analyses: dict[object, Any] = {}
        self._graph_changes, self._call_edits = Changes(self.journal.edited), 0
        self._graph_analyses: dict[object, Any] = {}

    @property
    def startup(self) -> tuple[StartupStep, ...]:
        """What a loader runs first: the saver's restore, if there is a checkpoint, then the init op."""
        steps: list[StartupStep] = []
        assets = {name: path.encode() for name, path in self.asset_feeds.items()}
        if self.saver and self.checkpoint:
            steps.append(StartupStep((self.saver.restore_op,), {self.saver.filename: CHECKPOINT_PREFIX, **assets}))
        if self.init_op:
            steps.append(StartupStep((self.init_op,), assets))
        return tuple(steps)

    def op_info(self, op: str) -> Op:
        function = self.functions.get(op)
        return function.info if function else self.registry[op]

    def known_op(self, op: str) -> Op:
        """The op info for a new node, which must be of an op that regraft or a plugin knows, or of a function."""
        info = self.op_info(op)
        if not info.known:
            raise GraphError(f"There is no op {op!r}.{suggestion(op, [*schema.op_defs(), *self.registry.modelled])}")
        return info

    def set(self, name: str, value: object, owner: Function | None = None) -> None:
        """Change an attribute of the module, or of one of its functions, through the journal."""
        self.journal.apply(edits.setting, owner or self, name, value)

    def add_function(self, name: str, *, attrs: Mapping[str, Any] | None = None) -> Function:
        """Add a function with an empty body. A name that is taken gets a suffix."""
        function = Function(self, self._unique_function_name(name), schema.message("OpDef")())
        function.body = Graph(self, function.name)
        with function.body.rewrite():
            self.insert_function(function).update_attrs(attrs or {})
        return function

    def copy_function(self, function: Function, name: str) -> Function:
        """Add a copy of a function. A name that is taken gets a suffix."""
        copy = _without_body(function, self, self._unique_function_name(name))
        if function.body is not None:
            _copy_body(function, copy)
        return self.insert_function(copy)

    def remove_function(self, function: Function) -> None:
        """Remove a function, and its entries among the gradients. Its callers must be gone when the step ends."""
        name = function.name
        if self.functions.get(name) is not function:
            raise GraphError(f"The {function!r} is not in this module.")
        with self.graph.rewrite():
            self.journal.apply(edits.library_entry, self, name, None)
            if name in self.gradients or name in self.gradients.values():
                self.set("gradients", {a: b for a, b in self.gradients.items() if name not in (a, b)})
            if name in self.registered_gradients.values():
                self.set("registered_gradients", {a: b for a, b in self.registered_gradients.items() if b != name})

    def insert_function(self, function: Function) -> Function:
        """Private: the unchecked edit under `add_function`."""
        with self.graph.rewrite():
            self.journal.apply(edits.library_entry, self, function.name, function)
        return function

    def _unique_function_name(self, wanted: str) -> str:
        name = wanted
        while name in self.functions or name in schema.op_defs() or name in self.registry.modelled:
            self._suffixes[wanted] = suffix = self._suffixes.get(wanted, 0) + 1
            name = f"{wanted}_{suffix}"
        return name

    def library(self) -> list[Function]:
        """The functions in the order in which they were made, which undoing a removal does not disturb."""
        return sorted(self.functions.values(), key=lambda function: function.serial)

    def calls_in(self, graph: Graph) -> list[Node]:
        """The nodes of a graph whose op can name functions."""
        return [node for op, nodes in graph.by_op.items() if nodes and self.op_info(op).may_call for node in nodes]

    def callees(self, graph: Graph) -> list[str]:
        """The functions that a graph's nodes mention."""
        if not self.functions:
            return []
        names = dict.fromkeys(name for node in self.calls_in(graph) for name in node.callees())
        return [name for name in names if name in self.functions]

    def called(self, names: Iterable[str] | None = None) -> list[Function]:
        """The functions that these lead to, or else the main graph and the entry points. Callers come first."""
        if names is not None:
            return self._called(names)
        if not self.functions:
            return []
        if self._reached[0] != self._library_state():
            found = self._called([*self.callees(self.graph), *self.entry_points])  # reading a body changes the state
            self._reached = self._library_state(), found
        return list(self._reached[1])

    def _library_state(self) -> object:
        return len(self.edited_calls), len(self.functions), tuple(self.entry_points)

    def _called(self, names: Iterable[str]) -> list[Function]:
        done: dict[str, None] = {}
        seen: set[str] = set()
        stack = [(name, False) for name in names]
        while stack:
            name, finished = stack.pop()
            if finished:
                done[name] = None
            elif name not in seen and name in self.functions:
                seen.add(name)
                stack += [(name, True), *((callee, False) for callee in self.functions[name].callees())]
        return [self.functions[name] for name in reversed(done)]

    def graphs(self) -> list[Graph]:
        """The main graph, and the bodies of the functions that it leads to."""
        return [self.graph, *(function.body for function in self.called() if function.body is not None)]

    def read_called(self) -> None:
        """Private: parse the bodies that the graph leads to. Only then are their ops looked up and indexed."""
        if self.functions:
            self.analysis(Module.called)

    def has(self, *ops: str) -> bool:
        """Whether the main graph or a function has a node with one of these ops."""
        self.read_called()
        for op in ops:
            for graph in self.graphs_by_op.get(op, ()):
                if graph.by_op.get(op) and (graph is self.graph or graph.name in self.functions):
                    return True
        return False

    def effects_of_call(self, node: Node) -> Effects:
        effects = Effects.NONE
        for name in node.callees():
            function = self.functions.get(name)
            effects |= self.summaries.of(function, call_effects) if function else Effects.UNKNOWN
        return effects

    def may_resize(self, variable: Node) -> bool:
        """Whether the variable's shape may be changed by an assignment that inference does not follow."""
        resizable = self.analysis(_resizable)
        return bool(resizable) and variable_key(variable) in resizable

    def analysis(self, compute: Callable[[Module], _T]) -> _T:
        """The cache of analyses: `compute(module)`, until the journal's epoch changes.

        A pass sees one result throughout. An analysis that the pass's own edits could make wrong follows them with a
        `Changes` cursor.
        """
        if self._epoch != (epoch := self.journal.epoch):
            self._epoch, self._analyses = epoch, {}
        if compute not in self._analyses:
            result = compute(self)
            self._analyses[compute] = result
            return result
        return self._analyses[compute]

    def graph_analysis(self, compute: Callable[[Module], _T]) -> _T:
        """Private: as `analysis`, for what depends on nodes and functions alone. It outlasts only edits to metadata."""
        edited: Sequence[object] = self._graph_changes.take()
        if self._call_edits != len(self.edited_calls) or set(edited) - {self}:
            self._call_edits, self._graph_analyses = len(self.edited_calls), {}
        if compute not in self._graph_analyses:
            self._graph_analyses[compute] = compute(self)
        return self._graph_analyses[compute]

    def differentiated(self) -> set[str]:
        """The functions whose gradients are taken at run time. A rewrite may change how those are rounded."""
        names = [name for graph in self.graphs() for node in graph.find("SymbolicGradient") for name in node.callees()]
        return {function.name for function in self.called(names)}

    def copy(self, registry: Registry | None = None) -> Module:
        """An independent module with an empty journal. Attributes and tensors, being immutable, are shared."""
        clone = Module(registry or self.registry)
        own = {"registry", "journal", "serials", "later_outputs", "graph", "functions", "summaries", "_epoch"}
        own |= {"op_bugs", "graphs_by_op", "_analyses", "_graph_changes", "_call_edits", "_graph_analyses"}
        own |= {"edited_calls", "_suffixes", "_reached"}
        vars(clone).update((name, value) for name, value in vars(self).items() if name not in own)
        clone.functions = {f.name: _without_body(f, clone, f.name) for f in self.library()}
        for name, function in self.functions.items():
            _copy_body(function, clone.functions[name])
        _copy_graph(self.graph, clone.graph)
        return clone

    def __repr__(self) -> str:
        return f"<Module of {len(self.graph)} nodes and {len(self.functions)} functions>"


def _resizable(module: Module) -> set[VariableKey]:
    return resizable(module.graphs())


def _without_body(function: Function, module: Module, name: str) -> Function:
    return evolve(function, module=module, name=name, op_def=function.current_op_def())


def _copy_body(function: Function, clone: Function) -> None:
    if function.loaded and function.body is not None:
        clone.body = _copy_graph(function.body, Graph(clone.module, clone.name))


def _copy_graph(graph: Graph, into: Graph) -> Graph:
    clones: dict[Node, Node] = {}
    for node in graph:
        info = into.module.op_info(node.op)
        attrs = node.attrs if node.attrs.defaults == info.defaults else Attrs(node.attrs.stored, info.defaults)
        clones[node] = clone = into.make(node.name, info, attrs, node.device, node.extra)
        last = max(len(node.outputs) - 1, 0)
        if output(clone, last) is None and node.outputs and node.outputs[last].readers:
            raise GraphError(
                f"Output {last} of {node!r} is read, but its op has fewer. Give the Op outputs={last + 1}."
            )
    for node, clone in clones.items():
        clone.inputs = tuple([clones[value.node].outputs[value.index] for value in node.inputs])
        clone.controls = {clones[source]: count for source, count in node.controls.items()} or clone.controls
        edits.presence(clone, None, True)
        for value, copy in zip(node.outputs, clone.outputs, strict=False):
            copy.fed = value.fed
    into.preserved = dict(graph.preserved)
    return into

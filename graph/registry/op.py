"""An op info is one record: effects, shape rule, kernel, cost and facts. Folding, running and sizing all read it."""

from __future__ import annotations

import enum
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from attrs import evolve, field, frozen

from ..errors import GraphError
from ..proto import schema
from ..tensors.dtypes import Array
from ..tensors.tensor_type import TensorType
from . import attr_value
from .attr_value import Attrs
from .op_def import OpDef
from .op_results import check_arrays, checked_types

# Not all of these are marked stateful, yet they read files, talk to peers, run foreign code or write in place.
_SUSPECT_WORDS = (
    *("Queue", "Inplace", "ParallelConcat", "Send", "Recv", "Placeholder", "Collective", "TPU", "Xla", "DTensor"),
    *("File", "Vocab", "Dataset", "Unbatch", "PyFunc", "Mlir", "Debug", "Deadline", "Aggregator", "Sdca"),
)


class Effects(enum.Flag):
    """What an op does besides computing its outputs from its inputs."""

    NONE = 0
    INPUT = enum.auto()  # its value comes from outside the graph
    HANDLE = enum.auto()  # it names state that outlives the run, without touching it: a variable, a table
    READS = enum.auto()  # its result depends on state; if nothing reads the result, it need not run
    WRITES = enum.auto()  # it changes state or the world, or makes a new stateful object each time
    RANDOM = enum.auto()  # it draws from a generator of its own
    RAISES = enum.auto()  # it exists for the error it may raise
    CONTROL = enum.auto()  # it has its own rules for deadness or frames
    CALLS = enum.auto()  # it runs functions, and has their effects
    UNKNOWN = enum.auto()  # anything


class Exactness(enum.IntEnum):
    """How closely a kernel's floats match TensorFlow's, on every device and build. Each level implies those before."""

    APPROXIMATE = 0  # the last bit may differ
    SMALL_INTEGERS = 1  # it sums or multiplies in some order, which does not matter to small whole numbers
    UP_TO_ZERO_SIGN = 2  # it gives one number everywhere, but a zero of either sign
    IEEE = 3  # IEEE 754 defines it for real numbers, the sign of a zero included
    COPIES = 4  # it only copies elements, or writes constants
    REARRANGES = 5  # the elements of its result are some of its first input's


@frozen(eq=False)
class Op:
    """What regraft knows of one type of op.

    `infer`, `kernel` and `flops` take the inputs by position (a list argument as one list), and by keyword whichever
    attributes they name. `infer` and `kernel` return one result, or a flat sequence of them. `flops` takes types.

    A kernel never writes to its inputs. It returns fresh arrays of the declared types, unless `aliases` gives the
    position of an input whose buffer output 0 shares. It may also name two keywords that are not attributes: `state`
    (see ops/common/resources.py), and `out`, which is None or a writable array of output 0's shape and type to put it
    in, and may be one of the inputs.

    The fields from `elementwise` on are facts that passes and analyses ask for. A fact that is a function takes the
    inputs and attributes as the kernel does. `costly` may also name `results`, the types that `infer` gave.
    """

    name: str
    effects: Effects
    infer: Callable[..., TensorType | Sequence[TensorType]] | None = None
    kernel: Callable[..., Any] | None = None
    aliases: int | None = field(default=None, kw_only=True)
    flops: Callable[..., int] | None = field(default=None, kw_only=True)
    outputs: int = field(default=1, kw_only=True)  # for an op that TensorFlow has no OpDef for
    # Each element of the one output comes from the inputs' elements at that place, the inputs being broadcast.
    elementwise: bool = field(default=False, kw_only=True)
    commutative: bool = field(default=False, kw_only=True)  # swapping its two inputs, if not strings, changes no bit
    foldable: bool = field(default=True, kw_only=True)  # False keeps a pure op from being computed ahead of time
    # The sizes of its tensors do not bound its time or memory, so it is not folded.
    costly: bool | Callable[..., bool] = field(default=False, kw_only=True)
    # TensorFlow's devices and builds disagree on the result, so it is not folded.
    unspecified: bool | Callable[..., bool] = field(default=False, kw_only=True)
    exactness: Exactness | Callable[..., Exactness] = field(default=Exactness.APPROXIMATE, kw_only=True)
    # A last bit of any input, or of those at these positions, can change the result by much, as with Floor.
    jumps: bool | tuple[int, ...] = field(default=False, kw_only=True)
    # The result tells -0.0 from 0.0 in any input, or in those at these positions.
    shows_zero_sign: bool | tuple[int, ...] = field(default=False, kw_only=True)
    shape_only: bool = field(default=False, kw_only=True)  # it never reads the elements of its inputs
    # TensorFlow's kernel never hands on an input's buffer, even with nothing to compute. None: if it names `out`.
    allocates: bool | None = field(default=None, kw_only=True)
    # How a part of an output's axis follows from parts of the inputs: an Axes (ops/common/axes.py), or None if the op
    # mixes that axis. It takes types, and may name `out_axis`, `port` and `result`. An element-wise op needs none.
    axes: Callable[..., Any] | None = field(default=None, kw_only=True)
    # The next three describe TensorFlow's CPU kernel. The functions take static types, and may name `results`,
    # and `cores`, which is infinite where the answer must hold on any machine.
    scratch: Callable[..., int] | None = field(default=None, kw_only=True)  # the bytes that it takes while it runs
    view: Callable[..., bool] | None = field(default=None, kw_only=True)  # whether the outputs share the data's buffer
    # By output, the inputs whose buffer it takes over if nothing else holds it. None: any, if the kernel names `out`.
    forwards: Mapping[int, tuple[int, ...]] | None = field(default=None, kw_only=True)
    # The input whose buffer TensorFlow's kernel writes into and returns. The kernel here returns a copy.
    overwrites: int | None = field(default=None, kw_only=True)
    op_def: OpDef | None = field(default=None, repr=False, kw_only=True)  # private: the registry fills it in
    third_party: bool = field(default=False, repr=False, kw_only=True)  # likewise; its functions' results are checked
    pure: bool = field(init=False)
    may_call: bool = field(init=False)  # whether its nodes can name functions
    known: bool = field(init=False)  # whether it has an op info or an OpDef, which tell at least its number of outputs

    def __attrs_post_init__(self) -> None:
        if self.overwrites is not None and not self.effects & (Effects.WRITES | Effects.UNKNOWN):
            raise ValueError(f"the op {self.name!r} overwrites an input, so give it Effects.WRITES")
        object.__setattr__(self, "pure", self.effects is Effects.NONE)
        object.__setattr__(self, "known", self.op_def is not None or self.effects is not Effects.UNKNOWN)
        takes_functions = self.op_def is None or any("func" in kind for kind in self.op_def.kinds.values())
        object.__setattr__(self, "may_call", self.effects is Effects.CALLS or takes_functions)

    @property
    def defaults(self) -> Mapping[str, attr_value.Stored]:
        return self.op_def.defaults if self.op_def else {}

    @property
    def in_place(self) -> bool:
        """Whether the kernel can write its result over an input."""
        return self.kernel is not None and "out" in keywords(self.kernel)

    def attrs(self, values: Mapping[str, Any]) -> Attrs:
        """Attributes for a node of this op, from plain Python values."""
        kinds: Mapping[str, str] = self.op_def.kinds if self.op_def else {}
        stored = {name: attr_value.encode(values[name], kinds.get(name)) for name in sorted(values)}
        return Attrs(stored, self.defaults)

    def bind(self, function: Callable[..., Any], attrs: Attrs, **extra: Any) -> Callable[..., Any]:
        """Bind a node's attributes to one of this op's functions. The result takes the node's inputs, flat."""
        named = keywords(function)
        op_def = self.op_def
        others = _other_parameters(function, len(op_def.inputs) if op_def else 0)
        wanted = [name for name in attrs if not name.startswith("_")] if others is None else (*others, *named)
        options = {name: attrs[name] for name in wanted if name in attrs} if wanted else {}
        if extra:
            options.update((name, value) for name, value in extra.items() if name in named)
        if op_def and op_def.has_input_lists:
            return lambda *inputs, **more: function(*op_def.grouped(inputs, attrs), **options, **more)
        return (lambda *inputs, **more: function(*inputs, **options, **more)) if options else function

    def output_types(self, inputs: Sequence[TensorType], attrs: Attrs) -> list[TensorType]:
        """Apply the shape rule. The OpDef has the last word on element types."""
        declared = self.op_def.output_dtypes(attrs) if self.op_def else [None] * self.outputs
        if self.infer is None:
            return [TensorType(dtype) for dtype in declared]
        result = self.bind(self.infer, attrs)(*inputs)
        types: Sequence[TensorType] = [result] if isinstance(result, TensorType) else result
        if self.third_party:
            types = checked_types(types, len(declared))
        return [
            found if dtype is None or found.dtype is dtype else _retyped(found, dtype)
            for found, dtype in zip(types, declared, strict=True)
        ]

    def compute(self, inputs: Sequence[Array], attrs: Attrs, **extra: Any) -> list[Array]:
        """Run the kernel once."""
        if self.kernel is None:
            raise GraphError(f"the op {self.name!r} has no kernel")
        with np.errstate(all="ignore"):
            arrays = results(self.bind(self.kernel, attrs, **extra)(*inputs))
        if self.third_party:
            check_arrays(arrays, self.output_types([*map(TensorType.of_array, inputs)], attrs))
        return arrays


def results(returned: Any) -> list[Array]:
    """What a kernel returned, as a list of arrays: NumPy hands back bare scalars where it can."""
    items: Any = () if returned is None else returned if type(returned) in (tuple, list) else (returned,)
    return [np.array(item, object) if type(item) is bytes else np.asanyarray(item) for item in items]


@cache
def keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    """The names of a function's keyword-only parameters."""
    return tuple(parameter.name for parameter in _parameters(function) if parameter.kind is parameter.KEYWORD_ONLY)


@cache
def _other_parameters(function: Callable[..., Any], inputs: int) -> tuple[str, ...] | None:
    """The parameters after the inputs that can also be given by keyword. None if the function takes any keyword."""
    parameters = _parameters(function)
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return tuple(item.name for item in parameters[inputs:] if item.kind is item.POSITIONAL_OR_KEYWORD)


@cache
def _parameters(function: Callable[..., Any]) -> tuple[inspect.Parameter, ...]:
    # NumPy's own functions take keywords, such as `dtype` and `out`, that do not mean what an op's do.
    if isinstance(function, np.ufunc):
        return ()
    try:
        return tuple(inspect.signature(function).parameters.values())
    except ValueError:
        return ()


def _retyped(found: TensorType, dtype: Any) -> TensorType:
    return (
        found
        if found.dtype is not None and found.dtype == dtype
        else TensorType(dtype, found.shape, content=found.content)
    )


class Registry:
    """Finds the info of any op. An op is modelled (someone wrote its info), known by its OpDef only, or unknown."""

    def __init__(self, modelled: Mapping[str, Op], op_defs: Mapping[str, schema.Message] | None = None) -> None:
        self.modelled = modelled
        self._op_defs = op_defs or {}
        self._complete: dict[str, Op] = {}
        self._third_party = set[str]()
        self.overwriting = set[str]()  # of the ops looked up so far, those that write into an input

    def extended(self, infos: Iterable[Op] = (), op_defs: Iterable[schema.Message] = ()) -> Registry:
        """A registry with more op infos, which replace those of the same name, and with the OpDefs of custom ops."""
        added = {info.name: info for info in infos}
        modelled = ChainMap(added, cast("dict[str, Op]", self.modelled))
        registry = Registry(modelled, {**self._op_defs, **{op.name: op for op in op_defs}})
        registry._third_party = {*self._third_party, *added}
        return registry

    def __getitem__(self, name: str) -> Op:
        info = self._complete.get(name)
        if info is None:
            info = self._completed(name)
            if info.overwrites is not None:
                self.overwriting.add(name)
            self._complete[name] = info
        return info

    def _completed(self, name: str) -> Op:
        proto = schema.op_defs().get(name) or self._op_defs.get(name)
        info = self.modelled.get(name)
        if info and name in self._third_party:
            info = evolve(info, third_party=True)
        if proto is None:
            return info or Op(name, Effects.UNKNOWN)
        op_def = OpDef.from_proto(proto)
        if info:
            return evolve(info, op_def=op_def)
        trusted = name in schema.op_defs()  # a model's own account of a custom op proves nothing about its effects
        return Op(name, _assumed_effects(name, op_def) if trusted else Effects.UNKNOWN, op_def=op_def)


def _assumed_effects(name: str, op_def: OpDef) -> Effects:
    arguments = op_def.inputs + op_def.outputs
    suspect = (
        op_def.proto.is_stateful
        or not op_def.outputs
        or any(argument.is_reference for argument in arguments)
        or any("func" in kind for kind in op_def.kinds.values())
        or name == "Batch"
        or any(word in name for word in _SUSPECT_WORDS)
    )
    return Effects.UNKNOWN if suspect else Effects.NONE

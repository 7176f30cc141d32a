"""Walks a plan as the interpreter does, with sizes in place of values. Only small values, such as shapes, are known."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from attrs import evolve

from ...graph import Effects, Graph, Node, TensorType, Value
from ...graph.errors import ShapeError
from ...graph.ir.node import SWITCHES, VARIABLE_OPS
from ...graph.ir.shape_inference.infer import Types, evaluated
from ...graph.ir.shape_inference.op_bugs import report_failure
from ...graph.tensors import dims, dtypes
from ...graph.tensors.dtypes import Array
from ..runtime.devices.placement import Device
from ..runtime.interpreter import Interpreter, Work, branch_taken, go_round
from ..runtime.kernels import is_true, merge, switched
from ..runtime.planning.buffer_sharing import PERSISTENT_OPS, aliased_input
from ..runtime.planning.plan import Kind, Loop, Plan, Step
from ..runtime.planning.planner import Planner, branch_names
from ..runtime.planning.prune import Selection
from ..runtime.resource_manager import Store
from . import containers
from .estimate import Lifetime
from .sized import ASSUMED_STRING_BYTES, Buffer, Clock, Sized, guessed, is_settled, type_bytes
from .steady import NotSteadyError, Skipper, counted

ASSUMED_ITERATIONS = 2  # the second holds what the first left, as every later one does
MAX_REPEATED_STEPS = 30_000  # of all loops and recursions together, so that their lengths do not decide the cost
MAX_PUSHING_STEPS = 150_000  # the same where loops fill stacks, as for gradients, and so need more with each iteration
MAX_STEPS = 2_000_000  # calls that fan out can ask for exponential work

UNKNOWN_SIZE = "Where a size depends on data or on an op without a shape rule, it is that of the largest input."
UNKNOWN_TEXT = f"Each string holds {ASSUMED_STRING_BYTES} bytes."
UNKNOWN_BRANCH = "Where data decides which branch runs, all of them are counted."
UNKNOWN_LENGTH = f"A loop whose length depends on data goes round {ASSUMED_ITERATIONS} times."
CUT_SHORT = "A long loop or a deep recursion needs no more later on than it did at first."
UNKNOWN_ELEMENTS = "Where the elements of a TensorArray, stack or list cannot be followed, they are all alike."

# By name with scope, the types of a node's outputs each time that it ran; None for one that is no array.
Observed: TypeAlias = Mapping[str, Sequence[Sequence[TensorType | None]]]
AnyWalk = TypeVar("AnyWalk", bound="Walk")


class Walk(Interpreter):
    def __init__(self, planner: Planner, fed: Mapping[Value, TensorType], observed: Observed | None = None) -> None:
        super().__init__(planner, Store(planner.module))
        self.steps = [""]
        self.timelines: dict[Device, list[Lifetime]] = {device: [] for device in planner.devices.all}
        self.persistent: dict[Hashable, tuple[Device, int]] = {}
        self.flops = Counter[str]()
        self.assumptions: dict[str, dict[str, None]] = {}
        self.outlasting: set[Lifetime] = set()  # what the caller holds when the run ends
        self._fed = fed
        self._observed = {name: iter(runs) for name, runs in (observed or {}).items()}
        self._fed_rows = max((dims.known(found.shape[0]) or 0 for found in fed.values() if found.shape), default=0)
        self._clock = Clock()
        self._declared: dict[Graph, Types] = {planner.module.graph: Types(planner.module.graph, fed)}
        self._iterations_done: list[int] = []  # of each Enter/Exit loop that is under way
        self._calls_under_way = Counter[Node]()
        self._repeated_steps = 0
        self._most_repeated = MAX_REPEATED_STEPS
        self._seen: set[Step] = set()
        self.may_skip = not observed  # what was observed is in step with every iteration
        self._skippers: list[Skipper] = []  # of each loop that is under way
        self._has_skipped = False
        self._container_accesses = 0

    def plan(self, selection: Selection) -> Plan:
        return self._planner.plan(selection, list(self._fed.values()))

    def through(self, plan: Plan) -> None:
        devices = self._planner.devices
        feeds = [
            self._new(devices.place(value.node, devices.default), value, "", found)
            for value, found in self._fed.items()
        ]
        for lifetime in itertools.chain(*self.timelines.values()):
            lifetime.fed = True
        results = self.run(plan, feeds)
        for lifetime in itertools.chain(*self.timelines.values()):
            if lifetime.death < 0:
                lifetime.death = self._clock.step
                self.outlasting.add(lifetime)
        results.clear()

    def assume(self, text: str, node_name: str) -> None:
        is_new = node_name not in self.assumptions.get(text, ())
        if any(skipper.is_blind for skipper in self._skippers) or (self._has_skipped and is_new):
            raise NotSteadyError
        self.assumptions.setdefault(text, {})[node_name] = None

    def _execute(self, plan: Plan, step: Step, inputs: list[Any], scope: str) -> list[Any]:
        node = step.node
        self._clock.step = len(self.steps)
        self.steps.append(scope + node.name)
        self._repeated_steps += step in self._seen
        self._seen.add(step)
        for value in inputs:
            if isinstance(value, Sized) and value.buffer:
                value.buffer.lifetime.last_reader = self.steps[-1]
        if step.kind is Kind.TRANSFER:
            return [self._new(step.device, node.outputs[step.port], scope, inputs[0].type)]
        if step.kind is Kind.MERGE:
            value, position = merge(*inputs)
            certain = sum(isinstance(value, Sized) for value in inputs) == 1
            index = TensorType.of_array(position) if certain else TensorType(dtypes.INT32, ())
            return [value if certain else _uncertain(inputs), self._new(step.device, node.outputs[1], scope, index)]
        if node.op in SWITCHES:
            return self._switch(step, scope, *inputs)
        if node.op == "LoopCond" and self._iterations_done:
            going = self._continues(step, scope, inputs[0], self._iterations_done[-1])
            return [Sized(TensorType.of_array(np.array(going)), inputs[0].buffer)]
        if node.info.effects in (Effects.CONTROL, Effects.CALLS) or node.op in ("PlaceholderWithDefault", "IdentityN"):
            return list(inputs)
        return list(self._kernel(step, inputs, scope))

    def _kernel(self, step: Step, inputs: list[Sized], scope: str) -> list[Sized]:
        node, operands = step.node, [value.type for value in inputs]
        types, outputs = self._output_types(node, operands, scope), list[Sized]()
        if self._observed and (runs := self._observed.get(scope + node.name)) and (seen := next(runs, None)):
            types = [real or found for real, found in zip(seen, types, strict=True)]
        of_container = self._container_outputs(step, inputs, scope)
        for value, found in zip(node.outputs, types, strict=True):
            position = 0 if node.op == "DestroyTemporaryVariable" else aliased_input(node, value.index)
            source = inputs[position] if position is not None and position < len(inputs) else None
            if value.index in of_container:
                outputs.append(of_container[value.index])
            elif dtypes.is_handle(found.dtype) and node.op not in VARIABLE_OPS:
                outputs.append(Sized(found, None, source.container if source else None))
            else:
                found = self._settled(node, found, operands, scope)
                outputs.append(Sized(found, source.buffer) if source else self._own(step, value, found, inputs, scope))
        if outputs and any(item.count for item in inputs):
            outputs[0] = evolve(outputs[0], count=counted(node, inputs))
        if node.info.flops:
            self.flops[node.op] += self._flops(node, operands)
        return outputs

    def _output_types(self, node: Node, inputs: list[TensorType], scope: str) -> Sequence[TensorType]:
        if node.op == "FakeParam":
            return [TensorType(node.attrs["dtype"], (0,))]
        if node.op == "VariableShape" and (held := inputs[0].content) and held.static_shape is not None:
            return [TensorType.of_array(np.array(held.static_shape, node.outputs[0].dtype))]
        try:
            if not inputs:
                if node.graph not in self._declared:
                    self._declared[node.graph] = Types(node.graph)
                return self._declared[node.graph].of_node(node)
            if node.info.known:
                found = node.info.output_types(inputs, node.attrs)
                return evaluated(node, inputs, found) if node.info.pure else found
        except ShapeError as error:
            if not (self.assumptions or self._observed):  # else the fault may be the assumption's
                raise ShapeError(f"The shapes at {node.op} {scope + node.name!r} do not fit: {error}.") from None
        except Exception as error:
            report_failure(node, "shape rule", error)
            self.assume(UNKNOWN_SIZE, scope + node.name)
        return [TensorType(value.dtype if node.info.op_def else None) for value in node.outputs]

    def _flops(self, node: Node, inputs: list[TensorType]) -> int:
        try:
            return node.info.bind(node.info.flops, node.attrs)(*inputs) if node.info.flops else 0
        except Exception:  # of shapes that were guessed, and do not fit
            return 0

    def _settled(self, node: Node, found: TensorType, inputs: Sequence[TensorType], scope: str) -> TensorType:
        if is_settled(found):
            return found
        self.assume(UNKNOWN_SIZE, scope + node.name)
        return guessed(node, found, inputs, self._fed_rows)

    def _own(self, step: Step, value: Value, found: TensorType, inputs: list[Sized], scope: str) -> Sized:
        """An output that is no alias of an input."""
        node = step.node
        if node.op in VARIABLE_OPS:
            content = TensorType(node.attrs["dtype"], node.attrs["shape"]) if found.content else found
            key = node.attrs["container"], node.attrs["shared_name"] or node.name
            size = self._bytes(step.device, self._settled(node, content, [], scope), scope + node.name)
            self.persistent.setdefault(key, (step.device, size))
        elif node.op == "Const":
            self.persistent[node, step.device] = step.device, self._bytes(step.device, found, scope + node.name)
        if node.op in PERSISTENT_OPS or (node.info.effects is Effects.HANDLE):
            return Sized(found)
        return self._allocated(step, value, found, inputs, scope)

    def _allocated(self, step: Step, value: Value, found: TensorType, inputs: list[Sized], scope: str) -> Sized:
        position = step.reused_input([item.shape for item in inputs]) if self._may_reuse(step, value) else None
        old = None if position is None else inputs[position].buffer
        if old is None:
            return self._new(step.device, value, scope, found)
        old.lifetime.death = self._clock.step - 1
        return self._new(old.device, value, scope, found)

    def _may_reuse(self, step: Step, value: Value) -> bool:
        """Whether the value may overwrite an input of the step. It may not where the shapes were found not to fit."""
        blamed = self.assumptions.get(UNKNOWN_SIZE, ())
        return bool(step.overwritable) and value.index == 0 and self.steps[-1] not in blamed

    def _new(self, device: Device, value: Value, scope: str, found: TensorType) -> Sized:
        size = self._bytes(device, found, scope + value.node.name)
        if not size:
            return Sized(found)
        lifetime = Lifetime(scope + value.name, value.node.op, found, size, self._clock.step)
        self.timelines[device].append(lifetime)
        return Sized(found, Buffer(lifetime, device, self._clock))

    def _bytes(self, device: Device, found: TensorType, node_name: str) -> int:
        if found.dtype is not None and found.dtype == dtypes.STRING and found.tensor is None and found.size != 0:
            self.assume(UNKNOWN_TEXT, node_name)
        return device.charge(type_bytes(found))

    def _container_outputs(self, step: Step, inputs: list[Sized], scope: str) -> containers.Outputs:
        node, rule = step.node, containers.rule_for(step.node, inputs)
        if rule is None:
            return {}
        self._container_accesses += 1
        if node.op in containers.PUSHES:
            self._most_repeated = MAX_PUSHING_STEPS
        access = containers.Access(
            node, inputs, lambda port, found: self._new(step.device, node.outputs[port], scope, found)
        )
        try:
            outputs = rule(access)
        except (LookupError, TypeError, ValueError, OverflowError):  # inputs that the kernel would refuse
            outputs, access.guessed = {}, True
        if access.guessed:
            self.assume(UNKNOWN_ELEMENTS, scope + node.name)
        return outputs

    def _switch(self, step: Step, scope: str, data: Sized, predicate: Sized) -> list[Any]:
        known = None if predicate.shape else _scalar(predicate)
        if known is None:
            self.assume(UNKNOWN_BRANCH, scope + step.node.name)
            return [data] * len(step.outputs)
        return switched(data, int(known), len(step.outputs))

    def _continues(self, step: Step, scope: str, condition: Any, iteration: int) -> bool:
        known, count, skipper = _scalar(condition), condition.count, self._skippers[-1]
        if count and count.loop is skipper and count.variable is None and count.value and skipper.is_blind:
            skipper.remaining = count.value
            return True
        if known is None:
            self.assume(UNKNOWN_LENGTH, scope + step.node.name)
            return iteration < ASSUMED_ITERATIONS
        if is_true(known) and iteration >= ASSUMED_ITERATIONS and self._repeated_steps > self._most_repeated:
            self.assume(CUT_SHORT, scope + step.node.name)
            return False
        self._repeated_steps += 1  # a While whose functions have no nodes must end too
        return is_true(known)

    def _iterations(self, plan: Plan, loop: Loop, slots: list[Any], scope: str) -> Work:
        """A loop ends at its LoopCond. One that has none, or ignores it, is cut off here."""
        self._skippers.append(Skipper(self.flops))
        for iteration in itertools.count():
            spent = iteration > ASSUMED_ITERATIONS and self._repeated_steps > self._most_repeated
            self._iterations_done.append(iteration)
            yield from self._block(plan, loop.steps, slots, scope)
            self._iterations_done.pop()
            if not go_round(loop, slots):
                break
            if spent:
                self.assume(CUT_SHORT, scope + loop.name)
                break
            state = [slots[read] for _, read in loop.carried]
            self._went_round(state, iteration + 1)
            for _, read in reversed(loop.carried):
                slots[read] = state.pop()
        self._leave_loop()

    def _while(self, step: Step, state: list[Any], scope: str) -> Work:
        self._skippers.append(Skipper(self.flops))
        state = yield from super()._while(step, state, scope)
        self._leave_loop()
        return state

    def _went_round(self, state: list[Any], iterations: int) -> None:
        if self.may_skip:
            self._has_skipped |= self._skippers[-1].is_blind
            self._skippers[-1].carry(state, iterations, self._container_accesses)

    def _leave_loop(self) -> None:
        if self._skippers.pop().is_blind:
            raise NotSteadyError

    def _branching(self, step: Step, arguments: list[Any], scope: str) -> Work:
        selector = _scalar(arguments.pop(0))
        if selector is not None and (selector.dtype != dtypes.BOOL or step.node.op.endswith("If")):
            return (yield self._function(step, branch_taken(step, scope, selector), arguments, scope))
        self.assume(UNKNOWN_BRANCH, scope + step.node.name)
        results: list[Any] = []
        for name in branch_names(step.node):
            found = yield self._function(step, name, list(arguments), scope)
            results = [_uncertain(pair) for pair in zip(results or found, found, strict=False)]
            found.clear()
        arguments.clear()
        return results

    def _call(self, step: Step, arguments: list[Any], scope: str) -> Work:
        node = step.node
        endless = UNKNOWN_BRANCH in self.assumptions or self._repeated_steps > self._most_repeated
        if (self._calls_under_way[node] and endless) or len(self.steps) > MAX_STEPS:
            self.assume(CUT_SHORT, scope + node.name)
            types = [value.type for value in arguments]
            arguments.clear()
            return [
                self._new(step.device, value, scope, guessed(node, TensorType(value.dtype), types))
                for value in node.outputs
            ]
        self._calls_under_way[node] += 1
        results = yield from super()._call(step, arguments, scope)
        self._calls_under_way[node] -= 1
        return results

    def _result(self, value: Any, name: str) -> Any:
        """Without the data, it is not known that a run would fail here."""
        if self.assumptions and not isinstance(value, Sized):
            return Sized(TensorType(dtypes.FLOAT32, (0,)))
        return super()._result(value, name)


def walk_through(selection: Selection, make: Callable[[], AnyWalk]) -> AnyWalk:
    """A finished walk from `make`. If skipping a loop's iterations proves wrong, a second one takes them all."""
    walk = make()
    try:
        walk.through(walk.plan(selection))
    except NotSteadyError:
        walk = make()
        walk.may_skip = False
        walk.through(walk.plan(selection))
    return walk


def _scalar(value: Sized) -> Array | None:
    """What a predicate is known to be. Of one that is no scalar, only its having elements counts."""
    return np.array(0 not in value.shape) if value.shape else value.type.constant


def _uncertain(options: Sequence[Any]) -> Sized:
    """One of several branches' results: the largest, with its values unknown."""
    largest = max((option for option in options if isinstance(option, Sized)), key=lambda item: type_bytes(item.type))
    return Sized(largest.type.plain(), largest.buffer, largest.container)

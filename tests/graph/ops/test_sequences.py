"""Ops with state or handles, held to TensorFlow on seeded sequences of calls. REGRAFT_SEQUENCES sets how many.

Where a case module's SCENARIOS is a dict, it maps an op's name to a function of a Program and a Draw that uses the op.
"""

import os
import zlib
from typing import NamedTuple

import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.errors import Error
from regraft.graph.ops import builtin_registry
from regraft.graph.ops.common.resources import Variable
from regraft.graph.tensors import dims, dtypes
from regraft.graph.tensors.tensor_type import TensorType
from support.op_cases import Draw, all_sequences

DRAWS = int(os.environ.get("REGRAFT_SEQUENCES", "3"))
SCENARIOS = all_sequences()
TOLERANCES = {"float16": 1e-2, "bfloat16": 6e-2, "float32": 2e-5, "float64": 1e-9}


class Output(NamedTuple):
    step: int
    port: int


class Program:
    """Calls that run in order, as the nodes of one graph, `runs` times over."""

    def __init__(self, folder):
        self.steps, self.runs, self.folder = [], 1, folder
        self.producer = None  # an older GraphDef version, for ops that are retired
        self.unordered = set()  # steps whose rows may come in any order

    def call(self, op, *inputs, **attrs):
        row = builtin_registry()[op]
        inputs = [item if isinstance(item, Output) else dtypes.as_array(item) for item in inputs]
        input_dtypes = [self.dtype(item) for item in inputs]
        attrs = row.attrs(row.op_def.implied_attrs(input_dtypes, attrs) | attrs)
        self.steps.append((row, inputs, attrs))
        outputs = [Output(len(self.steps) - 1, port) for port in range(row.op_def.output_count(attrs))]
        return outputs[0] if len(outputs) == 1 else outputs

    def dtype(self, item):
        if not isinstance(item, Output):
            return item.dtype
        row, _, attrs = self.steps[item.step]
        return row.op_def.output_dtypes(attrs)[item.port]

    def asset(self, contents):
        path = self.folder / "asset.txt"
        path.write_bytes(contents)
        return bytes(path)


class FakeState:
    def __init__(self, objects, node_name, folder):
        self.objects, self.node_name, self.folder = objects, node_name, folder

    def shared(self, container, name, create):
        if (container, name) not in self.objects:
            self.objects[container, name] = create()
        return self.objects[container, name]

    def private(self, create):
        return self.shared(None, self.node_name, create)

    def read_asset(self, path):
        assert path == bytes(self.folder / "asset.txt")
        return (self.folder / "asset.txt").read_bytes()


def is_compared(row, attrs, port):
    """Handles are opaque, flows hold nothing, and a variable that is only named may have no value yet."""
    argument = row.op_def.output_arguments(attrs)[port]
    names_state = argument.is_reference and not row.op_def.inputs
    is_handle = dtypes.is_handle(row.op_def.output_dtypes(attrs)[port]) or argument.name.endswith("handle")
    return not (is_handle or names_state or "flow" in argument.name)


def blurred(draw, array):
    some = tuple(size if draw.flag() else None for size in array.shape)
    return draw.choice([TensorType(array.dtype), TensorType(array.dtype, some), *[TensorType.of_array(array)] * 2])


def run_ours(program, draw):
    """For each run, each step's compared outputs. A step that is refused ends the last run early."""
    objects, runs = {}, []
    for _ in range(program.runs):
        values, types = {}, {}
        runs.append(steps := [])
        for step, (row, inputs, attrs) in enumerate(program.steps):
            given = []
            for item, argument in zip(inputs, row.op_def.input_arguments(attrs), strict=True):
                value = values[item] if isinstance(item, Output) else np.broadcast_to(item, item.shape)  # read-only
                given.append(value.read() if isinstance(value, Variable) and not argument.is_reference else value)
            try:
                outputs = row.compute(given, attrs, state=FakeState(objects, f"n{step}", program.folder))
            except Error:
                return runs
            input_types = [types[item] if isinstance(item, Output) else blurred(draw, item) for item in inputs]
            if row.flops:
                assert row.bind(row.flops, attrs)(*input_types) >= 0
            steps.append([])
            arguments, output_types = row.op_def.output_arguments(attrs), row.output_types(input_types, attrs)
            for port, (output, argument, found) in enumerate(zip(outputs, arguments, output_types, strict=True)):
                output = np.asarray(output).item() if argument.is_reference else output
                values[Output(step, port)], types[Output(step, port)] = output, found
                if is_compared(row, attrs, port):
                    array = output.read() if argument.is_reference else output
                    assert found.dtype == array.dtype and dims.compatible(found.shape, array.shape), row.name
                    assert found.constant is None or np.array_equal(found.constant, array)
                    steps[-1].append(array)
    return runs


def run_tensorflow(program, lengths):
    """The same, running as many steps in each run as `lengths` says. Inputs are fed, so that kernels do the checks."""
    feeds, operations, fetches, previous = {}, [], [], []
    with tf.Graph().as_default() as graph:
        if program.producer:
            tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": program.producer}))
        for step, (row, inputs, attrs) in enumerate(program.steps[: max(lengths)]):
            tensors = []
            for item in inputs:
                if isinstance(item, Output):
                    tensors.append(operations[item.step].outputs[item.port])
                else:
                    tensors.append(tf.compat.v1.placeholder(dtypes.to_number(item.dtype)))
                    feeds[tensors[-1]] = item.copy()
            definition = tf.compat.v1.NodeDef(name=f"n{step}", op=row.name)
            for name, stored in attrs.stored.items():
                definition.attr[name].ParseFromString(stored)
            arguments = row.op_def.input_arguments(attrs)
            wanted = [
                x.dtype if a.is_reference else x.dtype.base_dtype for x, a in zip(tensors, arguments, strict=True)
            ]
            with graph.control_dependencies(previous):
                operation = graph.create_op(row.name, tensors, None, wanted, definition.name, definition.attr)
            outputs = [x for x in operation.outputs if is_compared(row, attrs, x.value_index)]
            copies = [tf.raw_ops.DeepCopy(x=x) if x.dtype != x.dtype.base_dtype else x for x in outputs]
            previous = [operation, *(copy.op for copy in copies)]
            operations.append(operation)
            fetches.append((copies, operation))
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    if not fetches:
        return [[]]
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        return [[outputs for outputs, _ in session.run(fetches[:length], feeds)] for length in lengths]


def assert_same(ours, theirs, tolerance):
    theirs = dtypes.as_array(theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if ours.dtype.name in TOLERANCES:
        allowed = TOLERANCES[ours.dtype.name] if tolerance is None else tolerance
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=allowed, atol=allowed)
    else:
        assert ours.tolist() == theirs.tolist()


def compare(program, draw):
    """The names of the ops that ran."""
    runs = run_ours(program, draw)
    lengths = [len(steps) for steps in runs]
    for got, want in zip(runs, run_tensorflow(program, lengths), strict=True):
        for step, (ours, theirs) in enumerate(zip(got, want, strict=True)):
            if step in program.unordered:
                ours, theirs = ([array[np.argsort(arrays[0])] for array in arrays] for arrays in (ours, theirs))
            for pair in zip(ours, theirs, strict=True):
                assert_same(*pair, draw.tolerance)
    if lengths[-1] < len(program.steps):
        with pytest.raises((tf.errors.OpError, ValueError)):
            run_tensorflow(program, [*lengths[:-1], lengths[-1] + 1])
            print(f"Only regraft refuses step {lengths[-1]}")
    return {row.name for row, _, _ in program.steps[: max(lengths)]}


@pytest.mark.parametrize("name", sorted(SCENARIOS))
def test_sequence_agrees_with_tensorflow(name, tmp_path):
    compared = 0
    for index in range(DRAWS * 10):
        draw, program = Draw([zlib.crc32(name.encode()), index]), Program(tmp_path)
        SCENARIOS[name](program, draw)
        try:
            compared += name in compare(program, draw)
        except (Exception, pytest.fail.Exception) as error:
            calls = (
                f"{row.name}{inputs} { ({key: attrs[key] for key in attrs.stored}) }"
                for row, inputs, attrs in program.steps
            )
            error.add_note(f"draw {index}:\n" + "\n".join(f"{step}: {call}" for step, call in enumerate(calls)))
            raise
        if compared == DRAWS:
            return
    pytest.fail("too few of the sequences reached the op for this to be a test")

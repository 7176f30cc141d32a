"""Every kernel and shape rule, held to TensorFlow on seeded random calls. REGRAFT_OP_DRAWS sets how many."""

import keyword
import os
import zlib

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from regraft.graph.ops import builtin_registry, families
from regraft.graph.tensors import dims, dtypes
from regraft.graph.tensors.tensor_type import TensorType
from support.op_cases import Draw, all_cases, all_scenarios, as_node

DRAWS = int(os.environ.get("REGRAFT_OP_DRAWS", "40"))
CASES = all_cases()
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 2e-5,
    "complex64": 1e-4,
    "float64": 1e-9,
    "complex128": 1e-9,
}


class OneCall:
    """The State of a node that runs once."""

    node_name = "node"

    def private(self, create):
        return create()


def to_tensorflow(value):
    if isinstance(value, list):
        return [to_tensorflow(item) for item in value]
    if isinstance(value, np.dtype):
        return tf.as_dtype(dtypes.name(value))
    if isinstance(value, np.ndarray | np.generic):
        value = np.asarray(value)
        plain = value.view(dtypes.storage(value.dtype)) if dtypes.is_quantized(value.dtype) else value
        tensor = tf.constant(plain, to_tensorflow(plain.dtype), plain.shape)
        return tensor if plain is value else tf.bitcast(tensor, to_tensorflow(value.dtype))
    return value


def from_tensorflow(result):
    arrays = []
    for tensor in tf.nest.flatten(result):
        if tensor is not None:
            dtype = dtypes.from_number(tensor.dtype.as_datatype_enum)
            arrays.append(dtypes.as_array(tensor.numpy(), dtype).reshape(tensor.shape))
    return arrays


def truth(name, arguments):
    """TensorFlow's outputs; None if it refuses the inputs; NotImplemented if it has no kernel for the call."""
    tf.random.set_seed(None)  # drops the cached kernels, and with them the position of a seeded generator
    spelled = {key + "_" * keyword.iskeyword(key): to_tensorflow(value) for key, value in arguments.items()}
    try:
        return from_tensorflow(getattr(tf.raw_ops, name)(**spelled))
    except (tf.errors.NotFoundError, tf.errors.UnimplementedError):
        return NotImplemented
    except UnicodeDecodeError:  # a refusal whose message quotes raw bytes
        return None
    except tf.errors.OpError as error:
        return NotImplemented if "allowed values" in error.message or "No OpKernel" in error.message else None


def assert_same(got, want, tolerance):
    assert [(array.dtype, array.shape) for array in got] == [(array.dtype, array.shape) for array in want]
    for ours, theirs in zip(got, want, strict=True):
        if theirs.dtype.name in TOLERANCES:
            allowed = max(tolerance or 0, TOLERANCES[theirs.dtype.name])
            ours, theirs = (x.astype(np.float32) if x.dtype == ml_dtypes.bfloat16 else x for x in (ours, theirs))
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=allowed, atol=allowed * min(scale, 10))
        elif dtypes.is_quantized(theirs.dtype):
            ours, theirs = (x.view(dtypes.storage(x.dtype)).astype(np.int64) for x in (ours, theirs))
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance or 0)
        else:
            assert ours.tolist() == theirs.tolist()


def assert_buffers(row, inputs, outputs):
    for port, output in enumerate(outputs):
        shared = {index for index, array in enumerate(inputs) if np.shares_memory(output, array)}
        if row.aliases is not None and (port == 0 or row.name == "IdentityN"):
            assert output.size == 0 or row.aliases + port in shared, "the row declares an alias that is not one"
        else:
            assert not shared, "an output shares an input's buffer"
            assert not any(np.shares_memory(output, other) for other in outputs[:port]), "two outputs share a buffer"
            assert output.flags.c_contiguous and output.flags.writeable, "an output is not a plain fresh array"


def assert_in_place(row, inputs, attrs, want, tolerance):
    for index, array in enumerate(inputs):
        if (array.dtype, array.shape) == (want[0].dtype, want[0].shape):
            out = array.copy()
            got = row.compute([*inputs[:index], out, *inputs[index + 1 :]], attrs, out=out)
            assert_same(got, want, tolerance)
            assert out.size == 0 or np.shares_memory(got[0], out), "the kernel takes `out` and does not use it"


def blurred(draw, array, sizes):
    """A type that tells only part of the truth about `array`. `sizes` records what each Symbol stands for."""

    def symbol(size):
        sizes[unknown := (size, draw.integer(0, 1), 0)] = size
        return dims.Symbol((unknown,))

    match draw.integer(0, 6):
        case 0:
            return TensorType(array.dtype)
        case 1 | 2:
            return TensorType(array.dtype, tuple(symbol(size) if draw.flag() else size for size in array.shape))
        case 3 if dtypes.is_integer(array.dtype):
            elements = [
                draw.choice([item, None, symbol(item) if item >= 0 else None]) for item in array.ravel().tolist()
            ]
            return TensorType.of_elements(array.dtype, array.shape, elements)
        case 4:
            return TensorType(array.dtype, array.shape)
        case _:
            return TensorType.of_array(array)


def assert_describes(types, arrays, sizes):
    def agrees(claims, facts):
        assert len(claims) == len(facts)
        for claim, fact in zip(claims, facts, strict=True):
            if isinstance(claim, dims.Symbol):
                assert claim.factor * int(np.prod([sizes[unknown] for unknown in claim.unknowns])) == fact
            else:
                assert claim is None or (type(claim) is int and claim == fact)

    for found, array in zip(types, arrays, strict=True):
        assert found.dtype == array.dtype
        if found.shape is not None:
            agrees(found.shape, array.shape)
        if found.partial is not None:
            agrees(found.partial, array.ravel().tolist())
        if found.tensor is not None:
            assert_same([found.constant], [array], None)


def assert_shape_rule(row, draw, inputs, attrs, want):
    exact = [TensorType.of_array(array) for array in inputs]
    types = row.output_types(exact, attrs)
    assert_describes(types, want, {})
    if not draw.shape_depends_on_data:
        assert [found.shape for found in types] == [array.shape for array in want]
    if row.flops:
        assert row.bind(row.flops, attrs)(*exact) >= 0
    for _ in range(4):
        sizes = {}
        assert_describes(row.output_types([blurred(draw, array, sizes) for array in inputs], attrs), want, sizes)


@pytest.mark.parametrize("name", sorted(CASES))
def test_op_agrees_with_tensorflow(name):
    row, compared = builtin_registry()[name], 0
    for index in range(DRAWS):
        draw = Draw([zlib.crc32(name.encode()), index])
        arguments = CASES[name](draw)
        want = truth(name, arguments)
        if want is NotImplemented:
            continue
        inputs, attrs = as_node(row, arguments)
        try:
            if want is None:
                with pytest.raises(Exception):  # noqa: B017 - the runtime and folding treat all failures alike
                    row.compute(inputs, attrs, state=OneCall())
                continue
            got = row.compute(inputs, attrs, state=OneCall())
            assert_same(got, want, draw.tolerance)
            assert_buffers(row, inputs, got)
            if row.in_place:
                assert_in_place(row, inputs, attrs, want, draw.tolerance)
            assert_shape_rule(row, draw, inputs, attrs, want)
        except (Exception, pytest.fail.Exception) as error:
            error.add_note(f"draw {index}: {name}({arguments})")
            raise
        compared += 1
    assert compared >= DRAWS // 4, "TensorFlow ran too few of the calls for this to be a test"


def test_every_kernel_is_held_to_tensorflow():
    with_kernels = {name for name, row in builtin_registry().modelled.items() if row.kernel}
    assert sorted(with_kernels - CASES.keys() - all_scenarios()) == []


def test_every_row_is_one_of_tensorflows_ops_and_stands_once():
    names = [row.name for rows in families().values() for row in rows]
    assert len(names) == len(set(names))
    assert [name for name in names if builtin_registry()[name].op_def is None] == []

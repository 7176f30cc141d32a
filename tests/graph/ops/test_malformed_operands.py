"""Nonsense in a model makes a built-in shape rule or kernel raise only regraft's own errors, so no bug is reported."""

import os
import zlib

import numpy as np

from regraft import Error, TensorType
from regraft.graph.ops import builtin_registry
from support.op_cases import Draw, all_cases, as_node

DRAWS = int(os.environ.get("REGRAFT_OP_DRAWS", "8"))


def spoiled(draw, x):
    """An array of the same type, with another rank, other sizes or other numbers."""
    match draw.integer(0, 5):
        case 0:
            return x[None]
        case 1 if x.size:
            return x.reshape(-1)[:1].reshape(())
        case 2 if x.ndim:
            return x[:0] if draw.flag() else x[..., 1:]
        case 3 if x.ndim:
            return np.concatenate([x, x], draw.integer(0, x.ndim - 1))
        case 4 if x.dtype.kind == "i":
            return np.asarray(x + draw.choice([-9, -1, 1, 9]), x.dtype)
        case _:
            return x.reshape(-1)


def failures(name, case):
    """As in folding, the kernel runs only on operands that the shape rule has accepted."""
    info = builtin_registry()[name]
    for index in range(DRAWS):
        draw = Draw([zlib.crc32(name.encode()), index])
        inputs, attrs = as_node(info, case(draw))
        if not inputs or not info.op_def.admits(attrs, [x.dtype for x in inputs]):
            continue
        position = draw.integer(0, len(inputs) - 1)
        inputs[position] = spoiled(draw, inputs[position])
        for known in (False, True):
            try:
                info.output_types(
                    [TensorType(x.dtype, x.shape) if not known else TensorType.of_array(x) for x in inputs], attrs
                )
                if known and info.pure and info.costly is not True:
                    if callable(info.unspecified):
                        with np.errstate(all="ignore"):
                            info.bind(info.unspecified, attrs)(*inputs)
                    info.compute(inputs, attrs)
            except Error:
                pass
            except Exception as error:
                yield f"{name}, draw {index}, input {position} of {[x.shape for x in inputs]}: {error!r}"


def test_malformed_operands_raise_only_regrafts_errors():
    assert [text for name, case in all_cases().items() for text in failures(name, case)] == []

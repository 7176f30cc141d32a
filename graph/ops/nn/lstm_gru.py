"""Fused LSTM and GRU cells."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dims
from ...tensors.dtypes import Array
from ...tensors.tensor_type import TensorType
from ..common.checks import known_count, ranked, scalar
from ..common.elementwise import stored, widened

LSTM_OUTPUTS, GRU_OUTPUTS = 7, 4


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _state_type(x: TensorType, *states: TensorType) -> TensorType:
    shape = (ranked(x.shape, 2, "the input")[0], None)
    for state in states:
        shape = dims.merge_shapes(shape, ranked(state.shape, 2, "the state"))
    return TensorType(x.dtype, shape)


def _affine(x: Array, h: Array, weights: Array, bias: Array, gates: int) -> list[Array]:
    width = gates * h.shape[1]
    if weights.shape != (x.shape[1] + h.shape[1], width) or bias.shape != (width,):
        raise KernelError(f"weights {list(weights.shape)} and a bias {list(bias.shape)} do not fit the input and state")
    return np.split(np.concatenate([x, h], 1) @ weights + bias, gates, 1)


def _lstm_step(
    inputs: list[Array], forget_bias: float, clip: float, peepholes: bool, forget_second: bool
) -> list[Array]:
    """The input gate, cell, forget gate, output gate, candidate, squashed cell and output."""
    x, cell, h, weights, *peeps, bias = inputs
    _state_type(*map(TensorType.of_array, (x, cell, h)))
    admit, candidate, forget, emit = _affine(x, h, weights, bias, 4)
    if forget_second:
        candidate, forget = forget, candidate
    if any(peep.shape != cell.shape[1:] for peep in peeps):
        raise KernelError(f"each of the peephole weights must be a vector of {cell.shape[1]}")
    if peepholes:
        admit, forget = admit + cell * peeps[0], forget + cell * peeps[1]
    admit, forget, candidate = _sigmoid(admit), _sigmoid(forget + forget_bias), np.tanh(candidate)
    cell = candidate * admit + cell * forget
    if clip > 0:
        cell = cell.clip(-clip, clip)
    emit, squashed = _sigmoid(emit + cell * peeps[2] if peepholes else emit), np.tanh(cell)
    return [admit, cell, forget, emit, candidate, squashed, squashed * emit]


def lstm_cell_types(x: TensorType, cell: TensorType, h: TensorType, *_: TensorType) -> list[TensorType]:
    return [_state_type(x, cell, h)] * LSTM_OUTPUTS


def lstm_cell(*inputs: Array, forget_bias: float, cell_clip: float, use_peephole: bool) -> list[Array]:
    outputs = _lstm_step([widened(x) for x in inputs], forget_bias, cell_clip, use_peephole, False)
    return [stored(output, inputs[0].dtype) for output in outputs]


def lstm_types(_length: TensorType, x: TensorType, cell: TensorType, h: TensorType, *_: TensorType) -> list[TensorType]:
    steps, *step = ranked(x.shape, 3, "the input")
    state = _state_type(TensorType(x.dtype, tuple(step)), cell, h)
    return [TensorType(x.dtype, (steps, *ranked(state.shape, 2)))] * LSTM_OUTPUTS


def lstm(
    length: Array, x: Array, *rest: Array, cell_clip: float, use_peephole: bool, forget_bias: float | None = None
) -> list[Array]:
    """Version 2 has no `forget_bias`, and orders its gates as cuDNN does. Steps past `length` give zeros."""
    lstm_types(*map(TensorType.of_array, (length, x, *rest)))
    steps = scalar(length, "seq_len_max")
    if not 0 <= steps <= len(x):
        raise KernelError(f"seq_len_max must be in [0, {len(x)}], not {steps}")
    cell, h, *parameters = map(widened, rest)
    outputs = [np.zeros((len(x), *cell.shape), x.dtype) for _ in range(LSTM_OUTPUTS)]
    for time in range(steps):
        inputs = [widened(x[time]), cell, h, *parameters]
        values = _lstm_step(inputs, forget_bias or 0, cell_clip, use_peephole, forget_bias is None)
        cell, h = values[1], values[-1]
        for output, value in zip(outputs, values, strict=True):
            output[time] = value
    return outputs


def gru_cell_types(x: TensorType, h: TensorType, *_: TensorType) -> list[TensorType]:
    return [_state_type(x, h)] * GRU_OUTPUTS


def gru_cell(x: Array, h: Array, gate_weights: Array, weights: Array, gate_bias: Array, bias: Array) -> list[Array]:
    _state_type(TensorType.of_array(x), TensorType.of_array(h))
    reset, update = map(_sigmoid, _affine(x, h, gate_weights, gate_bias, 2))
    candidate = np.tanh(_affine(x, h * reset, weights, bias, 1)[0])
    return [reset, update, candidate, update * (h - candidate) + candidate]


def _product_flops(x: TensorType, *weights: TensorType) -> int:
    return 2 * known_count(x.shape and x.shape[:-1]) * sum(known_count(matrix.shape) for matrix in weights)


def lstm_cell_flops(x: TensorType, _cell: TensorType, _h: TensorType, weights: TensorType, *_: TensorType) -> int:
    return _product_flops(x, weights)


def lstm_flops(_length: TensorType, *inputs: TensorType) -> int:
    return lstm_cell_flops(*inputs)


def gru_cell_flops(x: TensorType, _h: TensorType, gate_weights: TensorType, weights: TensorType, *_: TensorType) -> int:
    return _product_flops(x, gate_weights, weights)


OPS = [
    Op("LSTMBlockCell", Effects.NONE, infer=lstm_cell_types, kernel=lstm_cell, flops=lstm_cell_flops),
    Op("BlockLSTM", Effects.NONE, infer=lstm_types, kernel=lstm, flops=lstm_flops),
    Op("BlockLSTMV2", Effects.NONE, infer=lstm_types, kernel=lstm, flops=lstm_flops),
    Op("GRUBlockCell", Effects.NONE, infer=gru_cell_types, kernel=gru_cell, flops=gru_cell_flops),
]

"""Random networks whose activations outweigh their weights, and which take inputs of many sizes."""

from __future__ import annotations

import math
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from ....graph import Graph, Module, Value, text
from ....graph.ops import builtin_registry
from ....graph.tensors.dtypes import Array
from ...interface.preserve import clear_marks

MAX_ELEMENTS = 400_000  # in one tensor


class Network:
    """It is built for one size of input, so that every shape is known; `finish` then leaves some sizes open."""

    def __init__(self, seed: int) -> None:
        self.random, self._rng = Random(seed), np.random.default_rng(seed)
        one_of, span = self.one_of, self.random.randint
        self.shape: tuple[int, ...] = one_of(
            (span(7, 19), one_of(4, 8)),
            (one_of(1, 2, 5), span(9, 21), one_of(4, 8)),
            (one_of(1, 1, 3), span(10, 24), span(4, 12), one_of(1, 3)),
            (1, 4 * span(3, 5), 8, 2),
        )
        self.open_axes = [axis for axis in range(len(self.shape) - 1) if self.random.random() < 0.5]
        self.module: Module = text.parse(f"x = Placeholder() : f32{list(self.shape)}\nreturn x", builtin_registry())
        self.graph: Graph = self.module.graph
        clear_marks(self.graph)
        self.pool = [self.graph.value("x")]
        self.masks: dict[str, tuple[int, ...]] = {}  # more inputs, each as long as these axes of x
        self.weights: list[str] = []
        self.draws = False

    def one_of(self, *options: Any) -> Any:
        return self.random.choice(options)

    def op(self, name: str, *inputs: Value | Any, **attrs: Any) -> Value:
        values = [x if isinstance(x, Value) else self.graph.constant(x) for x in inputs]
        return self.graph.add(name, values, attrs=attrs).outputs[0]

    def weight(self, *shape: int) -> Value:
        array = self._rng.normal(0, math.prod(shape[:-1]) ** -0.5, shape).astype(np.float32)
        self.weights.append((value := self.graph.constant(array, name="weight")).name)
        return value

    def sizes(self, x: Value) -> list[Value]:
        return list(self.op("Unpack", self.op("Shape", x), num=len(_shape(x))).node.outputs)

    def feeds(self, shape: tuple[int, ...], *, broadcast: bool = False) -> dict[str, Array]:
        """With `broadcast`, a mask has a batch of one if it may."""
        feeds: dict[str, Array] = {"x": self._rng.normal(size=shape).astype(np.float32)}
        for name, axes in self.masks.items():
            sizes = [1 if broadcast and axis == 0 and 0 in self.open_axes else shape[axis] for axis in axes]
            feeds[name] = self._rng.integers(2, size=sizes).astype(np.float32)
        return feeds

    def other_shape(self) -> tuple[int, ...]:
        return tuple(
            self.one_of(0, 1, 2, 3, self.random.randint(4, size + 9), size + 1, size)
            if axis in self.open_axes
            else size
            for axis, size in enumerate(self.shape)
        )

    def finish(self) -> list[str]:
        """Grow the layers, and return the fetches."""
        layers = [*_ANY_RANK, *{2: [], 3: _SEQUENCES * 2, 4: _IMAGES * 2}[len(self.shape)]]
        for _ in range(self.random.randint(2, 7)):
            with self.graph.rewrite() as step:
                known = len(self.weights), dict(self.masks), self.draws
                y = self.random.choice(layers)(self, self.pool[-1])
                if y is not None and y.type.static_shape and 0 < math.prod(_shape(y)) <= MAX_ELEMENTS:
                    self.pool.append(y)
                else:
                    step.undo()
                    self.weights, self.masks, self.draws = self.weights[: known[0]], known[1], known[2]
        ends = [_dense(self, self.pool[-1], self.one_of(1, 2)), *self.random.sample(self.pool, self.one_of(0, 0, 0, 1))]
        for name, axes in {"x": tuple(range(len(self.shape))), **self.masks}.items():
            declared = tuple(None if axis in self.open_axes else self.shape[axis] for axis in axes)
            self.graph.update(self.graph[name], attrs={"shape": declared})
        return [self.graph.add("Identity", [value], name="y").name for value in ends]


def _shape(x: Value) -> tuple[int, ...]:
    return x.type.static_shape or ()


def _dense(net: Network, x: Value, units: int = 0) -> Value:
    width, units = _shape(x)[-1], units or net.one_of(4, 16, 48)
    if len(_shape(x)) > 2 and net.random.random() < 0.5:
        return net.op("BatchMatMulV2", x, net.weight(width, units))
    rows = net.op("MatMul", net.op("Reshape", x, [-1, width]), net.weight(width, units))
    return net.op("Reshape", net.op("BiasAdd", rows, net.weight(units)), net.op("Pack", *net.sizes(x)[:-1], units))


def _activation(net: Network, x: Value) -> Value:
    """All are smooth, so that rounding cannot flip a gradient."""
    y = net.op(net.one_of("Tanh", "Sigmoid", "Softplus", "Softmax", "Sin"), x)
    return net.op("Mul", x, y) if net.random.random() < 0.3 else y


def _feed_forward(net: Network, x: Value) -> Value:
    return net.op("AddV2", x, _dense(net, _activation(net, _dense(net, x, 64)), _shape(x)[-1]))


def _gate(net: Network, x: Value) -> Value:
    a, b = net.op("Split", -1, _dense(net, x, 32), num_split=2).node.outputs
    return net.op("Mul", a, net.op("Sigmoid", b))


def _centre(net: Network, x: Value) -> Value:
    """Along any axis but the last, this mixes what slices would keep apart."""
    mean = net.op("Mean", x, [net.one_of(-1, -1, net.random.randrange(len(_shape(x))))], keep_dims=True)
    return net.op("Sub", x, net.op("StopGradient", mean) if net.random.random() < 0.3 else mean)


def _mix(net: Network, x: Value) -> Value:
    axis = net.random.randrange(len(_shape(x)))
    return (
        net.op("ReverseV2", x, [axis])
        if net.random.random() < 0.5
        else net.op("Sin", net.op("Cumsum", net.op("Mul", x, 0.05), axis))
    )


def _skip(net: Network, x: Value) -> Value | None:
    earlier = [y for y in net.pool[:-1] if _shape(y)[:-1] == _shape(x)[:-1]]
    if not earlier:
        return None
    y = net.random.choice(earlier)
    return net.op("AddV2", x, y) if _shape(x) == _shape(y) else net.op("ConcatV2", x, y, -1)


def _dropout(net: Network, x: Value) -> Value:
    net.draws = True
    return net.op("Mul", x, net.op("RandomUniform", net.op("Shape", x), dtype=np.float32, seed=1, seed2=len(net.graph)))


def _masked(net: Network, x: Value) -> Value | None:
    axes = tuple(range(len(net.shape) - 1))
    if _shape(x)[:-1] != net.shape[:-1]:
        return None
    mask = net.graph.add("Placeholder", name="mask", attrs={"dtype": np.float32, "shape": net.shape[:-1]})
    net.masks[mask.name] = axes
    return net.op("Mul", x, net.op("ExpandDims", mask.outputs[0], -1))


def _ones(net: Network, x: Value) -> Value:
    ones = net.op("Fill", net.op("Shape", x), 0.5) if net.random.random() < 0.5 else net.op("OnesLike", x)
    return net.op("ConcatV2", x, ones, -1)


def _attention(net: Network, x: Value) -> Value:
    (batch, length, _), heads = net.sizes(x), net.one_of(1, 2, 4)
    split = (net.op("Reshape", _dense(net, x, 8), net.op("Pack", batch, length, heads, 8 // heads)) for _ in range(3))
    query, key, value = (net.op("Transpose", net.op("Tanh", part), [0, 2, 1, 3]) for part in split)
    scores = net.op("BatchMatMulV2", query, key, adj_y=True)
    if net.random.random() < 0.5:
        places = net.op("Range", 0, net.sizes(net.pool[0])[1] if _shape(x)[1] == net.shape[1] else length, 1)
        later = net.op("Less", net.op("ExpandDims", places, 1), net.op("ExpandDims", places, 0))
        scores = net.op("AddV2", scores, net.op("Mul", net.op("Cast", later, DstT=np.float32), -9.0))
    context = net.op("Transpose", net.op("BatchMatMulV2", net.op("Softmax", scores), value), [0, 2, 1, 3])
    return net.op("Reshape", context, net.op("Pack", batch, length, 8))


def _crop(net: Network, x: Value) -> Value:
    first, last, step = net.one_of(0, 1, 3), net.one_of(-1, -2), net.one_of(1, 1, 2)
    return net.op("StridedSlice", x, [0, first], [0, last], [1, step], begin_mask=1, end_mask=1)


def _pad(net: Network, x: Value) -> Value:
    amounts = [[0, 0], [net.one_of(0, 1, 5), net.one_of(0, 2, 5)], *[[0, 0]] * (len(_shape(x)) - 2)]
    return net.op("Pad", x, amounts)


def _convolution(net: Network, x: Value) -> Value | None:
    size, stride, padding = net.one_of(1, 2, 3, 3, 5), net.one_of(1, 1, 1, 2, 3), net.one_of("SAME", "SAME", "VALID")
    attrs: dict[str, Any] = {"strides": [1, stride, stride, 1], "padding": padding}
    if min(_shape(x)[1:3]) < 2 * size:
        return None
    match net.random.randrange(6):
        case 0:
            return net.op("AvgPool", x, ksize=[1, size, size, 1], **attrs)
        case 1:
            return net.op("DepthwiseConv2dNative", x, net.weight(size, size, _shape(x)[3], net.one_of(1, 2)), **attrs)
        case 2 if stride == 1:
            attrs["dilations"] = [1, 2, 2, 1]
        case _:
            pass
    return net.op("Conv2D", x, net.weight(size, size, _shape(x)[3], net.one_of(4, 12, 24)), **attrs)


def _block(net: Network, x: Value) -> Value:
    y = x
    for channels in (16, _shape(x)[3]):
        y = net.op(
            "Tanh", net.op("Conv2D", y, net.weight(3, 3, _shape(y)[3], channels), strides=[1] * 4, padding="SAME")
        )
    return net.op("AddV2", x, y)


def _upsample(net: Network, x: Value) -> Value:
    batch, height, width, _ = net.sizes(x)
    doubled = [net.op("Mul", size, 2) for size in (height, width)]
    match net.random.randrange(4):
        case 0:
            return net.op("DepthToSpace", _dense(net, x, 16), block_size=2)
        case 1:
            size, sizes = net.one_of(2, 3, 4), net.op("Pack", batch, *doubled, 4)
            kernel = net.weight(size, size, 4, _shape(x)[3])
            return net.op("Conv2DBackpropInput", sizes, kernel, x, strides=[1, 2, 2, 1], padding="SAME")
        case kind:
            op = "ResizeBilinear" if kind == 2 else "ResizeNearestNeighbor"
            return net.op(op, x, net.op("Pack", *doubled), half_pixel_centers=net.one_of(False, True))


def _hourglass(net: Network, x: Value) -> Value | None:
    """Down and up again, beside a skip connection."""
    if _shape(x)[1] % 2 or _shape(x)[2] % 2:
        return None
    low = net.op("AvgPool", x, ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")
    return net.op("ConcatV2", _upsample(net, _block(net, low)), x, -1)


Layer = Callable[[Network, Value], Value | None]
_ANY_RANK: list[Layer] = [
    *(_dense, _dense, _activation, _activation, _feed_forward, _feed_forward, _gate),
    *(_centre, _mix, _skip, _skip, _dropout, _masked, _ones),
]
_SEQUENCES: list[Layer] = [_attention, _attention, _attention, _crop, _pad]
_IMAGES: list[Layer] = [_convolution, _convolution, _convolution, _block, _block, _upsample, _hourglass, _crop, _pad]

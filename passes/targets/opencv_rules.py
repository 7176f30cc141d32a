"""Rules for what OpenCV's importer refuses, or reads wrongly."""

from __future__ import annotations

import numpy as np

from ... import Builder, Node, Value, rule
from ...tensors import DerivedTensor, dims, dtypes
from ..common.operands import PRODUCT_FLAGS, integers, is_positive_zero, scalar
from . import synonyms
from .formulas import in_l2_norm
from .lowering import image_size, is_float32, number, vector

CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
REDUCTIONS = ("Mean", "Sum", "Max")
# The inputs that OpenCV reads as it imports, and so must be int32 constants.
SHAPE_INPUTS = {
    **dict.fromkeys(("Reshape", "Transpose", "ExpandDims", "Pad", "MirrorPad", *REDUCTIONS), (1,)),
    **dict.fromkeys(("ResizeBilinear", "ResizeNearestNeighbor"), (1,)),
    **dict.fromkeys(("Slice", "SpaceToBatchND", "BatchToSpaceND"), (1, 2)),
    **dict.fromkeys(("Split", "Concat", "Conv2DBackpropInput"), (0,)),
    "StridedSlice": (1, 2, 3),
    "ConcatV2": (-1,),
}


def _negated(new: Builder, x: Value) -> Value:
    if (tensor := x.tensor) is not None:
        return new.constant(DerivedTensor(tensor.dtype, tensor.shape, lambda: -tensor.array()))
    return new.op("Mul", x, number(new, -1, x))


def is_part_of_known_pattern(node: Node) -> bool:
    """Whether OpenCV, which has no layer for this node, takes it with its neighbours as an L2 norm or a leaky ReLU."""
    if node.op == "Maximum" and (_is_leak(*node.inputs) or _is_leak(*reversed(node.inputs))):
        return True
    return in_l2_norm(node.outputs[0])


def _is_leak(product: Value, x: Value) -> bool:
    if product.op != "Mul" or x not in product.inputs or not product.read_once:
        return False
    slope = scalar(product.inputs[product.inputs[0] is x])
    return slope is not None and slope <= 1


@rule("Neg")
def multiply_by_minus_one(node: Node, new: Builder) -> Value | None:
    """-x = x * -1"""
    return _negated(new, node.inputs[0]) if is_float32(node) else None


@rule("Sub")
def subtract_from_constant(node: Node, new: Builder) -> Value | None:
    """c - x = x * -1 + c. OpenCV would compute x - c."""
    c, x = node.inputs
    if is_float32(node) and c.tensor is not None and x.tensor is None:
        return new.op("AddV2", _negated(new, x), c)
    return None


@rule("Div", "RealDiv")
def plain_division(node: Node, new: Builder) -> Value | None:
    """For floats, Div is RealDiv; and c / x = reciprocal(x) * c, up to rounding."""
    a, b = node.inputs
    if not is_float32(node):
        return None
    if a.tensor is not None and b.tensor is None:
        reciprocal = new.op("Reciprocal", b)
        return reciprocal if scalar(a) == 1 else new.op("Mul", reciprocal, a)
    return new.op("RealDiv", a, b) if node.op == "Div" else None


@rule("Rsqrt")
def reciprocal_of_root(node: Node, new: Builder) -> Value | None:
    """rsqrt(x) = reciprocal(sqrt(x))"""
    if not is_float32(node) or is_part_of_known_pattern(node):
        return None
    return new.op("Reciprocal", new.op("Sqrt", node.inputs[0]))


@rule("SquaredDifference", "Pow")
def plain_square(node: Node, new: Builder) -> Value | None:
    """squared_difference(a, b) = square(a - b), and pow(a, 2) = square(a)"""
    a, b = node.inputs
    if not is_float32(node):
        return None
    if node.op == "Pow":
        return new.op("Square", a) if scalar(b) == 2 else None
    return new.op("Square", new.op("Sub", a, b))


@rule("Maximum", "Minimum")
def clip_on_one_side(node: Node, new: Builder) -> Value | None:
    """maximum(x, c) = clip(x, c, inf), and minimum(x, c) = clip(x, -inf, c)"""
    x, bound = node.inputs if node.inputs[0].tensor is None else reversed(node.inputs)
    limit = scalar(bound)
    if not is_float32(node) or limit is None or np.isnan(limit) or is_part_of_known_pattern(node):
        return None
    if node.op == "Maximum":
        return new.op("ClipByValue", x, bound, number(new, np.inf, x))
    return new.op("ClipByValue", x, number(new, -np.inf, x), bound)


@rule("Add", "AddV2", "BiasAdd")
def addition_that_is_no_bias(node: Node, new: Builder) -> Value | None:
    """a + b = add_n(a, b) = a - (-b)

    OpenCV takes any addition after a layer for that layer's bias. It then fails if no operand is a constant, and gives
    the sum to the layer's other readers too.
    """
    a, b = node.inputs if node.inputs[0].tensor is None else reversed(node.inputs)
    if not is_float32(node) or node.attrs.get("data_format") == "NCHW":
        return None
    if b.tensor is not None:
        return new.op("Sub", a, _negated(new, b)) if _absorbs(a, node) and not a.read_once else None
    if not (_absorbs(a, node) or _absorbs(b, node)):
        return None
    return new.op("AddN", a, b) if dims.same_shape(a.type.shape, b.type.shape) else new.op("Sub", a, _negated(new, b))


def _absorbs(layer: Value, addition: Node) -> bool:
    if layer.op == "Mul":
        return addition.op != "BiasAdd" and any(x.tensor is not None and x.tensor.size > 1 for x in layer.inputs)
    return layer.op == "MatMul" or (addition.op == "BiasAdd" and layer.op in (*CONVOLUTIONS, "Conv2DBackpropInput"))


@rule("MatMul", "BatchMatMul", "BatchMatMulV2")
def plain_matrix_product(node: Node, new: Builder) -> Value | None:
    """A product of two matrices is a MatMul, with its weights stored transposed. OpenCV may ignore the flag."""
    x, weights = node.inputs
    x_transposed, transposed = (node.attrs[flag] for flag in PRODUCT_FLAGS[node.op])
    tensor = weights.tensor
    if tensor is None or not is_float32(node) or x_transposed or len(tensor.shape) != 2:
        return None
    if (node.op == "MatMul" and not transposed) or (node.op != "MatMul" and x.type.rank != 2):
        return None
    if transposed:
        weights = new.constant(DerivedTensor(tensor.dtype, tensor.shape[::-1], lambda: tensor.array().T))
    return new.op("MatMul", x, weights)


@rule(*CONVOLUTIONS)
def dilate_through_batch(node: Node, new: Builder) -> Value | None:
    """A dilated convolution is a plain one between SpaceToBatchND and BatchToSpaceND. OpenCV ignores `dilations`."""
    (x, kernel), attrs = node.inputs, node.attrs
    rates = attrs["dilations"][1:3]
    if rates == [1, 1] or attrs["strides"] != [1, 1, 1, 1] or attrs["data_format"] != "NHWC":
        return None
    before, after, window = image_size(x), image_size(node.outputs[0]), kernel.type.static_shape
    if before is None or after is None or window is None:
        return None
    paddings: list[list[int]] = []
    crops: list[list[int]] = []
    for axis, rate in enumerate(rates):
        total = after[axis] + (window[axis] - 1) * rate - before[axis]
        first = attrs["explicit_paddings"][2 * axis + 2] if attrs["padding"] == "EXPLICIT" else total // 2
        if 2 * first != total:  # OpenCV pads both sides alike
            return None
        rounding = -(before[axis] + total) % rate
        paddings.append([first, first + rounding])
        crops.append([0, rounding])
    blocks = vector(new, rates)
    spread = new.op("SpaceToBatchND", x, blocks, new.constant(paddings))
    convolved = new.op(node.op, spread, kernel, strides=[1, 1, 1, 1], padding="VALID")
    return new.op("BatchToSpaceND", convolved, blocks, new.constant(crops))


@rule("PadV2")
def pad_with_zeros(node: Node, new: Builder) -> Value | None:
    x, paddings, filler = node.inputs
    return new.op("Pad", x, paddings) if is_positive_zero(filler) else None


@rule("SplitV")
def split_by_slices(node: Node, new: Builder) -> list[Value | None] | None:
    x, _, axis = node.inputs
    axes, dimensions = integers(axis), x.type.rank
    if axes is None or dimensions is None:
        return None
    parts: list[Value | None] = []
    begin, size = [0] * dimensions, [-1] * dimensions
    for part in node.outputs:
        length = part.shape[axes[0]] if part.shape else None
        if length is None:
            return None
        size[axes[0]] = length
        parts.append(new.op("Slice", x, vector(new, begin), vector(new, size)))
        begin[axes[0]] += length
    return parts


@rule("StridedSlice")
def plain_slice(node: Node, new: Builder) -> Value | None:
    """A slice with steps of 1 that keeps the rank is a Slice. OpenCV reads only one of the five masks."""
    x, attrs = node.inputs[0], node.attrs
    begins, ends, steps = map(integers, node.inputs[1:])
    shape = x.shape
    if begins is None or ends is None or steps is None or shape is None or set(steps) != {1}:
        return None
    if attrs["new_axis_mask"] or attrs["shrink_axis_mask"]:
        return None
    slices: list[slice] = []
    for index, (begin, end) in enumerate(zip(begins, ends, strict=True)):
        if attrs["ellipsis_mask"] >> index & 1:
            slices += [slice(None)] * (len(shape) - len(begins) + 1)
        else:
            from_start, to_end = attrs["begin_mask"] >> index & 1, attrs["end_mask"] >> index & 1
            slices.append(slice(None if from_start or not begin else begin, None if to_end else end))
    starts, sizes = [0] * len(shape), [-1] * len(shape)
    for axis, (part, length) in enumerate(zip(slices, shape, strict=False)):
        if part != slice(None):
            if length is None or not (taken := range(length)[part]):
                return None
            starts[axis], sizes[axis] = taken.start, len(taken)
    return new.op("Slice", x, vector(new, starts), vector(new, sizes))


@rule("Squeeze")
def name_squeezed_axes(node: Node, new: Builder) -> Value | None:
    [x], axes = node.inputs, node.attrs["squeeze_dims"]
    shape = x.shape
    if not shape or (not axes and None in shape):
        return None
    named = sorted({axis % len(shape) for axis in axes} or [axis for axis, size in enumerate(shape) if size == 1])
    if not named:
        return x
    return None if named == axes else new.op("Squeeze", x, squeeze_dims=named)


@rule(*REDUCTIONS)
def name_spatial_axes(node: Node, new: Builder) -> Value | None:
    """OpenCV knows a global pool only by the axes [1, 2]."""
    x, axes = node.inputs[0], integers(node.inputs[1])
    if axes is None or axes == [1, 2] or x.type.rank != 4 or sorted(axis % 4 for axis in axes) != [1, 2]:
        return None
    return new.like(node, x, vector(new, [1, 2]))


@rule(*SHAPE_INPUTS)
def int32_operands(node: Node, new: Builder) -> Value | None:
    """OpenCV reads no int64."""
    inputs = list(node.inputs)
    for position in SHAPE_INPUTS[node.op]:
        constant = inputs[position].constant if inputs[position].dtype == dtypes.INT64 else None
        if constant is not None and (constant == constant.astype(np.int32)).all():
            inputs[position] = new.constant(constant.astype(np.int32))
        elif node.op in ("Slice", "StridedSlice"):  # their operands share one type
            return None
    return None if tuple(inputs) == node.inputs else new.like(node, *inputs)


RULES = [
    multiply_by_minus_one,
    subtract_from_constant,
    plain_division,
    reciprocal_of_root,
    plain_square,
    clip_on_one_side,
    addition_that_is_no_bias,
    plain_matrix_product,
    dilate_through_batch,
    synonyms.newer_batch_norm,
    synonyms.reciprocal,
    synonyms.round_to_even,
    synonyms.window_as_attribute,
    pad_with_zeros,
    split_by_slices,
    plain_slice,
    name_squeezed_axes,
    name_spatial_axes,
    int32_operands,
]

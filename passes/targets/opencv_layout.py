"""Rules that keep OpenCV right about where the channels are.

It holds NHWC images as NCHW, and guesses each tensor's layout from the ops around it. A Reshape leaves it guessing.
"""

from __future__ import annotations

from ... import Builder, Node, Value, rule
from ...analysis import reachable
from .lowering import image_size, is_float32, vector

_POINTWISE = ("Add", "AddV2", "Sub", "Mul", "Relu", "Relu6", "LeakyRelu", "Elu", "Sigmoid", "Tanh", "Pad", "Identity")


def _as_images(new: Builder, planes: Value, size: tuple[int, int, int]) -> Value:
    """NHWC images from values in NCHW order. OpenCV holds images that way, and learns it from the Transpose."""
    height, width, channels = size
    if channels == 1:  # OpenCV would take the shape [-1, 1, height, width] for NHWC
        plane = new.op("Reshape", planes, vector(new, [-1, height, width]))
        return _marked_as_images(new, new.op("ExpandDims", plane, new.constant(3)))
    reshaped = new.op("Reshape", planes, vector(new, [-1, channels, height, width]))
    return new.op("Transpose", reshaped, vector(new, [0, 2, 3, 1]))


def _images_from_pixels(new: Builder, x: Value, size: tuple[int, int, int]) -> Value:
    """NHWC images from values that are in that order already."""
    height, width, channels = size
    pixels = new.op("Reshape", x, vector(new, [-1, height * width, channels]))
    return _as_images(new, new.op("Transpose", pixels, vector(new, [0, 2, 1])), size)


def _marked_as_images(new: Builder, x: Value) -> Value:
    """A pool of one pixel changes nothing, and its `data_format` tells OpenCV where the channels are."""
    return new.op("AvgPool", x, ksize=[1, 1, 1, 1], strides=[1, 1, 1, 1], padding="VALID")


@rule("DepthToSpace", "SpaceToDepth")
def shuffle_pixels(node: Node, new: Builder) -> Value | None:
    """Blocks of pixels trade places with channels by a Transpose of rank 6."""
    [x], block = node.inputs, node.attrs["block_size"]
    before, after = image_size(x), image_size(node.outputs[0])
    if before is None or after is None or not is_float32(node) or node.attrs["data_format"] != "NHWC":
        return None
    if node.op == "DepthToSpace":
        split, order = [-1, before[0], before[1], block, block, after[2]], [0, 5, 1, 3, 2, 4]
    else:
        split, order = [-1, after[0], block, after[1], block, before[2]], [0, 2, 4, 5, 1, 3]
    if x.op == "Placeholder":
        x = _marked_as_images(new, x)
    moved = new.op("Transpose", new.op("Reshape", x, vector(new, split)), vector(new, order))
    return _as_images(new, moved, after)


@rule("Softmax")
def softmax_of_rows(node: Node, new: Builder) -> Value | None:
    """A softmax of images is that of their pixels, as rows. OpenCV would take it along the width."""
    [x] = node.inputs
    size = image_size(x)
    if size is None or not is_float32(node):
        return None
    return _images_from_pixels(new, new.op("Softmax", new.op("Reshape", x, vector(new, [-1, size[2]]))), size)


@rule("Reshape")
def images_from_rows(node: Node, new: Builder) -> Value | None:
    """A Reshape into images moves the channels first, as OpenCV holds them. It would not do so itself."""
    x, size = node.inputs[0], image_size(node.outputs[0])
    if size is None or size[:2] == (1, 1) or x.type.rank not in (2, 3) or not is_float32(node):
        return None
    return _images_from_pixels(new, x, size) if _is_read_as_images(node) else None


def _is_read_as_images(node: Node) -> bool:
    def onward(step: Node) -> list[Node]:
        return step.consumers() if step is node or step.op in _POINTWISE else []

    return any(step.attrs.get("data_format") == "NHWC" or "Resize" in step.op for step in reachable([node], onward))


@rule("ExpandDims")
def one_pixel_by_reshape(node: Node, new: Builder) -> Value | None:
    """Rows become images of one pixel in one Reshape. After ExpandDims, OpenCV takes them for NCHW."""
    match node.inputs[0], image_size(node.outputs[0]):
        case Value("ExpandDims", [rows, _]), (1, 1, int(channels)) if is_float32(node):
            return _marked_as_images(new, new.op("Reshape", rows, vector(new, [-1, 1, 1, channels])))
        case _:
            return None


RULES = [shuffle_pixels, softmax_of_rows, images_from_rows, one_pixel_by_reshape]

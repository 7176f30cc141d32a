"""Encoded images for an input that a model decodes."""

from __future__ import annotations

import numpy as np

from ...graph.ops.image import codecs
from ...graph.tensors import dims
from .uses import CallSite, Reading, readings

DECODERS = {
    **dict.fromkeys(("DecodeJpeg", "DecodeAndCropJpeg", "ExtractJpegShape", "DecodeImage"), "JPEG"),
    **{"DecodePng": "PNG", "DecodeGif": "GIF", "DecodeBmp": "BMP"},
}
_SIZE = (256, 256)  # room for the usual crops
_MAX_SIDE = 4096
_PATCH = 16  # noise of single pixels would turn gray in a resize, and all images would look alike


def encoded_image(decoder: Reading, rng: np.random.Generator) -> bytes:
    """Patches of random colours, in the decoder's format and of the shape that the model expects, if it shows one."""
    height, width, channels = _shape(decoder)
    file_format = DECODERS[decoder.node.op]
    if channels in (2, 4):
        file_format = "BMP" if file_format == "BMP" else "PNG"
    patches = rng.integers(0, 256, (-(-height // _PATCH), -(-width // _PATCH), channels), np.uint8)
    return codecs.write(patches.repeat(_PATCH, 0).repeat(_PATCH, 1)[:height, :width], file_format)


def _shape(decoder: Reading) -> tuple[int, int, int]:
    node = decoder.node
    stated = [_stated_shape(reading) for reading in readings(CallSite(node.outputs[0], decoder.calls))]
    height, width, channels = next((shape for shape in stated if shape), (*_SIZE, 3))
    if node.op == "DecodeAndCropJpeg":
        window = dims.static(decoder.operand(1).value.type.elements) or ()
        height, width = (window[0] + window[2], window[1] + window[3]) if len(window) == 4 else _SIZE
    ratio: int = node.attrs.get("ratio", 1)
    height, width = (min(max(side * ratio, 1), _MAX_SIDE) for side in (height, width))
    return height, width, 4 if node.attrs.get("channels") == 4 else channels


def _stated_shape(reading: Reading) -> tuple[int, int, int] | None:
    """The last three dimensions that a reader gives the pixels, if they are those of an image."""
    if reading.position or reading.node.op not in ("EnsureShape", "Reshape"):
        return None
    match reading.node.outputs[0].shape:
        case [*_, int(height), int(width), int(channels)] if 1 <= channels <= 4:
            return height, width, channels
        case _:
            return None

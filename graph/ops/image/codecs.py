"""JPEG, PNG, GIF and BMP files to and from pixels. The libraries come with the extra `regraft[images]`.

A file is untrusted: the size that its header states is checked before anything is decoded.
"""

import importlib
import io
import math
import struct
from collections.abc import Generator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...errors import KernelError
from ...tensors.dtypes import Array

MAX_DECODED_BYTES = 1 << 29  # TensorFlow's own limit for a JPEG
_MAGIC = {b"\xff\xd8\xff": "JPEG", b"\x89PNG\r\n\x1a\n": "PNG", b"GIF8": "GIF", b"BM": "BMP"}
_PNG_PALETTE = 3
_PNG_CHANNELS = {0: 1, 2: 3, _PNG_PALETTE: 3, 4: 2, 6: 4}  # by colour type
_GRAY_WEIGHTS = (9797, 19234, 3737)  # libpng's for 0.299, 0.587 and 0.114, over 2**15


def format_of(data: bytes) -> str:
    for magic, name in _MAGIC.items():
        if data.startswith(magic):
            return name
    raise KernelError(f"the image is not a JPEG, PNG, GIF or BMP file: it starts with {data[:12]!r}")


def jpeg_shape(data: bytes) -> tuple[int, int, int]:
    """As the file stores it, so CMYK has four channels."""
    simplejpeg = _library("simplejpeg")
    with _reading("JPEG"):
        height, width, colours, _ = simplejpeg.decode_jpeg_header(data, strict=_is_cut_short(data))
    return height, width, {"Gray": 1, "CMYK": 4, "YCCK": 4}.get(colours, 3)


def read_jpeg(data: bytes, channels: int, ratio: int = 1, *, fancy: bool = True, accurate: bool = False) -> Array:
    height, width, stored = jpeg_shape(data)
    if channels not in (0, 1, 3) or (stored, channels) == (4, 1):
        raise KernelError(f"this JPEG cannot be decoded to {channels} channels")
    channels = channels or min(stored, 3)
    _require_small(height, width, stored)  # a progressive file is held at its full size, whatever the ratio
    wanted = -(-height // ratio), -(-width // ratio)
    scaling = {"min_height": wanted[0], "min_width": wanted[1], "min_factor": ratio} if ratio > 1 else {}
    with _reading("JPEG"):
        pixels: Array = _library("simplejpeg").decode_jpeg(
            data,
            "GRAY" if channels == 1 else "RGB",
            fastdct=not accurate,
            fastupsample=not fancy,
            strict=_is_cut_short(data),
            **scaling,
        )
    if pixels.shape[:2] != wanted:
        raise KernelError(f"regraft cannot scale a JPEG of only {height}x{width} pixels by 1/{ratio}")
    return pixels


def read_png(data: bytes, channels: int, *, wide: bool) -> Array:
    """With `wide`, as uint16."""
    plugin = _library("PIL.PngImagePlugin")
    with _reading("PNG"):
        image = plugin.PngImageFile(io.BytesIO(data))
        _require_small(*image.size, 4, 1 + wide)
        depth, colour_type = data[24:26]
        keyed = "transparency" in image.info
        channels = channels or _PNG_CHANNELS[colour_type] + (keyed and colour_type == _PNG_PALETTE)
        if depth == 16 and colour_type == 0:
            gray = np.asarray(image).astype(np.uint16)
            alpha = np.where(gray == image.info.get("transparency", -1), 0, 0xFFFF).astype(np.uint16)
            rgba = np.stack([gray, gray, gray, alpha], axis=-1)
            return _channels_of(rgba if wide else (rgba >> 8).astype(np.uint8), channels)
        if depth == 16 and wide:
            raise KernelError("regraft reads all 16 bits of a PNG only if it is plain gray")
        pixels = _channels_of(np.asarray(image.convert("RGBA")), channels)
    if channels == 4 and depth < 8 and not keyed:
        pixels[..., 3] = 2**depth - 1  # TensorFlow's opaque is the file's highest value, and it is not scaled up
    return pixels.astype(np.uint16) * 257 if wide else pixels


def read_gif(data: bytes, *, first_only: bool) -> Array:
    """The frames, in RGB."""
    plugin, frames = _library("PIL.GifImagePlugin"), list[Array]()
    with _reading("GIF"):
        _require_small(*struct.unpack_from("<HH", data, 6), 4)
        image = plugin.GifImageFile(io.BytesIO(data))
        count = 1 if first_only else image.n_frames
        for index in range(count):
            image.seek(index)
            _require_small(count, *image.size, 4)  # a frame may widen the canvas
            rgba = np.asarray(image.convert("RGBA"))
            frames.append(rgba[..., :3] * (rgba[..., 3:] > 0))  # what no frame has painted is black
            image.dispose = None  # TensorFlow paints each frame over the last, whatever the file asks
        return np.stack(frames)


def read_bmp(data: bytes, channels: int) -> Array:
    """As in TensorFlow, the rows are taken as they are stored: there is no palette and no compression."""
    if channels not in (0, 3, 4):
        raise KernelError(f"a BMP cannot be decoded to {channels} channels")
    with _reading("BMP"):
        start, width, height, bits = struct.unpack_from("<10xi4xii2xH", data)
        stored, row = bits // 8, (bits * width + 31) // 32 * 4
        if stored not in (1, 3, 4) or width <= 0 or not height:
            raise ValueError(f"it has {width}x{height} pixels of {bits} bits")
        _require_small(abs(height), width, 4)
        rows = np.frombuffer(data, np.uint8, abs(height) * row, start).reshape(-1, row)
    pixels = rows[:: -1 if height > 0 else 1, : width * stored].reshape(-1, width, stored)
    rgba = np.full((*pixels.shape[:2], 4), 255, np.uint8)
    rgba[..., : max(stored, 3)] = pixels[..., [2, 1, 0, 3][:stored]] if stored > 1 else pixels
    return _channels_of(rgba, channels or stored)


def write(pixels: Array, file_format: str, **options: object) -> bytes:
    """A file of pixels[height, width, channel]. The options are Pillow's."""
    if not pixels.size:
        raise KernelError("an image without pixels cannot be encoded")
    if pixels.itemsize > 1 and pixels.shape[2] > 1:
        raise KernelError("regraft writes a PNG of 16 bits only if it is plain gray")
    image = _library("PIL.Image").fromarray(np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels))
    with io.BytesIO() as file:
        image.save(file, file_format, **options)
        return file.getvalue()


def _is_cut_short(jpeg: bytes) -> bool:
    """Whether no end marker follows the last scan. TensorFlow forgives the other faults that libjpeg can get past."""
    return jpeg.rfind(b"\xff\xd9") <= jpeg.rfind(b"\xff\xda")


def _channels_of(rgba: Array, channels: int) -> Array:
    if channels > 2:
        return rgba[..., :channels].copy()
    gray = (rgba[..., :3] @ np.array(_GRAY_WEIGHTS, np.uint32) >> 15).astype(rgba.dtype)
    return np.stack([gray, rgba[..., 3]][:channels], axis=-1)


def _require_small(*factors: int) -> None:
    size = math.prod(factors)
    if size >= MAX_DECODED_BYTES:
        raise KernelError(f"decoding the image would take {size:,} bytes, and the limit is {MAX_DECODED_BYTES:,}")


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise KernelError("images need the extra regraft[images]; run: pip install pillow simplejpeg") from None


@contextmanager
def _reading(file_format: str) -> Generator[None]:
    try:
        yield
    except (KernelError, MemoryError):
        raise
    except Exception as error:  # the libraries have errors of many kinds for a damaged file
        raise KernelError(f"the {file_format} image is damaged: {error}") from None

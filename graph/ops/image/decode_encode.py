"""The ops that decode and encode images. None is folded: the result depends on the build of the codec."""

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.checks import listed_sizes, require_min_rank, require_rank
from ..common.resources import scalar, scalar_type, vector
from ..strings.split_join import raw, strings
from . import codecs

_UINT8 = np.dtype(np.uint8)
_DENSITY_UNIT_AT, _PER_CENTIMETRE = 13, b"\2"  # in a JFIF header


def _frames(
    contents: Array,
    channels: int,
    dtype: DType = _UINT8,
    *,
    first_only: bool = False,
    ratio: int = 1,
    fancy: bool = True,
    dct_method: str = "",
) -> Array:
    """Pixels[frame, height, width, channel]. As in TensorFlow, the file decides the codec, and not the op."""
    data: bytes = scalar(contents, "the contents")
    if channels not in (0, 1, 3, 4):
        raise KernelError(f"channels must be 0, 1, 3 or 4, not {channels}")
    if ratio not in (1, 2, 4, 8) or dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
        raise KernelError(f"there is no ratio {ratio} with the DCT method {dct_method!r}")
    match codecs.format_of(data):
        case "JPEG":
            frames = codecs.read_jpeg(data, channels, ratio, fancy=fancy, accurate="ACCURATE" in dct_method)[None]
        case "PNG":
            frames = codecs.read_png(data, channels, wide=dtype != _UINT8)[None]
        case "BMP":
            frames = codecs.read_bmp(data, channels)[None]
        case _ if channels in (0, 3):
            frames = codecs.read_gif(data, first_only=first_only)
        case _:
            raise KernelError(f"a GIF cannot be decoded to {channels} channels")
    if dtype == dtypes.FLOAT32:
        return frames.astype(dtype) * np.float32(1 / np.iinfo(frames.dtype).max)
    return frames if frames.dtype == dtype else frames.astype(dtype) << 8


def _require_format(contents: Array, *allowed: str) -> None:
    found = codecs.format_of(scalar(contents, "the contents"))
    if found not in allowed:
        raise KernelError(f"this op cannot decode a {found} file, though DecodeImage can")


def _still(frames: Array) -> Array:
    if len(frames) > 1:
        raise KernelError(f"the GIF has {len(frames)} frames, and this op decodes one image")
    return frames[0]


def still_type(_contents: TensorType, *, channels: int) -> TensorType:
    return TensorType(None, (None, None, channels if channels > 0 else None))


def decode_jpeg(contents: Array, *, channels: int, ratio: int, fancy_upscaling: bool, dct_method: str) -> Array:
    """A truncated file is refused, even with `try_recover_truncated`."""
    _require_format(contents, "JPEG", "PNG", "GIF")
    return _still(_frames(contents, channels, ratio=ratio, fancy=fancy_upscaling, dct_method=dct_method))


def cropped_type(_contents: TensorType, window: TensorType, *, channels: int) -> TensorType:
    return TensorType(None, (*listed_sizes(window, 4, "the crop window")[2:], channels if channels > 0 else None))


def decode_and_crop(
    contents: Array, window: Array, *, channels: int, ratio: int, fancy_upscaling: bool, dct_method: str
) -> Array:
    """TensorFlow decodes only the window, so where colours are subsampled, its outermost pixels may differ."""
    _require_format(contents, "JPEG")
    [image] = _frames(contents, channels, ratio=ratio, fancy=fancy_upscaling, dct_method=dct_method)
    top, left, height, width = vector(window, "the crop window")
    if not (0 <= top < top + height <= image.shape[0] and 0 <= left < left + width <= image.shape[1]):
        raise KernelError(f"the crop window {window.tolist()} is not inside an image of {list(image.shape[:2])}")
    return image[top : top + height, left : left + width].copy()


def decode_png(contents: Array, *, channels: int, dtype: DType) -> Array:
    _require_format(contents, "JPEG", "PNG", "GIF")
    return _still(_frames(contents, channels, dtype))


def decode_bmp(contents: Array, *, channels: int) -> Array:
    _require_format(contents, "BMP")
    return _frames(contents, channels)[0]


def gif_type(_contents: TensorType) -> TensorType:
    return TensorType(None, (None, None, None, 3))


def decode_gif(contents: Array) -> Array:
    _require_format(contents, "JPEG", "PNG", "GIF")
    return _frames(contents, 3)


def image_type(contents: TensorType, *, channels: int, expand_animations: bool) -> TensorType:
    return TensorType(None) if expand_animations else still_type(contents, channels=channels)


def decode_image(contents: Array, *, channels: int, dtype: DType, expand_animations: bool) -> Array:
    frames = _frames(contents, channels, dtype, first_only=not expand_animations)
    return frames if expand_animations and codecs.format_of(contents.item()) == "GIF" else frames[0]


def jpeg_shape_type(_contents: TensorType) -> TensorType:
    return TensorType(None, (3,))


def jpeg_shape(contents: Array, *, output_type: DType) -> Array:
    return np.array(codecs.jpeg_shape(scalar(contents, "the contents")), output_type)


def encode_jpeg(
    image: Array,
    *,
    quality: int,
    format: str = "",
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
) -> bytes:
    require_rank(image.shape, "the image", 3)
    if image.shape[2] not in {"": (1, 3), "grayscale": (1,), "rgb": (3,)}[format]:
        raise KernelError(f"{image.shape[2]} channels cannot be encoded as {format or 'a JPEG'}")
    if not 0 <= quality <= 100:
        raise KernelError(f"the quality must be in [0, 100], not {quality}")
    data = codecs.write(
        image,
        "JPEG",
        quality=quality,
        progressive=progressive,
        optimize=optimize_size,
        subsampling=-1 if chroma_downsampling else 0,
        dpi=(x_density, y_density),
        xmp=raw(xmp_metadata),
    )
    return data if density_unit == "in" else data[:_DENSITY_UNIT_AT] + _PER_CENTIMETRE + data[_DENSITY_UNIT_AT + 1 :]


def encode_jpeg_at(image: Array, quality: Array) -> bytes:
    return encode_jpeg(image, quality=scalar(quality, "the quality"))


def png_type(images: TensorType) -> TensorType:
    require_min_rank(images.shape, "the image", 3)
    return TensorType(None, None if images.shape is None else images.shape[:-3])


def encode_png(images: Array, *, compression: int) -> Array:
    """The files hold the pixels that TensorFlow's do, in other bytes."""
    require_min_rank(images.shape, "the image", 3)
    if not (1 <= images.shape[-1] <= 4 and -1 <= compression <= 9):
        raise KernelError(f"no PNG has {images.shape[-1]} channels and the compression {compression}")
    batch = images.shape[:-3]
    files = (codecs.write(images[index], "PNG", compress_level=compression) for index in np.ndindex(batch))
    return strings(files).reshape(batch)


OPS = [
    Op(name, Effects.NONE, infer=infer, kernel=kernel, foldable=False)
    for name, infer, kernel in (
        ("DecodeJpeg", still_type, decode_jpeg),
        ("DecodeAndCropJpeg", cropped_type, decode_and_crop),
        ("DecodePng", still_type, decode_png),
        ("DecodeBmp", still_type, decode_bmp),
        ("DecodeGif", gif_type, decode_gif),
        ("DecodeImage", image_type, decode_image),
        ("ExtractJpegShape", jpeg_shape_type, jpeg_shape),
        ("EncodeJpeg", scalar_type, encode_jpeg),
        ("EncodeJpegVariableQuality", scalar_type, encode_jpeg_at),
        ("EncodePng", png_type, encode_png),
    )
]

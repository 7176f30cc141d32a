import io

import numpy as np
from PIL import Image

MODES = {"JPEG": ["L", "RGB"], "PNG": ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"], "GIF": ["P"], "BMP": ["L", "RGB"]}


def pixels(draw, channels):
    return draw.rng.integers(0, 256, (draw.integer(16, 24), draw.integer(16, 24), channels), np.uint8)


def contents(draw, usual, **options):
    """A file, mostly of the usual format, and now and then cut short."""
    draw.shape_depends_on_data = True
    file_format = usual if draw.flag(0.8) else draw.choice(list(MODES))
    mode, rgba = draw.choice(MODES[file_format]), pixels(draw, 4)
    if mode == "I;16":
        image = Image.fromarray(rgba.view(np.uint16)[..., 0])
    else:
        image = Image.fromarray(rgba if "A" in mode else rgba[..., :3]).convert(mode)
    if mode == "P" and draw.flag():
        image = image.convert("RGB").quantize(draw.choice([4, 16]))  # a PNG of 2 or 4 bits
    if file_format == "JPEG":
        options = {"subsampling": draw.integer(0, 2), "progressive": draw.flag()} | options
    elif file_format == "PNG" and mode in ("P", "L") and draw.flag():
        options = {"transparency": image.getpixel((0, 0))}
    elif file_format == "GIF" and draw.flag():
        options = {"save_all": True, "append_images": [image.rotate(180)]}
    image.save(file := io.BytesIO(), file_format, **options)
    return np.array(file.getvalue()[: 30 if draw.flag(0.05) else None], object)


def decode_jpeg(draw, **options):
    return {
        "contents": contents(draw, "JPEG", **options),
        "channels": draw.choice([0, 1, 3, 3, 4]),
        "ratio": draw.choice([1, 1, 2, 4, 8]),
        "fancy_upscaling": draw.flag(),
        "dct_method": draw.choice(["", "INTEGER_FAST", "INTEGER_ACCURATE"]),
    }


def decode_and_crop(draw):
    window = [draw.integer(0, 5), draw.integer(0, 5), draw.integer(0, 12), draw.integer(1, 14)]
    return decode_jpeg(draw, subsampling=0) | {"ratio": 1, "crop_window": np.array(window, np.int32)}


def decoded(usual, dtypes=()):
    def case(draw):
        dtype = {"dtype": np.dtype(draw.choice(dtypes))} if dtypes else {}
        return {"contents": contents(draw, usual), "channels": draw.choice([0, 0, 1, 3, 4])} | dtype

    return case


def decode_image(draw):
    case = decoded(draw.choice(list(MODES)), [np.uint8, np.uint16, np.float32])
    return case(draw) | {"expand_animations": draw.flag()}


def encode_jpeg(draw):
    return {
        "image": pixels(draw, draw.choice([1, 2, 3, 3])),
        "format": draw.choice(["", "", "rgb", "grayscale"]),
        "quality": draw.choice([0, 30, 95, 100]),
        "progressive": draw.flag(),
        "optimize_size": draw.flag(),
        "chroma_downsampling": draw.flag(),
        "density_unit": draw.choice(["in", "cm"]),
        "x_density": draw.choice([72, 300]),
        "xmp_metadata": draw.choice(["", "<x/>"]),
    }


def encode_jpeg_at(draw):
    return {"images": pixels(draw, draw.choice([1, 3])), "quality": np.int32(draw.integer(-5, 105))}


def jpeg_shape(draw):
    return {"contents": contents(draw, "JPEG"), "output_type": np.dtype(draw.choice([np.int32, np.int64]))}


CASES = {
    "DecodeJpeg": decode_jpeg,
    "DecodeAndCropJpeg": decode_and_crop,
    "DecodePng": decoded("PNG", [np.uint8, np.uint16]),
    "DecodeBmp": decoded("BMP"),
    "DecodeGif": lambda draw: {"contents": contents(draw, "GIF")},
    "DecodeImage": decode_image,
    "ExtractJpegShape": jpeg_shape,
    "EncodeJpeg": encode_jpeg,
    "EncodeJpegVariableQuality": encode_jpeg_at,
}
SCENARIOS = ["EncodePng"]  # in tests/graph/ops/image/test_codecs.py

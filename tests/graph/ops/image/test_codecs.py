"""Image files as untrusted data, the optional libraries, and the images that verification makes up."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import regraft
from regraft.graph.errors import KernelError
from regraft.graph.ops import builtin_registry
from regraft.graph.ops.image import codecs
from regraft.graph.tensors import dtypes
from regraft.graph.tensors.tensor_type import TensorType
from regraft.optimizer.verify.samples import STYLES, Sampler

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)


def decoded(data):
    op = builtin_registry()["DecodeImage"]
    return op.compute([dtypes.as_array(data)], op.attrs({}))[0]


def model_of(build, shape, folder):
    with tf.Graph().as_default() as graph:
        tf.identity(build(tf.compat.v1.placeholder(tf.string, shape, "x")), "y")
    (path := folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return graph, regraft.load(path)


@pytest.mark.parametrize(("dtype", "channels"), [*((np.uint8, count) for count in (1, 2, 3, 4)), (np.uint16, 1)])
def test_tensorflow_reads_back_an_encoded_png(dtype, channels):
    images = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (2, 5, 4, channels), dtype)
    op = builtin_registry()["EncodePng"]
    attrs = op.attrs({"T": images.dtype})
    [files] = op.compute([images], attrs)
    assert (
        files.shape == tf.io.encode_png(images).shape == op.output_types([TensorType.of_array(images)], attrs)[0].shape
    )
    np.testing.assert_array_equal([tf.io.decode_png(file, dtype=dtype) for file in files], images, strict=True)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "GIF", "BMP"])
def test_a_header_that_states_a_huge_image_is_refused(file_format):
    data = bytearray(codecs.write(PIXELS, file_format))
    at, layout = {"JPEG": (data.find(b"\xff\xc0") + 5, ">HH"), "PNG": (16, ">II"), "GIF": (6, "<HH")}.get(
        file_format, (18, "<ii")
    )
    struct.pack_into(layout, data, at, 60_000, 60_000)
    if file_format == "PNG":
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    with pytest.raises(KernelError, match="the limit is"):
        decoded(bytes(data))


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "GIF", "BMP"])
def test_a_truncated_file_is_refused(file_format):
    data = codecs.write(PIXELS, file_format)
    for length in (9, len(data) // 2, len(data) - 40):
        with pytest.raises(KernelError, match="damaged"):
            decoded(data[:length])


@pytest.mark.parametrize(("file_format", "library"), [("JPEG", "simplejpeg"), ("PNG", "PIL.PngImagePlugin")])
def test_without_the_extra_the_error_says_how_to_get_it(file_format, library, monkeypatch):
    data = codecs.write(PIXELS, file_format)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(KernelError, match="pip install pillow simplejpeg"):
        decoded(data)


def test_stray_bytes_after_a_jpegs_scan_are_skipped_as_in_tensorflow():
    data = codecs.write(PIXELS, "JPEG")[:-2] + b"stray" * 20 + b"\xff\xd9more"
    np.testing.assert_array_equal(decoded(data), tf.io.decode_image(data))


@pytest.mark.parametrize("disposal", range(4))
def test_the_transparent_pixels_of_a_gif_show_what_they_do_in_tensorflow(disposal):
    rgba = np.dstack([PIXELS, (PIXELS[..., 0] > 99) * np.uint8(255)])
    first, *others = (Image.fromarray(np.roll(rgba, shift, 0)) for shift in range(3))
    first.save(file := io.BytesIO(), "GIF", save_all=True, append_images=others, disposal=disposal)
    np.testing.assert_array_equal(decoded(file.getvalue()), tf.io.decode_image(file.getvalue()))


def test_a_constant_image_is_not_folded(tmp_path):
    _, module = model_of(lambda _: tf.shape(tf.io.decode_jpeg(tf.io.encode_jpeg(PIXELS))), (), tmp_path)
    assert len(regraft.optimize(module, ["y"]).module.graph.find("EncodeJpeg", "DecodeJpeg")) == 2


def each(decode):
    return lambda x: tf.map_fn(decode, x, fn_output_signature=tf.uint8)


def in_example(x):
    return tf.io.decode_png(tf.io.parse_single_example(x, {"image": tf.io.FixedLenFeature([], tf.string)})["image"], 4)


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (each(tf.io.decode_jpeg), [None]),
        (lambda x: each(tf.io.decode_image)(tf.io.decode_base64(x)), [None]),
        (lambda x: tf.io.decode_gif(tf.unstack(x)[1]), [2]),
        (lambda x: tf.ensure_shape(tf.io.decode_png(x), [28, 20, 1]), []),
        (lambda x: tf.reshape(tf.io.decode_jpeg(x, 3, ratio=2), [1, 30, 40, 3]), []),
        (lambda x: tf.io.decode_and_crop_jpeg(x, [10, 300, 20, 20]), []),
        (tf.io.decode_bmp, []),
        (in_example, []),
    ],
)
def test_tensorflow_decodes_the_images_that_are_made_up(build, shape, tmp_path):
    graph, module = model_of(build, shape, tmp_path)
    x = module.graph["x"].outputs[0]
    sampler = Sampler(module, [x], lambda _: [])
    fed = sampler.feeds(next(sampler.layouts(list(module.graph))), STYLES[0])[x]
    with tf.compat.v1.Session(graph=graph) as session:
        want = session.run("y:0", {"x:0": fed})
    got = regraft.Executor(module).run("y", {"x": fed})
    assert got.shape == want.shape and want.std() > 20
    assert np.abs(got.astype(int) - want).mean() < 1

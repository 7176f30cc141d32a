"""Text in other encodings than UTF-8, held to TensorFlow."""

import pytest
import tensorflow as tf

from regraft.graph.errors import KernelError
from regraft.graph.ops import builtin_registry
from regraft.graph.tensors import dtypes

WIDE = "aé日\U0001f600"
TEXTS = {
    **{
        name: [WIDE.encode(name), b"\0", b"\xdc\xdc\0\0"] for name in ("UTF-16-BE", "UTF-16LE", "UTF-32-BE", "UTF-32LE")
    },
    **{
        name: [
            (mark + WIDE).encode(f"{name}-{order}")
            for mark in ("", "\ufeff")
            for order in ("be", "le")[: 1 + len(mark)]
        ]
        for name in ("UTF-16", "UTF-32")
    },
    "US-ASCII": [b"plain", b"a\xff\xfeb"],
    "ISO-8859-1": [bytes(range(256))],
    "ISO-8859-5": ["Жук".encode("iso8859-5")],
    "windows-1252": ["€é".encode("cp1252")],
    "KOI8-R": ["Жук".encode("koi8-r")],
    **{name: ["a日本".encode(name)] for name in ("Shift_JIS", "EUC-JP", "EUC-KR", "GBK", "GB18030", "Big5")},
}


def decoded(texts, **attrs):
    op = builtin_registry()["UnicodeDecodeWithOffsets"]
    return [part.tolist() for part in op.compute([dtypes.as_array(texts)], op.attrs(attrs))]


@pytest.mark.parametrize("errors", ["replace", "ignore"])
@pytest.mark.parametrize("encoding", TEXTS)
def test_characters_and_offsets_are_tensorflows(encoding, errors):
    attrs = {"input_encoding": encoding, "errors": errors}
    for text in (*TEXTS[encoding], b""):
        want = tf.raw_ops.UnicodeDecodeWithOffsets(input=[text], **attrs)
        assert decoded([text], **attrs) == [part.numpy().tolist() for part in want]


def test_a_batch_with_byte_order_marks_is_refused():
    with pytest.raises(KernelError, match="byte order marks"):
        decoded(TEXTS["UTF-16"], input_encoding="UTF-16")


@pytest.mark.parametrize("encoding", ["nonsense", "zlib", "unicode_escape", "ISO-2022-JP", "Shift_JIS"])
def test_what_may_differ_from_tensorflow_is_refused(encoding):
    with pytest.raises(KernelError, match="regraft cannot"):
        decoded([b"\x81"], input_encoding=encoding)

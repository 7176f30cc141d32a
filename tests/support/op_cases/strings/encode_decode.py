import base64

import numpy as np

from .. import COMPLEX, FLOATS, INDICES, INTEGERS
from .split_join import TEXTS, splits_of, texts

WHOLE = [b"0", b"-0", b"12", b" 7 ", b"+3", b"-45", b"007", b"2147483648", b"0" * 40 + b"1"]
FRACTIONS = [b"1.5", b".5", b"5.", b"-1e-3", b"1e50", b"1e999", b"inf", b"-Infinity", b"NaN", b"0x1A", b"0x1.8p1"]
NOT_NUMBERS = [b"", b"1_0", b"1 2", b"e5", b"--1", b"1\0", b"1f", b"+-1"]
RAW_TYPES = [np.uint8, np.int16, np.int32, np.int64, np.float16, np.float32, np.float64]
ERRORS = ["replace", "replace", "ignore", "strict"]


def as_string(draw):
    dtype = draw.choice([*FLOATS, *FLOATS, *INTEGERS, *COMPLEX, np.bool_, object])
    attrs = {"width": draw.choice([-1, 0, 9]), "fill": draw.choice(["", "", "0", " ", "+", "-", "#", "x"])}
    if dtype in [*FLOATS, *COMPLEX] or draw.flag(0.1):
        attrs |= {"precision": draw.integer(-1, 4), "scientific": draw.flag(0.3), "shortest": draw.flag(0.3)}
    return {"input": draw.array(dtype, draw.shape(0, 2), special=True), **attrs}


def to_number(draw):
    dtype = np.dtype(draw.choice([np.float32, np.float64, *INDICES, np.uint32, np.uint64]))
    choices = draw.choice([WHOLE, WHOLE, FRACTIONS, WHOLE + NOT_NUMBERS])
    return {"string_tensor": texts(draw, draw.shape(0, 1), choices), "out_type": dtype}


def decode_base64(draw):
    encoded = [base64.urlsafe_b64encode(text).rstrip(draw.choice([b"", b"="])) for text in TEXTS]
    return {"input": texts(draw, draw.shape(0, 1), encoded if draw.flag(0.8) else [b"a", b"ab+/", b"ab=", b"a b="])}


def decode_raw(draw):
    draw.shape_depends_on_data = True
    size = draw.choice([0, 3, 8, 16])
    x = texts(draw, None, [draw.rng.bytes(size) for _ in range(3)] + [b"odd"] * draw.flag(0.1))
    return {"bytes": x, "out_type": np.dtype(draw.choice(RAW_TYPES)), "little_endian": draw.flag()}


def decode_padded(draw):
    length, dtype = np.array(draw.choice([3, 8, 16]), np.int32), np.dtype(draw.choice(RAW_TYPES))
    return {"input_bytes": texts(draw), "fixed_length": length, "out_type": dtype, "little_endian": draw.flag()}


def unicode_decode(draw):
    draw.shape_depends_on_data = True
    broken = [b"a\xe6\x97", b"\xed\xa0\x80z", b"\xc0\xaf", "\ufffd\U0001f600\uffff".encode()]
    return {
        "input": texts(draw, draw.shape(0, 2), TEXTS + broken),
        "input_encoding": "UTF-8",
        "errors": draw.choice(ERRORS),
        "replacement_char": draw.choice([0xFFFD, 63]),
        "replace_control_characters": draw.flag(0.3),
        "Tsplits": np.dtype(draw.choice(INDICES)),
    }


def unicode_encode(draw):
    codes = [0, 65, 0xE9, 0x65E5, 0x1F600, 0xD800, 0xFFFF, 0xFDD0, 0x110000, -1]
    values = np.array([draw.choice(codes) for _ in range(draw.integer(0, 5))], np.int32)
    return {
        "input_values": values,
        "input_splits": splits_of(draw, len(values)),
        "errors": draw.choice(ERRORS),
        "output_encoding": draw.choice(["UTF-8", "UTF-16-BE", "UTF-32-BE"]),
        "replacement_char": draw.choice([0xFFFD, 63]),
    }


def unicode_transcode(draw):
    arguments = {name: value for name, value in unicode_decode(draw).items() if name != "Tsplits"}
    return arguments | {"output_encoding": draw.choice(["UTF-8", "UTF-16-BE", "UTF-32-BE"])}


CASES = {
    "AsString": as_string,
    "StringToNumber": to_number,
    "EncodeBase64": lambda draw: {"input": texts(draw), "pad": draw.flag()},
    "DecodeBase64": decode_base64,
    "DecodeRaw": decode_raw,
    "DecodePaddedRaw": decode_padded,
    **dict.fromkeys(["UnicodeDecode", "UnicodeDecodeWithOffsets"], unicode_decode),
    "UnicodeEncode": unicode_encode,
    "UnicodeTranscode": unicode_transcode,
}

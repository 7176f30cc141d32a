"""Strings to and from numbers, raw bytes, Base64 and code points."""

import base64
import math
import re
import sys
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Exactness, Op
from ...tensors import dims, dtypes
from ...tensors.dtypes import Array, DType
from ...tensors.tensor_type import TensorType
from ..common.resources import scalar
from ..common.row_partitions import ragged_rows, row_splits
from .split_join import mapped, mapped_type, strings
from .text_encodings import characters, codec_for, is_not_utf8

_INTEGER = re.compile(rb"[+-]?\d+")
_DECIMAL = re.compile(rb"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_HEXADECIMAL = re.compile(rb"[+-]?0x([\da-f]+(\.[\da-f]*)?|\.[\da-f]+)(p[+-]?\d+)?", re.IGNORECASE)
_BASE64 = re.compile(rb"([\w-]{4})*([\w-]{2}(==)?|[\w-]{3}=?)?")
_UNICODE_CODECS = {"UTF-8": "utf-8", "UTF-16-BE": "utf-16-be", "UTF-32-BE": "utf-32-be"}


def as_string(x: Array, *, precision: int, scientific: bool, shortest: bool, width: int, fill: str) -> Array:
    fractional = dtypes.is_float(x.dtype) or x.dtype.kind == "c"
    if dtypes.is_handle(x.dtype):
        raise KernelError("regraft cannot print a variant")
    if not fractional and (scientific or shortest or precision >= 0):
        raise KernelError(f"{dtypes.name(x.dtype)} has no precision and no scientific or shortest form")
    if scientific and shortest:
        raise KernelError("the scientific and the shortest form exclude each other")
    if fill not in ("", " ", "+", "-", "0", "#"):
        raise KernelError(f"the fill {fill!r} is not one of printf's flags")
    if x.dtype == dtypes.BOOL:
        return mapped(lambda item: b"true" if item else b"false", x)
    if x.dtype == dtypes.STRING:
        return mapped(lambda item: item.ljust(width) if fill == "-" else item.rjust(width), x)
    size = (str(width) if width > 0 else "") + (f".{precision}" if precision >= 0 else "")
    conversion = "d" if not fractional else "g" if shortest else "e" if scientific else "f"
    flag = "" if x.dtype.kind == "u" and fill in " +" else fill

    def formatted(number: float) -> bytes:
        if math.isfinite(number):
            return (f"%{flag}{size}{conversion}" % number).encode()
        # C pads these with spaces, and shows the sign of a NaN.
        text = f"%{flag.strip('0')}{size}f" % math.copysign(math.inf, number)
        return (text.replace("inf", "nan") if math.isnan(number) else text).encode()

    if x.dtype.kind == "c":
        return mapped(lambda item: b"(%b,%b)" % (formatted(item.real), formatted(item.imag)), x)
    return mapped(formatted, x.astype(np.float64) if fractional else x)


def _rounded_to_odd(word: bytes) -> float:
    """A double that rounds to the same float32 as the text. The nearest may lie halfway between two, and not do so."""
    number = float(word)
    if not number or not math.isfinite(number) or number / math.ulp(number) % 2:
        return number
    exact = Decimal(word.decode())
    return number if exact == number else math.nextafter(number, math.inf if exact > number else -math.inf)


def parse_number(text: bytes, dtype: DType) -> float:
    word = text.strip()
    if dtypes.is_integer(dtype):
        limits: Any = np.iinfo(dtype)
        signed_wrongly = dtype.kind == "u" and word.startswith(b"-")
        if _INTEGER.fullmatch(word) and not signed_wrongly and limits.min <= int(word) <= limits.max:
            return int(word)
    elif _DECIMAL.fullmatch(word):
        return _rounded_to_odd(word) if dtype == dtypes.FLOAT32 else float(word)
    elif _HEXADECIMAL.fullmatch(word):
        return float.fromhex(word.decode())
    raise KernelError(f"{text!r} is not a number of the type {dtypes.name(dtype)}")


def to_number(x: Array, *, out_type: DType) -> Array:
    return mapped(lambda item: parse_number(item, out_type), x, out_type)


def encode_base64(x: Array, *, pad: bool) -> Array:
    return mapped(lambda item: base64.urlsafe_b64encode(item).rstrip(b"" if pad else b"="), x)


def decode_base64(x: Array) -> Array:
    def decoded(text: bytes) -> bytes:
        if not _BASE64.fullmatch(text):
            raise KernelError(f"{text[:40]!r} is not web-safe Base64")
        return base64.urlsafe_b64decode(text + b"==")

    return mapped(decoded, x)


def decode_raw_type(x: TensorType, *, out_type: DType) -> TensorType:
    return TensorType(out_type, None if x.shape is None else (*x.shape, None))


def decode_raw(x: Array, *, out_type: DType, little_endian: bool) -> Array:
    sizes = {len(item) for item in x.flat} or {0}
    size = sizes.pop()
    if sizes or size % out_type.itemsize:
        raise KernelError(f"the strings must have one length, which is a multiple of {out_type.itemsize}")
    width = out_type.itemsize // 2 if out_type.kind == "c" else out_type.itemsize  # each part is swapped on its own
    data = np.frombuffer(b"".join(x.flat), np.uint8).reshape(-1, width)
    ordered = data if little_endian else data[:, ::-1]
    return ordered.flatten().view(out_type).reshape(*x.shape, size // out_type.itemsize)


def decode_padded_type(x: TensorType, length: TensorType, *, out_type: DType) -> TensorType:
    count = dims.quotient(length.elements[0], out_type.itemsize) if length.elements else None
    return TensorType(out_type, None if x.shape is None else (*x.shape, count))


def decode_padded(x: Array, length: Array, *, out_type: DType, little_endian: bool) -> Array:
    size: int = scalar(length, "the length")
    if size <= 0 or size % out_type.itemsize:
        raise KernelError(f"the length {size} must be a positive multiple of {out_type.itemsize}")
    padded = mapped(lambda item: item[:size].ljust(size, b"\0"), x)
    decoded = decode_raw(padded, out_type=out_type, little_endian=little_endian)
    return decoded.reshape(*x.shape, size // out_type.itemsize)


def _require_code_point(replacement_char: int) -> None:
    if not 0 <= replacement_char <= sys.maxunicode:
        raise KernelError(f"replacement_char, {replacement_char}, is not a code point")


def unicode_decode_types(x: TensorType) -> list[TensorType]:
    return [TensorType(None, (dims.total([x.size, 1]),)), TensorType(None, (None,))]


def unicode_offset_types(x: TensorType) -> list[TensorType]:
    return [*unicode_decode_types(x), TensorType(None, (None,))]


def unicode_decode_with_offsets(
    x: Array,
    *,
    input_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
    Tsplits: DType,
) -> list[Array]:
    codec = codec_for(input_encoding, list(x.flat))
    _require_code_point(replacement_char)

    def decoded(text: bytes) -> list[tuple[int, int]]:
        row: list[tuple[int, int]] = []
        for start, code in characters(text, codec):
            if code is None and errors == "strict":
                raise KernelError(f"{text[:40]!r} is not valid {input_encoding}")
            if code is not None and not (replace_control_characters and code < 0x20):
                row.append((start, code))
            elif errors != "ignore":
                row.append((start, replacement_char))
        return row

    rows = [decoded(text) for text in x.flat]
    pairs = np.array(list(chain.from_iterable(rows)), np.int64).reshape(-1, 2)
    return [row_splits(rows, Tsplits), pairs[:, 1].astype(np.int32), pairs[:, 0].copy()]


def unicode_decode(
    x: Array,
    *,
    input_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
    Tsplits: DType,
) -> list[Array]:
    return unicode_decode_with_offsets(
        x,
        input_encoding=input_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
        Tsplits=Tsplits,
    )[:2]


def unicode_encode_type(_values: TensorType, splits: TensorType) -> TensorType:
    count = dims.known(splits.size)
    return TensorType(dtypes.STRING, (count - 1 if count else None,))


def unicode_encode(values: Array, splits: Array, *, errors: str, output_encoding: str, replacement_char: int) -> Array:
    def character(code: int) -> str:
        if 0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF:
            return chr(code)
        if errors == "strict":
            raise KernelError(f"{code} is not a Unicode character")
        return "" if errors == "ignore" else chr(replacement_char)

    _require_code_point(replacement_char)
    codec = _UNICODE_CODECS[output_encoding]
    return strings("".join(map(character, row)).encode(codec) for row in ragged_rows(values, splits))


def unicode_transcode(
    x: Array,
    *,
    input_encoding: str,
    output_encoding: str,
    errors: str,
    replacement_char: int,
    replace_control_characters: bool,
) -> Array:
    if errors == "strict" and replace_control_characters and any(min(text, default=0x20) < 0x20 for text in x.flat):
        raise KernelError("a string holds a control character")
    splits, codes = unicode_decode(
        x,
        input_encoding=input_encoding,
        errors=errors,
        replacement_char=replacement_char,
        replace_control_characters=replace_control_characters,
        Tsplits=dtypes.INT64,
    )
    texts = unicode_encode(
        codes, splits, errors=errors, output_encoding=output_encoding, replacement_char=replacement_char
    )
    return texts.reshape(x.shape)


OPS = [
    Op("AsString", Effects.NONE, infer=mapped_type, kernel=as_string, shows_zero_sign=True),
    Op("StringToNumber", Effects.NONE, infer=mapped_type, kernel=to_number),
    Op("EncodeBase64", Effects.NONE, infer=mapped_type, kernel=encode_base64),
    Op("DecodeBase64", Effects.NONE, infer=mapped_type, kernel=decode_base64),
    Op("DecodeRaw", Effects.NONE, infer=decode_raw_type, kernel=decode_raw, exactness=Exactness.COPIES),
    Op("DecodePaddedRaw", Effects.NONE, infer=decode_padded_type, kernel=decode_padded),
    Op("UnicodeDecode", Effects.NONE, infer=unicode_decode_types, kernel=unicode_decode, unspecified=is_not_utf8),
    Op(
        "UnicodeDecodeWithOffsets",
        Effects.NONE,
        infer=unicode_offset_types,
        kernel=unicode_decode_with_offsets,
        unspecified=is_not_utf8,
    ),
    Op("UnicodeEncode", Effects.NONE, infer=unicode_encode_type, kernel=unicode_encode),
    Op("UnicodeTranscode", Effects.NONE, infer=mapped_type, kernel=unicode_transcode, unspecified=is_not_utf8),
]

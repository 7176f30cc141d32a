"""The characters of encoded text, with the byte at which each starts."""

import codecs
import re
from collections.abc import Sequence

from ...errors import KernelError

# Those of Python's codecs that have no shift states, and that TensorFlow's ICU has too.
_SUPPORTED = re.compile(r"utf-8|utf-(16|32)(-[bl]e)?|ascii|iso8859-\d+|cp125\d|koi8-[ru]")
# ICU and Python differ on how many bytes a fault in these spans.
_VALID_ONLY = ("shift_jis", "cp932", "euc_jp", "euc_kr", "gbk", "gb2312", "gb18030", "big5")


def codec_for(encoding: str, texts: Sequence[bytes]) -> str:
    try:
        codec = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        codec = ""
    if not (_SUPPORTED.fullmatch(codec) or codec in _VALID_ONLY):
        raise KernelError(f"regraft cannot decode text in {encoding!r}")
    if len(texts) > 1 and any(_with_byte_order(text, codec)[1] for text in texts):
        raise KernelError("regraft cannot decode a batch with byte order marks: TensorFlow heeds only the first")
    return codec


def is_not_utf8(*_: object, input_encoding: str) -> bool:
    """The tables of other encodings differ a little between ICU and Python, and between builds of ICU."""
    return input_encoding.upper().replace("-", "") != "UTF8"


def characters(text: bytes, codec: str) -> list[tuple[int, int | None]]:
    """Where each character starts, and its code point, or None where the bytes are invalid."""
    found: list[tuple[int, int | None]] = []
    codec, position = _with_byte_order(text, codec)
    while position < len(text):
        try:
            valid, invalid = text[position:].decode(codec), 0
        except UnicodeDecodeError as error:
            if codec in _VALID_ONLY:
                raise KernelError(f"{text[:40]!r} is not valid {codec}, which regraft cannot repair") from None
            valid, invalid = text[position : position + error.start].decode(codec), error.end - error.start
        for character in valid:
            found.append((position if found else 0, ord(character)))
            position += len(character.encode(codec))
        if invalid:
            found.append((position if found else 0, None))
            position += invalid
    return found


def _with_byte_order(text: bytes, codec: str) -> tuple[str, int]:
    """The codec for this text, and the length of its byte order mark. Without a mark, ICU reads big-endian."""
    if codec not in ("utf-16", "utf-32"):
        return codec, 0
    for ordered in (f"{codec}-le", f"{codec}-be"):
        if text.startswith(mark := "\ufeff".encode(ordered)):
            return ordered, len(mark)
    return f"{codec}-be", 0

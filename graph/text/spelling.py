"""What the printer and the parser agree on."""

import re

from ..tensors import dtypes
from ..tensors.dtypes import DType

BARE_NAME = r"[A-Za-z_][A-Za-z0-9_./>-]*"
WORDS = {"true": True, "false": False, "nan": float("nan"), "inf": float("inf")}
RESERVED = {*WORDS, "return", "feed", "def", "on", "shape", "random"}
DECLARED = frozenset(
    {"Placeholder", "PlaceholderV2", "PlaceholderWithDefault", "VarHandleOp", "Variable", "VariableV2"}
)
_SHORT = {"bfloat": "bf", "float": "f", "uint": "u", "int": "i", "complex": "c"}
_LONG = {short: long for long, short in _SHORT.items()}


def dtype_word(dtype: DType | None) -> str:
    """f32, i64, u8, bf16, c64; the others in full."""
    return re.sub(r"^([a-z]+)(?=\d+$)", lambda found: _SHORT.get(found[1], found[1]), dtypes.name(dtype))


def word_dtype(word: str) -> DType | None:
    return dtypes.from_name(re.sub(r"^([a-z]+)(?=\d+$)", lambda found: _LONG.get(found[1], found[1]), word))


def quoted(text: bytes) -> str:
    """In printable ASCII, whatever it holds."""
    return '"' + text.decode("latin-1").encode("unicode_escape").decode().replace('"', '\\"') + '"'


def unquoted(token: str) -> bytes:
    return token[1:-1].encode().decode("unicode_escape").encode("latin-1")


def name_word(name: str) -> str:
    return name if re.fullmatch(BARE_NAME, name) and name not in RESERVED else "%" + quoted(name.encode())

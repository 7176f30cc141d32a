"""The words of one line of the text form, and the literals made of them."""

from __future__ import annotations

import math
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from ..errors import FormatError
from ..registry import attr_value
from ..registry.attr_value import FunctionRef
from ..tensors import dims, dtypes
from ..tensors.dtypes import Array, DType
from .spelling import BARE_NAME, WORDS, unquoted, word_dtype

T = TypeVar("T")
MAX_NESTING = 32
MAX_RANDOM = 1 << 24
_REAL = r"(?:\d+\.?\d*(?:e[-+]?\d+)?|inf\b|nan\b)"
_TOKEN = re.compile(rf'#.*|%?"(?:[^"\\]|\\.)*"|{BARE_NAME}|-?{_REAL}(?:[-+]{_REAL})?j|-?{_REAL}|\S')


class Line:
    def __init__(self, text: str) -> None:
        self._tokens = [token for token in _TOKEN.findall(text) if not token.startswith("#")]
        self._at = 0
        self._depth = 0

    def peek(self, ahead: int = 0) -> str:
        return "".join(self._tokens[self._at + ahead : self._at + ahead + 1])

    def take(self) -> str:
        if not self.peek():
            raise FormatError("it ends too soon")
        self._at += 1
        return self._tokens[self._at - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self._at += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise FormatError(f"expected {repr(token) if token else 'the end of the line'}, found {self.peek()!r}")

    def items(self, closing: str) -> Iterator[None]:
        """Yields where each item of a list starts, and consumes the commas and the closing bracket."""
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise FormatError("it is nested too deeply")
        while not self.accept(closing):
            yield
            if self.peek() != closing:
                self.expect(",")
        self._depth -= 1

    def listed(self, item: Callable[[], T]) -> list[T]:
        self.expect("[")
        return [item() for _ in self.items("]")]

    def at_name(self) -> bool:
        token = self.peek()
        return token.startswith('%"') or (bool(re.fullmatch(BARE_NAME, token)) and token not in (*WORDS, "random"))

    def name(self) -> str:
        if not self.at_name():
            raise FormatError(f"expected a name, found {self.peek()!r}")
        token = self.take()
        if token == '%""':
            raise FormatError("a name is empty")
        return unquoted(token[1:]).decode() if token.startswith("%") else token

    def port(self) -> int:
        token = self.take()
        if not token.isdecimal():
            raise FormatError(f"expected the number of an output, found {token!r}")
        return int(token)

    def string(self) -> bytes:
        if not self.peek().startswith('"'):
            raise FormatError(f"expected a string, found {self.peek()!r}")
        return unquoted(self.take())

    def dtype(self) -> DType:
        word = self.take()
        dtype = word_dtype(word)
        if dtype is None:
            raise FormatError(f"{word!r} is not an element type")
        return dtype

    def shape(self) -> tuple[int | None, ...] | None:
        sizes = self.listed(self.take)
        return None if sizes == ["*"] else tuple(None if size == "?" else int(size) for size in sizes)

    def tensor(self, seed: str) -> Array:
        """`[1,2]`, `2.5:f16`, one value for a whole shape as in `0.0:f32[8,8]`, or `random:f32[3,3]`."""
        random = self.accept("random")
        values = None if random else self._values()
        dtype = self.dtype() if self.accept(":") else None
        sizes = self.shape() if dtype is not None and self.peek() == "[" else None
        shape = dims.static(sizes)
        if sizes is not None and (shape is None or min(shape, default=0) < 0):
            raise FormatError("a constant's shape must be known")
        if random:
            return _random(seed, dtype, shape)
        array = _typed(values, dtype)
        return array if shape is None else array.reshape(shape) if array.ndim else np.broadcast_to(array, shape)

    def attribute(self) -> Any:
        if self.peek() == "[":
            return self.listed(self.attribute)
        if self.accept("shape"):
            return self.shape()
        if self.accept("@"):
            name = self.name()
            own = [self._keyword() for _ in self.items(")")] if self.accept("(") else []
            return FunctionRef(name, tuple((key, _bytes(attr_value.encode(value))) for key, value in own))
        if self.accept("Const"):
            self.expect("(")
            array = self.tensor("")
            self.expect(")")
            return array
        if self.peek().startswith('"'):
            return self.string()
        return self.dtype() if self.at_name() else self._values()

    def _keyword(self) -> tuple[str, Any]:
        key = self.name()
        self.expect("=")
        return key, self.attribute()

    def _values(self) -> Any:
        if self.peek() == "[":
            return self.listed(self._values)
        token = self.take()
        if token in WORDS:
            return WORDS[token]
        if token.startswith('"'):
            return unquoted(token)
        return complex(token) if token.endswith("j") else int(token) if token.lstrip("-").isdigit() else float(token)


def _random(seed: str, dtype: DType | None, shape: tuple[int, ...] | None) -> Array:
    if dtype is None or dtype.hasobject or shape is None or math.prod(shape) > MAX_RANDOM:
        raise FormatError("random values need a type of number and a modest shape, as in random:f32[3,3]")
    return np.asarray(np.random.default_rng(zlib.crc32(seed.encode())).uniform(0.5, 1.5, shape)).astype(dtype)


def _typed(values: Any, dtype: DType | None) -> Array:
    if dtypes.is_handle(dtype):
        raise FormatError(f"a {dtypes.name(dtype)} cannot be a constant")
    with np.errstate(over="ignore"):
        array = dtypes.as_array(values, dtype)
    if dtype is not None and array.dtype != dtype:
        raise FormatError(f"strings are not of type {dtypes.name(dtype)}")
    return array


def _bytes(stored: attr_value.Stored) -> bytes:
    if not isinstance(stored, bytes):
        raise FormatError("a function's attribute cannot be a tensor")
    return stored

"""Tensors as text, the way tf.print and the messages of assertions spell them."""

import re

import numpy as np

from ...errors import KernelError
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array
from ..common.resources import scalar_type
from .split_join import raw

_NAMED_ESCAPES = {b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b'"': rb"\"", b"'": rb"\'", b"\\": rb"\\"}
_ESCAPED = re.compile(rb"""[\x00-\x1f\x7f"'\\]""")


def _escape(found: re.Match[bytes]) -> bytes:
    return _NAMED_ESCAPES.get(found[0], b"\\%03o" % ord(found[0]))


def _element(x: Array) -> bytes:
    if x.dtype == dtypes.STRING:
        return b'"%s"' % _ESCAPED.sub(_escape, x.item())
    if x.dtype.kind in "biu":
        return b"%d" % x.item()
    number = x.astype(np.float64 if x.dtype == dtypes.FLOAT64 else np.float32)
    if np.isnan(number) and np.signbit(number):
        return b"-nan"
    short, long = (15, 17) if x.dtype == dtypes.FLOAT64 else (6, 9)
    text = b"%.*g" % (short, number.item())
    return text if number.dtype.type(float(text)) == number else b"%.*g" % (long, number.item())


def _spelled(x: Array, ends: int, depth: int = 0) -> bytes:
    """With only `ends` entries at each end of each axis, or all if that is negative."""
    if not x.ndim:
        return _element(x)
    shown = [*range(ends), None, *range(len(x) - ends, len(x))] if 0 <= 2 * ends < len(x) else range(len(x))
    between = b" " if x.ndim == 1 else b"\n" * (x.ndim - 1) + b" " * (depth + 1)
    return b"[%s]" % between.join(b"..." if at is None else _spelled(x[at, ...], ends, depth + 1) for at in shown)


def _summary(x: Array, ends: int) -> bytes:
    if not ends or x.dtype.kind == "c" or dtypes.is_handle(x.dtype) or dtypes.is_quantized(x.dtype):
        raise KernelError(f"regraft cannot spell {dtypes.name(x.dtype)} values with summarize={ends}")
    if x.dtype == dtypes.BOOL and not x.size:
        return b""
    if x.size or not len(x):
        return _spelled(x, ends)
    return b"[%s ...]" % (b"\n" * (x.ndim - 1))


def format_(inputs: list[Array], *, template: str, placeholder: str, summarize: int) -> bytes:
    first, *pieces = raw(template).split(raw(placeholder))
    if len(pieces) != len(inputs):
        raise KernelError(f"the template has {len(pieces)} placeholders for {len(inputs)} tensors")
    texts = [_summary(x, summarize) for x in inputs]
    return first + b"".join(text + piece for text, piece in zip(texts, pieces, strict=True))


OPS = [Op("StringFormat", Effects.NONE, infer=scalar_type, kernel=format_, shows_zero_sign=True)]

"""Matching and replacing by regular expressions, with RE2 as in TensorFlow. It takes linear time for any pattern."""

import importlib
import re
from typing import Any

from ...errors import KernelError
from ...ir.shape_inference.costly import MAX_TEXT
from ...registry.op import Effects, Op
from ...tensors import dtypes
from ...tensors.dtypes import Array
from ..common.resources import scalar
from .split_join import mapped, mapped_type, raw

_REWRITE_PART = re.compile(rb"\\([0-9])|\\(\\)|([^\\]+)|\\")
# What RE2 steps over as one character: the shortest UTF-8 form of a code point or a surrogate, or else one byte.
_CHARACTER = re.compile(
    rb"(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|[\xe1-\xef][\x80-\xbf]"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf]|.|",
    re.DOTALL,
)


def _compiled(pattern: bytes) -> Any:
    re2 = importlib.import_module("re2")  # it has no type stubs
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise KernelError(f"the pattern {pattern!r} cannot be used: {error}") from None


def _full_match(x: Array, pattern: bytes) -> Array:
    regex = _compiled(pattern)
    return mapped(lambda item: regex.fullmatch(item) is not None, x, dtypes.BOOL)


def full_match(x: Array, pattern: Array) -> Array:
    return _full_match(x, scalar(pattern, "the pattern"))


def static_full_match(x: Array, *, pattern: str) -> Array:
    return _full_match(x, raw(pattern))


def _template(rewrite: bytes) -> list[bytes | int | None]:
    """The replacement as literal text, the numbers of groups, and None for a stray backslash."""
    return [int(found[1]) if found[1] else found[2] or found[3] for found in _REWRITE_PART.finditer(rewrite)]


def _replaced(text: bytes, regex: Any, template: list[bytes | int], replace_global: bool) -> bytes:
    """The library's `sub` follows Python, which keeps an empty match that touches the one before. RE2 skips it."""
    parts: list[bytes] = []
    position, last_end = 0, None
    while position <= len(text) and (found := regex.search(text, position)):
        if found.end() == last_end:
            [character, *_] = _CHARACTER.findall(text[position : position + 4])
            parts.append(character)
            position += len(character) or 1
            continue
        parts.append(text[position : found.start()])
        parts += [part if isinstance(part, bytes) else found[part] or b"" for part in template]
        position = last_end = found.end()
        if not replace_global:
            break
    return b"".join(parts) + text[position:]


def _replace(x: Array, pattern: bytes, rewrite: bytes, replace_global: bool) -> Array:
    regex, given = _compiled(pattern), _template(rewrite)
    # RE2 reports no fault in a replacement: it changes nothing, or stops at the stray backslash.
    if any(isinstance(part, int) and part > regex.groups for part in given) or (None in given and not replace_global):
        return x.copy()
    template = [part for part in given[: [*given, None].index(None)] if part is not None]
    return mapped(lambda item: _replaced(item, regex, template, replace_global), x)


def replace(x: Array, pattern: Array, rewrite: Array, *, replace_global: bool) -> Array:
    return _replace(x, scalar(pattern, "the pattern"), scalar(rewrite, "the replacement"), replace_global)


def static_replace(x: Array, *, pattern: str, rewrite: str, replace_global: bool) -> Array:
    return _replace(x, raw(pattern), raw(rewrite), replace_global)


def replaces_much(x: Array, _pattern: Array, rewrite: Array) -> bool:
    return _may_outgrow(x, max(map(len, rewrite.flat), default=0))


def static_replaces_much(x: Array, *, rewrite: str) -> bool:
    return _may_outgrow(x, len(rewrite))


def _may_outgrow(x: Array, rewrite_length: int) -> bool:
    """A pattern may match between any two characters."""
    return x.size * (max(map(len, x.flat), default=0) + 1) * (rewrite_length + 1) > MAX_TEXT


OPS = [
    Op("RegexFullMatch", Effects.NONE, infer=mapped_type, kernel=full_match),
    Op("StaticRegexFullMatch", Effects.NONE, infer=mapped_type, kernel=static_full_match),
    Op("RegexReplace", Effects.NONE, infer=mapped_type, kernel=replace, costly=replaces_much),
    Op("StaticRegexReplace", Effects.NONE, infer=mapped_type, kernel=static_replace, costly=static_replaces_much),
]

"""Matching and replacing by regular expressions."""

import re

from .. import dtypes
from ..dtypes import Array
from ..op import Effects, Op
from .re2_syntax import compile_re2
from .state import scalar
from .strings import mapped, mapped_type, raw


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def static_full_match(x: Array, *, pattern: str) -> Array:
    regex = compile_re2(pattern)
    return mapped(lambda item: regex.fullmatch(_text(item)) is not None, x, dtypes.BOOL)


def full_match(x: Array, pattern: Array) -> Array:
    return static_full_match(x, pattern=_text(scalar(pattern, "the pattern")))


def _template(rewrite: str) -> list[str | int | None]:
    """The replacement as literal text, the numbers of groups, and None for a stray backslash."""
    parts: list[str | int | None] = []
    for found in re.finditer(r"\\([0-9])|\\(\\)|([^\\]+)|\\", rewrite):
        parts.append(int(found[1]) if found[1] else found[2] or found[3])
    return parts


def static_replace(x: Array, *, pattern: str, rewrite: str, replace_global: bool) -> Array:
    regex = compile_re2(pattern)
    given = _template(rewrite)
    # RE2 reports no fault in a replacement: it changes nothing, or stops at the stray backslash.
    if any(isinstance(part, int) and part > regex.groups for part in given) or (None in given and not replace_global):
        return x.copy()
    template = [part for part in given[: [*given, None].index(None)] if part is not None]

    def replaced(item: bytes) -> bytes:
        text = _text(item)
        parts: list[str] = []
        position, last_end = 0, None
        while position <= len(text) and (found := regex.search(text, position)):
            if found.end() == last_end:  # unlike `re.sub`, RE2 skips an empty match that touches the one before
                parts.append(text[position : position + 1])
                position += 1
                continue
            parts.append(text[position : found.start()])
            parts += [part if isinstance(part, str) else found[part] or "" for part in template]
            position = last_end = found.end()
            if not replace_global:
                break
        return raw("".join(parts) + text[position:])

    return mapped(replaced, x)


def replace(x: Array, pattern: Array, rewrite: Array, *, replace_global: bool) -> Array:
    texts = _text(scalar(pattern, "the pattern")), _text(scalar(rewrite, "the replacement"))
    return static_replace(x, pattern=texts[0], rewrite=texts[1], replace_global=replace_global)


OPS = [
    Op("RegexFullMatch", Effects.NONE, infer=mapped_type, kernel=full_match),
    Op("StaticRegexFullMatch", Effects.NONE, infer=mapped_type, kernel=static_full_match),
    Op("RegexReplace", Effects.NONE, infer=mapped_type, kernel=replace),
    Op("StaticRegexReplace", Effects.NONE, infer=mapped_type, kernel=static_replace),
]

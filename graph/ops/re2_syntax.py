"""RE2 patterns, rewritten for Python's `re`. What would not mean the same there is refused.

Every character class is spelled out as ranges of code points, since the two differ on what the named classes and
case folding cover. Text is matched as `str`, with invalid bytes as surrogates, which no class includes.
"""

import re
import sys
import unicodedata
from functools import cache, lru_cache
from itertools import groupby
from typing import NoReturn, TypeAlias

from attrs import define

from ..errors import KernelError

Ranges: TypeAlias = list[tuple[int, int]]  # both ends included

# Each pair of characters is a range.
_POSIX_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\0\x7f",
    "blank": "\t\t  ",
    "cntrl": "\0\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZaz__",
    "xdigit": "09AFaf",
}
_PERL_CLASSES = {"d": "09", "s": "\t\n\f\r  ", "w": "09AZaz__"}
_CONTROLS = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
_ASSERTIONS = {"A": r"\A", "z": r"\Z", "b": r"(?a:\b)"}
_SURROGATES = (0xD800, 0xDFFF)
_MAX_REPEATS = 1000


@lru_cache(maxsize=256)
def compile_re2(pattern: str) -> re.Pattern[str]:
    return re.compile(_Translator(pattern).translate())


def _pairs(text: str) -> Ranges:
    return [(ord(low), ord(high)) for low, high in zip(text[::2], text[1::2], strict=True)]


def _complement(ranges: Ranges) -> Ranges:
    gaps: Ranges = []
    start = 0
    for low, high in sorted([*ranges, _SURROGATES, (sys.maxunicode + 1, sys.maxunicode + 1)]):
        if low > start:
            gaps.append((start, low - 1))
        start = max(start, high + 1)
    return gaps


@cache
def _categories() -> dict[str, Ranges]:
    found: dict[str, Ranges] = {"Any": [(0, sys.maxunicode)]}
    start = 0
    for name, run in groupby(map(unicodedata.category, map(chr, range(sys.maxunicode + 1)))):
        end = start + len(list(run))
        if name != "Cn":  # RE2 puts unassigned code points in no class
            for key in (name, name[0]):
                found.setdefault(key, []).append((start, end - 1))
        start = end
    return found


@cache
def _case_groups() -> list[list[int]]:
    """The sets of characters that differ only in case."""
    groups: dict[str, list[int]] = {}
    for code in range(0x20000):  # no later plane has letters with case
        forms = (chr(code).casefold(), chr(code).lower(), chr(code))
        groups.setdefault(next(form for form in forms if len(form) == 1), []).append(code)
    return [group for group in groups.values() if len(group) > 1]


@define
class _Group:
    """An open parenthesis, and whether what it holds so far can match the empty string."""

    flags: frozenset[str]
    earlier_branch_empty: bool = False
    branch_empty: bool = True


class _Translator:
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self.position = 0
        self.groups = [_Group(frozenset())]

    def translate(self) -> str:
        if re.search("[\ud800-\udfff]", self.pattern):
            self.refuse("it is not UTF-8")
        parts: list[str] = []
        while self.position < len(self.pattern):
            parts.append(self.piece())
        if len(self.groups) > 1:
            self.refuse("a parenthesis is not closed")
        return "".join(parts)

    def refuse(self, reason: str) -> NoReturn:
        raise KernelError(f"the pattern {self.pattern!r} cannot be used: {reason}")

    def take(self, expected: str) -> re.Match[str] | None:
        found = re.compile(expected, re.DOTALL | re.ASCII).match(self.pattern, self.position)
        if found:
            self.position = found.end()
        return found

    def piece(self) -> str:
        group = self.groups[-1]
        if self.take(r"\|"):
            group.earlier_branch_empty |= group.branch_empty
            group.branch_empty = True
            return "|"
        if found := self.take(r"\(\?([imsU]*)(?:-([imsU]+))?([:)])"):
            flags = (group.flags | set(found[1])) - set(found[2] or "")
            if found[3] == ")":
                group.flags = flags
                return ""
            self.groups.append(_Group(flags))
            return "(?:"
        if self.take(r"\(\?P?<\w+>|\((?!\?)"):
            self.groups.append(_Group(group.flags))
            return "("
        if self.take(r"\)"):
            if len(self.groups) == 1:
                self.refuse("a parenthesis is not opened")
            self.groups.pop()
            return self.repeated(")", group.earlier_branch_empty or group.branch_empty)
        if found := self.take(r"\\Q(.*?)(?:\\E|\Z)"):
            atoms = [self.spelled(self.folded(_pairs(character * 2))) for character in found[1]]
            group.branch_empty &= len(atoms) < 2
            return "".join(atoms[:-1]) + self.repeated(atoms[-1], False) if atoms else ""
        if assertion := self.assertion():
            return self.repeated(f"(?:{assertion})", True)
        return self.repeated(self.spelled(self.characters()), False)

    def assertion(self) -> str | None:
        by_line = "m" in self.groups[-1].flags
        if found := self.take(r"[$^]"):
            return f"(?m:{found[0]})" if by_line else r"\A" if found[0] == "^" else r"\Z"
        found = self.take(r"\\([Azb])")
        return found and _ASSERTIONS[found[1]]

    def repetition(self) -> re.Match[str] | None:
        return self.take(r"([*+?]|\{(0|[1-9]\d*)(?:,(0|[1-9]\d*)?)?\})(\??)")

    def repeated(self, atom: str, may_be_empty: bool) -> str:
        group = self.groups[-1]
        if found := self.repetition():
            least, most = int(found[2] or 0), int(found[3] or found[2] or 0)
            if not least <= most <= _MAX_REPEATS:
                self.refuse(f"{found[1]} is not a valid number of repeats")
            if may_be_empty and found[1] != "?":
                self.refuse("it repeats something that may be empty, which regraft would not match as RE2 does")
            atom += found[1] + "?" * (bool(found[4]) != ("U" in group.flags))
            may_be_empty |= least == 0 and found[1] != "+"
        group.branch_empty &= may_be_empty
        return atom

    def characters(self) -> Ranges:
        if self.repetition() or self.take(r"\("):
            self.refuse("an operator is misplaced, or is not RE2's")
        if self.take(r"\."):
            return _complement([] if "s" in self.groups[-1].flags else _pairs("\n\n"))
        if found := self.take(r"\[(\^?)"):
            ranges = self.class_member()
            while not self.take(r"\]"):
                ranges += self.class_member()
            return _complement(ranges) if found[1] else ranges
        if (named := self.named_class()) is not None:
            return named
        code = self.character()
        return self.folded([(code, code)])

    def class_member(self) -> Ranges:
        if found := self.take(r"\[:(\^?)(.*?):\]"):
            if found[2] not in _POSIX_CLASSES:
                self.refuse(f"there is no class {found[2]!r}")
            return self.signed(_pairs(_POSIX_CLASSES[found[2]]), bool(found[1]))
        if (named := self.named_class()) is not None:
            return named
        low = self.character()
        high = self.character() if self.take(r"-(?!\])") else low
        if high < low:
            self.refuse("a range runs backwards")
        return self.folded([(low, high)])

    def named_class(self) -> Ranges | None:
        if found := self.take(r"\\([dswDSW])"):
            return self.signed(_pairs(_PERL_CLASSES[found[1].lower()]), found[1].isupper())
        if found := self.take(r"\\([pP])(?:\{(\^?)(\w+)\}|(\w))"):
            name = found[3] or found[4]
            if name not in _categories():
                self.refuse(f"regraft knows Unicode's general categories, and {name!r} is not one")
            return self.signed(_categories()[name], (found[1] == "P") != bool(found[2]))
        return None

    def character(self) -> int:
        if found := self.take(r"\\x(?:\{([\da-fA-F]+)\}|([\da-fA-F]{2}))"):
            code = int(found[1] or found[2], 16)
            return code if code <= sys.maxunicode else self.refuse(f"{found[0]} is not a character")
        if found := self.take(r"\\(0[0-7]{0,2}|[1-7][0-7]{1,2})"):
            return int(found[1], 8)
        if found := self.take(r"\\([afnrtv])"):
            return _CONTROLS[found[1]]
        if found := self.take(r"\\([\0-/:-@\[-`{-\x7f])|([^\\])"):
            return ord(found[1] or found[2])
        rest = self.pattern[self.position :]
        return self.refuse(f"the escape {rest[:2]!r} is not supported" if rest else "a bracket is not closed")

    def signed(self, ranges: Ranges, negated: bool) -> Ranges:
        return _complement(self.folded(ranges)) if negated else self.folded(ranges)

    def folded(self, ranges: Ranges) -> Ranges:
        result = list(ranges)
        if "i" in self.groups[-1].flags:
            member = re.compile(self.spelled(ranges))
            for group in _case_groups():
                if member.search("".join(map(chr, group))):
                    result += [(code, code) for code in group]
        return result

    @staticmethod
    def spelled(ranges: Ranges) -> str:
        members = "".join(rf"\U{low:08x}-\U{high:08x}" for low, high in _complement(_complement(ranges)))
        return f"[{members}]" if members else r"[^\s\S]"

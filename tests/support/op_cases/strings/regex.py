import numpy as np

from .split_join import TEXTS

SUBJECTS = np.array(
    [*TEXTS, b"ab\nab\n", b"aab-12]", b"[x]{,2}", "K\u212a \u017fs \u0131 ٣".encode(), b"A_b.c!"], object
)
CHARACTERS = [
    *[
        "a",
        "b",
        " ",
        ".",
        "k",
        "s",
        "I",
        "ß",
        r"\.",
        r"\x41",
        r"\x{3a3}",
        r"\n",
        r"\0",
        r"\Qb.\E",
        "]",
        "{,2}",
        "(a|ab)",
    ],
    *[r"\d", r"\w", r"\s", r"\W", r"\S", r"\pL", r"\p{Lu}", r"\PL", r"\p{^Nd}", "(?P<n>[a-c])", "(?:x|(y))"],
    *["[[:punct:]]", "[^[:alpha:] ]", "[[:^space:]]", "[]a-]", r"[^\W\d]", "[[x]", r"[!-/\]]", "[^k]"],
]
REPEATS = ["", "", "", "*", "+", "?", "+?", "*?", "{2}", "{1,}", "{0,2}"]
INVALID = ["(", ")", "[a", "a**", "(?=a)", r"\1", "[z-a]", "[[:word_:]]", "a{2,1}", r"\Z", "a*+", "*"]


def pattern(draw):
    if draw.flag(0.1):
        return draw.choice(INVALID)
    pieces = [draw.choice(CHARACTERS) + draw.choice(REPEATS) for _ in range(draw.integer(1, 3))]
    pieces.insert(draw.integer(0, len(pieces)), draw.choice(["", "", "", "|", "^", "$", r"\b", r"\z", ".*", "(?i)"]))
    return draw.choice(["", "", "", "(?i)", "(?s)", "(?m)", "(?U)"]) + "".join(pieces)


def case(static, replace):
    def arguments(draw):
        given = {"pattern": pattern(draw)}
        if replace:
            given["rewrite"] = draw.choice(["", "-", r"<\0>", r"\\é", r"\1", "a\\b"])
        given = given if static else {name: np.array(text.encode(), object) for name, text in given.items()}
        return {"input": SUBJECTS, **given, **({"replace_global": draw.flag(0.7)} if replace else {})}

    return arguments


CASES = {
    "RegexFullMatch": case(static=False, replace=False),
    "StaticRegexFullMatch": case(static=True, replace=False),
    "RegexReplace": case(static=False, replace=True),
    "StaticRegexReplace": case(static=True, replace=True),
}

import numpy as np

from .. import INDICES, WORDS

TEXTS = [*WORDS, b" padded\t\n", b"a,b,,c,", b"x  y z ", b"\x0b,\x0c", "ÀΣ straße İ 日本".encode()]


def texts(draw, shape=None, choices=TEXTS):
    shape = draw.shape(0, 3) if shape is None else shape
    return np.array([draw.choice(choices) for _ in range(int(np.prod(shape)))], object).reshape(shape)


def splits_of(draw, count):
    inner = sorted(draw.integer(0, count) for _ in range(draw.integer(0, 3)))
    return np.array([0, *inner, count], draw.choice(INDICES))


def recased(draw):
    return {"input": texts(draw), "encoding": draw.choice(["", "utf-8"])}


def substr(draw):
    x = texts(draw, draw.shape(0, 2), TEXTS[1:] if draw.flag(0.9) else TEXTS)
    shape, dtype = draw.choice([(), x.shape, x.shape[1:]]), draw.choice(INDICES)
    pos, length = (np.asarray(draw.rng.integers(-1, high, shape), dtype) for high in (draw.choice([2, 4]), 6))
    return {"input": x, "pos": pos, "len": length, "unit": draw.choice(["BYTE", "UTF8_CHAR"])}


def join(draw):
    shape = draw.shape()
    inputs = [texts(draw, draw.choice([shape, shape, (), (2,)])) for _ in range(draw.integer(1, 3))]
    return {"inputs": inputs, "separator": draw.choice(["", ", "])}


def reduce_join(draw):
    x = texts(draw)
    axes = draw.rng.permutation(x.ndim)[: draw.integer(0, x.ndim)] - draw.choice([0, x.ndim])
    return {"inputs": x, "reduction_indices": axes.astype(np.int32), "keep_dims": draw.flag(), "separator": "|"}


def splitting(separator, **choices):
    def case(draw):
        draw.shape_depends_on_data = True
        attrs = {name: draw.choice(options) for name, options in choices.items()}
        return {"input": texts(draw, draw.shape(1, 1)), separator: texts(draw, (), [b"", b" ", b",", b", "]), **attrs}

    return case


def ngrams(draw):
    draw.shape_depends_on_data = True
    data, pad_width = texts(draw, (draw.integer(0, 6),)), draw.integer(-1, 2)
    return {
        "data": data,
        "data_splits": splits_of(draw, len(data)),
        "ngram_widths": [draw.integer(1, 5) for _ in range(draw.integer(1, 2))],
        "pad_width": pad_width,
        "preserve_short_sequences": draw.flag(),
        "separator": "|",
        "left_pad": "<",
        "right_pad": ">",
    }


CASES = {
    **dict.fromkeys(["StringLower", "StringUpper"], recased),
    "StringStrip": lambda draw: {"input": texts(draw)},
    "StringLength": lambda draw: {"input": texts(draw), "unit": draw.choice(["BYTE", "UTF8_CHAR"])},
    "Substr": substr,
    "StringJoin": join,
    "ReduceJoin": reduce_join,
    "StringSplit": splitting("delimiter", skip_empty=[True, False]),
    "StringSplitV2": splitting("sep", maxsplit=[-1, -1, 0, 1, 2, 3]),
    "StringNGrams": ngrams,
}

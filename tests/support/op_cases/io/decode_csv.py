import numpy as np

NUMBERS = [b"1", b"-20", b" 3", b'"4"', b"", b"NA"]
TEXTS = [*NUMBERS, b"two words", b'"a,b"', b'"say ""a"""', b'""']
FAULTS = [b'a"b', b'"open', b"1\n", b"1,2"]


def decode(draw):
    kinds = [draw.choice([object, np.int32, np.float32]) for _ in range(draw.integer(2, 4))]
    selected = list(range(draw.flag(0.2), len(kinds)))

    def record():
        return b",".join(draw.choice(FAULTS if draw.flag(0.02) else TEXTS if k is object else NUMBERS) for k in kinds)

    return {
        "records": np.array([record() for _ in range(draw.integer(0, 3))], object),
        "record_defaults": [draw.array(kinds[column], (int(draw.flag(0.95)),)) for column in selected],
        "use_quote_delim": draw.flag(0.9),
        "na_value": "NA",
        "select_cols": selected if selected[0] else [],
    }


CASES = {"DecodeCSV": decode}

import numpy as np

from .. import COMPLEX, FLOATS, INDICES, NUMBERS
from .index_operands import faulty, faulty_shape, tensor

DIAG_TYPES = [*FLOATS, *COMPLEX, *INDICES]
MATRIX_TYPES = [*NUMBERS, np.bool_]


def banded(draw, version):
    """A batch of matrices, a band of theirs in packed form, and the arguments that name the band."""
    x = tensor(draw, 2, 4, MATRIX_TYPES)
    rows, columns = x.shape[-2:]
    low = draw.integer(min(0, 1 - rows), max(0, columns - 1)) if version > 1 else 0
    high = draw.choice([low, draw.integer(low, max(0, columns - 1))]) if version > 1 else 0
    length = max(0, min(rows + min(high, 0), columns - max(low, 0)))
    shape = (*x.shape[:-2], *[high - low + 1] * (low != high), length)
    k = draw.choice([low, [low], [low, low]]) if low == high else [low, high]
    arguments = {"k": faulty(draw, k, np.int32)} if version > 1 else {}
    if version > 2:
        arguments["align"] = draw.choice(["LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT"])
    return x, draw.array(x.dtype, faulty_shape(draw, shape)), arguments


def matrix_diag(version):
    def case(draw):
        x, packed, arguments = banded(draw, version)
        if version > 1:
            for name, size in zip(("num_rows", "num_cols"), x.shape[-2:], strict=True):
                arguments[name] = faulty(draw, draw.choice([-1, size]), np.int32)
            arguments["padding_value"] = draw.array(x.dtype, ())
        return {"diagonal": packed, **arguments}

    return case


def matrix_diag_part(version):
    def case(draw):
        x, _, arguments = banded(draw, version)
        return {"input": x, **arguments, **({"padding_value": draw.array(x.dtype, ())} if version > 1 else {})}

    return case


def matrix_set_diag(version):
    def case(draw):
        x, packed, arguments = banded(draw, version)
        return {"input": x, "diagonal": packed, **arguments}

    return case


def matrix_band_part(draw):
    x, dtype = tensor(draw, 2, 4, MATRIX_TYPES), draw.choice(INDICES)
    lower, upper = (faulty(draw, draw.integer(-1, size), dtype) for size in x.shape[-2:])
    return {"input": x, "num_lower": lower, "num_upper": upper}


def diag_part(draw):
    return {"input": draw.array(draw.choice(DIAG_TYPES), faulty_shape(draw, draw.shape(1, 2) * 2))}


CASES = {
    "Diag": lambda draw: {"diagonal": tensor(draw, 0, 2, DIAG_TYPES)},
    "DiagPart": diag_part,
    "MatrixBandPart": matrix_band_part,
}
for number, suffix in enumerate(["", "V2", "V3"], 1):
    CASES[f"MatrixDiag{suffix}"] = matrix_diag(number)
    CASES[f"MatrixDiagPart{suffix}"] = matrix_diag_part(number)
    CASES[f"MatrixSetDiag{suffix}"] = matrix_set_diag(number)

from .linalg import SOLVED


def banded_solve(draw):
    dtype, batch, order, lower = draw.choice(SOLVED), draw.shape(0, 2), draw.integer(1, 5), draw.flag()
    bands = draw.array(dtype, (*draw.broadcastable(batch), draw.integer(1, order), order))
    bands[..., 0 if lower else -1, :] += 20
    rhs = draw.array(dtype, (*draw.broadcastable(batch), order + draw.flag(0.05), draw.integer(1, 3)))
    return {"matrix": bands, "rhs": rhs, "lower": lower, "adjoint": draw.flag()}


def tridiagonal_solve(draw):
    dtype, batch, order = draw.choice(SOLVED), draw.shape(0, 2), draw.integer(1, 5)
    diagonals = draw.array(dtype, (*batch, 3 + draw.flag(0.05), order))
    diagonals[..., 1, :] += 20
    if diagonals.dtype.kind == "f" and draw.flag(0.3):
        diagonals[..., 1, 0] = 0
        draw.tolerance = 1e-3
    rhs = draw.array(dtype, (*batch, order + draw.flag(0.05), draw.integer(1, 3)))
    return {"diagonals": diagonals, "rhs": rhs, "partial_pivoting": draw.flag()}


def tridiagonal_product(draw):
    dtype, batch, order = draw.choice(SOLVED), draw.shape(0, 2, empty=False), draw.integer(1, 5)
    diagonals = {name: draw.array(dtype, (*batch, 1, order)) for name in ("superdiag", "maindiag", "subdiag")}
    return diagonals | {"rhs": draw.array(dtype, (*batch, order + draw.flag(0.05), draw.integer(1, 3)))}


CASES = {
    "BandedTriangularSolve": banded_solve,
    "TridiagonalSolve": tridiagonal_solve,
    "TridiagonalMatMul": tridiagonal_product,
}

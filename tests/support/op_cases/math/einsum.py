from .matmul import MULTIPLIED

EQUATIONS = [
    *("ab,bc->ac", "abc,cde->abde", "aecd,abcd->acbe", "a,a->", "a,b->ba", "ab,ab->ab", "ab,cd->a", ",a->a", ",->"),
    *("...ab,...bc->...ac", "a...b,b...->...a", "...a,ab->...b", "...,...->...", "ab,b->...a", "aab,bC->Caa"),
    *("ab->ba", "ab->ab", "aa->", "aa->a", "a->aa", "abc->b", "...ab->b...", "->", "a...a->a...a"),
    *("...a->a", "ab,bc"),  # errors, unless the ellipsis is empty
]


def einsum(draw):
    equation, dtype, batch = draw.choice(EQUATIONS), draw.choice(MULTIPLIED), draw.shape(0, 2)
    sizes = dict(zip("abcdeC", draw.shape(6, 6), strict=True))
    inputs = []
    for term in equation.partition("->")[0].split(","):
        head, ellipsis, tail = term.partition("...")
        shape = (*map(sizes.get, head), *(draw.broadcastable(batch) if ellipsis else ()), *map(sizes.get, tail))
        inputs.append(draw.array(dtype, (1, *shape[1:]) if draw.flag(0.05) else shape))
    return {"inputs": inputs, "equation": equation}


CASES = {"Einsum": einsum}

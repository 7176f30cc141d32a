from .. import INDICES


def formats(draw):
    letters = list(draw.choice(["NHWC", "NDHWC"]))
    source, target = ("".join(draw.rng.permutation(letters)) for _ in range(2))
    return {"src_format": source, "dst_format": target if draw.flag(0.9) else "NNHW"}


def dim_map(draw):
    return formats(draw) | {"x": draw.rng.integers(-4, 4, draw.shape(0, 2)).astype(draw.choice(INDICES))}


def vec_permute(draw):
    attrs = formats(draw)
    shape = (len(attrs["src_format"]) - draw.choice([0, 0, 1, 2]), *draw.choice([(), (), (2,), (3,)]))
    return attrs | {"x": draw.array(draw.choice(INDICES), shape)}


CASES = {"DataFormatDimMap": dim_map, "DataFormatVecPermute": vec_permute}

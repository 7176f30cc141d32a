import math

import numpy as np

from .. import ANY, REALS
from .index_operands import faulty, faulty_shape


def exchange(to_depth):
    def case(draw):
        (batch, height, width, channels), block = draw.shape(4, 4), draw.integer(2, 3)
        space, depth = (block, 1) if to_depth else (1, block * block)
        shape = faulty_shape(draw, (batch, height * space, width * space, channels * depth))
        return {"input": draw.array(draw.choice(ANY), shape), "block_size": block}

    return case


def blocked(draw, any_rank):
    """The arguments that give the blocks, their sizes, the spatial shape in blocks, margins, and the trailing shape."""
    if any_rank:
        blocks = [draw.integer(1, 3) for _ in range(draw.integer(1, 3))]
        arguments, rest = {"block_shape": faulty(draw, blocks)}, draw.shape(0, 2)
    else:
        blocks = [draw.integer(2, 3)] * 2
        arguments, rest = {"block_size": blocks[0]}, draw.shape(1, 1)
    counts = draw.shape(len(blocks), len(blocks))
    margins = [
        [draw.integer(0, count * block // 2) for _ in range(2)] for count, block in zip(counts, blocks, strict=True)
    ]
    return arguments, blocks, counts, np.array(margins), rest


def space_to_batch(any_rank):
    def case(draw):
        arguments, blocks, counts, paddings, rest = blocked(draw, any_rank)
        spatial = (np.multiply(counts, blocks) - paddings.sum(axis=1)).tolist()
        x = draw.array(draw.choice(REALS), (draw.integer(0, 3), *spatial, *rest))
        return {"input": x, "paddings": faulty(draw, paddings), **arguments}

    return case


def batch_to_space(any_rank):
    def case(draw):
        arguments, blocks, counts, crops, rest = blocked(draw, any_rank)
        x = draw.array(draw.choice(REALS), faulty_shape(draw, (draw.integer(0, 2) * math.prod(blocks), *counts, *rest)))
        return {"input": x, "crops": faulty(draw, crops), **arguments}

    return case


CASES = {
    "SpaceToDepth": exchange(to_depth=True),
    "DepthToSpace": exchange(to_depth=False),
    "SpaceToBatch": space_to_batch(any_rank=False),
    "SpaceToBatchND": space_to_batch(any_rank=True),
    "BatchToSpace": batch_to_space(any_rank=False),
    "BatchToSpaceND": batch_to_space(any_rank=True),
}

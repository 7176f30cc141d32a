import numpy as np


def round_trip(program, draw):
    rows, levels = draw.integer(1, 3), []
    for _ in range(draw.integer(1, 3)):
        levels.append(np.cumsum([0, *draw.rng.integers(0, 4, rows)]))
        rows = levels[-1][-1]
    values, batched = draw.array(np.float32, (rows, *draw.shape(0, 1, empty=False))), draw.flag(0.7)
    packed = program.call("RaggedTensorToVariant", *levels, values, RAGGED_RANK=len(levels), batched_input=batched)
    ranks = {"input_ragged_rank": draw.choice([-1, len(levels) - batched]), "output_ragged_rank": len(levels)}
    program.call("RaggedTensorFromVariant", packed, Tvalues=np.float32, **ranks)


SCENARIOS = dict.fromkeys(["RaggedTensorToVariant", "RaggedTensorFromVariant"], round_trip)

import numpy as np

from .. import ANY, FLOATS, INDICES
from ..state.variables import new_variable, read


def own_seeds(draw):
    return {"seed": draw.choice([1, -7, 2**40]), "seed2": draw.integer(-3, 3)}


def seed(draw):
    return {"seed": draw.array(draw.choice(INDICES), (2,), special=True)}


def key(draw):
    key, counter = (draw.array(np.uint64, (size,), special=True) for size in (1, 2))
    return {"key": key, "counter": counter, "alg": np.array(draw.choice([1, 1, 3]), np.int32)}


def shaped(draw):
    return {"shape": np.array(draw.shape(), draw.choice(INDICES))}


def typed(dtypes):
    return lambda draw: {**shaped(draw), "dtype": np.dtype(draw.choice(dtypes))}


def bounded(draw):
    low, high = np.sort(draw.array(draw.choice(INDICES), (2,), special=True))
    return {"shape": np.array(draw.shape(empty=False), np.int32), "minval": low, "maxval": high}


def shuffled(draw):
    return {"value": draw.array(draw.choice(ANY))}


def classes(draw):
    logits = draw.array(draw.choice([np.float32, np.float64]), draw.shape(2, 2), special=draw.flag())
    samples = np.array(draw.integer(0, 6), np.int32)
    return {"logits": logits, "num_samples": samples, "output_dtype": np.dtype(draw.choice(INDICES))}


def both(arguments, seeds):
    return lambda draw: {**arguments(draw), **seeds(draw)}


def three_runs(op, arguments):
    def scenario(program, draw):
        program.runs = 3
        draw.tolerance = 0 if op == "RandomUniform" else None
        given = both(arguments, own_seeds)(draw)
        inputs = [given.pop(name) for name in list(given) if isinstance(given[name], np.ndarray | np.generic)]
        program.call(op, *inputs, **given)

    return scenario


def generator(program, draw):
    state = new_variable(program, True, draw.array(np.int64, (3,), special=True))
    for _ in range(2):
        program.call("RngReadAndSkip", state, np.int32(1), np.uint64(draw.integer(0, 2**40)))
    read(program, state, np.int64)


STATEFUL = {
    **dict.fromkeys(["RandomUniform", "RandomStandardNormal", "TruncatedNormal"], typed(FLOATS)),
    "RandomUniformInt": bounded,
    "RandomShuffle": shuffled,
    "Multinomial": classes,
}
STATELESS = {
    **dict.fromkeys(["StatelessRandomUniform", "StatelessRandomNormal", "StatelessTruncatedNormal"], typed(FLOATS)),
    "StatelessRandomUniformInt": bounded,
    "StatelessRandomUniformFullInt": typed([*INDICES, np.uint32, np.uint64]),
}
CASES = {
    **{op: both(arguments, own_seeds) for op, arguments in STATEFUL.items()},
    **{op: both(arguments, seed) for op, arguments in STATELESS.items()},
    **{f"{op}V2": both(arguments, key) for op, arguments in STATELESS.items()},
    "StatelessShuffle": both(shuffled, key),
    "StatelessMultinomial": both(classes, seed),
    **dict.fromkeys(["StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg"], seed),
    "StatelessRandomGetAlg": lambda draw: {},
}
SCENARIOS = {op: three_runs(op, arguments) for op, arguments in STATEFUL.items()} | {"RngReadAndSkip": generator}

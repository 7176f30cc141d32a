import numpy as np

REAL = [np.float16, np.float32, np.float64]


def parameters(draw):
    return np.asarray(draw.rng.choice([0.1, 0.7, 1, 1.2, 5, 10, 37.5, 900], draw.shape(0, 2)), draw.choice(REAL))


def stateful(name, typed=False):
    def case(draw):
        dtype = {"dtype": np.dtype(draw.choice([*REAL, np.int32, np.int64]))} if typed else {}
        shape = np.array(draw.shape(0, 2), np.int32)
        return {"shape": shape, name: parameters(draw), "seed": draw.integer(1, 99), "seed2": 7} | dtype

    return case


def stateless(draw, name):
    values = parameters(draw)
    shape = np.array([*draw.shape(0, 2), *values.shape, *[5] * draw.flag(0.1)], np.int32)
    return {"shape": shape, name: values}


def seed(draw):
    return {"seed": draw.rng.integers(0, 99, 2)}


def key(draw):
    words = draw.rng.integers(0, 2**64, 3, np.uint64)
    return {"key": words[:1], "counter": words[1:], "alg": np.int32(1)}


def retired_poisson(program, draw):
    """The second run goes on where the first left the stream."""
    program.producer, program.runs = 24, 2
    program.call("RandomPoisson", np.int32([3]), parameters(draw), seed=draw.integer(1, 99))


def gamma_twice(program, draw):
    program.runs = 2
    program.call("RandomGamma", np.int32([3]), parameters(draw), seed=draw.integer(1, 99))


SCENARIOS = {"RandomPoisson": retired_poisson, "RandomGamma": gamma_twice}
CASES = {
    "RandomGamma": stateful("alpha"),
    "RandomPoissonV2": stateful("rate", typed=True),
    "StatelessRandomGammaV2": lambda draw: stateless(draw, "alpha") | seed(draw),
    "StatelessRandomGammaV3": lambda draw: stateless(draw, "alpha") | key(draw),
    "StatelessRandomPoisson": lambda draw: stateless(draw, "lam") | seed(draw) | {"dtype": np.dtype(np.int32)},
}

"""The table behind tests/graph/ops/test_against_tensorflow.py: one module per family.

A module's CASES maps an op's name to a function that takes a Draw and returns keyword arguments for `tf.raw_ops`.
Its optional SCENARIOS names ops that need a whole graph, and so are held to TensorFlow by a test of their own.
"""

import importlib
import pkgutil

import ml_dtypes
import numpy as np

BFLOAT16 = ml_dtypes.bfloat16
FLOATS = [np.float32, np.float64, np.float16, BFLOAT16]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
INTEGERS = SIGNED + UNSIGNED
COMPLEX = [np.complex64, np.complex128]
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
ANY = [*NUMBERS, np.bool_, object]
INDICES = [np.int32, np.int64]
WORDS = [b"", b"a", b"two words", b"Mixed Case", b"nul\0", b"\0in\0ner", b"\xff\xfe", "naïve".encode()]
RESPELLED = dict.fromkeys(["dim", "split_dim", "squeeze_dims", "reduction_indices"], "axis") | {
    "t": "x",
    "e": "y",
    "input": "condition",
}


class Draw:
    """Seeded random choices. A case may loosen `tolerance`, or set `shape_depends_on_data`, if its op must."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.tolerance = None
        self.shape_depends_on_data = False

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def flag(self, chance=0.5):
        return bool(self.rng.random() < chance)

    def integer(self, low, high):
        """Both ends included."""
        return int(self.rng.integers(low, high + 1))

    def shape(self, min_rank=0, max_rank=4, empty=True):
        rank = self.integer(min_rank, max_rank)
        return tuple(0 if empty and self.flag(0.06) else self.integer(1, 4) for _ in range(rank))

    def broadcastable(self, shape):
        """A shape that broadcasts to this one."""
        return tuple(1 if self.flag(0.3) else size for size in shape[self.choice([0, self.integer(0, len(shape))]) :])

    def array(self, dtype, shape=None, special=False):
        """With `special`, floats include NaN, infinities, zeros and halves, and integers their extremes."""
        dtype, shape = np.dtype(dtype), self.shape() if shape is None else shape
        if dtype.hasobject:
            return np.array([self.choice(WORDS) for _ in range(int(np.prod(shape)))], object).reshape(shape)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind in "iu":
            values = self.rng.integers(-9 if dtype.kind == "i" else 0, 10, shape).astype(dtype)
            odd = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0], dtype)
        else:
            values = self.rng.normal(0, 2, shape) + (1j * self.rng.normal(0, 2, shape) if dtype.kind == "c" else 0)
            values = np.asarray(values).astype(dtype)
            odd = np.array([0, 1] if dtype.kind == "c" else [np.nan, np.inf, -np.inf, 0, -0.0, 0.5, -2.5, 1]).astype(
                dtype
            )
        if special:
            values = np.where(self.rng.random(shape) < 0.3, self.rng.choice(odd, shape), values)
        return np.asarray(values, dtype)


def _modules():
    return [importlib.import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]


def all_cases():
    return {name: case for module in _modules() for name, case in getattr(module, "CASES", {}).items()}


def all_scenarios():
    return {name for module in _modules() for name in getattr(module, "SCENARIOS", ())}


def all_sequences():
    tables = [getattr(module, "SCENARIOS", ()) for module in _modules()]
    return {name: scenario for table in tables if isinstance(table, dict) for name, scenario in table.items()}


def as_node(info, arguments):
    """The inputs and attributes of a node, from a case's keyword arguments."""
    inputs, given = [], dict(arguments)
    names = [*(a.name for a in info.op_def.inputs), *info.op_def.kinds]
    for name, spelled in RESPELLED.items():
        if name in names and spelled in given and spelled not in names:
            given[name] = given.pop(spelled)
    for argument in info.op_def.inputs:
        value = given.pop(argument.name)
        items = [np.array(item) for item in (value if argument.is_list else [value])]
        if argument.is_list:
            given[argument.number_attr or argument.type_list_attr] = (
                len(items) if argument.number_attr else [item.dtype for item in items]
            )
        inputs += items
    for array in inputs:
        array.flags.writeable = False
    return inputs, info.attrs(info.op_def.implied_attrs([array.dtype for array in inputs], given) | given)

import numpy as np

from regraft.graph.proto import schema

KINDS = {np.dtype(np.float32): "float_list", np.dtype(np.int64): "int64_list", np.dtype(object): "bytes_list"}
NO_NAMES = np.array([], object)


class Features:
    """Some features of each kind, and examples that mostly suit them."""

    def __init__(self, draw):
        draw.shape_depends_on_data = True
        self.draw = draw
        self.sparse, self.dense, self.ragged = (
            {f"{kind}{index}": draw.choice(list(KINDS)) for index in range(draw.integer(kind == "dense", 2))}
            for kind in ("sparse", "dense", "ragged")
        )
        self.shapes = {key: draw.choice([(), (2,), (2, 2), (None,), (None, 2)]) for key in self.dense}

    def example(self):
        draw, example = self.draw, schema.message("Example")()
        for key, dtype in (self.sparse | self.dense | self.ragged).items():
            shape = [size or draw.integer(0, 3) for size in self.shapes.get(key, (None,))]
            if draw.flag(0.02):
                shape, dtype = (draw.integer(0, 3),), draw.choice(list(KINDS))
            if draw.flag(0.8):
                values = getattr(example.features.feature[key], KINDS[dtype])
                values.SetInParent()
                values.value.extend(draw.array(dtype, shape).ravel().tolist())
            elif draw.flag(0.3):
                example.features.feature[key].Clear()
        return example.SerializeToString() if draw.flag(0.98) else b"\x0f"

    def arguments(self, shape):
        defaults = [
            self.draw.array(self.dense[key], () if None in shape else shape if self.draw.flag(0.8) else (0,))
            for key, shape in self.shapes.items()
        ]
        return {
            "serialized": np.array([self.example() for _ in range(int(np.prod(shape)))], object).reshape(shape),
            "dense_defaults": defaults,
            "sparse_types": list(self.sparse.values()),
            "dense_shapes": list(self.shapes.values()),
        }


def keys(features):
    return np.array([key.encode() for key in features], object)


def parse(draw):
    features = Features(draw)
    sparse, dense = ([np.array(key, object) for key in keys(kind)] for kind in (features.sparse, features.dense))
    return {**features.arguments(draw.shape(1, 1)), "names": NO_NAMES, "sparse_keys": sparse, "dense_keys": dense}


def parse_v2(draw):
    features = Features(draw)
    return {
        **features.arguments(draw.shape(0, 1)),
        **{f"{kind}_keys": keys(getattr(features, kind)) for kind in ("sparse", "dense", "ragged")},
        "names": NO_NAMES,
        "num_sparse": len(features.sparse),
        "ragged_value_types": list(features.ragged.values()),
        "ragged_split_types": [np.dtype(draw.choice([np.int32, np.int64])) for _ in features.ragged],
    }


def parse_single(draw):
    features = Features(draw)
    sparse, dense = list(features.sparse), list(features.dense)
    return {**features.arguments(()), "num_sparse": len(sparse), "sparse_keys": sparse, "dense_keys": dense}


CASES = {"ParseExample": parse, "ParseExampleV2": parse_v2, "ParseSingleExample": parse_single}

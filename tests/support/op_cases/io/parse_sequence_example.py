import numpy as np
import tensorflow as tf

FLOAT, INTEGER, STRING = map(np.dtype, (np.float32, np.int64, object))
LISTS = {FLOAT: "float_list", INTEGER: "int64_list", STRING: "bytes_list"}


def feature(draw, dtype, count=None):
    return {LISTS[dtype]: {"value": draw.array(dtype, (draw.integer(0, 3) if count is None else count,)).tolist()}}


def example(draw):
    context = {"size": feature(draw, INTEGER, 1), "tags": feature(draw, STRING), "rest": feature(draw, FLOAT)}
    kinds = {"points": (FLOAT, 2), "words": (STRING, None), "ids": (INTEGER, None)}
    lists = {
        name: {"feature": [feature(draw, *kind) for _ in range(draw.integer(0, 3))]}
        for name, kind in kinds.items()
        if draw.flag(0.9)
    }
    return tf.train.SequenceExample(context={"feature": context}, feature_lists={"feature_list": lists})


def keys(*names):
    return np.array(names, object)


def shared(draw, shape, wrap):
    draw.shape_depends_on_data = True
    examples = [example(draw).SerializeToString() for _ in range(int(np.prod(shape)))]
    return {
        "serialized": np.array(examples, object).reshape(shape),
        "context_sparse_keys": wrap(b"tags"),
        "context_dense_keys": wrap(b"size"),
        "context_dense_defaults": [np.array(7)],
        "context_sparse_types": [STRING],
        "context_dense_shapes": [()],
        "feature_list_sparse_keys": wrap(b"words"),
        "feature_list_dense_keys": wrap(b"points"),
        "feature_list_sparse_types": [STRING],
        "feature_list_dense_types": [FLOAT],
        "feature_list_dense_shapes": [(2,)],
    }


def parse(draw):
    arguments = shared(draw, draw.shape(0, 1, empty=False), keys)
    count = arguments["serialized"].ndim  # for a single example, TensorFlow leaves the outer splits unset
    return arguments | {
        "debug_name": keys(),
        "context_ragged_keys": keys(b"rest")[:count],
        "context_ragged_value_types": [FLOAT][:count],
        "context_ragged_split_types": [INTEGER][:count],
        "feature_list_ragged_keys": keys(b"ids")[:count],
        "feature_list_ragged_value_types": [INTEGER][:count],
        "feature_list_ragged_split_types": [np.dtype(np.int32)][:count],
        "feature_list_dense_missing_assumed_empty": np.array([draw.flag()]),
        **dict.fromkeys(["Ncontext_sparse", "Nfeature_list_sparse", "Nfeature_list_dense"], 1),
    }


def parse_single(draw):
    arguments = shared(draw, (), lambda name: [np.array(name, object)])
    optional = keys(b"points")[: draw.integer(0, 1)]
    return arguments | {"debug_name": np.array(b"", object), "feature_list_dense_missing_assumed_empty": optional}


CASES = {"ParseSequenceExampleV2": parse, "ParseSingleSequenceExample": parse_single}

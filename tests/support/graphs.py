"""Graphs in the text form, and TensorFlow as their judge."""

import numpy as np
import tensorflow as tf

from regraft.graph import text
from regraft.graph.formats.graph_def.graph_def import write_graph_def
from regraft.graph.ops import builtin_registry
from regraft.graph.proto import wire
from regraft.graph.tensors import dtypes

v1 = tf.compat.v1
v1.logging.set_verbosity(v1.logging.ERROR)


def parse(source):
    return text.parse(source, builtin_registry())


def graph_def(module):
    return v1.GraphDef.FromString(wire.join(write_graph_def(module)))


def unoptimized():
    config = v1.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=60_000)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    return config


def session(module):
    """A TensorFlow session that runs a module or a GraphDef as written, function bodies included."""
    proto, config = v1.GraphDef(), unoptimized()
    proto.CopyFrom(module if isinstance(module, v1.GraphDef) else graph_def(module))
    for node in [*proto.node, *(node for function in proto.library.function for node in function.node_def)]:
        if node.op.endswith("PartitionedCall"):
            node.attr["config_proto"].s = config.SerializeToString()
    with tf.Graph().as_default() as graph:
        v1.import_graph_def(proto, name="")
    return v1.Session(graph=graph, config=config)


def tensor_name(name):
    return name if ":" in name else f"{name}:0"


def run_tensorflow(module, fetches, feeds=None, targets=(), init=(), steps=1):
    with session(module) as runner:
        for name in init:
            runner.run(name)
        fed = {tensor_name(name): value for name, value in (feeds or {}).items()}
        for _ in range(steps):
            values, _ = runner.run(([tensor_name(name) for name in fetches], list(targets)), fed)
    return [dtypes.as_array(value) for value in values]


def assert_close(got, want, tolerance=1e-5):
    """Lists of arrays: the same types and shapes, and values equal up to rounding."""
    assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in want]
    for ours, theirs in zip(got, want, strict=True):
        if dtypes.is_float(theirs.dtype) or theirs.dtype.kind == "c":
            ours, theirs = (a if a.dtype.kind == "c" else a.astype(np.float64) for a in (ours, theirs))
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance * scale)
        else:
            assert ours.tolist() == theirs.tolist()

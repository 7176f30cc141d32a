"""TensorFlow, with optimization off, as the fuzzer's judge."""

import re

import tensorflow as tf

from regraft import Error, load
from regraft.graph.tensors import dtypes
from support.graphs import graph_def, session, tensor_name, v1


class TensorFlowSession:
    def __init__(self, module, *, ordinary=False):
        try:
            self._session = _ordinary_session(module) if ordinary else session(module)
        except (ValueError, tf.errors.OpError) as error:
            raise Error(str(error)) from None

    def run(self, fetches, feeds, *, targets):
        fed = {tensor_name(name): array for name, array in feeds.items()}
        try:
            values, _ = self._session.run(([tensor_name(name) for name in fetches], list(targets)), fed)
        except ValueError as error:
            raise Error(str(error)) from None
        except tf.errors.OpError as error:
            raise Error(_gist(error)) from None
        return [dtypes.as_array(value) for value in values]

    def gradients(self, fetch, feeds):
        graph = self._session.graph
        y, *xs = (graph.get_tensor_by_name(tensor_name(name)) for name in (fetch, *feeds))
        sources = {name: x for name, x in zip(feeds, xs, strict=True) if x.dtype == tf.float32}
        if y.dtype != tf.float32 or not sources:
            return {}
        try:
            with graph.as_default():
                found = dict(zip(sources, tf.gradients(y, list(sources.values())), strict=True))
                wanted = {name: tf.convert_to_tensor(slope) for name, slope in found.items() if slope is not None}
        except LookupError as error:
            if "explicitly disabled" in str(error):
                raise Error("The gradient is prevented.") from None
            return None
        values = self.run([slope.name for slope in wanted.values()], feeds, targets=())
        return dict(zip(wanted, values, strict=True))


def differentiate(module, fetch, sources):
    """A module that also has the gradients of the fetch's sum of squares by those sources, and their names."""
    with tf.Graph().as_default() as graph:
        v1.import_graph_def(graph_def(module), name="")
        y, *xs = (graph.get_tensor_by_name(tensor_name(name)) for name in (fetch, *sources))
        slopes = tf.gradients(y, xs, grad_ys=2 * y, unconnected_gradients="zero")
        names = [tf.identity(slope, "gradient").op.name for slope in slopes]
    return load(graph.as_graph_def()), names


def _ordinary_session(proto):
    with tf.Graph().as_default() as graph:
        v1.import_graph_def(proto, name="")
    config = v1.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=60_000)
    config.graph_options.rewrite_options.min_graph_nodes = -1  # Grappler skips the smallest graphs
    return v1.Session(graph=graph, config=config)


def _gist(error):
    """Without the stack trace, and the numbers that change as a graph is shrunk."""
    message = (error.__context__ or error).message
    return re.sub(r"Retval\[\d+\]", "Retval", message.strip().partition("\n")[0])

"""TensorFlow as servers run it, with Grappler and oneDNN on.

It lives in one process apart, since oneDNN is chosen at import and since an abort must not end the tests.
"""

import functools
import itertools
import multiprocessing
import os
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

from regraft import Error
from regraft.graph.formats.graph_def.graph_def import write_graph_def
from regraft.graph.proto import wire

_serials = itertools.count()
_open = {}  # in the other process: the latest session, by its serial


class OrdinarySession:
    """A judge for the fuzzer. Opening one closes the one before."""

    def __init__(self, module):
        self._serial = next(_serials)
        in_server(_load, self._serial, bytes(wire.join(write_graph_def(module))))

    def run(self, fetches, feeds, *, targets):
        return in_server(_run, self._serial, list(fetches), dict(feeds), list(targets))


@functools.cache
def _server():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _configure)


def in_server(function, *arguments):
    try:
        return _server().submit(function, *arguments).result()
    except BrokenExecutor:
        _server.cache_clear()
        raise Error("TensorFlow aborted.") from None


def _configure():
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"


def _load(serial, serialized):
    from .judge import TensorFlowSession, v1

    _open.clear()
    _open[serial] = TensorFlowSession(v1.GraphDef.FromString(serialized), ordinary=True)


def _run(serial, fetches, feeds, targets):
    return _open[serial].run(fetches, feeds, targets=targets)

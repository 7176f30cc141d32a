"""What a model holds beside its graphs, for passes: its checkpoint, its saver and its Python objects. Provisional."""

from .graph.ir.node import VARIABLE_OPS
from .graph.metadata.object_edits import make_untrainable, merge_traces, release_captures, remove_traces
from .graph.metadata.object_edits import narrow as narrow_objects
from .graph.metadata.object_graph import Trace, loader_functions, methods, recorded_type, traces
from .graph.metadata.references import needed_functions, remove_functions, remove_variables
from .graph.metadata.saver import saver_nodes
from .graph.metadata.stored_variables import (
    Stored,
    limit_constants,
    outside_saver,
    stop_saving,
    stored_by_call,
    stored_variables,
)
from .graph.proto.wire import MESSAGE_LIMIT

__all__ = [
    "MESSAGE_LIMIT",
    "VARIABLE_OPS",
    "Stored",
    "Trace",
    "limit_constants",
    "loader_functions",
    "make_untrainable",
    "merge_traces",
    "methods",
    "narrow_objects",
    "needed_functions",
    "outside_saver",
    "recorded_type",
    "release_captures",
    "remove_functions",
    "remove_traces",
    "remove_variables",
    "saver_nodes",
    "stop_saving",
    "stored_by_call",
    "stored_variables",
    "traces",
]

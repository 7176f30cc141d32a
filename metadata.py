"""What a model holds beside its graphs, for passes: its checkpoint, its saver and its Python objects. Provisional."""

from .graph.metadata.references import needed_functions, remove_functions, remove_variables
from .graph.metadata.saver import VARIABLE_OPS, saver_nodes
from .graph.metadata.stored_variables import Stored, outside_saver, stored_variables
from .graph.proto.wire import MESSAGE_LIMIT

__all__ = [
    "MESSAGE_LIMIT",
    "VARIABLE_OPS",
    "Stored",
    "needed_functions",
    "outside_saver",
    "remove_functions",
    "remove_variables",
    "saver_nodes",
    "stored_variables",
]

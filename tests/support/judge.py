"""TensorFlow, with optimization off, as the fuzzer's judge."""

import re

import tensorflow as tf

from regraft import Error
from regraft.graph import dtypes
from support.graphs import session, tensor_name


class TensorFlowSession:
    def __init__(self, module):
        try:
            self._session = session(module)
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


def _gist(error):
    """Without the stack trace, and the numbers that change as a graph is shrunk."""
    message = (error.__context__ or error).message
    return re.sub(r"Retval\[\d+\]", "Retval", message.strip().partition("\n")[0])

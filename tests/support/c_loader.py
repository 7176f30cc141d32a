"""The C++ SavedModel loader, which TF Serving and the C, Java, Go and Rust bindings use, through the C API."""

import ctypes
import functools
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import tensorflow as tf

STRING_BYTES = 24  # of a TF_TString


class Port(ctypes.Structure):
    _fields_ = (("node", c_void_p), ("index", c_int))


@functools.cache
def library():
    return ctypes.CDLL(str(next(Path(tf.__file__).parent.glob("libtensorflow_cc.*"))))


def call(name, *arguments, returns=c_void_p):
    function = library()[f"TF_{name}"]
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def checked(name, *arguments):
    status = call("NewStatus")
    result = call(name, *arguments, status)
    assert call("GetCode", status, returns=c_int) == 0, call("Message", status, returns=c_char_p)
    return result


def c_array(kind, items):
    items = list(items)
    return (kind * len(items))(*items)


def to_tensor(value):
    array = np.asarray(value, order="C")
    size = array.size * STRING_BYTES if array.dtype == object else array.nbytes
    dtype = tf.as_dtype(array.dtype).as_datatype_enum
    tensor = call("AllocateTensor", dtype, c_array(c_int64, array.shape), array.ndim, c_size_t(size))
    data = call("TensorData", tensor)
    if array.dtype == object:
        for index, text in enumerate(array.flat):
            slot = c_void_p(data.value + index * STRING_BYTES)
            call("StringInit", slot)
            call("StringCopy", slot, text, c_size_t(len(text)))
    else:
        ctypes.memmove(data, array.tobytes(), size)
    return tensor


def to_array(tensor):
    """Of numbers only."""
    shape = [call("Dim", tensor, axis, returns=c_int64) for axis in range(call("NumDims", tensor, returns=c_int))]
    data = ctypes.string_at(call("TensorData", tensor), call("TensorByteSize", tensor, returns=c_size_t))
    return np.frombuffer(data, tf.as_dtype(call("TensorType", tensor, returns=c_int)).as_numpy_dtype).reshape(shape)


def run(folder, tags, fetches, feeds):
    graph, options = call("NewGraph"), call("NewSessionOptions")
    names = c_array(c_char_p, map(str.encode, tags))
    session = checked("LoadSessionFromSavedModel", options, None, bytes(folder), names, len(tags), graph, None)

    def port(tensor_name):
        name, _, index = tensor_name.partition(":")
        node = call("GraphOperationByName", graph, name.encode())
        assert node, name
        return Port(node, int(index or 0))

    results = (c_void_p * len(fetches))()
    inputs = c_array(Port, map(port, feeds)), c_array(c_void_p, map(to_tensor, feeds.values())), len(feeds)
    outputs = c_array(Port, map(port, fetches)), results, len(fetches)
    checked("SessionRun", session, None, *inputs, *outputs, None, 0, None)
    arrays = [to_array(c_void_p(result)) for result in results]
    checked("DeleteSession", session)
    return arrays

"""Export TensorFlow's message descriptors and op signatures to graph/proto/schema/. Needs TensorFlow."""

from pathlib import Path

import tensorflow as tf
from google.protobuf import descriptor_pb2
from google.protobuf.descriptor import FileDescriptor
from tensorflow.core.example import example_pb2
from tensorflow.core.framework import cost_graph_pb2, node_def_pb2, op_def_pb2
from tensorflow.core.protobuf import config_pb2, saved_model_pb2, tensor_bundle_pb2, trackable_object_graph_pb2
from tensorflow.core.util import saved_tensor_slice_pb2
from tensorflow.python.client import pywrap_tf_session
from tensorflow.python.training import checkpoint_state_pb2

SCHEMA = Path(__file__).resolve().parent.parent / "graph" / "proto" / "schema"
ROOTS = [
    checkpoint_state_pb2,
    config_pb2,
    cost_graph_pb2,
    example_pb2,
    saved_model_pb2,
    saved_tensor_slice_pb2,
    tensor_bundle_pb2,
    trackable_object_graph_pb2,
]


def descriptors() -> descriptor_pb2.FileDescriptorSet:
    """The files that ROOTS need, each after its imports."""
    files: dict[str, descriptor_pb2.FileDescriptorProto] = {}

    def add(file: FileDescriptor) -> None:
        if file.name not in files:
            for dependency in file.dependencies:
                add(dependency)
            files[file.name] = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
            files[file.name].ClearField("options")

    for module in ROOTS:
        add(module.DESCRIPTOR)
    return descriptor_pb2.FileDescriptorSet(file=[*files.values(), shallow_node_def()])


def shallow_node_def() -> descriptor_pb2.FileDescriptorProto:
    """A NodeDef whose attributes stay bytes, and whose fields after them stay unknown."""
    node = descriptor_pb2.DescriptorProto()
    node_def_pb2.NodeDef.DESCRIPTOR.CopyToProto(node)
    attr = node.field[4]
    attr.type = attr.TYPE_BYTES
    attr.ClearField("type_name")
    shallow = descriptor_pb2.DescriptorProto(name="ShallowNodeDef", field=node.field[:5])
    return descriptor_pb2.FileDescriptorProto(
        name="regraft/shallow.proto", package="tensorflow", syntax="proto3", message_type=[shallow]
    )


def signatures() -> op_def_pb2.OpList:
    ops = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList()))
    for op in ops.op:
        op.ClearField("summary")
        for part in [op, *op.input_arg, *op.output_arg, *op.attr]:
            part.ClearField("description")
    return op_def_pb2.OpList(op=sorted(ops.op, key=lambda op: op.name))


if __name__ == "__main__":
    for name, message in {"messages": descriptors(), "ops": signatures()}.items():
        (SCHEMA / f"{name}.binpb").write_bytes(message.SerializeToString(deterministic=True))
    print(f"exported the schema of TensorFlow {tf.__version__}")

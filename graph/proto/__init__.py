"""Protobuf: the wire and text formats, and TensorFlow's message types."""

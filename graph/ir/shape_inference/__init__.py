"""Symbolic shape inference. It lives inside the IR because `Value.shape` needs it."""

"""Sparse and ragged tensors, segments and counts."""

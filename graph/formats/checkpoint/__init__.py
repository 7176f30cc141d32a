"""Checkpoints of both versions."""

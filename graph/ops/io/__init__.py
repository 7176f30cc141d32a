"""Parsing, saving and restoring."""

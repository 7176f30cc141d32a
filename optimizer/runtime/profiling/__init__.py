"""Measuring and watching a run."""

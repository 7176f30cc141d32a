"""The memory estimators."""

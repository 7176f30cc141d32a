"""The facts behind `explain` and `inspect`."""

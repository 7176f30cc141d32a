"""Putting the body of a function in the place of a call."""

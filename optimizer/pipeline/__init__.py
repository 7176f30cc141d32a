"""One `optimize` job, from the request to the result."""

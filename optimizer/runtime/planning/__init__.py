"""From fetches to a plan: which nodes run, in what order, and in which buffers."""

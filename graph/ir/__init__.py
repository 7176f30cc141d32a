"""Nodes, graphs, functions and modules, with the edits that change them and the journal that records those."""

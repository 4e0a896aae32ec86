"""Traversals for a GPU, on the linked nodes and the scalar step of the walk."""

"""Traversals that give Shapley values: soft trees for any forest, and tiles for shallow ones."""

"""Holds a module path that released pickles name."""

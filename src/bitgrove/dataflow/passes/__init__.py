"""Passes from graph to graph. `targets/passes.py` lists them."""

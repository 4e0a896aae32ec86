"""Preprocessing as dataflow, and as a source that computes a forest's features in its kernel."""

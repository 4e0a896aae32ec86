"""Reads nested arguments in place, and builds nested results."""

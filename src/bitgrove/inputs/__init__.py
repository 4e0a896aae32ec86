"""Reads users' containers as typed columns, and binds them to a model's features."""

"""Reads the columns of files' and clusters' batches."""

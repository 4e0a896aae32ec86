"""The lanes strategy, for a few rows: one row at a time, with a *tree* in each byte lane."""

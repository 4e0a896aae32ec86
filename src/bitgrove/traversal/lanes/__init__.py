"""The lanes strategy, for a few rows: a *tree* in each byte lane."""

"""Strategies that move a block of rows through a forest, their tables, and the choice of one."""

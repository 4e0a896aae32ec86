"""The walk: all rows of a block go down a tree together, a level at a time."""

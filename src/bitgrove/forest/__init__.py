"""Decision forests as NumPy arrays, independent of the library that trained them."""

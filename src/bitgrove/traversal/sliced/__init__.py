"""The sliced strategy: one *bit* for each row, so that one select moves a block through a node.

1. `predicates`: each column's values are binned, and each test becomes a bitmap of the rows that
   go right.
2. `nodes`: selects among those bitmaps give the bit planes of each row's leaf number, which are
   transposed to bytes.
3. `leaves`: the numbers look the leaves' values up.
"""

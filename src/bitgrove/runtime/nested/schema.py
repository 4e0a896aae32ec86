"""The types of `bg.array` annotations, under the name by which kernels were pickled with them."""

from bitgrove.dataflow.schema import Array, Record, Scalar, Storage

__all__ = ["Array", "Record", "Scalar", "Storage"]

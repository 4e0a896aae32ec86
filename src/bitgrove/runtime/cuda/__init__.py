"""Launches kernels through NVIDIA's driver, and exchanges arrays with other libraries."""

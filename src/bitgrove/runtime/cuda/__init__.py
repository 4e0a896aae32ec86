"""Loads and launches kernels through the NVIDIA driver, and exchanges arrays with other libraries."""

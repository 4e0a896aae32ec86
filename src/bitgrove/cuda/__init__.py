"""Drives the CUDA target: compiles models and kernels to PTX, and runs them on a GPU."""

"""NVIDIA GPUs: the passes that only they need, and PTX."""

"""A simulated VLIW SIMD machine, on which cycles are counted exactly."""

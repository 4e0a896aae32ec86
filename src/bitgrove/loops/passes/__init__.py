"""Passes from LoopIR to LoopIR. `bitgrove.pipeline` lists them in order."""

"""Passes from LoopIR to LoopIR. `bitgrove.targets.passes` lists them in order."""

"""From a graph to LoopIR: `schedule` decides what is stored and when, and the rest write loops."""

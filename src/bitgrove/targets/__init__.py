"""Back ends. Nothing else in the compiler knows an instruction set."""

"""The refusal of a model for its steps."""

from collections.abc import Mapping

from bitgrove.errors import UnsupportedError


class StepsError(UnsupportedError):
    """Some steps cannot be compiled. `faults` has each one's class and the cause, by its path."""

    def __init__(self, faults: Mapping[str, str]) -> None:
        super().__init__(faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(
            [
                "these steps cannot be compiled:",
                *(f"  {path} {fault}" for path, fault in self.faults.items()),
                "Pass fallback=True to run a Pipeline's steps in Python, or write a step in the "
                "kernel language with bitgrove.register",
            ]
        )

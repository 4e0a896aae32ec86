"""What the rest of the compiler asks of a machine."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow import lists
from bitgrove.dataflow.lowering.schedule import Schedule
from bitgrove.dataflow.program import Binding, CallData, Program
from bitgrove.dataflow.recurrences import Loop
from bitgrove.errors import ArgumentTypeError, OptionError, UnsupportedError
from bitgrove.forest.forest import Forest
from bitgrove.loops import ir
from bitgrove.loops.driver import Driver, Pass
from bitgrove.loops.machine import Machine
from bitgrove.loops.printer import print_alone, print_function
from bitgrove.loops.types import Type
from bitgrove.loops.verifier import verify
from bitgrove.options import Options, pass_settings
from bitgrove.runtime.fast_call import Image
from bitgrove.runtime.forms import RequestForm
from bitgrove.runtime.toolchain import LOCK
from bitgrove.targets.passes import LoopPass, check_pass_settings
from bitgrove.traversal.planner import CostPlanner, Planner

IR = TypeVar("IR")


_ONLY_ON_CPUS = {
    lists.Factorize: "group_by",
    lists.Search: "rolling windows",
    lists.Window: "rolling windows",
    lists.Nonzero: "filter",
    lists.Listwise: "sort, argsort, rank, top_k, median or quantile",
    lists.Lengths: "filter, top_k, slices, or cross within lists",
    Loop: "a scan of a top-level array, or a loop whose steps call a forest or read other rows",
}


class DeviceResult(Protocol):
    """An output that stays in a device's memory, as an array of the library that the input had."""

    def download(self) -> NDArray[Any]: ...

    def transposed(self, order: Sequence[int] = ()) -> Any: ...

    def split(self, widths: Sequence[int]) -> list[Any]: ...


class Executable(Protocol):
    """A program whose code and tables are loaded."""

    program: Program

    def run(
        self, call: CallData, threads: int, out: Any = None
    ) -> Sequence[NDArray[Any] | DeviceResult]:
        """An array for each output, as `Program.layout` shapes it. The first goes to `out`."""


Finish = Callable[..., Any]  # makes a call's result from an array for each output


class Offer(NamedTuple):
    """A call that the general route has taken, and how to take others like it."""

    form: RequestForm
    call: CallData
    finish: Finish | None  # None if the only output is the result
    width: int = 0  # of a model's table, whose features name the form's values
    # An argument that is the same in all such calls, or None.
    constant: Callable[[Binding], Any] = lambda _: None


class FastCall(Protocol):
    """Answers short calls of the forms that it has been offered, with no Python on the way."""

    answer: Callable[[Any, int], Any]  # of an argument and the start of this thread's arena

    def offer(self, offer: Offer, executable: Any, rows: int) -> Image | None:
        """Takes calls of this form and number of rows from now on, if it can and that pays.

        The first time that it does so for an executable, it gives what another process would need.
        """


class Target(ABC):
    """A machine with one set of options. It owns its passes, its code and how programs start."""

    machine: Machine
    passes: Sequence[LoopPass]
    listings: tuple[str, ...]  # the texts that follow the last pass
    has_own_memory = False  # so arguments may lie there, and results then stay there

    def __init__(self, options: Options | None = None) -> None:
        if not isinstance(options, Options | None):
            raise ArgumentTypeError(f"options must be a bitgrove.Options, not {options!r}")
        self.options = options or Options()
        self.settings = pass_settings(self.options)
        check_pass_settings(self.settings)
        self.verifies = bool(os.environ.get("BITGROVE_VERIFY"))
        self._planners: dict[tuple[Forest, Type], Planner] = {}

    def __str__(self) -> str:
        return self.machine.name

    @property
    def host_machine(self) -> Machine:
        """The one that reads a table on the host."""
        return self.machine

    def driver(self) -> Driver:
        return Driver(self.machine, self.settings)

    def optimise(self, function: ir.Function) -> ir.Function:
        return self.driver().run(self.passes, function, verify=verify if self.verifies else None)

    def planner(self, forest: Forest, input_type: Type) -> Planner:
        """The same for all programs, which then share the forest's tables."""
        with LOCK:
            if (key := (forest, input_type)) not in self._planners:
                self._planners[key] = self._new_planner(forest, input_type)
                self._planners[key].plan(1)  # analyses the forest now, while the lock is held
            return self._planners[key]

    def planner_of(self, node: g.Score) -> Planner:
        input_type = Type.of(node.operand.dtype)
        if not isinstance(node, g.Contributions):
            return self.planner(node.forest, input_type)
        with LOCK:
            from bitgrove.traversal.shap.planner import ShapPlanner

            planner = ShapPlanner(node.explanation, input_type, self.machine)
            planner.plan(1)
        return planner

    def _new_planner(self, forest: Forest, input_type: Type) -> Planner:
        return CostPlanner(forest, input_type, self.machine, self.options)

    def require_support(self, schedule: Schedule) -> None:
        """Of the work on whole lists, only the loops that each row takes alone suit any machine."""
        for node in schedule.graph.nodes:
            if isinstance(node, Loop) and node.is_row_wise and schedule.fits_registers(node):
                continue
            if work := next((x for kind, x in _ONLY_ON_CPUS.items() if isinstance(node, kind)), ""):
                raise UnsupportedError(
                    f'{node.line}: {self.machine.name} cannot run {work}; use target="cpu"'
                )

    @abstractmethod
    def executable(self, program: Program) -> Executable: ...

    def fast_call(self, declined: object, threads: int) -> FastCall | None:
        """One that gives `declined` for a call that it leaves to the general route."""
        return None

    @property
    def stages(self) -> tuple[str, ...]:
        return "loops", *(each.name for each in self.passes), *self.listings

    def explain(self, function: ir.Function, stage: str) -> str:
        """The text of "loops", of LoopIR after the pass named `stage`, or of a listing."""
        check_stage(stage, self.stages)
        if stage == "loops":
            return print_function(function)
        if stage in self.listings:
            return self.listing(function, stage)
        passes = up_to(stage, self.passes)
        return "\n\n".join(print_alone(self.driver().run(passes, f)) for f in self.units(function))

    def units(self, function: ir.Function) -> list[ir.Function]:
        """The functions that go through the passes when this one is compiled."""
        return [function]

    @abstractmethod
    def listing(self, function: ir.Function, name: str) -> str: ...


def check_stage(stage: object, stages: Sequence[str]) -> None:
    if not isinstance(stage, str) or stage not in stages:
        raise OptionError(f"unknown stage {stage!r}; use {', '.join(dict.fromkeys(stages))}")


def up_to(name: str, passes: Sequence[Pass[IR]]) -> Sequence[Pass[IR]]:
    """For a pass that is repeated, its last run counts."""
    return passes[: max(end for end, each in enumerate(passes, 1) if each.name == name)]

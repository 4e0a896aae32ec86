"""Runs a list of passes over any IR, and times, dumps, disables and verifies each."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from bitgrove.errors import OptionError
from bitgrove.loops.machine import Machine

IR = TypeVar("IR")
Setting = bool | int | str


@dataclass
class Context:
    """What a pass is told, and where it reports."""

    machine: Machine
    options: Mapping[str, Setting] = field(default_factory=dict)
    counters: Counter[str] = field(default_factory=Counter)
    defaulted: frozenset[str] = frozenset()  # the options that nobody set


@dataclass(frozen=True, eq=False)
class Pass(Generic[IR]):
    name: str
    run: Callable[[IR, Context], IR]
    options: Mapping[str, Setting] = field(default_factory=dict)  # with their defaults
    required: bool = False  # otherwise `NAME.enabled` switches it off
    establishes: Callable[[IR], None] | None = None  # the verifier of the stage that it begins


@dataclass(frozen=True)
class Report:
    name: str
    seconds: float
    counters: Mapping[str, int]
    text: str | None  # the IR after the pass, if asked for


@dataclass(frozen=True)
class Driver:
    machine: Machine
    settings: Mapping[str, Setting] = field(default_factory=dict)  # by `PASS.OPTION`
    reports: list[Report] = field(default_factory=list)

    def run(
        self,
        passes: Sequence[Pass[IR]],
        program: IR,
        *,
        verify: Callable[[IR], None] | None = None,
        dump: Callable[[IR], str] | None = None,
    ) -> IR:
        if verify:
            verify(program)
        settled: dict[Pass[IR], IR] = {}  # a pass that is listed again skips its own last result
        for each in passes:
            if not self.settings.get(f"{each.name}.enabled", True) or settled.get(each) is program:
                continue
            options = {
                option: self.settings.get(f"{each.name}.{option}", default)
                for option, default in each.options.items()
            }
            defaulted = frozenset(o for o in options if f"{each.name}.{o}" not in self.settings)
            context, start = (
                Context(self.machine, options, defaulted=defaulted),
                time.perf_counter(),
            )
            try:
                program = settled[each] = each.run(program, context)
                seconds = time.perf_counter() - start
                if verify:
                    verify(program)
                    if each.establishes:
                        each.establishes(program)
            except Exception as error:
                error.add_note(f"in the pass {each.name}")
                raise
            text = dump(program) if dump else None
            self.reports.append(Report(each.name, seconds, dict(context.counters), text))
        return program

    @property
    def counters(self) -> Counter[str]:
        """Totals over every run so far, by `PASS.COUNTER`."""
        totals: Counter[str] = Counter()
        for report in self.reports:
            totals.update({f"{report.name}.{key}": n for key, n in report.counters.items()})
        return totals


def check_settings(settings: Mapping[str, Setting], passes: Iterable[Pass[IR]]) -> None:
    """Refuses a setting that none of `passes` takes, or a value of the wrong type."""
    known: dict[str, dict[str, Setting]] = {}
    for each in passes:
        known[each.name] = {**each.options} if each.required else {"enabled": True, **each.options}
    for key, value in settings.items():
        name, _, option = str(key).partition(".")
        if name not in known:
            raise OptionError(f"unknown pass {name!r}; the passes are {', '.join(known)}")
        if option not in known[name]:
            takes = ", ".join(known[name]) or "no options"
            raise OptionError(f"unknown option {key!r}; {name} takes {takes}")
        expected = type(known[name][option])
        if type(value) is not expected:
            raise OptionError(f"option {key} must be of type {expected.__name__}, not {value!r}")

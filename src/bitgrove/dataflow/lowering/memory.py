"""Where values lie: the parameters of a phase, positions along axes, and loads from the input."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from numpy.typing import NDArray

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.program import Binding, Part
from bitgrove.dataflow.registry import machine_type
from bitgrove.dataflow.schema import LABEL, Storage, spell
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import I32, I64, U8, U64, Type

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Cursor:
    """A place on one axis: `at` lies in the list that runs from `first` to `stop`.

    On a ragged axis these count through all its lists. A `flat` cursor serves several axes at once,
    and counts through all of their positions.
    """

    at: Expr
    first: Expr
    stop: Expr
    flat: bool = False
    # In a stencil's interior: this many places before and after `centre` exist, and `at` is
    # `distance` past it.
    room: tuple[int, int] = (0, 0)
    centre: Expr | None = None
    distance: int = 0


Point = Mapping[Axis, Cursor]


def place(axes: Axes, point: Point) -> tuple[Hashable, ...]:
    return tuple(point[axis].at.value for axis in axes)


@dataclass(frozen=True)
class Home:
    """A stored value's memory, which starts at position `base`.

    With a `stride`, it holds a column for each position of the last axis, and `base` counts rows.
    """

    array: Array
    base: Expr | int = 0
    stride: Expr | int | None = None


class Memory:
    def __init__(self, b: Builder, codes: Mapping[str, int], root: Axis | None = None) -> None:
        self.b, self.codes, self.root = b, codes, root
        self.tables: dict[str, Any] = {}
        self.bindings: dict[str, Binding] = {}
        self.homes: dict[g.Node, Home] = {}
        self.known: dict[Hashable, Any] = {}  # what has been computed in the scopes now open
        self._parameters: dict[Hashable, Any] = {}

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer = self.known
        self.known = dict(outer)
        yield
        self.known = outer

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self.known:
            made = make()
            self.known[key] = made
        return self.known[key]  # type: ignore[no-any-return]

    # Parameters

    def bound(self, name: str, binding: Binding, type: Type, point: Point | None = None) -> Expr:
        """A number that each call gives."""
        if point and isinstance(each := binding.subject, g.Each):
            return self._bound(name, binding, self.b.array, type)[point[each.axis].at]
        return self._bound(name, binding, self.b.scalar, type)

    def bound_array(
        self, name: str, binding: Binding, type: Type, point: Point | None = None
    ) -> Array:
        if point and isinstance(binding.subject, g.Each):
            return self.b.attach(_plain(name), type, self.bound(name, binding, I64, point))
        return self._bound(name, binding, self.b.array, type)

    def _bound(
        self, name: str, binding: Binding, declare: Callable[[str, Type], T], type: Type
    ) -> T:
        return self._parameter(name, binding, self.bindings, binding, lambda n: declare(n, type))

    def constant(self, name: str, key: Hashable, number: int) -> Expr:
        """A number that is the same in every call, but that the code does not depend on."""
        return self._parameter(name, key, self.tables, number, self.b.scalar)

    def constants(
        self, name: str, key: Hashable, values: NDArray[Any], extent: int | None = None
    ) -> Array:
        declare = partial(self.b.array, type=Type.of(values.dtype), extent=extent)
        return self._parameter(name, key, self.tables, values, declare)

    def _parameter(
        self,
        name: str,
        key: Hashable,
        origins: dict[str, Any],
        origin: Any,
        declare: Callable[[str], T],
    ) -> T:
        if (name, key) not in self._parameters:
            unique = f"{_plain(name)}_{len(self._parameters)}"
            origins[unique], self._parameters[name, key] = origin, declare(unique)
        return self._parameters[name, key]  # type: ignore[no-any-return]

    def extent(self, axis: Axis) -> Expr:
        if (size := axis.source.size) is None:
            return self.bound(f"n_{axis}", Binding(Part.EXTENT, axis), I64)
        return self.b.const(size) if axis.in_code else self.constant(f"n_{axis}", axis, size)

    def first_row(self) -> Expr:
        """The rows of the root axis that lie in earlier chunks."""
        return self.bound("first_row", Binding(Part.FIRST_ROW), I64)

    # Positions

    def offset(self, axis: Axis, parent: Expr) -> Expr:
        """Where the list at position `parent` starts."""
        assert axis.offsets is not None
        type = Type.of(axis.offsets)
        offsets = self.bound_array(f"{axis}_offsets", Binding(Part.OFFSETS, axis), type)
        base = self.bound(f"{axis}_base", Binding(Part.FIRST_OFFSET, axis), I64)
        with self.b.at(plan=axis.name):
            return offsets[parent].to(I64) - base

    def bounds(self, axis: Axis, point: Point) -> tuple[Expr, Expr]:
        if not axis.ragged:
            return self.b.const(0), self.extent(axis)
        parent = self.position(axis.outer, point)
        return self.once(
            (axis, parent.value), lambda: (self.offset(axis, parent), self.offset(axis, parent + 1))
        )

    def span(self, inner: Axes, start: Expr, stop: Expr) -> tuple[Expr, Expr]:
        """The flat positions on the `inner` axes that lie under a run of their parent's."""
        for axis in inner:
            if axis.ragged:
                start, stop = self.offset(axis, start), self.offset(axis, stop)
            else:
                start, stop = start * self.extent(axis), stop * self.extent(axis)
        return start, stop

    def run_of(self, axes: Axes, rows: tuple[Expr, Expr]) -> tuple[Expr, Expr]:
        """What a stage takes of the first axis: `rows` if that is the phase's own, or else all."""
        if not axes:
            return self.b.const(0), self.b.const(1)
        return rows if axes[0] is self.root else (self.b.const(0), self.extent(axes[0]))

    def tile(self, name: str, node: g.Node, rows: tuple[Expr, Expr]) -> Home:
        start, stop = self.span(node.axes[1:], *self.run_of(node.axes, rows))
        return Home(self.b.scratch(name, machine_type(node.dtype), stop - start), start)

    def position(self, axes: Axes, point: Point) -> Expr:
        """Counts through all the positions of `axes`, in order."""
        if not axes:
            return self.b.const(0)
        cursor = point[axes[-1]]
        if len(axes) == 1 or axes[-1].ragged or cursor.flat:
            return cursor.at
        return self.once(
            (axes, place(axes, point)),
            lambda: self.position(axes[:-1], point) * self.extent(axes[-1]) + cursor.at,
        )

    # Loads and stores

    def load(self, node: g.Node, point: Point) -> Expr:
        return self.homes[node].array[self._address(node, point)]

    def store(self, node: g.Node, point: Point, value: Expr) -> None:
        array = self.homes[node].array
        array[self._address(node, point)] = value.to(array.type)

    def prefetch(self, node: g.Node, point: Point) -> None:
        self.homes[node].array.prefetch(self._address(node, point), far=True)

    def _address(self, node: g.Node, point: Point) -> Expr:
        home = self.homes[node]
        if home.stride is None:
            return self.position(node.axes, point) - home.base
        column = point[node.axes[-1]].at * home.stride - home.base
        return self.position(node.axes[:-1], point) + column

    def view(self, node: g.Node, position: Expr) -> Array:
        """A stored value's memory from a flat position on."""
        home = self.homes[node]
        return home.array.view(position - home.base)

    def table(self, node: g.Table, point: Point) -> Expr:
        extent = node.values.size if all(axis.in_code for axis in node.along) else None
        values = self.constants("table", node, g.label_codes(node, self.codes), extent)
        return values[self.position(node.along, point)]

    def recoded(self, node: g.Recode | g.Each, label: Expr, point: Point) -> Expr:
        binding = Binding(Part.RECODING, node)
        return self.bound_array("recoding", binding, Type.of(node.dtype), point)[label]

    def input(self, node: g.Input | g.Each, point: Point) -> Expr:
        first = node.instances[0] if isinstance(node, g.Each) else node
        assert isinstance(first, g.Input)
        scalar, type, name = first.plan.scalar, machine_type(node.dtype), spell(first.plan.path)

        def number(label: str, part: Part, type: Type = I64, dimension: int = 0) -> Expr:
            return self.bound(label, Binding(part, node, dimension), type, point)

        def data(element: Type, label: str = name, part: Part = Part.DATA) -> Array:
            return self.bound_array(label, Binding(part, node), element, point)

        def strided() -> Expr:
            terms = [
                point[axis].at * (1 if k == scalar.unit else number("stride", Part.STRIDE, I64, k))
                for k, axis in enumerate(first.along)
            ]
            return sum(terms[1:], terms[0])

        with self.b.at(plan=name):
            if scalar.storage is Storage.REGISTER:
                return number(name, Part.DATA, type)
            if scalar.storage is Storage.BYTEWISE:
                return data(U8).load(strided(), type)
            if scalar.storage is Storage.STRIDED:
                return data(type)[strided()]
            at = self.position(first.along, point)
            if scalar.storage is Storage.BITS:
                at += number("first_bit", Part.FIRST_BIT)
                return (data(U8)[at >> 3] >> (at & 7).to(U8) & 1) != 0
            if node.dtype != LABEL:
                return data(type)[at]
            # The slot of a null may hold any position, so it is clamped to a spare last code.
            position = data(Type.of(scalar.codes))[at].to(U64)
            last = number("last_code", Part.LAST_CODE, U64)
            return data(I32, "codes", Part.CODES)[position.min(last)]


def _plain(name: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in name)

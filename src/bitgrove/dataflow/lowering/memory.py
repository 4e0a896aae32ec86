"""Where values lie: the parameters of a phase, positions along axes, and loads from the input."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axes, Axis
from bitgrove.dataflow.registry import machine_type
from bitgrove.dataflow.schema import LABEL, Storage, spell
from bitgrove.inputs.call import Piece
from bitgrove.loops.builder import Builder
from bitgrove.loops.handles import Array, Expr
from bitgrove.loops.types import I32, I64, U8, U64, Type

T = TypeVar("T")
Supplier = Callable[[Piece], Any]  # finds a parameter's argument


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
    """A stored value's memory, which starts at position `base`."""

    array: Array
    base: Expr | int = 0


class Memory:
    def __init__(self, b: Builder, root: Axis | None = None) -> None:
        self.b, self.root = b, root
        self.suppliers: dict[str, Supplier] = {}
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

    def scalar(self, name: str, key: Hashable, type: Type, supplier: Supplier) -> Expr:
        return self._parameter(name, key, supplier, lambda unique: self.b.scalar(unique, type))

    def array(self, name: str, key: Hashable, type: Type, supplier: Supplier, **more: Any) -> Array:
        return self._parameter(
            name, key, supplier, lambda unique: self.b.array(unique, type, **more)
        )

    def _parameter(
        self, name: str, key: Hashable, supplier: Supplier, make: Callable[[str], T]
    ) -> T:
        if (name, key) not in self._parameters:
            plain = "".join(c if c.isascii() and c.isalnum() else "_" for c in name)
            unique = f"{plain}_{len(self.suppliers)}"
            self.suppliers[unique], self._parameters[name, key] = supplier, make(unique)
        return self._parameters[name, key]  # type: ignore[no-any-return]

    def extent(self, axis: Axis) -> Expr:
        if axis.source.size is not None:
            return self.b.const(axis.source.size)
        return self.scalar(f"n_{axis}", axis, I64, lambda piece: piece.call.extent(axis))

    def first_row(self) -> Expr:
        """The rows of the root axis that lie in earlier chunks."""
        return self.scalar("first_row", None, I64, lambda piece: piece.first_row)

    # Positions

    def offset(self, axis: Axis, parent: Expr) -> Expr:
        """Where the list at position `parent` starts."""
        assert axis.offsets is not None
        type = Type.of(axis.offsets)
        offsets = self.array(f"{axis}_offsets", axis, type, lambda piece: piece.offsets(axis))
        base = self.scalar(f"{axis}_base", axis, I64, lambda piece: piece.offsets(axis)[0])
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
        home = self.homes[node]
        return home.array[self.position(node.axes, point) - home.base]

    def store(self, node: g.Node, point: Point, value: Expr) -> None:
        home = self.homes[node]
        home.array[self.position(node.axes, point) - home.base] = value

    def view(self, node: g.Node, position: Expr) -> Array:
        """A stored value's memory from a flat position on."""
        home = self.homes[node]
        return home.array.view(position - home.base)

    def table(self, node: g.Table, point: Point) -> Expr:
        type, size = machine_type(node.dtype), node.values.size
        values = self.array("table", node, type, lambda piece: piece.call.table(node), extent=size)
        return values[self.position(node.along, point)]

    def recoded(self, node: g.Recode, label: Expr) -> Expr:
        type = Type.of(node.dtype)
        return self.array("recoding", node, type, lambda piece: piece.call.recoding(node))[label]

    def input(self, node: g.Input, point: Point) -> Expr:
        plan, type = node.plan, machine_type(node.dtype)
        name, storage = spell(plan.path), plan.scalar.storage

        def data(element: Type) -> Array:
            return self.array(name, plan, element, lambda piece: piece.column(node).data)

        with self.b.at(plan=name):
            if storage is Storage.REGISTER:
                return self.scalar(name, plan, type, lambda piece: piece.column(node).data)
            if storage is Storage.BYTEWISE:
                return data(U8).load(self._strided(node, point, 1), type)
            if storage is Storage.STRIDED:
                return data(type)[self._strided(node, point, type.size)]
            at = self.position(node.along, point)
            if storage is Storage.BITS:
                at += self.scalar(
                    "first_bit", plan, I64, lambda piece: piece.column(node).first_bit
                )
                return (data(U8)[at >> 3] >> (at & 7).to(U8) & 1) != 0
            if node.dtype == LABEL:
                return self._label(node, data(Type.of(plan.scalar.codes))[at])
            return data(type)[at]

    def _strided(self, node: g.Input, point: Point, size: int) -> Expr:
        def stride(k: int) -> Expr | int:
            if k == node.plan.scalar.unit:
                return 1
            return self.scalar(
                "stride",
                (node.plan, k),
                I64,
                lambda piece: piece.column(node).data.strides[k] // size,
            )

        terms = [point[axis].at * stride(k) for k, axis in enumerate(node.along)]
        return sum(terms[1:], terms[0])

    def _label(self, node: g.Input, position: Expr) -> Expr:
        """The slot of a null may hold any position, so it is clamped to a spare last code."""

        def codes(piece: Piece) -> Any:
            return piece.column(node).codes

        last = self.scalar("last_code", node.plan, U64, lambda piece: len(codes(piece)) - 1)
        return self.array("codes", node.plan, I32, codes)[position.to(U64).min(last)]

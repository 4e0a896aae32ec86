"""Describes a kernel's calls as forms, so that the next of each kind is read natively."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bitgrove.dataflow import graph as g
from bitgrove.dataflow.axes import Axis
from bitgrove.dataflow.program import Binding, Part
from bitgrove.dataflow.schema import (
    CODE,
    DIGITS,
    ITEM,
    LABEL,
    Array,
    Blank,
    DType,
    Path,
    Record,
    Scalar,
    Schema,
    Storage,
)
from bitgrove.inputs.call import BoundCall
from bitgrove.inputs.coders import ColumnCoder
from bitgrove.inputs.columns.python_frames import as_record
from bitgrove.inputs.requests import record_form
from bitgrove.language.variants import Variant, first_accepting
from bitgrove.program.results import finisher, is_rectangular
from bitgrove.runtime.forms import (
    ANY_KIND,
    FLOATS,
    INTEGERS,
    MOST_REMEMBERED,
    NO_SIZE,
    ArrayForm,
    Form,
    Kind,
    Memo,
    RecordForm,
    RequestForm,
    RowsForm,
    ValueForm,
    is_short,
    kind_of,
)
from bitgrove.targets.target import Executable, FastCall, Offer

DECLINED = object()  # a kernel may well return None

Call = tuple[tuple[Any, ...], dict[str, Any], dict[str, Any]]  # positional, named and defaults

# What each type of field takes besides None, if it came from Python's own numbers and strings.
_KINDS: dict[DType, Kind] = {
    np.dtype(np.float64): Kind.FLOAT | Kind.INT,
    np.dtype(np.float32): Kind(0),
    np.dtype(np.int64): Kind.INT,
    np.dtype(np.bool_): Kind.BOOL,
    LABEL: Kind.TEXT,
}
_STORABLE = {"f": FLOATS | INTEGERS, "i": INTEGERS, "b": Kind.BOOL, "O": Kind.TEXT}
_ANY_FLOAT = FLOATS | Kind.NAN


class _Unusual(Exception):
    """The call has no form."""


class Labels:
    """Numbers the strings of all fast calls, and keeps what each recoding makes of them."""

    def __init__(self, graph: g.Graph) -> None:
        literals, self._numbers, self._codes = graph.labels, itertools.count(), dict[str, int]()
        room = len(literals) + MOST_REMEMBERED
        self.texts, self.is_full = np.empty(room, object), False
        nodes = (x for n in graph.nodes for x in (n.instances if isinstance(n, g.Each) else [n]))
        # Any other coder, such as that of order, depends on all the strings of a call.
        self._recodings = {
            node: np.zeros(room, node.dtype)
            for node in nodes
            if isinstance(node, g.Recode) and isinstance(node.coder, ColumnCoder)
        }
        self._add(literals)

    def code(self, value: Any) -> float:
        """Of a string, or of an integer's digits."""
        text = "" if value is None else str(value)
        if text not in self._codes:
            text.encode()  # Arrow, which reads lists, has no surrogates
            if not is_short(text):
                raise _Unusual
            self._add([text])
        return float(self._codes[text])

    def constant(self, binding: Binding) -> Any:
        if binding.part is Part.RECODING:
            return self._recodings.get(binding.subject)
        if binding.part is Part.CODES:
            return np.arange(len(self.texts), dtype=CODE)
        return len(self.texts) - 1 if binding.part is Part.LAST_CODE else None

    def _add(self, texts: Sequence[str]) -> None:
        """Threads that meet a string at once each number it, and all take the first to be ready."""
        codes = [next(self._numbers) for _ in texts]
        if codes[-1] >= len(self.texts):
            self.is_full = True
            raise _Unusual
        self.texts[codes] = np.array(texts, object)
        for node, table in self._recodings.items():
            table[codes] = node.coder(texts)
        for text, code in zip(texts, codes, strict=True):
            self._codes.setdefault(text, code)


class Requests:
    """The fast call of one variant. `earlier` are those that have first claim on a call."""

    def __init__(self, variant: Variant, earlier: Sequence[Variant], fast_call: FastCall) -> None:
        self.variant, self.earlier, self._fast_call = variant, tuple(earlier), fast_call
        self.answer, graph = fast_call.answer, variant.compiled.graph
        self.input_paths = {node.plan.path for node in graph.inputs}
        has_text = any(node.dtype == LABEL for node in graph.nodes)
        self.labels = Labels(graph) if has_text else None

    def offer(
        self, given: Call, positional: Sequence[str], call: BoundCall, executable: Executable
    ) -> None:
        graph, labels = self.variant.compiled.graph, self.labels
        try:
            form, rows = _Describer(self, has_rows=True).request(given, positional)
            if not all(_agree(axis, form) for axis in graph.merged):
                form, rows = _Describer(self, has_rows=False).request(given, positional)
        except _Unusual:
            return
        offer = Offer(form, call, finisher(graph, labels and labels.texts))
        self._fast_call.offer(
            offer._replace(constant=labels.constant) if labels else offer, executable, rows
        )


def may_be_fast(variant: Variant) -> bool:
    graph = variant.compiled.graph
    return is_rectangular(graph, graph.assembly) and all(map(_is_flat, variant.schemas.values()))


def _is_flat(schema: Schema) -> bool:
    return not isinstance(schema, Array) or (schema.offsets is None and _is_flat(schema.item))


def _agree(axis: Axis, form: RequestForm) -> bool:
    """Whether the lengths that must be equal are so in every call of a form, if they are in one."""
    axes = (each.source for each in (axis, *(other for other, _ in axis.merged)))
    return len({each.size is None and each.path in form.rows for each in axes}) == 1


class _Describer:
    """The first array or list has the call's rows, as does any other of that length."""

    def __init__(self, requests: Requests, has_rows: bool) -> None:
        self._requests, self._has_rows = requests, has_rows
        self._rows: int | None = None
        self._row_paths: set[Path] = set()
        self._values: list[ValueForm] = []

    def request(self, given: Call, positional: Sequence[str]) -> tuple[RequestForm, int]:
        (args, named, defaults), variant = given, self._requests.variant

        def part(kind: type, fields: Mapping[Any, tuple[str, Any]], size: int | None) -> RecordForm:
            forms = (
                (key, form)
                for key, (name, value) in fields.items()
                for form in self._forms(value, variant.schemas[name], (name,))
            )
            return RecordForm(kind, tuple(forms), size=size)

        left_out = defaults.keys() - named.keys() - {*positional[: len(args)]}
        parts = (
            part(tuple, dict(enumerate(zip(positional, args, strict=False))), len(args)),
            part(dict, {name: (name, value) for name, value in named.items()}, len(named)),
            part(dict, {name: (name, defaults[name]) for name in sorted(left_out)}, None),
        )
        root = RecordForm(tuple, tuple(enumerate(parts if left_out else parts[:2])))
        approval = Memo(_is_first_choice, (variant, self._requests.earlier, tuple(self._values)))
        return RequestForm(root, approval, frozenset(self._row_paths)), self._rows or 1

    def _forms(self, value: Any, schema: Schema, path: Path, in_rows: bool = False) -> list[Form]:
        """There are two for an integer that is also read as text."""
        if isinstance(schema, Record):
            return [self._record(value, schema, path, in_rows)]
        if isinstance(schema, Array) and not in_rows:
            return [(self._array if type(value) is np.ndarray else self._list)(value, schema, path)]
        forms: list[Form] = [form := self._value(value, schema, path, in_rows)]
        if (digits := (*path, DIGITS)) in self._requests.input_paths:
            kinds = form.kinds & ~Kind.BOOL
            forms.append(self._noted(ValueForm(digits, CODE, kinds, codes=self._codes())))
        return forms

    def _record(self, value: Any, schema: Record, path: Path, in_rows: bool) -> RecordForm:
        record, names, schemas = (
            as_record(value),
            self._requests.variant.usage[path],
            dict(schema.fields),
        )
        if record is None or not all(name in record for name in names.used):
            raise _Unusual
        fields = [
            (name, form)
            for name in names.used
            for form in self._forms(record[name], schemas[name], (*path, name), in_rows)
        ]
        # Arrow reads a named tuple in a list as one more list.
        if not (form := record_form(value, fields)) or (in_rows and isinstance(value, tuple)):
            raise _Unusual
        if type(value) is dict and (names.is_listed or len(names.asked) > len(names.used)):
            return form._replace(size=NO_SIZE, approval=Memo(names.suit))
        return form

    def _array(self, array: Any, schema: Array, path: Path) -> ArrayForm:
        leaf: Schema = schema
        while isinstance(leaf, Array):
            leaf = leaf.item
        if not isinstance(leaf, Scalar) or leaf.dtype != array.dtype or leaf.dtype == LABEL:
            raise _Unusual
        first = None if self._takes_rows(len(array), schema, path) else len(array)
        strides = None if leaf.storage is Storage.PACKED else array.strides
        return ArrayForm(
            (*path, *[ITEM] * array.ndim), array.dtype, (first, *array.shape[1:]), strides
        )

    def _list(self, items: Any, schema: Array, path: Path) -> RowsForm:
        if type(items) not in (list, tuple) or not self._takes_rows(len(items), schema, path):
            raise _Unusual
        item, *_ = self._forms(items[0], schema.item, (*path, ITEM), in_rows=True)
        return RowsForm(type(items), item)

    def _takes_rows(self, length: int, schema: Array, path: Path) -> bool:
        if self._has_rows and length and schema.size is None and self._rows in (None, length):
            self._rows = length
            self._row_paths.add(path)
        return path in self._row_paths

    def _value(self, value: Any, schema: Schema, path: Path, in_rows: bool) -> ValueForm:
        if isinstance(schema, Blank):
            return self._noted(ValueForm(path, CODE, Kind.NONE))
        if not isinstance(schema, Scalar) or schema.time or schema.dtype not in _KINDS:
            raise _Unusual
        kinds, usual = kind_of(value), ANY_KIND
        if not kinds & (_STORABLE[schema.dtype.kind] | Kind.NONE):
            raise _Unusual
        if schema.dtype == np.bool_ and schema.storage is Storage.PACKED:  # values lie in bits
            raise _Unusual
        if schema.origin.is_plain:
            is_numpy = not (in_rows or schema.weak) and schema.dtype.kind in "if"
            kinds |= Kind.NONE | (Kind(0) if is_numpy else _KINDS[schema.dtype])
            if self._requests.earlier:
                usual = _ANY_FLOAT if schema.dtype.kind == "f" else ~Kind.NONE
        elif in_rows:  # a plain list, whose type is that of its items
            if schema.nullable:
                raise _Unusual
            if schema.dtype == np.float64:
                kinds, usual = FLOATS | Kind.INT, _ANY_FLOAT
        if schema.dtype == LABEL:
            return self._noted(ValueForm(path, CODE, kinds, usual, self._codes()))
        largest = 2**63 - 1 if schema.dtype == np.int64 else 2**53
        return self._noted(ValueForm(path, schema.dtype, kinds, usual, largest=largest))

    def _codes(self) -> Memo:
        labels = self._requests.labels
        return Memo(labels.code if labels else _unread)

    def _noted(self, form: ValueForm) -> ValueForm:
        self._values.append(form)
        return form


def _unread(_: object) -> float:
    return 0.0


def _is_first_choice(
    variant: Variant, earlier: tuple[Variant, ...], values: tuple[ValueForm, ...], seen: bytes
) -> bool:
    """Whether the general route would take the same variant, for values of the kinds seen."""
    kinds = {form.name: Kind(each) for form, each in zip(values, seen, strict=True)}
    found = {name: _as_seen(x, (name,), kinds) for name, x in variant.schemas.items()}
    return first_accepting([*earlier, variant], found) is variant


def _as_seen(schema: Schema, path: Path, kinds: Mapping[Path, Kind]) -> Schema:
    match schema:
        case Record(fields):
            return Record(tuple((k, _as_seen(x, (*path, k), kinds)) for k, x in fields))
        case Array(item):
            return replace(schema, item=_as_seen(item, (*path, ITEM), kinds))
        case Scalar() if kinds.get(path) == Kind.NONE:
            return Blank()
        case Scalar(dtype) if dtype == np.float64 and not kinds.get(path, FLOATS) & _ANY_FLOAT:
            # Arrow's integers are floats to scikit-learn.
            origin = schema.origin._replace(dtype="float64" * (schema.storage is Storage.PACKED))
            return replace(schema, dtype=np.dtype(np.int64), origin=origin)
    return schema

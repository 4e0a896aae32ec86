"""Stand-ins for arguments whose types no data tells, such as an empty list of records."""

from collections.abc import Callable
from typing import Any

from bitgrove.language import calendar, selecting
from bitgrove.language.list_methods import ListMethods
from bitgrove.language.selection import Selection
from bitgrove.language.terms import Term
from bitgrove.language.values import Calendar, Value, field_at

# The methods whose names a record's fields may have too.
_LIST_METHODS = (name for name, member in vars(ListMethods).items() if callable(member))
_SHARED_NAMES = {name for name in (*_LIST_METHODS, *selecting.METHODS, "dt") if name[0] != "_"}


class Unknown(Value):
    """Stands in where there is no data to tell a type by. It has whatever field is asked of it."""

    __slots__ = ("_field",)

    def __init__(self, term: Term, field: Callable[[str], Any]) -> None:
        super().__init__(term)
        self._field = field

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("_") else self._field(name)

    def __getattribute__(self, name: str) -> Any:
        found = super().__getattribute__(name)
        return _FieldOrMethod(self._field(name), found) if name in _SHARED_NAMES else found

    def _selected(self, chosen: Selection) -> Value:
        return Unknown(
            super()._selected(chosen).term, lambda name: field_at(self._field(name), chosen)
        )


class _FieldOrMethod(Unknown):
    """A field of an unknown record that has a method's name. Only its use tells which it is."""

    __slots__ = ("_method",)

    def __init__(self, field: Value, method: Any) -> None:
        def inner(name: str) -> Any:
            is_part = isinstance(method, Calendar) and name in calendar.PARTS
            return getattr(method, name) if is_part else field[name]

        super().__init__(field.term, inner)
        self._method = method

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._method(*args, **options)

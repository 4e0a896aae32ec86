"""Reads columns of text as numbers. A file has one decimal mark, and its values must show which."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bitgrove.inputs.batches.cells import MISSING, TRUTH, CellError, Spelling
from bitgrove.inputs.names import shown

_OTHER = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
_GAPS = " '\u00a0\u202f\u2009\u2019"  # which group digits whatever the decimal mark
_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_MISSING = pa.array(sorted(MISSING))
_USUAL_MISSING = pa.array(["", "NA", "N/A", "NULL", "null", "None"])
_NOTHING = pa.scalar(None, pa.string())


class Numbers:
    def __init__(self, spelling: Spelling) -> None:
        self.spelling, self.mark = spelling, spelling.decimal
        self._grouped: set[int] = set()  # the features that are known to group their digits

    def learn(self, columns: Iterable[Any]) -> None:
        """Settles the decimal mark, if it is still open and some value can only be read one way."""
        if self.mark is not None:
            return
        marked = [_tidy(text) for text in columns if _any(_matches(text, "[.,]"))]
        votes = {mark: sum(pc.sum(_shows(t, mark)).as_py() for t in marked) for mark in _OTHER}
        if any(votes.values()):
            self.mark = max(votes, key=votes.__getitem__)
        elif self.spelling.point_is_usual and any(_any(_is_doubtful(t, ".")) for t in marked):
            self.mark = "."

    def parse(self, text: Any, feature: int) -> Any:
        if self.mark == ".":
            with suppress(pa.ArrowInvalid):
                return pc.if_else(pc.is_in(text, _USUAL_MISSING), _NOTHING, text).cast(pa.float64())
        tidy = pc.utf8_lower(_tidy(text))
        tidy = pc.if_else(pc.is_in(tidy, _MISSING), _NOTHING, tidy)
        mark = self.mark or "."
        self._refuse_doubts(text, tidy, feature)
        ungrouped = pc.replace_substring_regex(tidy, f"[{_OTHER[mark]}{_GAPS}]", "")
        plain = pc.if_else(_matches(tidy, _grouped(mark)), ungrouped, tidy)
        if mark == ",":
            self._refuse(text, pc.and_(_matches(plain, r"\."), _matches(plain, _PLAIN)), feature)
            plain = pc.replace_substring(plain, ",", ".")
        for word, value in TRUTH.items():
            plain = pc.if_else(pc.equal(plain, word), str(int(value)), plain)
        self._refuse(text, pc.invert(_matches(plain, _PLAIN)), feature)
        return pc.utf8_ltrim(plain, "+").cast(pa.float64())

    def _refuse_doubts(self, text: Any, tidy: Any, feature: int) -> None:
        """1,234 is a thousand and more only if the user or its own column says so."""
        if self.spelling.decimal or feature in self._grouped:
            return
        if self.mark and _any(_shows(tidy, self.mark)):
            self._grouped.add(feature)
            return
        doubtful = _is_doubtful(tidy, _OTHER[self.mark] if self.mark else ".,")
        if (row := pc.index(doubtful, True).as_py()) >= 0:
            raise CellError(
                f"{shown(text[row].as_py())} could be a fraction or thousands; "
                "say which mark is the decimal one with --decimal",
                row,
                feature,
            )

    def _refuse(self, text: Any, faulty: Any, feature: int) -> None:
        if (row := pc.index(faulty, True).as_py()) < 0:
            return
        value = text[row].as_py()
        reason = f"{shown(value)} is not a number"
        if self.mark and _OTHER[self.mark] in value:
            reason += f" in a file with a decimal {_MARK_NAMES[self.mark]}"
        raise CellError(reason, row, feature)


def _tidy(text: Any) -> Any:
    return pc.replace_substring(pc.utf8_trim_whitespace(text), "\u2212", "-")


def _grouped(mark: str) -> str:
    """Digits in thousands, or in lakhs, and perhaps a fraction."""
    gap = f"[{_OTHER[mark]}{_GAPS}]"
    return rf"^[+-]?[1-9](\d{{0,2}}({gap}\d{{3}})+|\d?({gap}\d\d)+{gap}\d{{3}})([{mark}]\d*)?$"


def _is_doubtful(text: Any, marks: str) -> Any:
    return _matches(text, rf"^[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}$")


def _shows(text: Any, mark: str) -> Any:
    """Whether each value is a number only if `mark` is the decimal one."""
    fraction = _matches(text, rf"^[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?$")
    grouped = pc.and_(_matches(text, _grouped(mark)), _matches(text, "[.,]"))
    return pc.and_not(pc.or_(fraction, grouped), _is_doubtful(text, ".,"))


def _matches(text: Any, pattern: str) -> Any:
    return pc.match_substring_regex(text, pattern)


def _any(flags: Any) -> bool:
    return bool(pc.any(flags).as_py())

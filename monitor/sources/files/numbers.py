"""Numbers in a table's cells, whose decimal mark may be a point or a comma.

0,5 and 1.234,5 show their mark. 1,000 and 1.000 do not, so their column has to, or `--decimal`.
Weights and amounts may also have spaces or apostrophes between their thousands. JSON has no decimal
commas, so none of this applies to it.
"""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from monitor.decode.records import quoted
from monitor.sources.files.source import Source, Unclear

SURVEY_ROWS = 50_000

_MARKS = {"point": ".", "comma": ","}
_OTHER = {".": ",", ",": "."}
_LEAD = "[-+]?[1-9][0-9]{0,2}"
_EITHER = re.compile(rf"^{_LEAD}[.,][0-9]{{3}}$", re.MULTILINE)
_WHOLE = re.compile(r"^[-+]?[0-9]+$", re.MULTILINE)
_ENDS_IN_ZERO = re.compile(rf"^{_LEAD}\.[0-9][0-9]0$", re.MULTILINE)
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+(?:[eE][-+]?[0-9]+)?")
_SPACED = re.compile(rf"{_LEAD}(?:[ '\u2019\xa0\u202f][0-9]{{3}})+(?:[.,][0-9]+)?")
_SHOWS = {  # the numbers that can have only this decimal mark
    mark: re.compile(
        rf"^(?!{_LEAD}[.,][0-9]{{3}}$)(?:[-+]?[0-9]+[{mark}][0-9]+(?:[eE][-+]?[0-9]+)?"
        rf"|{_LEAD}(?:[{other}][0-9]{{3}})+(?:[{mark}][0-9]+)?)$",
        re.MULTILINE,
    )
    for mark, other in _OTHER.items()
}


@dataclass
class _Signs:
    """What a column's cells show."""

    marks: set[str]
    has_whole: bool = False  # a number without any mark
    has_last_zero: bool = False  # as in 1.250, which a column with whole numbers would write 1.25

    def add(self, column: list[str]) -> None:
        text = "\n".join(column)
        if "." in text or "," in text:
            self.marks |= {mark for mark, shows in _SHOWS.items() if shows.search(text)}
            self.has_last_zero = self.has_last_zero or bool(_ENDS_IN_ZERO.search(text))
        self.has_whole = self.has_whole or bool(_WHOLE.search(text))


class NumberReader:
    """Rewrites one table's numbers as JSON has them. `offsets` are those of the cells' rows."""

    def __init__(
        self,
        source: Source,
        numeric: Collection[str],
        chunks: Callable[[], Iterable[dict[str, list[str]]]],
    ) -> None:
        """`numeric` names the columns that hold only numbers. `chunks` reads the table again."""
        self._source = source
        self._numeric = numeric
        self._chunks = chunks
        self._given = _MARKS.get(source.options.decimal or "")
        self._assumed: dict[str, str] = {}  # by column, the mark that an unclear cell was given

    def quantities(self, name: str, column: list[str], offsets: Iterable[int]) -> list[str]:
        """Weights and amounts, which may have their thousands marked."""
        text = "\n".join(column)
        if not re.search(r"[^0-9.\n]|\.[0-9]*\.", text) and (
            self._assumed.get(name) == "." or not _EITHER.search(text)
        ):
            return column
        cells = zip(column, offsets, strict=True)
        return [self._quantity(name, cell, offset) for cell, offset in cells]

    def names(
        self, name: str, column: list[str], offsets: Iterable[int], kept: Collection[str]
    ) -> list[str]:
        """Classes, slice values and the like. Those that are `kept` stay as they are."""
        text = "\n".join(column)
        if "," not in text and ("." if self._given == "," else ".000") not in text:
            return column
        spellings: dict[str, str] = {cell: cell for cell in kept}
        for cell, offset in zip(column, offsets, strict=True):
            if cell not in spellings:
                spellings[cell] = self._name(name, cell, offset)
        return list(map(spellings.__getitem__, column))

    def _quantity(self, name: str, cell: str, offset: int) -> str:
        if _SPACED.fullmatch(cell):
            return re.sub("[^-+0-9.]", "", cell.replace(",", "."))
        if _EITHER.fullmatch(cell):
            mark = self._assumed[name] = self._given or self._mark(name, cell, offset)
            return _with_mark(cell, mark)
        for mark, shows in _SHOWS.items():
            if shows.fullmatch(cell):
                if not self._given and self._assumed.get(name, mark) != mark:
                    raise self._unclear(
                        name, cell, offset, "has another decimal mark than earlier rows"
                    )
                return _with_mark(cell, mark)
        return cell

    def _mark(self, name: str, cell: str, offset: int) -> str:
        own = self._signs[name]
        marks = own.marks or self._marks_of_table
        if len(marks) == 1 and (own.marks or next(iter(marks)) in cell):
            return next(iter(marks))
        if "." in cell and "," not in marks and not (own.has_whole and own.has_last_zero):
            return "."
        raise self._unclear(name, cell, offset)

    def _name(self, name: str, cell: str, offset: int) -> str:
        if not _EITHER.fullmatch(cell):
            return _with_point(cell)
        if self._given:
            return _with_mark(cell, self._given)
        own = self._signs[name]
        if "." in cell:
            if cell.endswith(".000") and own.has_whole and "." not in own.marks:
                raise self._unclear(name, cell, offset)
            return cell
        if not own.has_whole and (own.marks or self._marks_of_table) == {","}:
            return _with_mark(cell, ",")
        self._source.note(
            f"values like 1,000 in `{name}` were kept as they are written",
            "If that means 1000, give --decimal point, and if it means 1, --decimal comma.",
            on_values=True,
        )
        return cell

    def _unclear(self, name: str, cell: str, offset: int, cause: str | None = None) -> Unclear:
        if cause is None:
            small, large = sorted((float(_with_mark(cell, mark)) for mark in ".,"), key=abs)
            cause = f"may be {small:g} or {large:g}, and the column does not show which"
        return Unclear(
            f"{self._source.place(offset)}: {quoted(cell)} in `{name}` {cause}. Give --decimal "
            "point or --decimal comma, for the mark that comes before a fraction."
        )

    @cached_property
    def _marks_of_table(self) -> set[str]:
        return {mark for name in self._numeric for mark in self._signs[name].marks}

    @cached_property
    def _signs(self) -> dict[str, _Signs]:
        signs: dict[str, _Signs] = {}
        rows = 0
        for chunk in self._chunks():
            for name, column in chunk.items():
                signs.setdefault(name, _Signs(set())).add(column[: SURVEY_ROWS - rows])
            if (rows := rows + max(map(len, chunk.values()))) >= SURVEY_ROWS:
                break
        return signs


def with_points(column: list[str]) -> list[str]:
    """0,5 becomes 0.5. For probabilities and times, in which a comma marks no thousands."""
    return list(map(_with_point, column)) if "," in "".join(column) else column


def with_sure_points(column: list[str]) -> list[str]:
    """The same for a column of any kind: 1,000 stays, unless these cells show a decimal comma."""
    if "," not in (text := "\n".join(column)):
        return column
    return with_points(column) if _SHOWS[","].search(text) else column


def _with_point(cell: str) -> str:
    return cell.replace(",", ".") if _DECIMAL_COMMA.fullmatch(cell) else cell


def _with_mark(cell: str, mark: str) -> str:
    return cell.replace(_OTHER[mark], "").replace(mark, ".")

"""A file's times. What one of them leaves open, the whole column or `--dates` settles."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from monitor.decode.columns import Column, pick
from monitor.decode.records import BadEvent, quoted
from monitor.decode.rows import Rows
from monitor.decode.times import UNREAD, bad_time, for_day, may_be_dates, read_each, usual_times
from monitor.engine.columns import Integers, Mask
from monitor.sources.files.source import Source, Unclear
from monitor.syntax.dates import NO_TIME, BadTime, UnclearOrder, UnclearYear
from monitor.syntax.times import (
    DAY_US,
    EPOCH,
    EXCEL,
    STYLES,
    as_number,
    from_day_number,
    from_digits,
    parse_time_us,
    time_and_order,
)

_ROUNDED = re.compile(r"\d(?:\.\d{1,5})?E\+\d+")
YEAR_1980_US = 3652 * DAY_US
_DIGITS = "digits"  # numbers that spell dates, as 20250301 does


class _Unsettled(Exception):
    """The message reads on from the value."""


class DateReader:
    """Reads one stream's times, in all the parts of its file."""

    def __init__(self, style: str | None, whole_column: Callable[[], Iterable[Column]]) -> None:
        """`whole_column` is read only when a value turns up that could mean two things."""
        self._style = style
        self._whole_column = whole_column
        self._order: str | None = None  # that which the column has shown
        self._numbers: str | None = style if style in (EPOCH, EXCEL) else None
        self._now = 0

    def read(self, rows: Rows, source: Source, now: int) -> Integers:
        """A bad time is a fault of its row. One that stays unclear raises Unclear."""
        times, self._now = usual_times(rows), now
        if self._style and self._style not in STYLES:
            times[:] = UNREAD
        elif self._numbers != EPOCH:
            is_open = may_be_dates(times)
            if self._numbers is None and is_open.any():
                self._numbers = self._kind_of_numbers()
            if self._numbers in (_DIGITS, EXCEL):
                times[is_open | _is_small(times)] = UNREAD

        def read_row(row: int, raw: object) -> int:
            try:
                return self._time(raw)
            except _Unsettled as unsettled:
                place = source.place(int(rows.offsets[row]))
                raise Unclear(f"{place}: {quoted(raw)} {unsettled}.") from None

        return read_each(rows, times, read_row, is_alike=True)

    def _time(self, raw: object) -> int:
        try:
            if (number := as_number(raw)) is None:
                return self._date(raw)
            if isinstance(raw, str) and _ROUNDED.fullmatch(raw):
                raise BadEvent(
                    "bad_time",
                    f"a spreadsheet has rounded the time to {quoted(raw)}: export it again with "
                    "the column formatted as text",
                )
            time = parse_time_us(raw, EPOCH if self._numbers == EPOCH else self._style)
            if not 0 < time < YEAR_1980_US or self._style == EXCEL or from_digits(number):
                return time
            self._numbers = self._numbers or self._kind_of_numbers()
            if self._numbers == _DIGITS:
                raise BadTime("is no date, though the others are dates like 20250301. Mend it")
            if self._numbers == EXCEL and (day := from_day_number(number)) and day > 0:
                raise _Unsettled(
                    f"may be a spreadsheet's day number{for_day(day)}. If so, give "
                    "--dates excel. If the times are seconds or a counter, give --dates epoch"
                )
            return time
        except BadTime as error:
            remedy = ", or give --dates with a pattern" * (str(error) == NO_TIME)
            raise bad_time(raw, f"{error}{remedy}") from None

    def _date(self, raw: object) -> int:
        try:
            time, shown = time_and_order(raw, self._style)
        except UnclearYear as unclear:
            raise _Unsettled(f"{unclear}. Give --dates dmy, mdy or ymd") from None
        except UnclearOrder as unclear:
            if (order := self._order or self._first_order) is None:
                raise _Unsettled(
                    f"{unclear}, and no other date in the file shows which. Give --dates dmy or "
                    "--dates mdy"
                ) from None
            time, shown = parse_time_us(raw, order), order
        if shown and self._style not in ("dmy", "mdy"):
            self._order = self._order or shown
            if shown != self._order:
                raise _Unsettled(
                    f"is in the order {shown}, and other dates in the file are in {self._order}. "
                    f"Mend it, or give --dates {self._order} to have such rows rejected"
                )
        return time

    @cached_property
    def _first_order(self) -> str | None:
        for column in self._whole_column():
            for text in dict.fromkeys(raw for raw in column if isinstance(raw, str)):
                with contextlib.suppress(BadTime):
                    if shown := time_and_order(text)[1]:
                        return shown
        return None

    def _kind_of_numbers(self) -> str:
        """What most of the numbers look like that cannot be epoch times of our day."""
        votes: Counter[str] = Counter()
        latest = self._now + 366 * DAY_US
        for column in self._whole_column():
            places = np.arange(len(column))
            times = usual_times(Rows(places, places, {"time": column}))
            is_open = may_be_dates(times) | (times == UNREAD)
            votes[EPOCH] += int((_is_small(times) & ~is_open).sum())
            numbers = Counter(map(as_number, pick(column, np.flatnonzero(is_open))))
            for number, count in numbers.items():
                if number is not None:
                    is_day = 0 < (from_day_number(number) or 0) < latest
                    votes[EXCEL if is_day else _DIGITS if from_digits(number) else EPOCH] += count
        return next((kind for kind, count in votes.items() if 2 * count > votes.total()), EPOCH)


def _is_small(times: Integers) -> Mask:
    return (times > 0) & (times < YEAR_1980_US)

"""Dates as spreadsheets and databases spell them, rewritten as ISO 8601. Nothing is guessed."""

import contextlib
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

from monitor.decode.records import BadEvent, quoted
from monitor.decode.times import layouts

ORDERS = ("dmy", "mdy", "ymd")
EXCEL = "excel"

_DAY_ZERO_OF_EXCEL = datetime(1899, 12, 30)
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, None)
}
_PLAIN = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.+-]*Z?)?|[\d.]*", re.ASCII)
_ROUNDED = re.compile(r"\d(?:\.\d{1,5})?E\+\d+")
_SPELLED = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
    (?P<a>\d{1,4}|[a-z]{3,9}) (?P<mark>[-/.\s])\s*
    (?P<b>\d{1,2}|[a-z]{3,9}) [-/.,\s]+
    (?P<c>\d{1,4})
    (?:(?:T|,?\s+)
      (?P<hour>\d{1,2}):(?P<minute>\d\d) (?P<seconds>:\d\d(?:[.,]\d+)?)?
      \s*(?P<half>[ap]m)?
      \s*(?:Z|UTC|GMT)? (?P<zone>[-+]\d\d(?::?\d\d)?)? (?:\sUTC)?
    )?""",
    re.VERBOSE | re.IGNORECASE,
)


class UnclearDate(Exception):
    """The user has to say what the file's dates mean. The message reads on from the value."""


def parse_date_style(text: str) -> str:
    if text not in (*ORDERS, EXCEL):
        try:
            if "%" not in text:
                raise ValueError
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(text), text)
        except (ValueError, re.error):
            raise ValueError(
                "is not a date style. Use dmy, mdy, ymd, excel or a pattern such as '%Y%m%d %H%M'"
            ) from None
    return text


class DateReader:
    def __init__(self, style: str | None, whole_column: Callable[[], Iterable[str]]) -> None:
        """`whole_column` is read only if a date like 01/02/2024 comes before one that is clear."""
        self._style = style
        self._order = style if style in ORDERS else None
        self._own_style = None if style in ORDERS else style
        self._whole_column = whole_column

    def unusual(self, column: list[str]) -> list[int]:
        """The rows that `rewrite` may change."""
        if self._own_style:
            return list(range(len(column)))
        odd = [rows for layout, rows, _ in layouts(column) if not _is_plain(layout)]
        return sorted(row for rows in odd for row in rows.tolist())

    def rewrite(self, text: str) -> str:
        """What is not recognised is left as it is, for the decoder to accept or reject."""
        if self._own_style:
            with contextlib.suppress(ValueError, OverflowError):
                if self._own_style != EXCEL:
                    return datetime.strptime(text, self._own_style).isoformat()
                seconds = round(float(text) * 86_400)
                return (_DAY_ZERO_OF_EXCEL + timedelta(seconds=seconds)).isoformat()
        if _is_plain(text):
            return text
        if _ROUNDED.fullmatch(text):
            raise BadEvent(
                "bad_time",
                f"a spreadsheet has rounded the time to {quoted(text)}: export it again with "
                "the column formatted as text",
            )
        if not (match := _SPELLED.fullmatch(text)):
            return text
        try:
            year, month, day = self._date(match)
        except (KeyError, ValueError):
            return text
        hour = int(match["hour"] or 0)
        if match["half"] and hour <= 12:
            hour = hour % 12 + 12 * (match["half"].lower() == "pm")
        clock = f"{hour:02}:{match['minute'] or '00'}{match['seconds'] or ''}{match['zone'] or ''}"
        iso = f"{year + 2000 * (year < 100):04}-{month:02}-{day:02}T{clock}"
        try:
            return datetime.fromisoformat(iso).isoformat()
        except ValueError:
            return text

    def _date(self, match: re.Match[str]) -> tuple[int, int, int]:
        a, b, c = match["a"].lower(), match["b"].lower(), match["c"]
        if a.isalpha():
            return int(c), _MONTHS[a], int(b)
        if len(a) == 4 or (self._order == "ymd" and len(c) < 4):
            return int(a), _MONTHS.get(b) or int(b), int(c)
        if b.isalpha():
            return int(c), _MONTHS[b], int(a)
        if (self._order if self._style in ORDERS else self._find_order(match)) == "mdy":
            return int(c), int(a), int(b)
        return int(c), int(b), int(a)

    def _find_order(self, match: re.Match[str]) -> str:
        if len(match["c"]) < 4:
            raise UnclearDate("does not show which part is the year. Give --dates dmy, mdy or ymd")
        shown = _order_shown(match)
        if self._order is None:
            matches = map(_SPELLED.fullmatch, self._whole_column())
            self._order = shown or next(filter(None, map(_order_shown, matches)), None)
        if self._order is None:
            raise UnclearDate(
                "may have the day or the month first, and no other date in the file shows which. "
                "Give --dates dmy or --dates mdy"
            )
        if shown not in (None, self._order):
            raise UnclearDate(
                f"is in the order {shown}, and other dates in the file are in {self._order}. "
                f"Mend it, or give --dates {self._order} to have such rows rejected"
            )
        return self._order


def _is_plain(text: str) -> bool:
    return _PLAIN.fullmatch(text) is not None and text.count(".") < 2


def _order_shown(match: re.Match[str] | None) -> str | None:
    if not match or len(match["c"]) < 4 or not (match["a"] + match["b"]).isdecimal():
        return None
    first, second = int(match["a"]), int(match["b"])
    if first <= 12 < second <= 31:
        return "mdy"
    # No country that writes dates with points puts the month first.
    return "dmy" if second <= 12 and (12 < first <= 31 or match["mark"] == ".") else None

"""Dates as people and databases spell them. dateutil reads them, and is allowed no guess."""

import functools
import re
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

from dateutil import parser

ORDERS = ("dmy", "mdy", "ymd")
MAX_DATE_CHARS = 100
NO_TIME = "is not a whole date or an epoch number. Write it like 2025-03-01T10:00:00Z"

_CLOCK = re.compile(
    r"(?<![-+:.0-9])([01]?[0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9])([.,][0-9]+)?)?"
)
_NUMBERS = re.compile(
    r"(?<![-+:0-9])([0-9]{4}|[0-9]{1,2})([-/. ]) *([0-9]{1,2})[-/., ]+"
    r"([0-9]{4}|[0-9]{1,2})(?![:0-9])"
)
# An offset says all. dateutil would take GMT+1 for an hour behind, and refuses a name after one.
_OFFSET = re.compile(r"(:00(?: ?[AP]M)?) ?(?:UTC|GMT)?([-+][0-9:]+)(?: [A-Z]{3,5}| \(.*\))?$")
# What Java and Go add: the zone's name after its offset, and a reading of the monotonic clock.
_AFTER_OFFSET = re.compile(
    r"(?<=[-+][0-9]{2}:[0-9]{2})\[[\w/+-]+\]$|(?<=Z)\[UTC\]$| m=[-+][0-9.]+$"
)
_DEFAULTS = datetime(2004, 1, 1), datetime(2008, 3, 2)  # a part that is missing differs


class BadTime(ValueError):
    """The message reads on from the value."""


class UnclearOrder(BadTime):
    """The value is a date, but does not show which of its numbers is which."""


class UnclearYear(UnclearOrder):
    """Not even which is the year, as in 01/02/03."""


class _English(parser.parserinfo):
    """Without the century that dateutil would choose by today's date."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year >= 100 else 2000 + year


_ENGLISH = _English()


def parse_date(text: str, order: str | None = None) -> tuple[datetime, str | None]:
    """The moment, and the order of day and month if the text shows it. Raises BadTime."""
    if len(text) > MAX_DATE_CHARS:
        raise BadTime(NO_TIME)
    text, microseconds = _AFTER_OFFSET.sub("", text), 0
    # dateutil is slow, so it is asked about only a few hours of each day: 0, 1, 12 and 13.
    if clock := _CLOCK.search(text):
        hour = int(clock[1])
        rest = max(hour % 12 - 1, 0)
        microseconds = (rest * 3600 + int(clock[2]) * 60 + int(clock[3] or 0)) * 10**6
        if clock[4]:
            microseconds += int(Decimal("." + clock[4][1:7]) * 10**6)
        text = f"{text[: clock.start()]}{hour - rest:02}:00:00{text[clock.end() :]}"
    found = _remembered(text, order)
    if isinstance(found, BadTime):
        raise type(found)(*found.args)
    return found[0] + timedelta(0, 0, microseconds), found[1]


@functools.lru_cache(maxsize=1 << 14)
def _remembered(text: str, order: str | None) -> tuple[datetime, str | None] | BadTime:
    try:
        return _parse(_OFFSET.sub(r"\1 \2", " ".join(text.upper().split())), order)
    except BadTime as error:
        return type(error)(*error.args)
    except (ValueError, ArithmeticError):
        return BadTime(NO_TIME)


def _parse(text: str, order: str | None) -> tuple[datetime, str | None]:
    shown = None
    if not any(map(_ENGLISH.month, re.findall("[A-Z]+", text))):
        # Told that the month comes first, dateutil would still read 13/02. So it is given ISO.
        if not (numbers := _NUMBERS.search(text)):
            raise BadTime(NO_TIME)
        shown, parts = _order_shown(numbers), (numbers[1], numbers[3], numbers[4])
        order = _order(parts, order, shown)
        year, month, day = (int(parts[order.index(part)]) for part in "ymd")
        date = f"{_ENGLISH.convertyear(year):04}-{month:02}-{day:02}"
        text, order = text[: numbers.start()] + date + text[numbers.end() :], "ymd"
    first, second = (
        parser.parse(text, _ENGLISH, default=default, yearfirst=order == "ymd", tzinfos=_zone)
        for default in _DEFAULTS
    )
    if first != second:
        raise BadTime("lacks its year, month or day. Write it like 2025-03-01T10:00:00Z")
    return first, shown


def _order_shown(numbers: re.Match[str]) -> str | None:
    first, second = int(numbers[1]), int(numbers[3])
    if len(numbers[4]) < 4:
        return None
    if first <= 12 < second <= 31:
        return "mdy"
    # No country that writes dates with points puts the month first.
    return "dmy" if second <= 12 and (12 < first <= 31 or numbers[2] == ".") else None


def _order(parts: tuple[str, str, str], given: str | None, shown: str | None) -> str:
    if len(parts[0]) == 4:
        return "ymd"
    if len(parts[2]) < 4:
        if given is None:
            raise UnclearYear("does not show which part is the year")
        return given
    if given in ("dmy", "mdy"):
        return given
    first, second = int(parts[0]), int(parts[1])
    if shown is None and first != second and min(first, second) > 0 and max(first, second) <= 12:
        raise UnclearOrder("may have the day or the month first")
    return shown or "dmy"  # either gives the same date, or none


def _zone(name: str | None, offset_s: int | None) -> timezone:
    if name not in (None, "UTC", "GMT"):
        raise BadTime(
            "has a zone name other than UTC, and such names mean different things in different "
            "places. Write an offset, such as -05:00"
        )
    return timezone(timedelta(seconds=offset_s)) if offset_s else UTC

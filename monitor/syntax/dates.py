"""Dates as people and databases spell them. A text that strptime can read in two ways is refused.

dateutil, pendulum and dateparser would guess instead, and take 2025-13-02 or 10:00 for a date.
"""

import calendar
import contextlib
import functools
import re
import time

ORDERS = ("dmy", "mdy", "ymd")
MAX_DATE_CHARS = 100
NO_TIME = "is not a whole date or an epoch number. Write it like 2025-03-01T10:00:00Z"
_PARTIAL = "lacks its year, month or day. Write it like 2025-03-01T10:00:00Z"

_CLOCK = re.compile(
    r"""(?<![-+.0-9])(?P<hour>[01]?[0-9]|2[0-3])(?=:[0-9]|\s?[AP]\.?M\b)
    (?::(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)?)?
    \s*(?:(?P<half>[AP])\.?M\b\.?)?
    \s*(?:Z|UTC|GMT)?\s*
    (?:(?P<sign>[-+])(?P<hours>[01]?[0-9]|2[0-3]):?(?P<minutes>[0-5][0-9])?(?![0-9])
       (?:\s[A-Z]{3,5}\b|\s\(.*\))?  # the zone's name adds nothing to its offset
    )?
    (?:(?(sign)\[[\w/+-]+\]|\[UTC\]))?(?:\sM=[-+][0-9.]+)?  # what Java and Go add
    (?![0-9:])""",
    re.VERBOSE,
)
_FILLER = re.compile(
    r"\b(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*|AT|OF)\b|(?<=[0-9])(?:ST|ND|RD|TH|T)\b"
)
_ZONE_NAME = re.compile(r"\s*[A-Z]{2,5}(?:\s+[0-9]{4})?\s*")
_MONTHS = {name.upper(): name[:3] for name in [*calendar.month_name, "Sept"]}
_PLAIN = ("%Y %m %d", "%Y %b %d", "%d %b %Y", "%b %d %Y", "%b %d %y")


class BadTime(ValueError):
    """The message reads on from the value."""


class UnclearOrder(BadTime):
    """The value is a date, but does not show which of its numbers is which."""


class UnclearYear(UnclearOrder):
    """Not even which is the year, as in 01/02/03."""


def parse_date(text: str, order: str | None = None) -> tuple[int, str | None]:
    """Epoch microseconds, and the order of day and month if the text shows it. Raises BadTime."""
    if len(text := text.upper()) > MAX_DATE_CHARS:
        raise BadTime(NO_TIME)
    if not (clock := _CLOCK.search(text)):
        return _day(text, order)
    if clock.start() and _ZONE_NAME.fullmatch(text, clock.end()):
        raise BadTime(
            "has a zone name other than UTC, and such names mean different things in different "
            "places. Write an offset, such as -05:00"
        )
    day, shown = _day(f"{text[: clock.start()]} {text[clock.end() :]}", order)
    hour, minute, second = int(clock["hour"]), int(clock["minute"] or 0), int(clock["second"] or 0)
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"] == "P")
    if sign := clock["sign"]:
        minute -= int(sign + "1") * (int(clock["hours"]) * 60 + int(clock["minutes"] or 0))
    microseconds = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    return day + ((hour * 60 + minute) * 60 + second) * 10**6 + microseconds, shown


def _day(text: str, order: str | None) -> tuple[int, str | None]:
    short = "%y %b %d" if order == "ymd" else "%d %b %y"
    if (day := _read(text, *_PLAIN, short)) is not None:
        return day, None
    days = {"dmy": _read(text, "%d %m %Y"), "mdy": _read(text, "%m %d %Y")}
    if possible := [own for own, day in days.items() if day is not None]:
        # No country that writes dates with points puts the month first.
        shown = possible[0] if len(possible) == 1 or text.count(".") == 2 else None
        if order not in days and not shown and days["dmy"] != days["mdy"]:
            raise UnclearOrder("may have the day or the month first")
        day = days[order if order in days else possible[0]]
    else:
        days = {own: _read(text, " ".join(f"%{part}" for part in own)) for own in ORDERS}
        if order is None and set(days.values()) != {None}:
            raise UnclearYear("does not show which part is the year")
        day, shown = days.get(order or ""), None
    if day is None:
        is_partial = _read(text, "%b %Y", "%d %b", "%b %d") is not None
        raise BadTime(_PARTIAL if is_partial else NO_TIME)
    return day, shown


@functools.lru_cache(maxsize=1 << 15)  # a column has few days
def _read(text: str, *patterns: str) -> int | None:
    """When the day begins, by the first pattern that fits the text's words and numbers."""
    words = re.findall(r"[0-9]+|[^\W0-9]+", _FILLER.sub(" ", text))
    spaced = " ".join(_MONTHS.get(word, word) for word in words)
    for pattern in patterns:
        with contextlib.suppress(ValueError):
            return calendar.timegm(time.strptime(spaced, pattern)) * 10**6
    return None

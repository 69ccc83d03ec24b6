"""A column of times, in microseconds.

`parse_time_us` says what a time means. Numbers, and text in the usual layouts, are worked out a
column at a time to the same result. Whatever that leaves unread is put to it, a row at a time.
"""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import UNSET, UnsetType
from numpy.lib.stride_tricks import sliding_window_view

from monitor.core.columns import Integers, rows_by_value
from monitor.core.events import LONG_AGO, SECOND
from monitor.decode.columns import Column, by_type, distinct_values, integers, pick
from monitor.decode.records import BadEvent, quoted
from monitor.decode.rows import Rows
from monitor.syntax.times import UNITS, parse_time_us

Characters = np.ndarray[Any, np.dtype[np.uint8]]  # a row for each text

_UNREAD = np.iinfo(np.int64).max  # later than any clock
_ZEROED = bytes.maketrans(b"123456789", b"000000000")
_ISO = re.compile(
    r"0000-00-00(?:[T ]00:00(?P<second>:00(?:\.(?P<fraction>0{1,9}))?)?"
    r"(?:Z|(?P<sign>[-+])00(?::?(?P<minutes>00))?)?)?"
)
_NUMBER = re.compile(r"(?P<whole>0{1,19})(?:\.(?P<fraction>0{1,9}))?")
# The day on which each month begins, from January 1970 on.
_MONTHS = np.arange("1970-01", "2300-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)


def read_times(rows: Rows, now: int, max_future_us: int) -> Integers:
    """A row without a time has its record's, or else LONG_AGO. A bad time is a fault."""
    column = rows.column("time")
    times = np.full(len(rows), _UNREAD)
    for kind, at in by_type(column).items():
        if kind is str:
            times[at] = _of_texts(pick(column, at))
        elif kind is int or kind is float:
            times[at] = _of_numbers(pick(column, at), kind)
        elif kind is UnsetType or kind is type(None):
            times[at] = (
                _of_records(integers(pick(rows.times_ms, at))) if rows.times_ms else LONG_AGO
            )
    latest = now + max_future_us
    for row in np.flatnonzero(times > min(latest, _UNREAD - 1)).tolist():
        try:
            time = _time(column[row], rows.times_ms[row] if rows.times_ms else -1)
            if time > latest:
                raise BadEvent(
                    "future_time",
                    f"its time is {(time - now) / 1e6:,.0f} s ahead of this clock: check the "
                    "producer's clock and time zone, or raise join.max_future",
                )
            times[row] = time
        except BadEvent as fault:
            rows.faults.add(row, fault)
    return times


def layouts(texts: Column) -> Iterator[tuple[str, Integers, Characters]]:
    """Groups texts that differ only in their digits. A layout has 0 for each digit."""
    joined = "\n".join(texts)
    if joined.count("\n") >= len(texts):
        joined = "\n".join(text.replace("\n", "?") for text in texts)
    raw = joined.encode("ascii", "replace") + b"\n"
    zeroed = raw.translate(_ZEROED)
    first = zeroed[: zeroed.index(b"\n") + 1]
    if len(first) * len(texts) == len(zeroed) and first * len(texts) == zeroed:
        codes, found = np.zeros(len(texts), np.int64), [first[:-1]]
    else:
        codes, found = distinct_values(zeroed.split(b"\n")[: len(texts)])
    sizes = integers([len(layout) + 1 for layout in found])[codes]
    starts, characters = sizes.cumsum() - sizes, np.frombuffer(raw, np.uint8)
    for code, at in rows_by_value(codes):
        layout = found[code].decode()
        yield layout, at, sliding_window_view(characters, len(layout))[starts[at]]


def _time(raw: object, record_ms: int) -> int:
    if raw is UNSET or raw is None or raw == "":
        return record_ms * 1000 if record_ms >= 0 else LONG_AGO
    try:
        return parse_time_us(raw)
    except ValueError:
        raise BadEvent(
            "bad_time", f"the time {quoted(raw)} is not ISO 8601 or an epoch number, from 1970 on"
        ) from None


def _of_records(times_ms: Integers) -> Integers:
    times = np.where(times_ms < _UNREAD // 1000, times_ms * 1000, _UNREAD)
    return np.where(times_ms < 0, LONG_AGO, times)


def _of_numbers(values: Column, kind: type) -> Integers:
    try:
        numbers = np.fromiter(values, np.int64 if kind is int else np.float64, len(values))
    except OverflowError:
        numbers = integers([value if 0 <= value < _UNREAD else -1 for value in values])
    is_read = (numbers >= 0) & (numbers < _UNREAD)
    numbers = np.where(is_read, numbers, 0)
    scaled = numbers * _microseconds_in_unit(numbers)
    times = scaled if kind is int else np.rint(scaled).astype(np.int64)
    return np.where(is_read, np.where(numbers < UNITS[-1][0], times, times // 1000), _UNREAD)


def _microseconds_in_unit(numbers: Any) -> Integers:
    """Nanoseconds get 1, and are yet to be divided."""
    return np.select([numbers < limit for limit, _ in UNITS], [us for _, us in UNITS], 1)


def _of_texts(texts: Column) -> Integers:
    times = np.full(len(texts), _UNREAD)
    for layout, at, characters in layouts(texts):
        if match := _ISO.fullmatch(layout):
            times[at] = _of_iso(characters, match)
        elif match := _NUMBER.fullmatch(layout):
            times[at] = _of_digits(characters, match)
    return times


def _number(characters: Characters, start: int, end: int) -> Integers:
    """What those digits spell. It is 0 for the span of a group that did not match."""
    number = np.zeros(len(characters), np.int64)
    for place in range(start, min(end, characters.shape[1])):
        number *= 10
        number += characters[:, place] & 15
    return number


def _of_digits(characters: Characters, match: re.Match[str]) -> Integers:
    whole = _number(characters, *match.span("whole"))  # negative if it is too large
    unit = _microseconds_in_unit(whole)
    times = np.where(whole < UNITS[-1][0], whole * unit, whole // 1000)
    if not match["fraction"]:
        return np.where(whole >= 0, times, _UNREAD)
    fraction = _number(characters, *match.span("fraction")) * unit / 10 ** len(match["fraction"])
    return np.where((whole >= 0) & (unit > 1), times + np.rint(fraction).astype(np.int64), _UNREAD)


def _of_iso(characters: Characters, match: re.Match[str]) -> Integers:
    year = _number(characters, 0, 4)
    month, day, hour, minute = (_number(characters, at, at + 2) for at in (5, 8, 11, 14))
    second = _number(characters, 17, 19 if match["second"] else 0)
    months = (year - 1970) * 12 + month - 1
    days = _MONTHS.take(months, mode="clip") + day - 1
    is_read = (months >= 0) & (month >= 1) & (month <= 12) & (day >= 1)
    is_read &= (days < _MONTHS.take(months + 1, mode="clip")) & (hour < 24)
    is_read &= (minute < 60) & (second < 60)
    if match["sign"]:
        hours = _number(characters, match.end("sign"), match.end("sign") + 2)
        minutes = _number(characters, *match.span("minutes"))
        is_read &= (hours < 24) & (minutes < 60)
        minute -= (hours * 60 + minutes) * int(match["sign"] + "1")
    times = (((days * 24 + hour) * 60 + minute) * 60 + second) * SECOND
    if digits := min(len(match["fraction"] or ""), 6):
        times += _number(characters, 20, 20 + digits) * 10 ** (6 - digits)
    return np.where(is_read & (times >= 0), times, _UNREAD)

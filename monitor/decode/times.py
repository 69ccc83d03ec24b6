"""A column of times, in microseconds.

`parse_time_us` says what a time means. Numbers, and text in the usual layouts, are worked out a
column at a time to the same result. Whatever that leaves unread is put to it, a row at a time.
A number that could be a date is judged here by its record's time. A file judges its own.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from msgspec import UNSET, UnsetType
from numpy.lib.stride_tricks import sliding_window_view

from monitor.decode.columns import Column, by_type, distinct_values, integers, pick
from monitor.decode.records import BadEvent, quoted
from monitor.decode.rows import Rows
from monitor.engine.columns import Integers, Mask, rows_by_value
from monitor.engine.events import LONG_AGO, SECOND
from monitor.logs import may_quote
from monitor.syntax.dates import BadTime, UnclearOrder
from monitor.syntax.text import as_text
from monitor.syntax.times import (
    DAY_US,
    EPOCH,
    UNITS,
    as_number,
    format_time,
    from_day_number,
    from_digits,
    parse_time_us,
)

Characters = np.ndarray[Any, np.dtype[np.uint8]]  # a row for each text

UNREAD = np.iinfo(np.int64).max  # later than any clock
_YEAR_US = 366 * DAY_US
# Where each kind of number begins and ends, if it is taken for an epoch time.
_DATES_US = np.array(
    [
        *(36_526 * SECOND, 73_051 * SECOND),  # a spreadsheet's days, from 2000 to 2099
        *(1970 * 10**10, 2100 * 10**10),  # 20250301
        *(1970 * 10**11, 2100 * 10**11),  # 202503011000
        *(1970 * 10**13, 2100 * 10**13),  # 20250301100000, with or without milliseconds
    ]
)
_ZEROED = bytes.maketrans(b"123456789", b"000000000")
_ISO = re.compile(
    r"0000-00-00(?:[T ]00:00(?P<second>:00(?:\.(?P<fraction>0{1,9}))?)?"
    r"(?:Z| UTC|(?P<sign>[-+])00(?::?(?P<minutes>00))?)?)?"
)
_NUMBER = re.compile(r"(?P<whole>0{1,19})(?:\.(?P<fraction>0{1,9}))?")
_TIMESTAMP = re.compile(r"[0-9]{1,11} [0-9]{1,9}")
# The day on which each month begins, from January 1970 on.
_MONTHS = np.arange("1970-01", "2300-02", dtype="M8[M]").astype("M8[D]").astype(np.int64)


def read_times(rows: Rows, now: int, max_future_us: int) -> Integers:
    """A row without a time has its record's, or else LONG_AGO. A bad time is a fault."""
    times = rows.times
    if times is None:
        times = usual_times(rows)
        times[may_be_dates(times)] = UNREAD
        read_each(rows, times, lambda row, raw: _by_its_record(raw, _record_time(rows, row)))
    for row in np.flatnonzero(times > now + max_future_us).tolist():
        if row not in rows.faults:
            # Rounded, or it would give away a phone number that was sent as the time.
            ahead_s = float(f"{(int(times[row]) - now) / 1e6:.2g}")
            detail = (
                f"its time is about {ahead_s:,.0f} s ahead of this clock: check the producer's "
                "clock and time zone and this machine's clock, or raise join.max_future"
            )
            rows.faults.add(row, BadEvent("future_time", detail))
    return times


def usual_times(rows: Rows) -> Integers:
    """Those that can be read a column at a time, with numbers as epoch times. Others are UNREAD."""
    column = rows.column("time")
    times = np.full(len(rows), UNREAD)
    for kind, at in by_type(column).items():
        if kind is str:
            times[at] = _of_texts(pick(column, at))
        elif kind is int or kind is float:
            times[at] = _of_numbers(pick(column, at), kind)
        elif issubclass(kind, Mapping):
            times[at] = list(map(_of_timestamp, pick(column, at)))
        elif kind is UnsetType or kind is type(None):
            times[at] = (
                _of_records(integers(pick(rows.times_ms, at))) if rows.times_ms else LONG_AGO
            )
    return times


def may_be_dates(times: Integers) -> Mask:
    """Which of these epoch times come from numbers that could be dates or day numbers instead."""
    if not len(times) or (times.min() > _DATES_US[5] and times.max() < _DATES_US[6]):
        return np.zeros(len(times), bool)
    return (_DATES_US.searchsorted(times, "right") % 2).astype(bool)


def read_each(
    rows: Rows, times: Integers, read: Callable[[int, Any], int], *, is_alike: bool = False
) -> Integers:
    """Fills in what is UNREAD. `is_alike` says that a value means the same in every row."""
    column, known = rows.column("time"), dict[object, int]()
    at, found = np.flatnonzero(times == UNREAD).tolist(), []
    for row in at:
        raw, time = column[row], UNREAD
        try:
            if row in rows.faults:
                pass
            elif raw is UNSET or raw is None or raw == "":
                time = _record_time(rows, row)
            elif is_alike and type(raw) in (str, int, float):
                time = known[raw] if raw in known else known.setdefault(raw, read(row, raw))
            else:
                time = read(row, raw)
        except BadEvent as fault:
            rows.faults.add(row, fault)
        found.append(min(time, UNREAD))
    times[at] = found
    return times


def bad_time(raw: object, cause: object) -> BadEvent:
    if isinstance(raw, dict | list):
        return BadEvent("bad_time", f"the time is {quoted(raw)}: point `time` at a field within it")
    return BadEvent("bad_time", f"the time {quoted(raw)} {cause}")


def for_day(day: int) -> str:
    return f", for {format_time(day)}" if may_quote() else ""


def _record_time(rows: Rows, row: int) -> int:
    return rows.times_ms[row] * 1000 if rows.times_ms and rows.times_ms[row] >= 0 else LONG_AGO


def _by_its_record(raw: object, sent: int) -> int:
    """A number is a date only if that date fits the record's time. If not, it may be a counter."""
    style = None
    if sent > LONG_AGO and (number := as_number(raw)) is not None:
        if (day := from_day_number(number)) and day > 0 and -_YEAR_US < day - sent < 2 * DAY_US:
            raise bad_time(
                raw,
                f"looks like a spreadsheet's day number{for_day(day)}. Send ISO 8601 or "
                "an epoch number, or set `time: null` to use the record's time",
            )
        date = from_digits(number)
        style = None if date and -20 * _YEAR_US < date - sent < _YEAR_US else EPOCH
    try:
        return parse_time_us(raw, style)
    except UnclearOrder as unclear:
        raise bad_time(raw, f"{unclear}. Send the year first, as in 2025-03-01") from None
    except BadTime as error:
        raise bad_time(raw, error) from None


def _layouts(texts: Column) -> Iterator[tuple[str, Integers, Characters]]:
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


def _of_records(times_ms: Integers) -> Integers:
    times = np.where(times_ms < UNREAD // 1000, times_ms * 1000, UNREAD)
    return np.where(times_ms < 0, LONG_AGO, times)


def _of_timestamp(fields: Mapping[str, object]) -> int:
    """Protobuf's Timestamp, which leaves out a zero and may have its numbers as text."""
    seconds, nanos = as_text(fields.get("seconds")) or "", as_text(fields.get("nanos", 0)) or ""
    if fields.keys() <= {"seconds", "nanos"} and _TIMESTAMP.fullmatch(f"{seconds} {nanos}"):
        return int(seconds) * SECOND + int(nanos) // 1000
    return UNREAD


def _of_numbers(values: Column, kind: type) -> Integers:
    try:
        numbers = np.fromiter(values, np.int64 if kind is int else np.float64, len(values))
    except OverflowError:
        numbers = integers([value if 0 <= value < UNREAD else -1 for value in values])
    is_read = (numbers >= 0) & (numbers < UNREAD)
    numbers = np.where(is_read, numbers, 0)
    scaled = numbers * _microseconds_in_unit(numbers)
    times = scaled if kind is int else np.rint(scaled).astype(np.int64)
    return np.where(is_read, np.where(numbers < UNITS[-1][0], times, times // 1000), UNREAD)


def _microseconds_in_unit(numbers: Any) -> Integers:
    """Nanoseconds get 1, and are yet to be divided."""
    return np.select([numbers < limit for limit, _ in UNITS], [us for _, us in UNITS], 1)


def _of_texts(texts: Column) -> Integers:
    times = np.full(len(texts), UNREAD)
    for layout, at, characters in _layouts(texts):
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
        return np.where(whole >= 0, times, UNREAD)
    fraction = _number(characters, *match.span("fraction")) * unit / 10 ** len(match["fraction"])
    return np.where((whole >= 0) & (unit > 1), times + np.rint(fraction).astype(np.int64), UNREAD)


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
    return np.where(is_read & (times >= 0), times, UNREAD)

"""A column of times, in microseconds.

`parse_time_us` says what a time means. Numbers and ISO 8601 are worked out more quickly, to the
same result. A number that could be a date is checked here against its record's time.
"""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from msgspec import UNSET, UnsetType

from monitor.decode.columns import Column, by_type, integers, map_or, pick
from monitor.decode.records import BadEvent, quoted
from monitor.decode.rows import Rows
from monitor.engine.columns import Integers, Mask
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
_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_REMEDY = "Send ISO 8601 or an epoch number, or set `time: null` to use the record's time"
_DECIMAL = re.compile(r"[0-9]+\.[0-9]+")
_TIMESTAMP = re.compile(r"[0-9]{1,11} [0-9]{1,9}")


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
    """The record's time shows when a number is not what it is read as."""
    if sent > LONG_AGO and (number := as_number(raw)) is not None:
        if (day := from_day_number(number)) and day > 0 and -_YEAR_US < day - sent < 2 * DAY_US:
            raise bad_time(raw, f"looks like a spreadsheet's day number{for_day(day)}. {_REMEDY}")
        if (date := from_digits(number)) and not -20 * _YEAR_US < date - sent < _YEAR_US:
            raise bad_time(raw, f"spells a date far from its record's time. {_REMEDY}")
    try:
        return parse_time_us(raw)
    except UnclearOrder as unclear:
        raise bad_time(raw, f"{unclear}. Send the year first, as in 2025-03-01") from None
    except BadTime as error:
        raise bad_time(raw, error) from None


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
    # Nanoseconds get 1, and are yet to be divided.
    unit = np.select([numbers < limit for limit, _ in UNITS], [us for _, us in UNITS], 1)
    scaled = numbers * unit
    times = scaled if kind is int else np.rint(scaled).astype(np.int64)
    return np.where(is_read, np.where(numbers < UNITS[-1][0], times, times // 1000), UNREAD)


def _of_texts(texts: Column) -> Integers:
    whole = [int(t) if t.isdigit() and t.isascii() and len(t) < 20 else -1 for t in texts]
    times = _of_numbers(whole, int)
    at = np.flatnonzero(times == UNREAD)
    times[at] = map_or(_of_text, pick(texts, at), lambda _: UNREAD)
    return np.where(times < 0, UNREAD, times)


def _of_text(text: str) -> int:
    if text[4:5] != "-":
        return min(parse_time_us(text, EPOCH), UNREAD) if _DECIMAL.fullmatch(text) else UNREAD
    moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    return (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND

"""Event times: ISO 8601, or epoch numbers whose size gives their unit."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]*)?([eE]\+?[0-9]{1,2})?")


def parse_time_us(value: object) -> int:
    """Microseconds since the epoch. Raises ValueError."""
    if isinstance(value, str):
        text = value.strip()
        if _NUMBER.fullmatch(text):
            return _from_number(Decimal(text))
        moment = datetime.fromisoformat(text.upper())
        time = (moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND
        if time < 0:  # such as the year 1, which some languages write for "not set"
            raise ValueError(value)
        return time
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _from_number(value)
    raise ValueError(value)


def parse_uniform_times_us(values: list[Any]) -> list[int] | None:
    """The quick way, for numbers all in seconds or all in milliseconds. Otherwise None."""
    kinds = set(map(type, values))
    if kinds and kinds <= {int, float}:
        for low, high, factor in ((0, 1e11, 1_000_000), (1e11, 1e14, 1000)):
            if kinds == {int} and low <= min(values) and max(values) < high:
                return [value * factor for value in values]
            if all(low <= value < high for value in values):
                return [round(value * factor) for value in values]
    return None


def _from_number(number: float | Decimal) -> int:
    if not 0 <= number < 1e20:
        raise ValueError(number)
    if number < 1e11:
        return round(number * 1_000_000)
    if number < 1e14:
        return round(number * 1000)
    if number < 1e17:
        return round(number)
    return int(number) // 1000


def format_time(time_us: int) -> str:
    return (_EPOCH + time_us * _MICROSECOND).strftime("%Y-%m-%dT%H:%M:%SZ")

"""Event times: ISO 8601, or epoch numbers whose size gives their unit."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

# An epoch number below the first is in a unit of so many microseconds. Any other is in nanoseconds.
UNITS = ((10**11, 1_000_000), (10**14, 1000), (10**17, 1))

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


def _from_number(number: float | Decimal) -> int:
    if not 0 <= number < 1e20:
        raise ValueError(number)
    for limit, microseconds in UNITS:
        if number < limit:
            return round(number * microseconds)
    return int(number) // 1000


def format_time(time_us: int) -> str:
    return (_EPOCH + time_us * _MICROSECOND).strftime("%Y-%m-%dT%H:%M:%SZ")

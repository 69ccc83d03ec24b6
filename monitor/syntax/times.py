"""What one time means, whether it comes from Kafka, a file or the config."""

import contextlib
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from monitor.syntax.dates import NO_TIME, ORDERS, BadTime, parse_date
from monitor.syntax.text import as_text

# An epoch number below the first is in a unit of so many microseconds. Any other is in nanoseconds.
UNITS = ((10**11, 1_000_000), (10**14, 1000), (10**17, 1))
DAY_US = 86_400 * 10**6
# A style says how to read what could be read in two ways. It is one of these, or a pattern.
EXCEL, EPOCH = "excel", "epoch"
STYLES = (*ORDERS, EXCEL, EPOCH)

Number = int | float | Decimal

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_DAY_ZERO_OF_EXCEL = datetime(1899, 12, 30)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]*)?([eE]\+?[0-9]{1,2})?")
_DIGITS_OF_DATE = re.compile(r"(19[7-9].|20..)(..)(..)(?:(..)(..)(?:(..)(...)?)?)?")


def parse_time_us(value: object, style: str | None = None) -> int:
    """Microseconds since the epoch. Raises BadTime."""
    return time_and_order(value, style)[0]


def time_and_order(value: object, style: str | None = None) -> tuple[int, str | None]:
    """The same, with the order of day and month if the value shows one, as 14/03/2025 does."""
    if style and style not in STYLES:
        with contextlib.suppress(ValueError):  # what does not fit the pattern is read as usual
            return _since_epoch(datetime.strptime(as_text(value) or "", style)), None
    if (number := as_number(value)) is not None:
        return _from_number(number, style), None
    if not isinstance(value, str):
        raise BadTime(NO_TIME)
    try:
        moment = datetime.fromisoformat(value.strip().upper())
    except ValueError:
        time, shown = parse_date(value, style if style in ORDERS else None)
        return _from_1970_on(time), shown
    return _since_epoch(moment), None


def as_number(value: object) -> Number | None:
    if isinstance(value, str):
        return Decimal(text) if _NUMBER.fullmatch(text := value.strip()) else None
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def from_digits(number: Number) -> int | None:
    """The time that 20250301, 202503011000, 20250301100000 or 20250301100000123 spells."""
    if not 10**7 < number < 10**17 or number % 1:
        return None
    if not (match := _DIGITS_OF_DATE.fullmatch(str(int(number)))):
        return None
    year, month, day, hour, minute, second, milliseconds = map(int, match.groups("0"))
    try:
        return _since_epoch(datetime(year, month, day, hour, minute, second, milliseconds * 1000))
    except ValueError:
        return None


def from_day_number(number: Number) -> int | None:
    """A spreadsheet's count of days, to the second."""
    if not 0 <= number < 10**6:
        return None
    moment = _DAY_ZERO_OF_EXCEL + timedelta(seconds=round(number * 86_400))
    return (moment - _NAIVE_EPOCH) // _MICROSECOND


def _from_number(number: Number, style: str | None) -> int:
    if not 0 <= number < 1e20:
        raise BadTime("is not an epoch number, from 1970 on")
    if style == EXCEL and (time := from_day_number(number)) is not None:
        return _from_1970_on(time)
    if style != EPOCH and (time := from_digits(number)) is not None:
        return time
    for limit, microseconds in UNITS:
        if number < limit:
            return round(number * microseconds)
    return int(number) // 1000


def _since_epoch(moment: datetime) -> int:
    return _from_1970_on((moment - (_EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // _MICROSECOND)


def _from_1970_on(time: int) -> int:
    if time < 0:  # such as the year 1, which some languages write for "not set"
        raise BadTime("is before 1970. If it stands for no time, leave it empty")
    return time


def parse_date_style(text: str) -> str:
    if text not in STYLES:
        try:
            if "%" not in text:
                raise ValueError
            datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(text), text)
        except (ValueError, re.error):
            raise ValueError(
                f"is not a date style. Use {', '.join(STYLES)} or a pattern such as '%Y%m%d %H%M'"
            ) from None
    return text


def format_exact_time(time_us: int) -> str:
    """With the microseconds, if there are any."""
    return (_NAIVE_EPOCH + time_us * _MICROSECOND).isoformat() + "Z"


def format_time(time_us: int) -> str:
    return (_EPOCH + time_us * _MICROSECOND).strftime("%Y-%m-%dT%H:%M:%SZ")

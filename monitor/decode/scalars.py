"""Values that JSON has no type for, as the decoder wants them."""

import base64
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np

from monitor.syntax.times import DAY_US

MAX_DECIMAL_BYTES = 64
MAX_DECIMAL_SCALE = 200

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def time_text(time_us: int) -> str:
    """Text, because the decoder would guess the unit of a number from its size."""
    try:
        return (_EPOCH + timedelta(0, 0, time_us)).isoformat()
    except OverflowError:
        return "a time out of range"  # which costs the event only if it is the event's time


def date_text(days: int) -> str:
    return time_text(days * DAY_US).partition("T")[0]


def decimal_number(unscaled: bytes, scale: int) -> int | float | str:
    """A number where that loses no digit, and otherwise text."""
    if len(unscaled) > MAX_DECIMAL_BYTES or abs(scale) > MAX_DECIMAL_SCALE:
        return bytes_text(unscaled)
    exact = Decimal(f"{int.from_bytes(unscaled, signed=True)}E{-scale}")
    if exact == int(exact):
        return int(exact)
    return near if Decimal(repr(near := float(exact))) == exact else f"{exact:f}"


def single_float(number: float) -> float:
    """The 0.7 that was written, not the 0.699999988 that would fall below a threshold of 0.7."""
    return float(str(np.float32(number)))


def bytes_text(data: bytes) -> str:
    return base64.b64encode(data).decode()

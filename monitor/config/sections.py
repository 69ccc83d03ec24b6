"""A task's sections `join`, `estimates`, `limits`, `export` and `history`."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from msgspec import Struct

from monitor.config.changes import AT_ONCE, NEEDS_RECOUNT, refused_unless
from monitor.config.values import ClassName, Duration, Positive, Rate, between
from monitor.engine.events import DAY_US, SECOND

MAX_DAYS = 3660


class JoinConfig(Struct, frozen=True):
    horizon: Annotated[Duration, AT_ONCE] = Duration.parse("7d")
    grace: Annotated[Duration, AT_ONCE] = Duration.parse("1m")
    max_future: Annotated[Duration, AT_ONCE] = Duration.parse("5m")
    implied_label: Annotated[ClassName | None, AT_ONCE] = None
    settle: Annotated[Duration | None, AT_ONCE] = None
    # After a change, some held events could never meet their partners, and counts would not add up.
    sample: Annotated[Rate, refused_unless(1), NEEDS_RECOUNT] = 1


class EstimatesConfig(Struct, frozen=True):
    min_pairs: Positive = 1000  # to calibrate on, for each model version


class Limits(Struct, frozen=True):
    """What protects memory. Past these, events are rejected or folded, and counted."""

    classes: Positive = 2000
    models: Positive = 200
    slice_values: Positive = 1000
    event_bytes: Positive = 1 << 20


class ExportCaps(Struct, frozen=True):
    """What protects Prometheus. The largest are exported, and whatever an alert needs."""

    classes: int = 100
    confusion_classes: int = 20
    models: int = 20
    slice_values: int = 20
    series: int = 50_000


@dataclass(frozen=True)
class TimeZone:
    text: str

    @classmethod
    def parse(cls, text: str) -> "TimeZone":
        try:
            return cls(ZoneInfo(text).key)
        except (KeyError, ValueError, OSError):
            raise ValueError("is not a time zone. Write it like UTC or America/New_York") from None

    def __call__(self, day: int) -> int:
        """When the day with this number, counted from 1970, begins here."""
        midnight = datetime(1970, 1, 1, tzinfo=ZoneInfo(self.text)) + timedelta(day)
        return round(midnight.timestamp()) * SECOND


class HistoryConfig(Struct, frozen=True):
    days: Annotated[int, between(1, MAX_DAYS)] = 400
    timezone: TimeZone = TimeZone("UTC")


def parse_days(text: str) -> int:
    days, rest = divmod(Duration.parse(text).us, DAY_US)
    if rest or not 1 <= days <= MAX_DAYS:
        raise ValueError(f"is not a whole number of days. Give one from 1d to {MAX_DAYS}d")
    return days

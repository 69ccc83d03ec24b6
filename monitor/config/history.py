"""The keys under `history`."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from monitor.config.values import Conflict, Duration
from monitor.engine.events import DAY_US, SECOND

MAX_DAYS = 3660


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
    days: int = 400
    timezone: TimeZone = TimeZone("UTC")

    def __post_init__(self) -> None:
        if not 1 <= self.days <= MAX_DAYS:
            raise Conflict("days", f"must be from 1 to {MAX_DAYS}")


def parse_days(text: str) -> int:
    days, rest = divmod(Duration.parse(text).us, DAY_US)
    if rest or not 1 <= days <= MAX_DAYS:
        raise ValueError(f"is not a whole number of days. Give one from 1d to {MAX_DAYS}d")
    return days

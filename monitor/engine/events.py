"""The words that every part uses for events, times and names."""

from typing import Literal, NamedTuple

SECOND = 1_000_000
# Earlier than any real time. It dates an event that has no time, which so lands in `all` only.
LONG_AGO = -(2**61)
HOUR_S, DAY_S = 3600, 86_400
MINUTE_US, HOUR_US, DAY_US = 60 * SECOND, HOUR_S * SECOND, DAY_S * SECOND
CLOCK_SLACK_US = 60 * SECOND  # clocks that differ by no more than this are taken to agree

Stream = Literal["predictions", "labels"]
STREAMS: tuple[Stream, Stream] = ("predictions", "labels")

# Joins a model with its version, or a case's tags, into one name. No event's own name holds it.
SEPARATOR = "\0"
OTHER = "__other__"
INVALID = "__invalid__"  # a prediction that is no class
BAD_VALUE = "bad_value"  # the reason of an invalid amount, which costs only itself


def split_model(model: str) -> tuple[str, str]:
    name, _, version = model.partition(SEPARATOR)
    return name, version


class Rejection(NamedTuple):
    reason: str
    detail: str  # the cause and the remedy; the event's text gets in only through `quoted`
    partition: int
    offset: int

"""What enters the core.

The join stores predictions and labels as they are, by position. Their field order is therefore
part of the state format: add new fields at the end, with a default.
"""

from typing import Generic, Literal, NamedTuple, TypeVar

from msgspec import Struct, field

SECOND = 1_000_000
# Earlier than any real time. It dates an event that has no time, which so lands in `all` only.
LONG_AGO = -(2**61)

Stream = Literal["predictions", "labels"]
STREAMS: tuple[Stream, Stream] = ("predictions", "labels")

# Joins a model with its version, and a slice's path with its value, into one string, because one
# string is cheaper to store and hash than two. The decoder keeps it out of names.
SEPARATOR = "\0"
OTHER = "__other__"


def split_model(model: str) -> tuple[str, str]:
    name, _, version = model.partition(SEPARATOR)
    return name, version


# A prediction's fate: what it means if it has no label. An enum would be much slower to store.
PENDING, EXPIRED, IMPLIED = range(3)


class Prediction(Struct, array_like=True, gc=False):
    time: int
    partition: int
    offset: int
    read_time: int
    model: str
    predicted: str
    slices: tuple[str, ...] = ()
    # The rest is the join's record of how this prediction is counted now. Undoing from the record,
    # not from the rules, stays exact after a change of settings. Epoch 0 is "not in the windows".
    epoch: int = 0
    truth: str | None = None
    pair_time: int = 0
    pair_epoch: int = 0
    delay_bin: int | None = None
    fate: int = PENDING
    # Its probabilities, if it has any: see `probabilities.coding`.
    scored_classes: str = ""  # joined by SEPARATOR
    scores: bytes = b""
    scores_epoch: int = 0  # the join's record of when they were counted


class Label(Struct, array_like=True, gc=False):
    time: int
    partition: int
    offset: int
    read_time: int
    truth: str | None  # None withdraws the label


class Rejection(NamedTuple):
    reason: str
    detail: str  # the cause and the remedy; any text from the event is quoted and cut short
    partition: int
    offset: int


Event = TypeVar("Event", Prediction, Label)


class Batch(Struct, Generic[Event]):
    """Decoded events of one stream. `ids[i]` is the id of `events[i]`."""

    ids: list[str] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    passed_over: int = 0
    has_scores: bool = False
    invalid_scores: list[Rejection] = field(default_factory=list)  # their events are kept

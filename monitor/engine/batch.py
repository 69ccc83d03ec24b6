"""What enters the core: one stream's decoded events, as columns of equal length.

A batch is never changed once it is made, apart from its lists of rejections. It is sent between
processes and through a cluster's topics, so fields may be added, with a default, but not changed.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import count, repeat
from operator import or_
from typing import Any, Self, TypeVar
from zlib import crc32

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import astuple, replace

from monitor.engine.columns import (
    Floats,
    Integers,
    Mask,
    distinct,
    no_integers,
    rows_by_value,
    runs,
    starts_of,
)
from monitor.engine.events import SEPARATOR, Rejection
from monitor.engine.input_values import InputValues
from monitor.engine.probabilities import coding
from monitor.engine.probabilities.coding import CHOSEN, CODE, REST

NO_NAME = -1
UNSAMPLED = "unsampled"  # the number that marks what `sample.blanked` has left of an event
# A database's change: when it was committed, its position in the log in two halves, and when the
# connector handled it. Each is a whole number below 2⁵³, or 0 if unknown. See `order`.
LOG_PLACE = ("committed", "position_high", "position_low", "handled")
# The columns of numbers that a batch may have, and what it means to lack one. See `weights`.
NUMBERS = {"excluded": 0.0, "weight": 1.0, "audit": 1.0, "value": 0.0}
NUMBERS["excluded_bin"] = -1.0  # see `counts.probabilities`
NUMBERS[UNSAMPLED] = 0.0
NUMBERS |= dict.fromkeys([*LOG_PLACE, "sent_ms"], 0.0)  # the last is the time of its Kafka record


class Coded(Struct, array_like=True):
    """A column of text with few different values: `codes` holds positions in `names`."""

    codes: Integers = field(default_factory=no_integers)  # NO_NAME stands for None
    names: list[str] = []  # all different; some may be unused

    @classmethod
    def of(cls, values: Sequence[str | None]) -> "Coded":
        code_of: defaultdict[Any, int] = defaultdict(count().__next__, {None: NO_NAME})
        codes = np.fromiter(map(code_of.__getitem__, values), np.int64, len(values))
        return cls(codes, list(code_of)[1:])

    @classmethod
    def joined(cls, parts: Sequence["Coded"]) -> "Coded":
        code_of: dict[str, int] = {}
        columns = [
            part.looked_up([code_of.setdefault(name, len(code_of)) for name in part.names])
            for part in parts
        ]
        return cls(np.concatenate(columns), list(code_of))

    @classmethod
    def naming(cls, codes: Integers, name_of: Callable[[int], str | None]) -> "Coded":
        """From other codes, of which a negative one stands for None."""
        used, positions = distinct(codes)
        own = cls.of([name_of(code) if code >= 0 else None for code in used.tolist()])
        return cls(own.codes[positions], own.names)

    def take(self, rows: Integers) -> "Coded":
        """With only the names that those rows use, in the order in which they first do."""
        codes = self.codes[rows]
        if len(self.names) == 1 and not codes.all():
            return Coded(codes, self.names)
        first = np.full(len(self.names) + 1, len(codes))
        np.minimum.at(first, codes, np.arange(len(codes)))
        used = np.flatnonzero(first[:-1] < len(codes))
        used = used[first[used].argsort()]
        new_codes = np.full(len(first), NO_NAME)
        new_codes[used] = np.arange(len(used))
        return Coded(new_codes[codes], [self.names[code] for code in used.tolist()])

    def tags(self) -> tuple[Integers, "Coded"]:
        """Where the names are sets of tags: how many each name has, and all those, end to end."""
        sizes = np.fromiter(map(str.count, self.names, repeat(SEPARATOR)), np.int64)
        sizes += np.fromiter(map(bool, self.names), np.bool)
        joined = SEPARATOR.join(filter(None, self.names))
        return sizes, Coded.of(joined.split(SEPARATOR) if joined else [])

    def looked_up(self, numbers: Iterable[int]) -> Integers:
        """For each row the number that stands for its name, or NO_NAME."""
        return np.array([*numbers, NO_NAME], np.int64)[self.codes]

    def tolist(self) -> list[str | None]:
        return list(map([*self.names, None].__getitem__, self.codes.tolist()))


class Table(Struct):
    """Its fields are columns of equal length, or maps of them. The first is no map."""

    def __len__(self) -> int:
        return len(astuple(self)[0])

    def take(self, rows: Integers | slice) -> Self:
        at = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        return type(self)(*(_taken(column, at) for column in astuple(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One after the other. Where a map lacks a column of text, that is all None."""
        sizes, fields = list(map(len, parts)), zip(*map(astuple, parts), strict=True)
        return cls(*(_joined(columns, sizes) for columns in fields))


def _taken(column: Any, rows: Integers) -> Any:
    if isinstance(column, dict):
        return {name: own.take(rows) for name, own in column.items()}
    if isinstance(column, list):
        return list(map(column.__getitem__, rows.tolist()))
    return column.take(rows)


def _joined(parts: Sequence[Any], sizes: list[int]) -> Any:
    if isinstance(parts[0], dict):
        blanks = [(own, Coded(np.full(n, NO_NAME))) for own, n in zip(parts, sizes, strict=True)]
        names = sorted(set().union(*parts))
        return {n: _joined([own.get(n, blank) for own, blank in blanks], sizes) for n in names}
    if isinstance(parts[0], list):
        return [item for part in parts for item in part]
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else parts[0].joined(parts)


class Probabilities(Struct, array_like=True):
    """The first `sizes[0]` entries belong to the first prediction, and so on. Some have none."""

    sizes: Integers
    classes: Coded  # one for each entry
    codes: np.ndarray[Any, Any]  # one `coding.CODE` for each entry
    forms: int = 0  # every `coding.Form` in the batch that they were read in

    @classmethod
    def none(cls, predictions: int) -> "Probabilities":
        return cls(np.zeros(predictions, np.int64), Coded(), np.empty(0, CODE))

    def take(self, rows: Integers) -> "Probabilities":
        sizes = self.sizes[rows]
        entries = runs(starts_of(self.sizes)[rows], sizes)
        return Probabilities(
            sizes, self.classes.take(entries), self.codes.take(entries), self.forms
        )

    @classmethod
    def joined(cls, parts: Sequence["Probabilities"]) -> "Probabilities":
        return cls(
            np.concatenate([part.sizes for part in parts]),
            Coded.joined([part.classes for part in parts]),
            np.frombuffer(b"".join(part.codes.tobytes() for part in parts), CODE),
            reduce(or_, (part.forms for part in parts)),
        )

    def with_confidences(self, rows: Integers, confidences: Floats) -> "Probabilities":
        """Those predictions get nothing but the probability of the class that they predict."""
        classes = Coded(np.tile([0, 1], len(rows)), [CHOSEN, REST])
        codes = coding.encode(np.column_stack([confidences, 1 - confidences])).ravel()
        order = np.arange(len(self.sizes))
        order[rows] = len(order) + np.arange(len(rows))
        return self.joined([self, Probabilities(np.full(len(rows), 2), classes, codes)]).take(order)


class Batch(Struct):
    """Times are microseconds since the epoch."""

    ids: list[bytes] = []  # in UTF-8
    times: Integers = field(default_factory=no_integers)
    read_times: Integers = field(default_factory=no_integers)
    partitions: Integers = field(default_factory=no_integers)
    offsets: Integers = field(default_factory=no_integers)
    classes: Coded = field(default_factory=Coded)  # None withdraws a label, or is excluded
    numbers: dict[str, Floats] = {}
    # Only predictions have the next four.
    ranked: list[Coded] = []  # the likeliest class, the next, and so on
    models: Coded | None = None  # a name and a version, joined by SEPARATOR
    slices: dict[str, Coded] = {}  # by the text of the slice's path
    probabilities: Probabilities | None = None  # None if no prediction has any
    by_position: bool = False  # some class was read from its position in a vector
    rejections: list[Rejection] = []
    invalid_scores: list[Rejection] = []  # or amounts. Their events are kept
    passed_over: int = 0
    inputs: InputValues | None = None  # of predictions

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def rows_read(self) -> int:
        return len(self.ids) + len(self.rejections)

    def number(self, key: str) -> Floats:
        return self.numbers[key] if key in self.numbers else np.full(len(self), NUMBERS[key])

    def take(self, rows: Integers) -> "Batch":
        """The events at those positions, with all the rejections."""
        return replace(
            self,
            ids=list(map(self.ids.__getitem__, rows.tolist())),
            times=self.times[rows],
            read_times=self.read_times[rows],
            partitions=self.partitions[rows],
            offsets=self.offsets[rows],
            classes=self.classes.take(rows),
            numbers={key: column[rows] for key, column in self.numbers.items()},
            ranked=[column.take(rows) for column in self.ranked],
            models=self.models and self.models.take(rows),
            slices={path: column.take(rows) for path, column in self.slices.items()},
            probabilities=self.probabilities and self.probabilities.take(rows),
            inputs=self.inputs and self.inputs.take(rows),
        )

    def where(self, is_kept: Mask) -> "Batch":
        """The same, by a mask."""
        return self if is_kept.all() else self.take(is_kept.nonzero()[0])

    def by_id(self, count: int) -> list["Batch"]:
        """Split by a hash of the id, which is part of a cluster's format. Rejections go by offset.

        So a record always goes to the same parts, however it is batched.
        """
        if count == 1:
            return [self]
        numbers = np.fromiter(map(crc32, self.ids), np.int64, len(self.ids)) % count
        if UNSAMPLED in self.numbers:  # those have no ids
            numbers = np.where(self.numbers[UNSAMPLED], self.partitions % count, numbers)
        parts = [Batch(by_position=self.by_position) for _ in range(count)]
        for number, part in self.grouped(numbers):
            parts[number] = part
        for rejection in self.rejections:
            parts[rejection.offset % count].rejections.append(rejection)
        for invalid in self.invalid_scores:
            parts[invalid.offset % count].invalid_scores.append(invalid)
        parts[0].passed_over = self.passed_over
        return parts

    def grouped(self, groups: Integers) -> Iterator[tuple[int, "Batch"]]:
        """The events of each group, without any rejections."""
        for group, rows in rows_by_value(groups):
            yield group, replace(self.take(rows), rejections=[], invalid_scores=[], passed_over=0)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """One after the other. They must be of one stream, and have the same slices."""
        filled = [batch for batch in batches if batch.ids]
        return replace(
            _joined_events(filled) if len(filled) > 1 else filled[0] if filled else cls(),
            by_position=any(batch.by_position for batch in batches),
            rejections=[each for batch in batches for each in batch.rejections],
            invalid_scores=[each for batch in batches for each in batch.invalid_scores],
            passed_over=sum(batch.passed_over for batch in batches),
        )


def part_of(id_: bytes, count: int) -> int:
    """Where `Batch.by_id` puts it."""
    return crc32(id_) % count


def _joined_events(batches: Sequence[Batch]) -> Batch:
    ids: list[bytes] = []
    for batch in batches:
        ids += batch.ids
    models, probabilities = [batch.models for batch in batches if batch.models], None
    if any(batch.probabilities for batch in batches):
        parts = [batch.probabilities or Probabilities.none(len(batch)) for batch in batches]
        probabilities = Probabilities.joined(parts)
    # Some have no inputs only just after the first was added to the config.
    inputs = [batch.inputs for batch in batches if batch.inputs]
    return Batch(
        ids,
        np.concatenate([batch.times for batch in batches]),
        np.concatenate([batch.read_times for batch in batches]),
        np.concatenate([batch.partitions for batch in batches]),
        np.concatenate([batch.offsets for batch in batches]),
        Coded.joined([batch.classes for batch in batches]),
        {
            key: np.concatenate([batch.number(key) for batch in batches])
            for key in {key for batch in batches for key in batch.numbers}
        },
        # They differ in depth only just after `top_k` was changed.
        list(map(Coded.joined, zip(*(batch.ranked for batch in batches), strict=False))),
        Coded.joined(models) if models else None,
        {path: Coded.joined([b.slices[path] for b in batches]) for path in batches[0].slices},
        probabilities,
        inputs=InputValues.joined(inputs) if len(inputs) == len(batches) else None,
    )


# A column is a msgpack extension, whose number is the position of its type here.
_COLUMN_TYPES = (np.dtype("<i8"), CODE, np.dtype("<f8"))


def _pack_column(column: np.ndarray[Any, Any]) -> msgspec.msgpack.Ext:
    return msgspec.msgpack.Ext(_COLUMN_TYPES.index(column.dtype), column.tobytes())


def _unpack_column(number: int, data: memoryview) -> np.ndarray[Any, Any]:
    if not 0 <= number < len(_COLUMN_TYPES) or len(data) % _COLUMN_TYPES[number].itemsize:
        raise msgspec.DecodeError("not a column")
    return np.frombuffer(bytes(data), _COLUMN_TYPES[number])


# For messages that hold batches.
encode = msgspec.msgpack.Encoder(enc_hook=_pack_column).encode


def decoder(message_type: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(message_type, ext_hook=_unpack_column)


K = TypeVar("K")


def gathered(parts: Iterable[Batch], events: int) -> Iterator[Batch]:
    """Joined into batches of about that many events."""
    return (batch for _, batch in gathered_by_key(((None, part) for part in parts), events))


def gathered_by_key(parts: Iterable[tuple[K, Batch]], events: int) -> Iterator[tuple[K, Batch]]:
    """The same for batches of several kinds, such as of both streams, which are kept apart."""
    waiting: dict[K, list[Batch]] = {}
    sizes = Counter[K]()
    for key, batch in parts:
        waiting.setdefault(key, []).append(batch)
        sizes[key] += max(batch.rows_read, 1)  # so that empty batches do not pile up
        if sizes[key] >= events:
            del sizes[key]
            yield key, Batch.joined(waiting.pop(key))
    for key, rest in waiting.items():
        yield key, Batch.joined(rest)

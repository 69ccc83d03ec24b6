"""What the decoder takes: a column of raw values for each path in the config.

JSON records, a preset's messages and a table's cells are all turned into this. To decode one more
field, give the stream's config a path for it. Its column is then here, under its config key.
"""

from collections.abc import Collection, Sequence
from typing import Protocol

import numpy as np
from msgspec import UNSET, Struct, field

from monitor.config.streams import key_in
from monitor.decode.columns import Column, Faults, distinct_values, pick
from monitor.decode.records import Record
from monitor.decode.vectors import Values
from monitor.engine.columns import Integers, Mask
from monitor.syntax.text import as_text

LogPlace = tuple[int, ...]  # a number for each of `LOG_PLACE`


class Rows(Struct):
    partitions: Integers
    offsets: Integers
    columns: dict[
        str, Column
    ]  # by the keys of `TaskConfig.fields`; UNSET where a path leads nowhere
    faults: Faults = field(default_factory=Faults)
    # Of each row's record, for a row without a time of its own. Negative if there is none.
    times_ms: list[int] | None = None
    passed_over: int = 0
    # From a table's columns named PATH.CLASS, by class. They serve where `scores` is absent.
    scores_by_class: dict[str, Column] = {}
    times: Integers | None = None  # if a file has read its column of times already
    log_places: list[LogPlace] = []  # for each row, if they are a database's changes
    _values: list[Values] = []

    def __len__(self) -> int:
        return len(self.offsets)

    def column(self, key: str) -> Column:
        """A field whose path is null is absent from every row."""
        return self.columns[key] if key in self.columns else [UNSET] * len(self)

    def values(self, key: str) -> Values:
        """One column may serve two fields, as the class and as the scores. It is read once."""
        column = self.column(key)
        if not (known := [values for values in self._values if values.column is column]):
            self._values += (known := [Values(column)])
        return known[0]

    def by_class(self, scores: object) -> dict[str, Column]:
        """The scores that have a field or a column for each class. `scores` is that setting."""
        if isinstance(scores, dict):
            return {name: self.column(key_in("scores", path)) for name, path in scores.items()}
        return self.scores_by_class

    def passing(self, is_wanted: Mask) -> "Rows":
        """Passes over the others, unless they could not be read."""
        rows = np.flatnonzero(is_wanted | ~self.faults.free(len(self)))
        moved = rows.searchsorted(list(self.faults)).tolist()
        return Rows(
            self.partitions[rows],
            self.offsets[rows],
            {key: pick(column, rows) for key, column in self.columns.items()},
            Faults(zip(moved, self.faults.values(), strict=True)),
            self.times_ms and pick(self.times_ms, rows),
            self.passed_over + len(self) - len(rows),
            {name: pick(column, rows) for name, column in self.scores_by_class.items()},
        )


class RowReader(Protocol):
    def read(self, records: Sequence[Record], max_rows: int) -> tuple[Rows, int]:
        """The first records, and how many. It stops at the one that makes `max_rows` rows."""


def is_among(column: Column, wanted: Collection[str]) -> Mask:
    """Which rows meet a condition of `where` or `exclude`."""
    codes, values = distinct_values(column)
    return np.array([as_text(value) in wanted for value in values], bool)[codes]

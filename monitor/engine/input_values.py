"""The values of a model's inputs, each as one integer, so that a table of them is one array.

A *cell* has the bits of a float: a number's value (true is 1), or the length of a text or a list.
Its lowest three bits say which kind of value it is. Above those a text has its checksum, so equal
values have equal cells, and no text is kept.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from zlib import crc32

import numpy as np
from msgspec import Struct

from monitor.engine.columns import Floats, Integers

MAX_INPUTS = 100  # that are watched
MAX_FIELDS = 2 * MAX_INPUTS  # that are read, from which the detector chooses
SHOWN_VALUES, SHOWN_COUNT, SHOWN_SHARE = 5, 20, 0.05  # a rarer value could be one person's
# A NUMERAL is a number that was sent as text. BLANK is in place of a value that must not be used.
ABSENT, NUMBER, NUMERAL, TEXT, NESTED, BLANK = range(6)
KIND_BITS = 7
KIND_NAMES = "nothing", "numbers", "numbers as text", "text", "lists or objects"
PREDICTED = ""  # the field that holds the predicted class


def cells_of(sizes: Floats, kinds: Integers | int) -> Integers:
    cells: Integers = (sizes + 0.0).view(np.int64) & ~KIND_BITS | kinds  # -0.0 + 0.0 is 0.0
    return cells


def text_cells(texts: Sequence[str]) -> Integers:
    encoded = map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass"))
    sums = np.fromiter(map(crc32, encoded), np.int64, len(texts))
    return cells_of(np.fromiter(map(len, texts), np.float64, len(texts)), TEXT) ^ sums << 3


def numbers_of(cells: Integers) -> Floats:
    """A text's length gets a tiny fraction from its checksum."""
    return (cells & ~KIND_BITS).view(np.float64)


class InputValues(Struct, array_like=True):
    """Of some predictions. A field is the text of a path: see `member`."""

    fields: list[str]
    cells: Integers  # one prediction after the other
    texts: dict[int, str] = {}  # by cell. Only common ones, for the page

    @property
    def table(self) -> Integers:
        return self.cells.reshape(-1, len(self.fields))

    def take(self, rows: Integers | slice) -> "InputValues":
        return InputValues(self.fields, self.table[rows].ravel(), self.texts)

    def columns(self, fields: list[str]) -> Integers:
        """The table of those fields. One that it lacks is ABSENT."""
        if fields == self.fields:
            return self.table
        places = {field: place for place, field in enumerate(self.fields)}
        table: Integers = self.table[:, [places.get(field, 0) for field in fields]]
        table[:, [field not in places for field in fields]] = ABSENT
        return table

    @classmethod
    def joined(cls, parts: Sequence["InputValues"]) -> "InputValues":
        """Of too many fields, those with the fewest values are left out."""
        fields, texts = parts[0].fields, dict[int, str]()
        if any(part.fields != fields for part in parts):
            filled = Counter[str]()
            for part in parts:
                counts = np.count_nonzero(part.table, axis=0).tolist()
                filled.update(dict(zip(part.fields, counts, strict=True)))
            fields = sorted(most_filled(filled))
        for part in parts:
            texts |= part.texts
        return cls(fields, np.concatenate([part.columns(fields).ravel() for part in parts]), texts)


def member(wildcard: str, key: str) -> str:
    """The field for one key of the object at a path that ends in `*`."""
    return f"{wildcard}\t{key}"


def most_filled(filled: Counter[str]) -> list[str]:
    """Those with a path of their own come first."""
    order = sorted(filled, key=lambda field: ("\t" in field, -filled[field], field))
    return order[:MAX_FIELDS]

"""Each input as it was and as it is, for people."""

import numpy as np

from monitor.drift.inputs.usual import BINS, binned, commonest, usual_kind
from monitor.engine.columns import Floats, Integers, Records
from monitor.engine.input_values import (
    ABSENT,
    BLANK,
    KIND_BITS,
    NESTED,
    SHOWN_COUNT,
    SHOWN_SHARE,
    SHOWN_VALUES,
    TEXT,
    InputValues,
    numbers_of,
)
from monitor.engine.ticks.status import InputStatus, Spread


class Description:
    """Of some predictions. Their first field is the predicted class."""

    def __init__(self, values: InputValues, usual: Records) -> None:
        table, self._usual = np.ascontiguousarray(values.table.T), usual
        self._fields, self._shares = values.fields, _shares(table, usual)
        self._spreads = [_spread(cells, values.texts) for cells in table[1:]]
        # For each field, the shares of its commonest value, and of values like the one before.
        self.top_shares = np.array([0, *((own and own.top_share) or 0 for own in self._spreads)])
        self.repeats = np.array([_repeats(cells) for cells in table])

    def against(self, before: "Description") -> dict[str, InputStatus]:
        moved = np.abs(self._shares - before._shares).sum(axis=1) / 2
        return {
            self._fields[at]: InputStatus(
                old,
                new,
                round(float(moved[at]), 3),
                round(float(self._usual["bearing"][at]), 3),
                self._fields[self._usual["partners"][at, 0]] or None,
            )
            for at, (old, new) in enumerate(zip(before._spreads, self._spreads, strict=True), 1)
        }


def _shares(table: Integers, usual: Records) -> Floats:
    bins = binned(table, usual) + np.arange(len(table))[:, None] * (BINS + 1)
    counts = np.bincount(bins[table != BLANK], minlength=len(table) * (BINS + 1))
    counts = counts.reshape(len(table), -1)
    shares: Floats = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return shares


def _repeats(cells: Integers) -> float:
    cells = cells[(cells != BLANK) & (cells != ABSENT)]
    return np.count_nonzero(cells[1:] == cells[:-1]) / max(len(cells) - 1, 1)


def _spread(cells: Integers, texts: dict[int, str]) -> Spread | None:
    if not (count := len(cells := cells[cells != BLANK])):
        return None
    kind, missing = usual_kind(cells), round(1 - int(np.count_nonzero(cells)) / count, 6)
    cells = cells[cells & KIND_BITS == kind]
    if kind == ABSENT or len(cells) < SHOWN_COUNT:
        return Spread(missing)
    numbers, (values, counts) = np.sort(numbers_of(cells)), commonest(cells)
    sizes = np.sort(np.abs(numbers[numbers != 0]))
    quartiles = [float(f"{numbers[len(cells) * n // 4]:.3g}") for n in (1, 2, 3)]
    top, least, common = values[:SHOWN_VALUES], max(SHOWN_COUNT, SHOWN_SHARE * count), {}
    for cell, value, number in zip(top.tolist(), numbers_of(top), counts.tolist(), strict=False):
        text = texts.get(cell) if kind in (TEXT, NESTED) else f"{value:.12g}"
        if text is not None and number >= least:
            common[text] = round(number / len(cells), 3)
    size = float(sizes[len(sizes) // 2]) if len(sizes) else None
    return Spread(missing, kind, size, float(counts[0] / len(cells)), tuple(quartiles), common)

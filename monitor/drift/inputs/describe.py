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


def described(before: InputValues, now: InputValues, usual: Records) -> dict[str, InputStatus]:
    """Both have the same fields, of which the first is the predicted class."""
    tables = [np.ascontiguousarray(own.table.T) for own in (before, now)]
    old, new = (_shares(table, usual) for table in tables)
    moved, texts = np.abs(new - old).sum(axis=1) / 2, before.texts | now.texts
    return {
        name: InputStatus(
            _spread(tables[0][at], texts),
            _spread(tables[1][at], texts),
            round(float(moved[at]), 3),
            round(float(usual["bearing"][at]), 3),
            now.fields[usual["partners"][at, 0]] or None,
        )
        for at, name in enumerate(now.fields)
        if at
    }


def _shares(table: Integers, usual: Records) -> Floats:
    bins = binned(table, usual) + np.arange(len(table))[:, None] * (BINS + 1)
    counts = np.bincount(bins[table != BLANK], minlength=len(table) * (BINS + 1))
    counts = counts.reshape(len(table), -1)
    shares: Floats = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return shares


def _spread(cells: Integers, texts: dict[int, str]) -> Spread | None:
    if not (count := len(cells := cells[cells != BLANK])):
        return None
    kind, missing = usual_kind(cells), round(float((cells == ABSENT).mean()), 6)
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
            common[text] = round(number / count, 3)
    size = float(sizes[len(sizes) // 2]) if len(sizes) else None
    return Spread(missing, kind, size, float(counts[0] / len(cells)), tuple(quartiles), common)

"""What each input is usually like, fitted to a sample of its healthy past, and told for people.

Here and in `symptoms`, a table has a row of cells for each field.
"""

import numpy as np

from monitor.engine.columns import Floats, Integers, Records
from monitor.engine.input_values import (
    ABSENT,
    BLANK,
    KIND_BITS,
    NESTED,
    NUMBER,
    NUMERAL,
    SHOWN_COUNT,
    SHOWN_SHARE,
    SHOWN_VALUES,
    TEXT,
    InputValues,
    numbers_of,
)
from monitor.engine.ticks.status import InputStatus, Spread

MAX_CATEGORIES = 200
BINS, PARTNERS = 16, 3  # one more bin takes the values of another kind
_FAR = 5  # times the median size, and outside the sizes' 2nd to 95th percentile
_COMMON_SHARE = 0.08  # so that a step is hardly ever without the value
_MAX_CODES = 32  # whole numbers with no more values than this are categories
_LEAST_VALUES = 20
_LEAST_TIE = 0.05  # of the best. A slight one would add only noise, and come and go between fits
_SMOOTHING = 2.0  # predictions, added to each combination of two bins

# It is stored as it is.
USUAL = np.dtype(
    [
        ("kind", "<i8"),  # ABSENT until it has had enough values
        ("small", "<f8"),
        ("large", "<f8"),
        ("is_category", "?"),
        ("known", "<i8", MAX_CATEGORIES),  # the commonest first
        ("common", "<i8"),  # how many of those are
        ("edges", "<f8", BINS - 1),
        ("partners", "<i8", PARTNERS),  # the fields that tell most about it
        # For each partner, and its own and that one's bin: the log of how much likelier than by
        # chance they come together.
        ("ties", "<f4", (PARTNERS, BINS + 1, BINS + 1)),
        ("bearing", "<f8"),  # how much of the predicted class it tells, from 0 to 1
    ]
)


def _usual_kind(cells: Integers) -> int:
    counts = np.bincount(cells & KIND_BITS, minlength=BLANK + 1)
    counts[[ABSENT, BLANK]] = 0
    return int(counts.argmax())


def _commonest(cells: Integers) -> tuple[Integers, Integers]:
    """The different values, commonest first, and their counts."""
    values, counts = np.unique(cells, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return values[order], counts[order]


def fitted(table: Integers) -> Records:
    """The first field is the predicted class, which is nobody's partner."""
    usual = np.zeros(len(table), USUAL)
    for number, cells in enumerate(table):
        _fit_values(usual[number], cells)
    _fit_ties(usual, binned(table, usual))
    return usual


def _fit_values(usual: Records, cells: Integers) -> None:
    kind = _usual_kind(cells)
    cells = cells[cells & KIND_BITS == kind]
    if kind == ABSENT or len(cells) < _LEAST_VALUES:
        return
    numbers, (values, counts) = np.sort(numbers_of(cells)), _commonest(cells)
    known = values[:MAX_CATEGORIES]
    usual["kind"], usual["known"][: len(known)] = kind, known
    usual["common"] = (counts >= _COMMON_SHARE * len(cells)).sum()
    if kind in (NUMBER, NUMERAL):
        are_codes = usual["common"] > 1 and len(values) <= _MAX_CODES
        usual["is_category"] = are_codes and not (numbers % 1).any()
    elif kind == TEXT:
        recurring = counts[:MAX_CATEGORIES]
        usual["is_category"] = recurring[recurring > 1].sum() > len(cells) / 2
    usual["small"], usual["large"] = 0, np.inf
    sizes = np.sort(np.abs(numbers[numbers != 0]))
    if len(sizes) >= _LEAST_VALUES and not (kind == TEXT and usual["is_category"]):
        low, median, high = sizes[[len(sizes) // 50, len(sizes) // 2, -len(sizes) // 20]].tolist()
        high = max(high, 3 * np.median(numbers_of(cells[-len(cells) // 5 :])))  # a counter grows
        usual["small"], usual["large"] = min(low, median / _FAR), max(high, median * _FAR)
    if len(values) < BINS:
        usual["edges"] = np.inf
        usual["edges"][: len(values)] = np.sort(numbers_of(values))
    else:
        usual["edges"] = numbers[np.arange(1, BINS) * len(numbers) // BINS]


def binned(table: Integers, usual: Records) -> Integers:
    pairs = zip(usual["edges"], numbers_of(table), strict=True)
    bins = np.array([edges.searchsorted(numbers) for edges, numbers in pairs])
    kinds = usual["kind"][:, None]
    return np.where((table & KIND_BITS == kinds) & (kinds != ABSENT), bins, BINS)


def _fit_ties(usual: Records, bins: Integers) -> None:
    fields, width = len(bins), BINS + 1
    offsets = np.arange(fields)[:, None] * width**2 + bins
    for number in range(fields):
        counts = np.bincount((offsets + bins[number] * width).ravel(), minlength=fields * width**2)
        joint = counts.reshape(fields, width, width)[:, :BINS, :BINS]
        totals = np.maximum(joint.sum(axis=(1, 2), keepdims=True), 1)
        by_chance = joint.sum(axis=2, keepdims=True) * joint.sum(axis=1, keepdims=True) / totals
        ties = np.log((joint + _SMOOTHING) / (by_chance + _SMOOTHING))
        information = _information(joint, by_chance) / totals.ravel()
        if not number:
            usual["bearing"] = (information / max(information[0], 1e-9)).clip(0, 1)
        information[[0, number]] = 0
        partners = np.argsort(-information, kind="stable")[:PARTNERS]
        partners = partners[information[partners] > _LEAST_TIE * information.max()]
        usual["partners"][number, : len(partners)] = partners
        usual["ties"][number, : len(partners), :BINS, :BINS] = ties[partners]


def _information(joint: Integers, by_chance: Floats) -> Floats:
    """Mutual information times the count, less what sampling alone could give."""
    found = (joint * np.log(np.maximum(joint, 1) / np.maximum(by_chance, 1e-9))).sum(axis=(1, 2))
    freedom = (joint.any(axis=1).sum(axis=1) - 1) * (joint.any(axis=2).sum(axis=1) - 1)
    beyond: Floats = found - freedom / 2 - 2 * np.sqrt(freedom)
    return beyond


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
    kind, missing = _usual_kind(cells), round(1 - int(np.count_nonzero(cells)) / count, 6)
    cells = cells[cells & KIND_BITS == kind]
    if kind == ABSENT or len(cells) < SHOWN_COUNT:
        return Spread(missing)
    numbers, (values, counts) = np.sort(numbers_of(cells)), _commonest(cells)
    sizes = np.sort(np.abs(numbers[numbers != 0]))
    quartiles = [float(f"{numbers[len(cells) * n // 4]:.3g}") for n in (1, 2, 3)]
    top, least, common = values[:SHOWN_VALUES], max(SHOWN_COUNT, SHOWN_SHARE * count), {}
    for cell, value, number in zip(top.tolist(), numbers_of(top), counts.tolist(), strict=False):
        text = texts.get(cell) if kind in (TEXT, NESTED) else f"{value:.12g}"
        if text is not None and number >= least:
            common[text] = round(number / len(cells), 3)
    size = float(sizes[len(sizes) // 2]) if len(sizes) else None
    return Spread(missing, kind, size, float(counts[0] / len(cells)), tuple(quartiles), common)

"""What each input is usually like, fitted to a sample of its healthy past.

Here and in `symptoms`, a table has a row of cells for each field.
"""

import numpy as np

from monitor.engine.columns import Floats, Integers, Records
from monitor.engine.input_values import ABSENT, BLANK, KIND_BITS, NUMBER, NUMERAL, TEXT, numbers_of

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


def usual_kind(cells: Integers) -> int:
    counts = np.bincount(cells & KIND_BITS, minlength=BLANK + 1)
    counts[[ABSENT, BLANK]] = 0
    return int(counts.argmax())


def commonest(cells: Integers) -> tuple[Integers, Integers]:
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
    kind = usual_kind(cells)
    cells = cells[cells & KIND_BITS == kind]
    if kind == ABSENT or len(cells) < _LEAST_VALUES:
        return
    numbers, (values, counts) = np.sort(numbers_of(cells)), commonest(cells)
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

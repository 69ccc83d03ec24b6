"""What comparing a model version with the baseline needs. It is counted from when that was set.

- The pairs that the two share, by true class and by both predictions. They weigh as the baseline's.
- Pairs, and shared pairs, by the minute of the prediction. So a version is not said to have missed
  what the baseline predicted before that version began.
- Pairs, and both sides of shared pairs, by the hour of the prediction and by `outcome_group`.
  They show how mistakes come in runs.
- The shared pairs whose two predictions differ in weight or sample rate. If there are any, the
  shared pairs are no fair sample: where the two disagree, one of them is often not logged.

Several models may have a version that is called like the baseline, so each shared pair says whether
the two are of one model.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monitor.engine import outcomes
from monitor.engine.classes import CLASS_BITS
from monitor.engine.columns import Integers, mapped
from monitor.engine.confusion import CASE, NO_TAG, WeightSums
from monitor.engine.counts.cells import (
    CLASS,
    FEW_CLASSES,
    PLACE,
    Cells,
    Field,
    Layout,
    by_name,
    only,
    weight_sums,
)
from monitor.engine.events import SECOND, split_model
from monitor.engine.names import Names
from monitor.engine.outcomes import Outcomes
from monitor.engine.rows import SignedRows
from monitor.engine.sparse_counts import LazySum, total
from monitor.engine.weights import weights_of

MINUTE_US, _MINUTE_BITS = 60 * SECOND, 32
EVER = range(1 << _MINUTE_BITS)
JOINT_LAYOUT = Layout(11, is_kin=Field(1), truth=CLASS, baseline=CLASS, predicted=CLASS)
WEIGHTS_LAYOUT = Layout(
    12,
    is_kin=Field(1),
    truth=FEW_CLASSES,
    baseline=FEW_CLASSES,
    predicted=FEW_CLASSES,
    measure=Field(1),
    place=PLACE,
)
OWN_LAYOUT = Layout(13, minute=Field(_MINUTE_BITS))
SHARED_LAYOUT = Layout(14, is_kin=Field(1), minute=Field(_MINUTE_BITS))
UNEVEN_LAYOUT = Layout(15, is_kin=Field(1))
_HOURLY = {"hour": Field(_MINUTE_BITS), "group": Field(8)}
OWN_HOURS_LAYOUT = Layout(7, 15, 0, **_HOURLY)
SHARED_HOURS_LAYOUT = Layout(7, 15, 1, is_kin=Field(1), is_baseline=Field(1), **_HOURLY)
_CLASS_GROUPS = 127
of_all_kinds = only(
    *(JOINT_LAYOUT, WEIGHTS_LAYOUT, UNEVEN_LAYOUT),
    *(OWN_LAYOUT, SHARED_LAYOUT, OWN_HOURS_LAYOUT, SHARED_HOURS_LAYOUT),
)

Triple = tuple[str, str, str]  # the true class, the baseline's prediction and the other's


class Joint(NamedTuple):
    cells: dict[Triple, int]
    weight_sums: dict[Triple, WeightSums] | None  # None if each pair weighs 1


class Hourly(NamedTuple):
    hours: Integers  # counted from 1970
    groups: Integers
    pairs: Integers


def outcome_group(truth: str, predicted: str) -> int:
    """By the true class, and whether it was found. Classes share groups, which bounds the state."""
    name = int.from_bytes(truth.encode(errors="replace"))
    return 2 * (_CLASS_GROUPS if truth == CASE else name % _CLASS_GROUPS) + (truth == predicted)


def _minutes(signed: SignedRows) -> Integers:
    return (signed.column("time") // MINUTE_US).clip(0, (1 << _MINUTE_BITS) - 1)


def _groups(found: Outcomes, names: Names) -> Integers:
    return mapped(lambda *codes: outcome_group(*(names.classes[n] for n in codes)), *found[1:])


def own_cells(pairs: SignedRows, names: Names) -> Iterator[Cells]:
    minutes, found = _minutes(pairs), outcomes.of_pairs(pairs, names)
    yield Cells(OWN_LAYOUT.key(minutes))
    yield Cells(OWN_HOURS_LAYOUT.key(minutes[found.rows] // 60, _groups(found, names)), found.rows)


def shared_cells(shared: SignedRows, names: Names) -> Iterator[Cells]:
    def is_one_model(*codes: int) -> bool:
        return len({split_model(names.models[code].name)[0] for code in codes}) == 1

    if not (baseline := shared.baseline):
        return
    is_kin = mapped(is_one_model, shared.column("model"), baseline.column("model"))
    minutes = _minutes(baseline)
    yield Cells(SHARED_LAYOUT.key(is_kin, minutes))
    first, other = outcomes.of_pairs(baseline, names), outcomes.of_pairs(shared, names)
    for is_baseline, side in enumerate((other, first)):
        fields = is_baseline, minutes[side.rows] // 60, _groups(side, names)
        yield Cells(SHARED_HOURS_LAYOUT.key(is_kin[side.rows], *fields), side.rows)
    rows, *classes = _triples(first, other, names)
    yield Cells(JOINT_LAYOUT.key(is_kin[rows], *classes), rows)
    if names.is_weighted:
        weights = weights_of(baseline)
        yield from WEIGHTS_LAYOUT.weighed(rows, weights.as_pair[rows], is_kin[rows], *classes)
        differs = ~np.isclose(weights_of(shared).own, weights.own)
        yield Cells(UNEVEN_LAYOUT.key(is_kin), None, differs.astype(np.int64))


def _triples(first: Outcomes, other: Outcomes, names: Names) -> tuple[Integers, ...]:
    """Each outcome's row, and the codes of its `Triple`."""
    if not names.is_multilabel:
        return *first, other.predicted
    no_tag = names.class_code(NO_TAG)  # a tag has an outcome wherever either version has one
    places = [
        own.rows << CLASS_BITS | np.where(own.truths == no_tag, own.predicted, own.truths)
        for own in (first, other)
    ]
    either = np.union1d(*places)
    table = np.full((3, len(either)), no_tag)
    for line, own, at in zip((1, 2), (first, other), places, strict=True):
        table[0, either.searchsorted(at)] = own.truths
        table[line, either.searchsorted(at)] = own.predicted
    return either >> CLASS_BITS, *table


def read_joint(counts: LazySum, classes: Sequence[str], is_kin: bool, is_weighted: bool) -> Joint:
    kin, *columns = JOINT_LAYOUT.read(counts)
    cells, weights = by_name(columns, kin == is_kin, classes), None
    if is_weighted:
        (kin, *columns), sums = WEIGHTS_LAYOUT.read_sums(counts)
        found = weight_sums([*columns, sums], kin == is_kin, classes)
        weights = {cell: found.get(cell, WeightSums()) for cell in cells}
    return Joint(dict(sorted(cells.items())), weights)


def own_hours(counts: LazySum) -> Hourly:
    """A count is negative if it corrects a pair from before hours were kept. It is left out."""
    *columns, pairs = OWN_HOURS_LAYOUT.read(counts)
    return Hourly(*(column[pairs > 0] for column in (*columns, pairs)))


def shared_hours(counts: LazySum, is_kin: bool, of_baseline: bool) -> Hourly:
    kin, is_baseline, *columns, pairs = SHARED_HOURS_LAYOUT.read(counts)
    rows = (kin == is_kin) & (is_baseline == of_baseline) & (pairs > 0)
    return Hourly(*(column[rows] for column in (*columns, pairs)))


def are_sampled_apart(counts: LazySum, is_kin: bool) -> bool:
    return is_kin in UNEVEN_LAYOUT.read(counts)[0]


def own_minutes(counts: LazySum) -> range:
    return _minutes_with_pairs(counts, OWN_LAYOUT.base)


def shared_minutes(counts: LazySum, is_kin: bool) -> range:
    return _minutes_with_pairs(counts, SHARED_LAYOUT.base + (is_kin << _MINUTE_BITS))


def _minutes_with_pairs(counts: LazySum, base: int) -> range:
    """From the first to the last. There can be years of them, so few are added up."""
    vectors = [own for own in (each.between(base, base + EVER.stop) for each in counts) if own]
    first = min((int(own.keys[0]) for own in vectors), default=0)
    end = max((int(own.keys[-1]) + 1 for own in vectors), default=0)
    for reach in (1, 1 << 10, EVER.stop):  # those at the ends may have been taken back
        early = total([own.between(first, first + reach) for own in vectors])
        late = total([own.between(end - reach, end) for own in vectors])
        if early and late:
            return range(int(early.keys[0]) - base, int(late.keys[-1]) + 1 - base)
    return range(0)


def own_pairs(counts: LazySum, during: range = EVER) -> int:
    return _during(counts, OWN_LAYOUT.base, during)


def shared_pairs(counts: LazySum, is_kin: bool, during: range = EVER) -> int:
    return _during(counts, SHARED_LAYOUT.base + (is_kin << _MINUTE_BITS), during)


def _during(counts: LazySum, base: int, own: range) -> int:
    return sum(int(t.between(base + own.start, base + own.stop).values.sum()) for t in counts)

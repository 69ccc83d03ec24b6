"""Counts by ten-second tick: as cells with codes, which are stored, and by name."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import msgspec
import numpy as np

from monitor.engine.batch import NO_NAME, Coded, Table
from monitor.engine.columns import (
    Floats,
    Integers,
    Records,
    combinations,
    joined,
    no_integers,
    spans,
    sums,
)
from monitor.engine.confusion import CASE
from monitor.engine.counts import slices
from monitor.engine.events import SECOND
from monitor.engine.names import Names
from monitor.engine.rows import DELAY_BOUNDS_US, NO_CLASS, NO_DELAY, SignedRows
from monitor.engine.storage import Step
from monitor.engine.timeline import Timeline

TICK_US = 10 * SECOND
# Cells are stored in runs, each under its first tick. Sparse ticks so share a key.
TICKS_PER_RUN, CELLS_PER_RUN = 360, 2048

# What a cell is for: a pair or a prediction, a stated label before it settles, or a label's delay.
# Each bin of delay has two roles, for wrong and for right. See `with_role`.
PLAIN, EARLY, FIRST_DELAY = range(3)
_ROLE_BITS = 10

# The true class is NO_CLASS for a prediction, labelled or not.
TICK_CELL = np.dtype(
    [
        *[("tick", "<i8"), ("model", "<i4"), ("truth", "<i4"), ("predicted", "<i4")],
        ("grade", "<i4"),  # the weight is 2 to the power of this over _GRADES
        ("count", "<i8"),
    ]
)
_CELL_FIELDS = ("tick", "model", "truth", "predicted", "grade")
_GRADES = 256  # so a weight is rounded by at most 0.14 %, and counts stay integers

# For the segments, a label's delay is 0 up to this, and one more for each doubling.
PROMPT_S = 300
_DELAYS = np.full(NO_DELAY + 1, -1)  # by `delay_bin`
_DELAYS[: len(DELAY_BOUNDS_US)] = np.ceil(np.log2((DELAY_BOUNDS_US / SECOND / PROMPT_S).clip(1)))


def with_role(truths: Integers, roles: Integers | int) -> Integers:
    """What a cell that is not PLAIN has in place of its true class."""
    return -2 - (truths << _ROLE_BITS | roles)


def weights_of(grades: Integers) -> Floats:
    weights: Floats = np.exp2(grades / _GRADES)
    return weights


def grades_of(weights: Floats) -> Floats:
    grades: Floats = np.rint(np.log2(weights) * _GRADES)
    return grades


@cache
def _with_values(width: int) -> np.dtype[np.void]:
    """A cell goes on with the codes of its slice values. One below NO_NAME is a pair's delay."""
    return np.dtype([*TICK_CELL.descr, *((f"value {n}", "<i4") for n in range(width))])


def _value_fields(cells: Records) -> tuple[str, ...]:
    return (cells.dtype.names or ())[len(_CELL_FIELDS) + 1 :]


class TickKey(NamedTuple):
    """The same by name."""

    model: str
    truth: str | None  # None for a prediction
    predicted: str
    grade: int = 0
    role: int = PLAIN

    @property
    def delay(self) -> tuple[int, int]:
        """Its bin, counted from the cohorts' first, and whether the pair was right."""
        return divmod(self.role - FIRST_DELAY, 2)

    @property
    def weight(self) -> float:
        return math.exp2(self.grade / _GRADES)


TickCounts = list[tuple[TickKey, int]]


class Sliced(Table, array_like=True):
    """Counts of pairs with all their slice values, in the order of the ticks.

    Where labels may be late it has the predictions too, whose true class is None.

    It is stored, and is by name so that several shards' can be joined.
    """

    ticks: Integers
    grades: Integers  # see TICK_CELL
    counts: Integers
    models: Coded
    truths: Coded
    predicted: Coded
    values: dict[str, Coded]  # by slice. A prediction from before its slice was added has none
    delays: Integers = msgspec.field(default_factory=no_integers)  # see PROMPT_S. -1 is unknown

    def __post_init__(self) -> None:
        if len(self.delays) < len(self.ticks):  # format 2 had none
            self.delays = np.full(len(self.ticks), -1)


def in_runs(ticks: Integers, ticks_per_run: int, most_rows: int) -> Iterator[slice]:
    for _, span in spans(ticks // ticks_per_run):
        for start in range(span.start, span.stop, most_rows):
            yield slice(start, min(span.stop, start + most_rows))


def file_ticks(timeline: Timeline, cells: Records, step: Step) -> None:
    """The cells are in the order of their ticks. If they have values, a last byte says how many."""
    width = len(_value_fields(cells))
    for run in map(cells.__getitem__, in_runs(cells["tick"], TICKS_PER_RUN, CELLS_PER_RUN)):
        timeline.put(int(run["tick"][0]), run.tobytes() + bytes([width] * bool(width)), step)


def loaded(payload: bytes) -> Records:
    if len(payload) % 2:
        return np.frombuffer(payload[:-1], _with_values(payload[-1]))
    return np.frombuffer(payload, TICK_CELL)


def cells_with_values(signed: SignedRows, with_delays: bool) -> Records:
    table = [*slices.table_of(signed.predictions)]
    if with_delays:
        table.append(NO_NAME - 1 - _DELAYS[signed.column("delay_bin")])
    cells = np.zeros(len(signed.signs), _with_values(len(table)))
    for name, codes in zip(_value_fields(cells), table, strict=True):
        cells[name] = codes
    return cells


def _widened(cells: Records, dtype: np.dtype[np.void]) -> Records:
    if cells.dtype == dtype:
        return cells
    wide = np.full((len(cells), dtype.itemsize // 4), NO_NAME, "<i4")
    wide[:, : cells.itemsize // 4] = cells.view("<i4").reshape(len(cells), cells.itemsize // 4)
    return wide.ravel().view(dtype)


def summed(parts: Sequence[Records], by_values: bool = True) -> Records:
    """One cell for each that differs, in the order of their ticks."""
    widest = max((part.dtype for part in parts), key=len)
    cells = joined([_widened(part, widest) for part in parts])
    fields = (*_CELL_FIELDS, *(_value_fields(cells) if by_values else ()))
    examples, groups = combinations([cells[field].astype(np.int64) for field in fields])
    totals = cells.take(examples)
    totals["count"] = sums(groups, cells["count"], len(examples))
    return totals.take(totals["count"].nonzero()[0])


def sliced(cells: Records, names: Names, with_predictions: bool) -> Sliced | None:
    """With tags, of the cases as a whole."""
    if not names.listed_groups or not (fields := _value_fields(cells)):
        return None
    is_pair, is_prediction = cells["truth"] >= 0, (cells["truth"] == NO_CLASS) & with_predictions
    if names.is_multilabel:
        is_pair = cells["truth"] == names.known_class(CASE)
        is_prediction &= cells["predicted"] == names.known_class(CASE)
    cells = cells.take(np.flatnonzero((is_pair | is_prediction) & (cells["count"] > 0)))
    table = np.array([cells[field] for field in fields], np.int64)
    column = {field: cells[field].astype(np.int64) for field in (*_CELL_FIELDS, "count")}
    return Sliced(
        column["tick"],
        column["grade"],
        column["count"],
        Coded.naming(column["model"], lambda code: names.models[code].name),
        Coded.naming(column["truth"], names.classes.__getitem__),
        Coded.naming(column["predicted"], names.classes.__getitem__),
        slices.named(table, names),
        NO_NAME - 1 - table.min(axis=0, initial=NO_NAME),
    )


def named(cells: Records, names: Names) -> list[tuple[int, TickCounts]]:
    if not len(cells):
        return []
    if _value_fields(cells):
        cells = summed([cells], by_values=False)
    examples, kinds = combinations([cells[field].astype(np.int64) for field in _CELL_FIELDS[1:]])
    classes = [*names.classes, None]  # so that NO_CLASS is None
    keys = []
    for _, model, code, predicted, grade, *_ in cells.take(examples).tolist():
        truth, role = divmod(-2 - code, 1 << _ROLE_BITS) if code < -1 else (code, PLAIN)
        model_name = names.models[model].name
        keys.append(TickKey(model_name, classes[truth], names.classes[predicted], grade, role))
    counts = list(zip(map(keys.__getitem__, kinds.tolist()), cells["count"].tolist(), strict=True))
    return [(tick, counts[span]) for tick, span in spans(cells["tick"])]

"""Cases as bytes: a head, the prediction rows, the label rows, and then the extras of both.

A case that `endings` lists has another first byte, and the number of its list at the end.
"""

from collections.abc import Callable, Sequence

import numpy as np

from monitor.engine.columns import (
    Integers,
    Records,
    owners,
    read_at,
    rows_by_value,
    runs,
    starts_of,
    sums,
    write_at,
)
from monitor.engine.join.cases import Cases
from monitor.engine.rows import LABEL, PREDICTION, EventRows

FORMAT, LISTED = 2, 3  # a case of format 1 starts with a higher byte
_NUMBER = np.dtype("<i8")
_HEAD = np.dtype([("format", "u1"), ("unmatched", "u1"), ("labels", "<u2"), ("predictions", "<u4")])
_EMPTY = bytes([FORMAT]).ljust(_HEAD.itemsize, b"\0")

# Writes cases of an earlier format again in this one.
Upgrade = Callable[[list[bytes]], list[bytes]]


def decode(stored: Sequence[bytes | None], upgrade: Upgrade) -> Cases:
    """None is a case without events."""
    values = [value or _EMPTY for value in stored]
    buffer = np.frombuffer(b"".join(values), np.uint8)
    starts = starts_of(sizes := np.fromiter(map(len, values), np.int64, len(values)))
    if old := (buffer[starts] > LISTED).nonzero()[0].tolist():
        for position, value in zip(old, upgrade([values[each] for each in old]), strict=True):
            values[position] = value
        return decode(values, upgrade)
    heads = read_at(buffer, starts, _HEAD)
    predictions, labels = heads["predictions"].astype(np.int64), heads["labels"].astype(np.int64)
    rows_at, labels_at, extras_at = _places(starts, predictions, labels)
    rows, case = read_at(buffer, rows_at, PREDICTION), owners(predictions)
    label_rows, label_case = read_at(buffer, labels_at, LABEL), owners(labels)
    of_predictions, extras_at = _extras_at(extras_at, case, rows)
    listed, is_listed = np.zeros(len(values), np.int64), heads["format"] == LISTED
    listed[is_listed] = read_at(buffer, (starts + sizes)[is_listed] - _NUMBER.itemsize, _NUMBER)
    return Cases(
        EventRows(rows, of_predictions, buffer),
        case,
        EventRows(label_rows, _extras_at(extras_at, label_case, label_rows)[0], buffer),
        label_case,
        heads["unmatched"].astype(np.int64),
        listed,
    )


def encode(cases: Cases) -> list[bytes]:
    streams = (cases.predictions, cases.prediction_case), (cases.labels, cases.label_case)
    with_extras = [(events, case) for events, case in streams if events.has_extras]
    heads = np.empty(cases.size, _HEAD)
    is_listed = cases.listed > 0
    heads["format"], heads["unmatched"] = np.where(is_listed, LISTED, FORMAT), cases.unmatched
    heads["predictions"] = predictions = np.bincount(cases.prediction_case, minlength=cases.size)
    heads["labels"] = labels = np.bincount(cases.label_case, minlength=cases.size)
    sizes = _HEAD.itemsize + predictions * PREDICTION.itemsize + labels * LABEL.itemsize
    sizes[is_listed] += _NUMBER.itemsize
    for events, case in with_extras:
        sizes += sums(case, events.rows["extras_size"], cases.size)
    buffer, starts = np.empty(sizes.sum(), np.uint8), starts_of(sizes)
    rows_at, labels_at, free_at = _places(starts, predictions, labels)
    write_at(buffer, starts, heads)
    write_at(buffer, (starts + sizes)[is_listed] - _NUMBER.itemsize, cases.listed[is_listed])
    write_at(buffer, rows_at, cases.predictions.rows)
    write_at(buffer, labels_at, cases.labels.rows)
    for events, case in with_extras:
        extras_at, free_at = _extras_at(free_at, case, events.rows)
        for size, alike in rows_by_value(events.rows["extras_size"].astype(np.int64)):
            if size:
                extras = read_at(events.buffer, events.extras_at[alike], np.dtype(f"V{size}"))
                write_at(buffer, extras_at[alike], extras)
    stored = np.empty(cases.size, object)  # twice as quick as slicing each out of the bytes
    for size, alike in rows_by_value(sizes):
        stored[alike] = read_at(buffer, starts[alike], np.dtype(f"V{size}")).astype(object)
    values: list[bytes] = stored.tolist()
    return values


def _places(
    starts: Integers, predictions: Integers, labels: Integers
) -> tuple[Integers, Integers, Integers]:
    """Where each prediction row is, each label row, and each case's extras."""
    rows_from = starts + _HEAD.itemsize
    labels_from = rows_from + predictions * PREDICTION.itemsize
    return (
        runs(rows_from, predictions, PREDICTION.itemsize),
        runs(labels_from, labels, LABEL.itemsize),
        labels_from + labels * LABEL.itemsize,
    )


def _extras_at(by_case: Integers, case: Integers, rows: Records) -> tuple[Integers, Integers]:
    """Given where each case's begin: where each event's do, and where each case's end."""
    sizes = rows["extras_size"].astype(np.int64)
    if not sizes.any():
        return sizes, by_case
    totals = sums(case, sizes, len(by_case))
    return (by_case - starts_of(totals))[case] + starts_of(sizes), by_case + totals

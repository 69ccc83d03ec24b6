"""Holds what the service would read from some records against what was read from the file."""

from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from monitor.engine.batch import LOG_PLACE, Batch
from monitor.engine.events import LONG_AGO
from monitor.engine.input_values import KIND_BITS


def first_difference(wanted: Batch, found: Batch, sent_at: int) -> tuple[int, str] | None:
    """The offset in the file, and what differs there. An undated event takes `sent_at`."""
    offsets = wanted.offsets.tolist()
    if (row := _first_unequal(offsets, found.offsets.tolist())) is not None:
        offset = min([*offsets[row : row + 1], *found.offsets[row : row + 1].tolist()])
        for rejection in found.rejections:
            if rejection.offset == offset:
                return offset, f"would reject it ({rejection.detail})"
        return offset, "would read other events from it"
    ours, theirs = dict(_columns(wanted, sent_at)), dict(_columns(found, sent_at))
    for name in {**ours, **theirs}:
        if (row := _first_unequal(ours.get(name, []), theirs.get(name, []))) is not None:
            return offsets[row], f"would read its {name} differently"
    return None


def _first_unequal(ours: Sequence[object], theirs: Sequence[object]) -> int | None:
    pairs = () if ours == theirs else zip_longest(ours, theirs)
    return next((row for row, (our, their) in enumerate(pairs) if our != their), None)


def _columns(batch: Batch, sent_at: int) -> Iterator[tuple[str, list[Any]]]:
    """All that is counted of each event. A column that is absent equals one of None."""
    yield "id", batch.ids
    yield "time", np.where(batch.times == LONG_AGO, sent_at, batch.times).tolist()
    yield "class", batch.classes.tolist()
    yield "model or version", batch.models.tolist() if batch.models else []
    for name, numbers in batch.numbers.items():
        if name not in (*LOG_PLACE, "sent_ms"):  # a change is sent as it stands, and in order
            yield f"`{name}`", numbers.tolist()
    for path, column in batch.slices.items():
        yield f"`{path}`", column.tolist()
    if inputs := batch.inputs:  # without their kinds, as a table's numbers are all text
        yield from (
            (f"input `{field}`", (cells & ~KIND_BITS).tolist())
            for field, cells in zip(inputs.fields, inputs.table.T, strict=True)
            if field and cells.any()
        )
    for rank, column in enumerate(batch.ranked, 1):
        yield f"class of rank {rank}", column.tolist()
    if given := batch.probabilities:
        entries = zip(given.classes.tolist(), given.codes.tolist(), strict=True)
        yield "probabilities", [dict(islice(entries, n)) or None for n in given.sizes.tolist()]

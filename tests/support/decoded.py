"""A batch as plain values, for tests to compare."""

from collections import namedtuple
from itertools import islice

from monitor.engine.batch import Probabilities
from monitor.engine.probabilities.coding import PROBABILITY_UNITS
from monitor.sources.files.parts import Inputs, open_inputs
from monitor.sources.files.stream import SideReader

Event = namedtuple("Event", "id time partition offset class_ model slices probabilities")


def ids(batch):
    return [id_.decode() for id_ in batch.ids]


def events(batch):
    scores = batch.probabilities or Probabilities.none(len(batch))
    values = (scores.codes["probability"] / PROBABILITY_UNITS).tolist()
    entries = zip(scores.classes.tolist(), values, strict=True)
    slices = {path: column.tolist() for path, column in batch.slices.items()}
    columns = (
        ids(batch),
        batch.times.tolist(),
        batch.partitions.tolist(),
        batch.offsets.tolist(),
        batch.classes.tolist(),
        batch.models.tolist() if batch.models else [None] * len(batch),
        [{path: column[row] for path, column in slices.items()} for row in range(len(batch))],
        [dict(islice(entries, size)) for size in scores.sizes.tolist()],
    )
    return [Event(*values) for values in zip(*columns, strict=True)]


def file_batches(path, task, max_rows=100):
    """Of a file of predictions."""
    with open_inputs(Inputs({"predictions": path})) as files:
        return [batch for _, batch in SideReader(files, task, "predictions").batches(0, max_rows)]

"""The inputs of some of each tick's predictions, which wait for the detectors.

A tick keeps the predictions whose ids have the least checksums. So the samples of several shards,
or of the parts of a file, join into the very sample that one reader would have taken.
"""

from collections.abc import Iterator, Sequence
from zlib import crc32

import numpy as np

from monitor.engine import batch
from monitor.engine.batch import Batch, Coded, Table
from monitor.engine.columns import Integers, is_first
from monitor.engine.input_values import InputValues
from monitor.engine.ticks.ticks import TICKS_PER_RUN, in_runs

TICK_ROWS = 1000  # of each model version
_CELLS_PER_RUN = 40_000


class InputSample(Table, array_like=True):
    """In the order of the ticks. It is stored, and sent between shards."""

    ticks: Integers
    ranks: Integers
    models: Coded
    values: InputValues

    @classmethod
    def of(cls, predictions: Batch, ticks: Integers) -> "InputSample":
        assert predictions.models and predictions.inputs
        ranks = np.fromiter(map(crc32, predictions.ids), np.int64, len(predictions))
        return cls(ticks, ranks, predictions.models, predictions.inputs)

    @classmethod
    def joined(cls, parts: Sequence["InputSample"]) -> "InputSample":
        return super().joined(parts).thinned(np.arange(sum(map(len, parts))))

    def thinned(self, rows: Integers) -> "InputSample":
        """Of those rows, the ones that their ticks keep."""
        rows = rows[np.lexsort((self.ranks[rows], self.models.codes[rows], self.ticks[rows]))]
        places = np.arange(len(rows))
        is_start = is_first(self.ticks[rows]) | is_first(self.models.codes[rows])
        return self.take(rows[places - np.maximum.accumulate(places * is_start) < TICK_ROWS])

    def runs(self, ticks_per_run: int = TICKS_PER_RUN) -> Iterator["InputSample"]:
        """In pieces of a size to store or to send."""
        most = _CELLS_PER_RUN // len(self.values.fields)
        return map(self.take, in_runs(self.ticks, ticks_per_run, most))


decode_sample = batch.decoder(InputSample).decode

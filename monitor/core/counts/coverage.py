"""Predictions by predicted class, and how many have a label. Both go by prediction time."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from monitor.core.counts.cells import CLASS, Cells, Field, Kind, Layout
from monitor.core.names import Names
from monitor.core.rows import SignedRows
from monitor.core.tally import Pile

PREDICTED_LAYOUT = Layout(3, predicted=CLASS)
LABELLED_LAYOUT = Layout(4, nothing=Field(0))


def _predicted(settled: SignedRows, _: Names) -> Iterator[Cells]:
    yield Cells(PREDICTED_LAYOUT.key(settled.column("predicted")))


def _labelled(labelled: SignedRows, _: Names) -> Iterator[Cells]:
    yield Cells(LABELLED_LAYOUT.key(np.zeros_like(labelled.signs)))


PREDICTED = Kind(PREDICTED_LAYOUT, "settled", _predicted)
LABELLED = Kind(LABELLED_LAYOUT, "labelled", _labelled)


def read_predicted(pile: Pile, classes: Sequence[str]) -> Counter[str]:
    codes, counts = PREDICTED_LAYOUT.read(pile)
    return Counter(
        dict(zip(map(classes.__getitem__, codes.tolist()), counts.tolist(), strict=True))
    )


def read_labelled(pile: Pile) -> int:
    return int(LABELLED_LAYOUT.read(pile)[-1].sum())

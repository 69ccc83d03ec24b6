"""One atomic unit of work, and what it does to the counts."""

from collections import defaultdict
from collections.abc import Iterable

from monitor.core.cells import Movements
from monitor.core.events import Prediction
from monitor.core.storage import Changes


class Step:
    def __init__(self, number: int, epoch: int) -> None:
        self.number = number
        self.epoch = epoch
        self.changes: Changes = {}
        self.added = Movements()
        self.removed = Movements()
        self.timers: defaultdict[int, list[bytes]] = defaultdict(list)  # keys, by slot
        # (model, predicted class): the times of predictions that are the first of their identity
        self.arrivals: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self.delays_us: list[int] = []  # of pairs formed for the first time

    def note_arrivals(self, predictions: Iterable[Prediction]) -> None:
        for held in predictions:
            self.arrivals[held.model, held.predicted].append(held.time)

    def count_predictions(self, predictions: Iterable[Prediction]) -> None:
        epoch, times = self.epoch, self.added.predictions
        for held in predictions:
            held.epoch = epoch
            times[epoch, held.model, held.predicted].append(held.time)

    def count_pairs(self, predictions: Iterable[Prediction]) -> None:
        """Of predictions that are counted and have a label."""
        epoch, pairs = self.epoch, self.added.pairs
        for held in predictions:
            is_revision = held.pair_epoch != 0
            held.pair_epoch = epoch
            key = (
                held.epoch,
                epoch,
                held.model,
                held.truth,
                held.predicted,
                held.slices,
                is_revision,
            )
            pairs[key].append((held.pair_time, held.time, held.delay_bin))

    def forget_pair(self, held: Prediction) -> None:
        """Undo the prediction's pair as its record says that it was counted, if it was."""
        if held.epoch and held.truth is not None:
            key = held.epoch, held.pair_epoch, held.model, held.truth, held.predicted, held.slices
            self.removed.pairs[*key, True].append((held.pair_time, held.time, held.delay_bin))

    def forget(self, held: Prediction) -> None:
        self.forget_pair(held)
        if held.epoch:
            self.removed.predictions[held.epoch, held.model, held.predicted].append(held.time)

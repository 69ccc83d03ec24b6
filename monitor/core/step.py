"""One atomic unit of work, and what it does to the counts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from monitor.core.cells import Movements
from monitor.core.events import Prediction
from monitor.core.storage import Changes

# (model, the epoch in which its scores were read, the epoch of the windows that count it), time,
# scored classes, scores, predicted class, true class. A copy, because the prediction may change.
ScoredRow = tuple[tuple[str, int, int], int, str, bytes, str, str | None]


class ScoredRows:
    def __init__(self) -> None:
        self.predictions: list[ScoredRow] = []
        self.pairs: list[ScoredRow] = []

    def add_predictions(self, predictions: Iterable[Prediction]) -> None:
        self.predictions += [
            ((p.model, epoch, epoch), p.time, p.scored_classes, p.scores, p.predicted, None)
            for p in predictions
            if (epoch := p.scores_epoch)
        ]

    def add_pairs(self, predictions: Iterable[Prediction]) -> None:
        self.pairs += [
            (
                (p.model, epoch, p.pair_epoch),
                p.pair_time,
                p.scored_classes,
                p.scores,
                p.predicted,
                p.truth,
            )
            for p in predictions
            if (epoch := p.scores_epoch)
        ]


class Step:
    def __init__(self, number: int, epoch: int, scores_epoch: int | None) -> None:
        """`scores_epoch` is None if the task has no probabilities."""
        self.number = number
        self.epoch = epoch
        self._scores_epoch = scores_epoch
        self.added_scores = ScoredRows()
        self.removed_scores = ScoredRows()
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

    def count_scores(self, predictions: Sequence[Prediction]) -> None:
        """Of predictions that have just arrived, settled or not."""
        if epoch := self._scores_epoch:
            for held in predictions:
                if held.scores:
                    held.scores_epoch = epoch
            self.added_scores.add_predictions(predictions)

    def count_pairs(self, predictions: Sequence[Prediction]) -> None:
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
        if self._scores_epoch:
            self.added_scores.add_pairs(predictions)

    def forget_pair(self, held: Prediction) -> None:
        """Undo the prediction's pair as its record says that it was counted, if it was."""
        if held.epoch and held.truth is not None:
            key = held.epoch, held.pair_epoch, held.model, held.truth, held.predicted, held.slices
            self.removed.pairs[*key, True].append((held.pair_time, held.time, held.delay_bin))
            self.removed_scores.add_pairs([held])

    def forget(self, held: Prediction) -> None:
        self.forget_pair(held)
        self.removed_scores.add_predictions([held])
        if held.epoch:
            self.removed.predictions[held.epoch, held.model, held.predicted].append(held.time)

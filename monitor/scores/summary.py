"""What one window's cells say about one model version. Each part is read when it is first used."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from monitor.engine.confusion import Confusion, WeightSums
from monitor.engine.counts import comparisons, confusion, coverage, ranks
from monitor.engine.counts.confusion import Matrix
from monitor.engine.counts.slices import Slices
from monitor.engine.names import Dictionary
from monitor.engine.rules import Rules
from monitor.engine.sparse_counts import LazySum
from monitor.scores.delay_correction import Correction
from monitor.scores.late_labels import LateLabels, Period


class Timing(NamedTuple):
    """Whose counts a summary has, and when their labels came."""

    late: LateLabels
    model: str
    period: Period


class Summary:
    """One model version in one window."""

    def __init__(
        self, counts: LazySum, dictionary: Dictionary, rules: Rules, timing: Timing | None = None
    ) -> None:
        """Without `timing`, nothing is corrected for the labels' delay."""
        self._timing = timing
        self.counts = counts
        self._dictionary = dictionary
        self._rules = rules

    def of(self, counts: LazySum, period: Period | None = None) -> "Summary":
        """Of other counts of the task. Given their period, this version's are corrected."""
        timing = self._timing._replace(period=period) if self._timing and period else None
        return Summary(counts, self._dictionary, self._rules, timing)

    @cached_property
    def cells(self) -> Matrix:
        return confusion.read(self.counts, self._dictionary.classes)

    @property
    def confusion(self) -> Confusion:
        """What is scored: `plain`, corrected for the labels' delay where that matters."""
        return self._corrected[0]

    @cached_property
    def _corrected(self) -> tuple[Confusion, Correction | None]:
        if self._timing is None:
            return self.plain, None
        return self._timing.late.correct(self._timing.model, self.plain, self._timing.period)

    def corrected(self, part: Confusion) -> Confusion:
        """Some of its pairs, under the same correction."""
        correction = self._corrected[1]
        return correction.of(part) if correction and part.total else part

    def shared_correction(self, baseline: str) -> Correction | None:
        timing = self._timing
        return timing and timing.late.of_shared(timing.model, baseline, timing.period)

    @cached_property
    def plain(self) -> Confusion:
        rules, classes = self._rules, self._dictionary.classes
        weight_sums = (
            confusion.read_weight_sums(self.counts, classes) if rules.is_weighted else None
        )
        return Confusion(self.cells, weight_sums, rules.listed_tags)

    @cached_property
    def amounts(self) -> Confusion:
        """The matrix in which each pair weighs its weight times its amount."""
        values = confusion.read_values(self.counts, self._dictionary.classes)
        weight_sums = {cell: WeightSums(value) for cell, value in values.items()}
        return self.corrected(Confusion(self.cells, weight_sums, self._rules.listed_tags))

    def joint(self, is_kin: bool) -> comparisons.Joint:
        """The pairs that it shares with a baseline of the same model, or of another."""
        classes, is_weighted = self._dictionary.classes, self._rules.is_weighted
        return comparisons.read_joint(self.counts, classes, is_kin, is_weighted)

    def top_k_accuracy(self, k: int) -> float | None:
        return ranks.top_k_accuracy(self.counts, k)

    @property
    def cut_short_share(self) -> float | None:
        return ranks.cut_short_share(self.counts)

    @cached_property
    def predicted(self) -> Counter[str]:
        return coverage.read_predicted(self.counts, self._dictionary.classes)

    @cached_property
    def labelled(self) -> int:
        return coverage.LABELLED.count(self.counts)

    @property
    def predictions(self) -> int:
        return self.predicted.total()

    @property
    def coverage(self) -> float | None:
        """The share of the window's predictions that have a label."""
        return self.labelled / self.predictions if self.predictions else None

    @property
    def excluded(self) -> int:
        return coverage.EXCLUDED.count(self.counts)

    @property
    def excluded_share(self) -> float | None:
        """Of the predictions made in the window."""
        excluded = self.excluded
        return excluded / (excluded + self.predictions) if excluded or self.predictions else None

    @property
    def implied_share(self) -> float | None:
        """Of the pairs."""
        pairs, stated = self.plain.pairs, coverage.DELAYS.count(self.counts)
        return (pairs - stated) / pairs if pairs else None

    @property
    def invalid_share(self) -> float | None:
        """Of the pairs, weighted as the scores are."""
        return self.plain.invalid / self.plain.total if self.plain.total else None

    def delay_s(self, share: float) -> float | None:
        return coverage.delay_quantile_s(self.counts, share)

    def slices(self, path: str, most: int | None = None) -> dict[str, Confusion]:
        """The matrices of the `most` largest values, largest first."""
        return dict(self.each_value(path, most))

    def each_value(self, path: str, most: int | None = None) -> Iterator[tuple[str, Confusion]]:
        """The same, one at a time."""
        return ((value, self.corrected(own)) for value, own in self._slices.largest(path, most))

    def slice_values(self, path: str) -> int:
        return len(self.slice_pairs(path))

    def slice_pairs(self, path: str) -> dict[str, int]:
        """By value."""
        return self._slices.pairs(path)

    @cached_property
    def _slices(self) -> Slices:
        return Slices(self.counts, self._dictionary, self._rules)

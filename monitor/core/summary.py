"""A window's cells, sorted into what is known about each model version."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from monitor.core import delays
from monitor.core.cells import DELAY, LABELLED, PAIR, PREDICTED, SLICE, Cell
from monitor.core.events import SEPARATOR
from monitor.core.intervals import interval, standard_errors
from monitor.core.scores import Confusion

Cells = dict[tuple[str, str], int]
HEADLINE = ("accuracy", "balanced_accuracy", "macro_f1", "macro_fbeta")


class Score(NamedTuple):
    name: str
    beta: float | None
    value: float | None
    bounds: tuple[float, float] | None = None  # the 95 % interval


def headline_scores(confusion: Confusion, betas: Sequence[float]) -> list[Score]:
    return [
        Score("accuracy", None, confusion.accuracy()),
        Score("balanced_accuracy", None, confusion.balanced_accuracy()),
        Score("macro_f1", None, confusion.macro_fbeta(1)),
        *(Score("macro_fbeta", beta, confusion.macro_fbeta(beta)) for beta in betas),
    ]


def bounded_headline_scores(confusion: Confusion, betas: Sequence[float]) -> list[Score]:
    scores = headline_scores(confusion, betas)
    if not confusion.pairs:
        return scores
    errors = standard_errors(confusion.cells, betas)
    return [
        score._replace(bounds=interval(score.value, error))
        for score, error in zip(
            scores,
            [
                errors.accuracy,
                errors.balanced_accuracy,
                errors.macro_f1,
                *errors.macro_fbeta.values(),
            ],
            strict=True,
        )
        if score.value is not None
    ]


def other_scores(confusion: Confusion, betas: Sequence[float]) -> list[Score]:
    return [
        Score("weighted_f1", None, confusion.weighted_fbeta(1)),
        *(Score("weighted_fbeta", beta, confusion.weighted_fbeta(beta)) for beta in betas),
        Score("mcc", None, confusion.mcc()),
        Score("cohen_kappa", None, confusion.cohen_kappa()),
    ]


def class_scores(confusion: Confusion, name: str, betas: Sequence[float]) -> list[Score]:
    return [
        Score("precision", None, confusion.precision(name)),
        Score("recall", None, confusion.recall(name)),
        Score("f1", None, confusion.fbeta(name, 1)),
        *(Score("fbeta", beta, confusion.fbeta(name, beta)) for beta in betas),
    ]


class Summary:
    """One model version in one window."""

    def __init__(self) -> None:
        self.cells: Cells = {}
        self.slice_cells: defaultdict[str, defaultdict[str, Cells]]  # by path, then value
        self.slice_cells = defaultdict(lambda: defaultdict(dict))
        self.delay_bins: dict[int, int] = {}
        self.predicted: Counter[str] = Counter()
        self.labelled = 0

    @cached_property
    def confusion(self) -> Confusion:
        return Confusion(self.cells)

    @property
    def predictions(self) -> int:
        return self.predicted.total()

    @property
    def coverage(self) -> float | None:
        """The share of the window's predictions that have a label."""
        return self.labelled / self.predictions if self.predictions else None

    def delay_s(self, share: float) -> float | None:
        return delays.quantile_s(self.delay_bins, share)

    def slices(self, path: str) -> dict[str, Confusion]:
        """Each value's matrix, largest first."""
        values: Mapping[str, Cells] = self.slice_cells.get(path, {})
        matrices = [(value, Confusion(cells)) for value, cells in values.items()]
        return dict(sorted(matrices, key=lambda item: (-item[1].pairs, item[0])))


def summarise(counts: Mapping[Cell, int], models: Sequence[str]) -> dict[str, Summary]:
    summaries = {model: Summary() for model in models}
    for cell, count in counts.items():
        if (summary := summaries.get(cell[1])) is None:
            continue
        kind = cell[0]
        if kind == PAIR:
            summary.cells[cell[2:]] = count
        elif kind == SLICE:
            path, _, value = cell[4].partition(SEPARATOR)
            summary.slice_cells[path][value][cell[2:4]] = count
        elif kind == DELAY:
            summary.delay_bins[cell[2]] = count
        elif kind == PREDICTED:
            summary.predicted[cell[2]] = count
        elif kind == LABELLED:
            summary.labelled = count
    return summaries

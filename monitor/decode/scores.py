"""Reads a prediction's probabilities. Invalid ones are reported, and cost only themselves."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain, compress
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType
from numpy.typing import NDArray

from monitor.config.task import TaskConfig
from monitor.decode.class_names import ClassNames
from monitor.decode.columns import Column, Faults, coded, distinct_values, pick
from monitor.decode.ranking import ScoredEntries
from monitor.decode.records import BadEvent, quoted
from monitor.decode.rows import Rows
from monitor.decode.vectors import Shape, Values, Vectors, every, excess
from monitor.engine.batch import NO_NAME, Coded, Probabilities
from monitor.engine.columns import Floats, Integers, Mask, rows_by_value
from monitor.engine.events import INVALID
from monitor.engine.probabilities.coding import CODE, MAX_CLASSES, REST, Form, encode

# Only stored state from before confidences were kept has the last.
SCORE_REASONS = ("not_probabilities", "unknown_classes", "too_many_classes")

_ABSENT = (UnsetType, type(None))
# A shape, which is None for one number; the rows whose scores have it; and their numbers.
_Alike = tuple[Shape | None, Integers, Floats]


class _Plan(NamedTuple):
    classes: list[str]
    sources: list[int] | None  # for each value given, its class's place; None for one number

    def entries(self, rows: Integers, given: Floats) -> ScoredEntries:
        codes = np.tile(self.sources or [], len(rows)).astype(np.int64)
        return ScoredEntries(rows.repeat(given.shape[1]), Coded(codes, self.classes), given.ravel())


class _Group(NamedTuple):
    """Valid scores of the same classes."""

    rows: Integers
    classes: list[str]
    codes: NDArray[np.void]  # a row for each of `rows`


class ScoreReader:
    def __init__(self, task: TaskConfig) -> None:
        self._task = task
        self._where = " and ".join(map(task.predictions.place_of, task.score_paths[:3]))
        self._names = ClassNames(task, "predictions")
        self._form = task.predictions.output
        self._plan = lru_cache(1024)(self._make_plan)

    def read(
        self, rows: Rows, predicted: Coded, is_kept: Mask, faults: Faults
    ) -> tuple[Probabilities | None, list[Coded]]:
        """Of the rows that are kept: their probabilities, and their likeliest classes."""
        task, is_logits = self._task, self._form == "logits"
        if not task.score_paths or task.is_multilabel:
            return None, []
        is_left = is_kept & (predicted.codes != NO_NAME)
        values, by_class = self._gather(rows, is_left, faults)
        column, valid, forms = values.column, [], 0
        scored: list[ScoredEntries] = []  # of the rows that are ranked, or have only a confidence
        is_confidence = np.zeros(len(rows), bool)

        def add_confidences(entries: ScoredEntries, at: Integers, given: Floats) -> None:
            scored.append(entries)
            if not is_logits:
                over = excess(given)
                is_confidence[at] = over <= 0
                self._report(at, over <= 0, over, column, faults)

        for vectors in filter(self._is_top_few, values.vectors):
            if len(at := np.flatnonzero(is_left[vectors.rows])):
                is_left[vectors.rows[at]] = False
                add_confidences(*self._named_entries(vectors, at, faults))
        for shape, at, given in chain(_by_shape(values, is_left), by_class):
            if not (is_own := is_left[at]).all():
                at, given = at[is_own], given[is_own]
            if is_logits and (shape is None or not task.top_k):
                continue
            if isinstance(plan := self._plan(shape), BadEvent):
                has_numbers = ~every(np.isnan(given))
                self._report(at, has_numbers, np.full(len(at), np.nan), column, faults)
                faults.add_all(at, plan)
            elif is_logits or len(plan.classes) > MAX_CLASSES:
                add_confidences(plan.entries(at, given), at, given)
            else:
                if task.top_k and plan.sources is not None:
                    scored.append(plan.entries(at, given))
                if len((group := self._read_alike(plan, at, given, column, faults)).rows):
                    valid.append(group)
                    forms |= _form(shape, plan)
        kept, probabilities = np.flatnonzero(is_kept), _merged(valid, is_kept) if valid else None
        if probabilities:
            probabilities.forms = int(forms)
        if is_confidence.any():
            confidences = self._confidences(scored, predicted, is_confidence, faults)
            is_confidence &= ~np.isnan(confidences)
            probabilities = (probabilities or Probabilities.none(len(kept))).with_confidences(
                np.flatnonzero(is_confidence[kept]), confidences[is_confidence]
            )
        return probabilities, [own.take(kept) for own in self._ranked(scored, predicted)]

    def _confidences(
        self, scored: list[ScoredEntries], predicted: Coded, is_wanted: Mask, faults: Faults
    ) -> Floats:
        """An invalid prediction has 0. Scores that lack any other are of something else."""
        confidences = ScoredEntries.joined(scored).confidences(predicted)
        confidences[predicted.looked_up(name == INVALID for name in predicted.names) > 0] = 0
        fault = BadEvent(
            "not_probabilities",
            f"the scores {self._where} leave out the predicted class: send it among them, or set "
            "`predictions.scores` to another path or to null",
        )
        faults.add_all(np.flatnonzero(is_wanted & np.isnan(confidences)), fault)
        return confidences

    def _ranked(self, scored: list[ScoredEntries], predicted: Coded) -> list[Coded]:
        """An invalid prediction is a mistake at any k, whatever its scores."""
        if not self._task.top_k:
            return []
        is_invalid = predicted.looked_up(name == INVALID for name in predicted.names) > 0
        at = np.flatnonzero(is_invalid)
        parts = [ScoredEntries(at, Coded(np.zeros_like(at), [INVALID]), np.ones(len(at)))]
        for rows, classes, numbers in scored:
            is_dropped = is_invalid.copy()
            is_dropped[rows[~np.isfinite(numbers)]] = True
            own = np.flatnonzero(~is_dropped[rows])
            parts.append(ScoredEntries(rows[own], classes.take(own), numbers[own]))
        return ScoredEntries.joined(parts).likeliest(len(is_invalid), max(self._task.top_k))

    def _is_top_few(self, vectors: Vectors) -> bool:
        """Whether they are read by their own names, and give only the predicted class's."""
        listed = len(self._task.classes or ())
        if self._form == "ranking" and vectors.width != listed:
            return vectors.is_named
        if vectors.is_ranked and vectors.width < max(2, listed):
            return True
        return vectors.is_named and (listed > MAX_CLASSES or self._form == "logits")

    def _named_entries(
        self, vectors: Vectors, at: Integers, faults: Faults
    ) -> tuple[ScoredEntries, Integers, Floats]:
        """Of the mappings whose keys are all classes. Also gives their rows and their numbers."""
        rows, unknown = vectors.rows[at].repeat(vectors.width), Faults()
        classes = coded(self._names.name, list(chain(*pick(vectors.raws, at))), unknown, rows)
        for row, fault in unknown.items():
            faults.add(row, self._unknown(fault))
        at = at[is_known := ~np.isin(vectors.rows[at], list(unknown))]
        own, given = np.flatnonzero(is_known.repeat(vectors.width)), vectors.numbers[at]
        return ScoredEntries(rows[own], classes.take(own), given.ravel()), vectors.rows[at], given

    def _report(
        self, rows: Integers, is_valid: Mask, over: Floats, column: Column, faults: Faults
    ) -> None:
        """`over` is their `excess`."""
        for at in np.flatnonzero(~is_valid).tolist():
            raw = column[row := int(rows[at])]
            shown = quoted({} if raw is UNSET else raw)  # it has a field for each class
            problem = f"add up to {1 + over[at]:.3g}, not 1"
            if np.isnan(over[at]):
                problem = f"must be numbers from 0 to 1, which {shown} does not give"
            form = "`ranking` for the top few" if over[at] < 0 else "`logits` for other scores"
            detail = (
                f"the scores {problem}: send every class's probability {self._where}, or set "
                f"`predictions.output` to {form}, or `predictions.scores` to another path or null"
            )
            faults.add(row, BadEvent("not_probabilities", detail))

    def _unknown(self, fault: BadEvent) -> BadEvent:
        cause = fault.of_scores or fault.detail
        return BadEvent("unknown_classes", f"in the scores {self._where}, {cause}")

    def _gather(self, rows: Rows, is_wanted: Mask, faults: Faults) -> tuple[Values, list[_Alike]]:
        """What each row gives in one field, and what those give that have one for each class."""
        values, columns = rows.values("scores"), rows.by_class(self._task.predictions.scores)
        if str in values.kinds and np.isnan(values.floats[values.kinds[str]]).any():
            values = Values([v.strip() or UNSET if type(v) is str else v for v in values.column])
        for row in np.flatnonzero(values.are(BadEvent) & is_wanted).tolist():
            faults.add(row, BadEvent("unknown_classes", values.column[row].detail))
        if self._form not in (None, "class", "score") and not columns:
            detail = f"`predictions.output` is {self._form}, but there are no scores: correct it"
            absent = np.flatnonzero(values.are(UnsetType) & is_wanted)
            faults.add_all(absent, BadEvent("not_probabilities", detail))
        return values, list(_by_classes_given(columns, values.are(*_ABSENT))) if columns else []

    def _read_alike(
        self, plan: _Plan, rows: Integers, given: Floats, column: Column, faults: Faults
    ) -> _Group:
        if plan.sources is None:
            given = np.hstack([given, 1 - given])
        over = excess(given)
        self._report(rows, is_valid := over == 0, over, column, faults)
        given = given.compress(is_valid, axis=0)
        probabilities = np.zeros((len(given), len(plan.classes)))
        for source, place in enumerate(plan.sources or (0, 1)):
            probabilities[:, place] += given[:, source]
        return _Group(rows[is_valid], plan.classes, encode(probabilities.clip(0, 1)))

    def _make_plan(self, shape: Shape | None) -> _Plan | BadEvent:
        task = self._task
        try:
            names = self._class_names(shape)
        except BadEvent as fault:
            return self._unknown(fault)
        if names == [task.positive_class]:
            others = [name for name in task.classes or () if name != task.positive_class]
            return _Plan([*names, others[0] if len(others) == 1 else REST], None)
        classes = sorted(set(names))
        place_of = {name: place for place, name in enumerate(classes)}
        return _Plan(classes, [place_of[name] for name in names])

    def _class_names(self, shape: Shape | None) -> list[str]:
        task = self._task
        if isinstance(shape, tuple):
            if any(not str(key).strip() for key in shape):
                raise BadEvent("", "a class has no name: give it one")
            return [self._names.name(key) for key in shape]
        if shape in (None, 1):
            if task.positive_class is None:
                raise BadEvent(
                    "",
                    "a single value needs `positive_class`: set it, or if it is the "
                    "predicted class's probability name it under `predictions.confidence`",
                )
            return [task.positive_class]
        if task.classes is None or len(task.classes) != shape:
            raise BadEvent(
                "",
                f"a list of {shape} needs as many `classes`: list them in its order, or set "
                "`predictions.names`",
            )
        return list(task.classes)


def _form(shape: Shape | None, plan: _Plan) -> Form:
    if isinstance(shape, tuple):
        return Form.NAMED
    return Form.LONE if plan.sources is None else Form.LISTED


def _by_shape(values: Values, is_wanted: Mask) -> Iterator[_Alike]:
    for vectors in values.vectors:
        for shape, at in vectors.shapes if is_wanted[vectors.rows].any() else ():
            yield shape, vectors.rows[at], vectors.numbers.take(at, axis=0)
    if lone := [kind for kind in values.kinds if not issubclass(kind, (list, Mapping, *_ABSENT))]:
        rows = np.flatnonzero(values.are(*lone))
        yield None, rows, values.floats[rows, None]


def _by_classes_given(columns: dict[str, Column], is_wanted: Mask) -> Iterator[_Alike]:
    """A row's values make a mapping, of those classes for which it has one."""
    values = [Values(column) for column in columns.values()]
    is_given = np.column_stack([is_wanted & ~each.are(*_ABSENT) for each in values])
    numbers = np.column_stack([each.floats for each in values])
    patterns, _ = distinct_values(is_given.view(f"V{len(values)}").ravel().tolist())
    for _, rows in rows_by_value(patterns):
        if (given := is_given[rows[0]]).any():
            yield tuple(compress(columns, given)), rows, numbers[rows][:, given]


def _merged(valid: list[_Group], is_kept: Mask) -> Probabilities:
    sizes = np.zeros(len(is_kept), np.int64)
    for group in valid:
        sizes[group.rows] = len(group.classes)
    if len(valid) == 1:
        rows, names, codes = valid[0]
        classes = np.tile(np.arange(len(names)), len(rows))
        return Probabilities(sizes[is_kept], Coded(classes, names.copy()), codes.ravel())
    starts, total = sizes.cumsum() - sizes, int(sizes.sum())
    classes, codes = np.empty(total, np.int64), np.empty(total, CODE)
    code_of: dict[str, int] = {}
    for group in sorted(valid, key=lambda group: int(group.rows[0])):
        entries = starts[group.rows, None] + np.arange(len(group.classes))
        classes[entries] = [code_of.setdefault(name, len(code_of)) for name in group.classes]
        codes.put(entries, group.codes)
    return Probabilities(sizes[is_kept], Coded(classes, list(code_of)), codes)

"""Reads a prediction's probabilities. Invalid ones are reported, and cost only themselves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType

from monitor.config.task import TaskConfig
from monitor.decode.class_names import ClassNames
from monitor.decode.columns import Faults
from monitor.decode.records import BadEvent, quoted
from monitor.decode.rows import Rows
from monitor.decode.vectors import ABSENT, Values, Vectors, every, excess
from monitor.engine.batch import NO_NAME, Coded, Probabilities
from monitor.engine.columns import Floats, Integers, Mask, is_first
from monitor.engine.events import INVALID
from monitor.engine.probabilities.coding import MAX_CLASSES, MULTICLASS_MASK, REST, Form, encode

# Only stored state from before confidences were kept has the last.
SCORE_REASONS = ("not_probabilities", "unknown_classes", "too_many_classes")


class ScoredEntries(NamedTuple):
    """One for each class that a row scores."""

    rows: Integers
    classes: Coded
    numbers: Floats

    @classmethod
    def joined(cls, parts: Sequence["ScoredEntries"]) -> "ScoredEntries":
        return cls(
            np.concatenate([part.rows for part in parts]),
            Coded.joined([part.classes for part in parts]),
            np.concatenate([part.numbers for part in parts]),
        )

    def where(self, is_wanted: Mask) -> "ScoredEntries":
        """`is_wanted` is by row."""
        if (own := is_wanted[self.rows]).all():
            return self
        return ScoredEntries(
            self.rows[own], self.classes.take(np.flatnonzero(own)), self.numbers[own]
        )

    def confidences(self, predicted: Coded) -> Floats:
        """For each row, the score of the class that it predicts. It is NaN if there is none."""
        code_of = {name: code for code, name in enumerate(self.classes.names)}
        chosen = predicted.looked_up(code_of.get(name, NO_NAME) for name in predicted.names)
        is_own = self.classes.codes == chosen[self.rows]
        sums = np.bincount(self.rows[is_own], self.numbers[is_own], len(chosen))
        is_scored = np.bincount(self.rows[is_own], minlength=len(chosen)) > 0
        return np.where(is_scored, sums.clip(0, 1), np.nan)

    def merged(self) -> "ScoredEntries":
        """By row, and then by name. Spellings that `class_map` makes one class are added up."""
        names = sorted(self.classes.names)
        place_of = {name: place for place, name in enumerate(names)}
        places = self.classes.looked_up(map(place_of.__getitem__, self.classes.names))
        keys = self.rows * len(names) + places
        order = keys.argsort(kind="stable")
        starts = np.flatnonzero(is_first(keys[order]))
        at, numbers = order[starts], self.numbers[order]
        if len(at) < len(keys):
            numbers = np.add.reduceat(numbers, starts)
        return ScoredEntries(self.rows[at], Coded(places[at], names), numbers)

    def likeliest(self, count: int, depth: int) -> list[Coded]:
        """A column for each rank. Of equal scores the later name is first, as in scikit-learn."""
        rows, classes, numbers = self.merged()
        places, names = classes.codes, classes.names
        order = np.lexsort((-places, -numbers, rows))
        positions = np.arange(len(rows))
        ranks = positions - np.maximum.accumulate(positions * is_first(rows))
        table, top = np.full((depth, count), NO_NAME), ranks < depth
        table[ranks[top], rows[top]] = places[order][top]
        return [Coded(codes, names) for codes in table]


class _Part(NamedTuple):
    """Scores of one shape."""

    rows: Integers
    numbers: Floats  # a row for each of `rows`
    classes: Coded  # one for each number
    form: Form
    is_top_few: bool = False
    is_lone: bool = False  # its second number is made from the first


class ScoreReader:
    def __init__(self, task: TaskConfig) -> None:
        self._task = task
        self._where = " and ".join(map(task.predictions.place_of, task.score_paths[:3]))
        self._names = ClassNames(task, "predictions")
        self._form = task.predictions.output

    def read(
        self, rows: Rows, predicted: Coded, is_kept: Mask, faults: Faults
    ) -> tuple[Probabilities | None, list[Coded]]:
        """Of the rows that are kept: their probabilities, and their likeliest classes."""
        task, is_logits = self._task, self._form == "logits"
        if not task.score_paths or task.is_multilabel or (is_logits and not task.top_k):
            return None, []
        values, found = rows.values("scores"), Faults()
        if str in values.kinds and np.isnan(values.floats[values.kinds[str]]).any():
            values = Values([v.strip() or UNSET if type(v) is str else v for v in values.column])
        is_invalid = predicted.looked_up(name == INVALID for name in predicted.names) > 0
        is_wanted = is_kept & (predicted.codes != NO_NAME)
        self._check_form(values, is_invalid, found)
        scored, whole, forms = [], [], 0  # the first are ranked, or give only a confidence
        is_confidence = np.zeros(len(rows), bool)
        for part in self._parts(values, found):
            is_read = is_wanted & found.free(len(rows))
            owners = part.rows.repeat(part.numbers.shape[1])
            entries = ScoredEntries(owners, part.classes, part.numbers.ravel()).where(is_read)
            if part.is_top_few or (task.top_k and not part.is_lone):
                scored.append(entries)
            if is_logits:
                continue
            self._check_sums(part, values, found)
            is_read &= found.free(len(rows))
            if part.is_top_few:
                is_confidence[part.rows] = is_read[part.rows]
            elif len((entries := entries.where(is_read)).rows):
                whole.append(entries)
                forms |= part.form
        faults |= {row: fault for row, fault in found.items() if is_wanted[row]}
        kept = np.flatnonzero(is_kept)
        probabilities = _encoded(ScoredEntries.joined(whole), is_kept, forms) if whole else None
        if is_confidence.any():
            confidences = np.where(
                is_invalid, 0, ScoredEntries.joined(scored).confidences(predicted)
            )
            fault = self._improbable("leave out the predicted class: send it among them")
            faults.add_all(np.flatnonzero(is_confidence & np.isnan(confidences)), fault)
            is_confidence &= ~np.isnan(confidences)
            probabilities = (probabilities or Probabilities.none(len(kept))).with_confidences(
                np.flatnonzero(is_confidence[kept]), confidences[is_confidence]
            )
        return probabilities, [own.take(kept) for own in self._ranked(scored, is_invalid)]

    def _ranked(self, scored: list[ScoredEntries], is_invalid: Mask) -> list[Coded]:
        """An invalid prediction is a mistake at any k, whatever its scores."""
        if not self._task.top_k:
            return []
        at = np.flatnonzero(is_invalid)
        parts = [ScoredEntries(at, Coded(np.zeros_like(at), [INVALID]), np.ones(len(at)))]
        for entries in scored:
            is_ranked = ~is_invalid
            is_ranked[entries.rows[~np.isfinite(entries.numbers)]] = False
            parts.append(entries.where(is_ranked))
        return ScoredEntries.joined(parts).likeliest(len(is_invalid), max(self._task.top_k))

    def _parts(self, values: Values, faults: Faults) -> Iterator[_Part]:
        for vectors in values.vectors:
            rows, unknown = vectors.rows, Faults()
            classes = self._names.of_numbers(vectors, unknown)
            for row in set(rows[every(np.isnan(vectors.numbers))].tolist()) if unknown else ():
                faults.add(row, self._no_numbers(values.column[row]))
            for row, fault in unknown.items():
                faults.add(row, self._unknown(fault.of_scores or fault.detail))
            form = Form.NAMED if vectors.is_named else Form.LISTED
            part = _Part(rows, vectors.numbers, classes, form, self._is_top_few(vectors))
            if vectors.width == 1 and not part.is_top_few:
                positive = self._task.positive_class
                is_lone = classes.looked_up(name == positive for name in classes.names) > 0
                yield self._lone(rows[is_lone], vectors.numbers[is_lone], form)
                at = np.flatnonzero(~is_lone)
                part = _Part(rows[at], vectors.numbers[at], classes.take(at), form)
            yield part
        others = [k for k in values.kinds if not issubclass(k, (list, Mapping, BadEvent, *ABSENT))]
        if others:
            rows = np.flatnonzero(values.are(*others))
            if self._task.positive_class is None:
                cause = (
                    "a single value needs `positive_class`: set it, or if it is the predicted "
                    "class's probability name it under `predictions.confidence`"
                )
                faults.add_all(rows[~np.isnan(values.floats[rows])], self._unknown(cause))
            yield self._lone(rows, values.floats[rows, None], Form.LONE)

    def _lone(self, rows: Integers, numbers: Floats, form: Form) -> _Part:
        """The positive class's probability leaves the rest to the other."""
        positive = self._task.positive_class or INVALID
        others = [name for name in self._task.classes or () if name != positive]
        names = [positive, others[0] if len(others) == 1 else REST]
        classes = Coded(np.tile([0, 1], len(rows)), names)
        return _Part(rows, np.hstack([numbers, 1 - numbers]), classes, form, is_lone=True)

    def _is_top_few(self, vectors: Vectors) -> bool:
        """Whether only the predicted class's probability is kept."""
        listed = len(self._task.classes or ())
        if (listed or vectors.width) > MAX_CLASSES:
            return True
        if self._form == "ranking":
            return vectors.width != listed
        return vectors.is_ranked and vectors.width < max(2, listed)

    def _check_form(self, values: Values, is_invalid: Mask, faults: Faults) -> None:
        for row in np.flatnonzero(values.are(BadEvent)).tolist():
            faults.add(row, BadEvent("unknown_classes", values.column[row].detail))
        if self._form not in (None, "class", "score"):
            problem = f"are missing, though `predictions.output` is {self._form}: correct that"
            absent = np.flatnonzero(values.are(UnsetType) & ~is_invalid)
            faults.add_all(absent, self._improbable(problem))

    def _check_sums(self, part: _Part, values: Values, faults: Faults) -> None:
        over = excess(part.numbers)
        for at in np.flatnonzero(~(over <= 0) if part.is_top_few else over != 0).tolist():
            row = int(part.rows[at])
            form = "`ranking` for the top few" if over[at] < 0 else "`logits` for other scores"
            problem = f"add up to {1 + over[at]:.3g}, not 1: set `predictions.output` to {form}"
            is_number = not np.isnan(over[at])
            faults.add(
                row,
                self._improbable(problem) if is_number else self._no_numbers(values.column[row]),
            )

    def _no_numbers(self, raw: object) -> BadEvent:
        return self._improbable(
            f"must be numbers from 0 to 1, which {quoted(raw)} does not give: set "
            "`predictions.output` to `logits` for other scores"
        )

    def _improbable(self, problem: str) -> BadEvent:
        remedy = f"or set `predictions.scores`, now read {self._where}, to another path or null"
        return BadEvent("not_probabilities", f"the scores {problem}, {remedy}")

    def _unknown(self, cause: str) -> BadEvent:
        return BadEvent("unknown_classes", f"in the scores {self._where}, {cause}")


def _encoded(entries: ScoredEntries, is_kept: Mask, forms: int) -> Probabilities:
    rows, classes, numbers = entries.merged()
    sizes = np.bincount(rows, minlength=len(is_kept))
    codes = encode(numbers.clip(0, 1)[:, None]).ravel()
    codes["bin"] &= np.where(sizes > 2, MULTICLASS_MASK, 0xFFFF).astype(np.uint16)[rows]
    return Probabilities(sizes[is_kept], classes.take(np.arange(len(rows))), codes, int(forms))

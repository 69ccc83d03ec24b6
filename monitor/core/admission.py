"""Turns batches into the join's rows, within the limits that protect memory."""

import numpy as np

from monitor.core.batch import NO_NAME, Batch, Probabilities
from monitor.core.columns import Integers, Mask, Records, mapped, owners, starts_of
from monitor.core.counts.probabilities import SCORES
from monitor.core.counts.slices import VALUES
from monitor.core.events import OTHER, SECOND, Rejection
from monitor.core.join.keeper import Events
from monitor.core.names import MODELS, Names
from monitor.core.probabilities.coding import CODE, TOO_MANY
from monitor.core.rows import LABEL, NO_CLASS, NO_DELAY, PREDICTION, Items, Predictions
from monitor.core.rules import Rules
from monitor.core.state import State

_REFUSED = -2
_DAY_US = 86_400 * SECOND


class Admission:
    """Gives events their codes. Those over a limit join their batch's rejections."""

    def __init__(self, rules: Rules, state: State, names: Names) -> None:
        self._rules = rules
        self._state = state
        self._names = names
        longest = max(rules.windows_us.values(), default=0)
        # A prediction that is older than this when it is read says nothing of any window's start.
        self._stray_us = rules.settle_us + longest + max(longest, _DAY_US)

    def admit(self, predictions: Batch, labels: Batch, now: int) -> Events:
        self._note_vectors(predictions, labels)
        predictions, predicted = self._classes(predictions)
        labels, truths = self._classes(labels)
        predictions, made = self._predictions(predictions, predicted)
        self._note_history(predictions.times, now)
        self._state.health.add_batch("predictions", predictions)
        self._state.health.add_batch("labels", labels)
        label_rows = _rows(labels, LABEL)
        label_rows["truth"] = truths
        return Events(predictions.ids, made, labels.ids, label_rows)

    def _classes(self, batch: Batch) -> tuple[Batch, Integers]:
        admitted = self._names.admit_classes(batch.classes.names)
        codes = batch.classes.looked_up(_REFUSED if code is None else code for code in admitted)
        limit = self._rules.max_classes
        detail = f"more than {limit} classes: check the `class` path, or raise limits.classes"
        is_refused = codes == _REFUSED
        return _without(batch, is_refused, "too_many_classes", detail), codes[~is_refused]

    def _predictions(self, batch: Batch, predicted: Integers) -> tuple[Batch, Predictions]:
        if not batch.ids or batch.models is None:
            return batch, Predictions.with_extras(np.empty(0, PREDICTION))
        models = self._names.models.admit(MODELS, batch.models, batch.times)
        detail = (
            f"more than {self._rules.max_models} model versions in use: check the `model` and "
            "`version` paths, or raise limits.models"
        )
        is_refused = models == NO_NAME
        batch, models = _without(batch, is_refused, "too_many_models", detail), models[~is_refused]
        rows = _rows(batch, PREDICTION)
        rows["model"], rows["predicted"] = models, predicted[~is_refused]
        rows["truth"], rows["delay_bin"] = NO_CLASS, NO_DELAY
        rows["arrival_epoch"] = self._state.arrivals_frame.epoch
        extras = [self._slice_values(batch)] if self._names.slice_groups else []
        if batch.probabilities:
            extras.append(self._probabilities(batch, batch.probabilities, models))
        return batch, Predictions.with_extras(rows, extras)

    def _slice_values(self, batch: Batch) -> Items:
        roster, groups = self._names.slice_values, self._names.slice_groups
        table = np.empty((len(batch), len(groups)), VALUES.item)
        for position, (path, group) in enumerate(groups.items()):
            codes = roster.admit(group, batch.slices[path], batch.times)
            if len(folded := (codes == NO_NAME).nonzero()[0]):
                codes[folded] = roster.use(roster.named(group, OTHER)).code
                self._state.health.folded_slice_values += len(folded)
            table[:, position] = codes
        return Items(VALUES, np.full(len(batch), len(groups)), table.ravel())

    def _probabilities(self, batch: Batch, given: Probabilities, models: Integers) -> Items:
        """Scores over the limit on classes are dropped, but not their events."""
        if (is_refused := self._enrol(batch, given, models)).any():
            batch.invalid_scores += _rejections(batch, is_refused, "too_many_classes", TOO_MANY)
            kept = given.take((~is_refused).nonzero()[0])
            given = Probabilities(given.sizes * ~is_refused, kept.classes, kept.codes)
        numberings, names = self._names.scored, given.classes.names
        items = np.empty(len(given.codes), [("class", "u1"), ("code", f"V{CODE.itemsize}")])
        items["code"] = given.codes.view(f"V{CODE.itemsize}")
        items["class"] = mapped(
            lambda model, code: numberings[model].number(names[code]),
            models.repeat(given.sizes),
            given.classes.codes,
        )
        return Items(SCORES, given.sizes, items.view(SCORES.item))

    def _enrol(self, batch: Batch, given: Probabilities, models: Integers) -> Mask:
        """Number the classes that are new to each model. Says for which rows there is no room."""
        numberings, names, predicted = self._names.scored, given.classes.names, batch.classes
        owner, scored = owners(given.sizes), given.classes.codes
        is_news = (given.sizes > 0) & mapped(
            lambda model, code: predicted.names[code] not in numberings[model].names,
            models,
            predicted.codes,
        ).astype(np.bool)
        is_unknown = mapped(
            lambda model, code: names[code] not in numberings[model].scored, models[owner], scored
        )
        is_news[owner[is_unknown > 0]] = True
        is_refused = np.zeros(len(batch), np.bool)
        if is_news.any():
            starts, codes = starts_of(given.sizes).tolist(), scored.tolist()
            columns = (models, predicted.codes, given.sizes, np.arange(len(batch)))
            has_room: dict[tuple[int, ...], bool] = {}
            for model, code, size, row in zip(*(c[is_news].tolist() for c in columns), strict=True):
                own = codes[starts[row] : starts[row] + size]
                if (shape := (model, code, *own)) not in has_room:
                    classes = [names[each] for each in own]
                    has_room[shape] = numberings.enrol(model, classes, predicted.names[code])
                is_refused[row] = not has_room[shape]
        return is_refused

    def _note_history(self, times: Integers, now: int) -> None:
        if len(times):
            health = self._state.health
            oldest = int(times.min(initial=now, where=times >= now - self._stray_us))
            if health.oldest_prediction is None or oldest < health.oldest_prediction:
                health.oldest_prediction = oldest

    def _note_vectors(self, predictions: Batch, labels: Batch) -> None:
        state = self._state
        if predictions.by_position or labels.by_position:
            state.vector_classes, state.vectors_seen = self._rules.classes, True
        elif predictions.ids and not state.vectors_seen:
            state.vector_classes = ()


def _rows(batch: Batch, dtype: np.dtype[np.void]) -> Records:
    rows = np.zeros(len(batch), dtype)
    rows["time"], rows["read_time"] = batch.times, batch.read_times
    rows["partition"], rows["offset"] = batch.partitions, batch.offsets
    return rows


def _without(batch: Batch, is_refused: Mask, reason: str, detail: str) -> Batch:
    """The result shares its lists of rejections with the batch that was given."""
    batch.rejections += _rejections(batch, is_refused, reason, detail)
    return batch.where(~is_refused)


def _rejections(batch: Batch, is_refused: Mask, reason: str, detail: str) -> list[Rejection]:
    places = zip(
        batch.partitions[is_refused].tolist(), batch.offsets[is_refused].tolist(), strict=True
    )
    return [Rejection(reason, detail, partition, offset) for partition, offset in places]

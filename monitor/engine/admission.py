"""Turns batches into the join's rows, within the limits that protect memory."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain
from typing import NamedTuple
from zlib import crc32

import numpy as np

from monitor.engine import answers, sample
from monitor.engine.batch import NO_NAME, Batch, Coded
from monitor.engine.columns import Integers, Mask, Records, owners, runs, starts_of
from monitor.engine.counts.probabilities import EXCLUDED_BIN
from monitor.engine.counts.ranks import RANKED
from monitor.engine.counts.slices import VALUES
from monitor.engine.events import DAY_US, INVALID, OTHER, SEPARATOR, Rejection, Stream
from monitor.engine.join.case_store import Events
from monitor.engine.names import MODELS, Names
from monitor.engine.order import log_places
from monitor.engine.outcomes import TAGS
from monitor.engine.rows import LABEL, NO_CLASS, NO_DELAY, PREDICTION, EventRows, Items
from monitor.engine.rules import Rules
from monitor.engine.score_admission import admit_scores
from monitor.engine.state import State
from monitor.engine.weights import LABEL_WEIGHT, PREDICTION_WEIGHTS

_Admit = Callable[[Iterable[str]], list[int | None]]


class _Classes(NamedTuple):
    """Of some events: the codes of their classes or tags, end to end."""

    sizes: Integers
    codes: Integers  # NO_NAME for a name that has found no room

    @property
    def has_room(self) -> bool:
        return NO_NAME not in self.codes

    def where(self, is_kept: Mask) -> "_Classes":
        return _Classes(self.sizes[is_kept], self.codes[is_kept.repeat(self.sizes)])


class Admission:
    """Gives events their codes. Those over a limit join their batch's rejections."""

    def __init__(self, rules: Rules, state: State, names: Names) -> None:
        self._rules = rules
        self._state = state
        self._names = names
        longest = max(state.frame.starts, default=0)
        # A prediction that is older than this when it is read says nothing of any window's start.
        self._stray_us = rules.settle_us + longest + max(longest, DAY_US)

    def admit(self, predictions: Batch, labels: Batch, confirmed: int) -> Events:
        """`confirmed` is the confirmed time."""
        self._note_vectors(predictions, labels)
        predictions, other_predictions = sample.split(predictions, self._rules.sample)
        labels, other_labels = sample.split(labels, self._rules.sample)
        labels, truths = self._within_classes(labels)
        predictions, made = self._predictions(predictions)
        self._note_read("predictions", predictions, other_predictions, confirmed)
        self._note_read("labels", labels, other_labels, confirmed)
        if "excluded" in labels.numbers:
            is_kept = labels.numbers["excluded"] == 0
            labels, truths = labels.where(is_kept), truths.where(is_kept)
        rows = _rows(labels, LABEL)
        rows["truth"], extras = self._stored(labels.classes, truths)
        extras += log_places(labels)
        if "weight" in labels.numbers:
            extras.append(
                Items(LABEL_WEIGHT, np.ones(len(rows), np.int64), labels.numbers["weight"])
            )
        return Events(predictions.ids, made, labels.ids, EventRows.with_extras(rows, extras))

    def _classes(self, column: Coded, admit: _Admit) -> _Classes:
        if self._rules.is_multilabel:
            sizes, names = column.tags()
        else:
            sizes = np.ones(len(column.names), np.int64)
            names = Coded(np.arange(len(sizes)), column.names)
        codes = names.looked_up(NO_NAME if code is None else code for code in admit(names.names))
        own = np.append(sizes, 0)[column.codes]
        return _Classes(own, codes[runs(np.append(starts_of(sizes), 0)[column.codes], own)])

    def _within_classes(self, labels: Batch) -> tuple[Batch, _Classes]:
        classes = self._names.class_codes
        if (found := self._classes(labels.classes, classes.of_labels)).has_room:
            return labels, found
        tags = (name.split(SEPARATOR) for name in labels.classes.tolist() if name)
        events = Counter(chain.from_iterable(tags))
        classes.admit_recurring({t: n for t, n in events.items() if classes.known(t) is None})
        found = self._classes(labels.classes, classes.of_labels)
        is_refused = np.bincount(owners(found.sizes), found.codes == NO_NAME, len(labels)) > 0
        detail = (
            f"the labels have more than {classes.limit} classes: check `labels.class`, list the "
            "real `classes`, or raise limits.classes"
        )
        return _without(labels, is_refused, "too_many_classes", detail), found.where(~is_refused)

    def _stored(self, column: Coded, found: _Classes) -> tuple[Integers, list[Items]]:
        """Each event's class. For tags that is a digest, and they are an extra."""
        sizes, codes = found
        if not found.has_room:
            codes = np.where(codes == NO_NAME, self._names.class_code(INVALID), codes)
        if self._rules.is_multilabel:
            digests = column.looked_up(map(crc32, map(str.encode, column.names))) >> 1
            return digests, [Items(TAGS, sizes, codes.astype(TAGS.item))]
        classes = np.full(len(sizes), NO_CLASS)
        classes[sizes > 0] = codes
        return classes, []

    def _predictions(self, batch: Batch) -> tuple[Batch, EventRows]:
        if not batch.ids or batch.models is None:
            return batch, EventRows.with_extras(np.empty(0, PREDICTION))
        models = self._names.models.admit(MODELS, batch.models, batch.times)
        detail = (
            f"more than {self._rules.max_models} model versions in use: check the `model` and "
            "`version` paths, or raise limits.models"
        )
        is_refused = models == NO_NAME
        batch, models = _without(batch, is_refused, "too_many_models", detail), models[~is_refused]
        rows = _rows(batch, PREDICTION)
        said = self._classes(batch.classes, self._names.class_codes.of_answers)
        rows["predicted"], extras = self._stored(batch.classes, said)
        rows["model"], rows["truth"], rows["delay_bin"] = models, NO_CLASS, NO_DELAY
        rows["arrival_epoch"] = self._state.arrivals_frame.epoch
        if self._names.slice_groups:
            extras.append(self._slice_values(batch))
        if batch.probabilities:
            extras.append(
                admit_scores(batch.probabilities, batch.classes, models, self._names.scored)
            )
        if (bins := batch.numbers.get("excluded_bin")) is not None:
            own = bins[bins >= 0].astype(EXCLUDED_BIN.item)
            extras.append(Items(EXCLUDED_BIN, (bins >= 0).astype(np.int64), own))
        if batch.ranked:
            extras.append(self._ranked(batch))
        has_invalid = self._names.known_class(INVALID) is not None
        if has_invalid and not self._rules.classes and (batch.ranked or not said.has_room):
            extras.append(answers.texts(batch, self._names))
        extras += log_places(batch)
        if batch.numbers.keys() & set(PREDICTION_WEIGHTS.item.names or ()):
            weights = np.empty(len(batch), PREDICTION_WEIGHTS.item)
            for key in weights.dtype.names or ():
                weights[key] = batch.number(key)
            extras.append(Items(PREDICTION_WEIGHTS, np.ones(len(batch), np.int64), weights))
        return batch, EventRows.with_extras(rows, extras)

    def _ranked(self, batch: Batch) -> Items:
        table = np.empty((len(batch), len(batch.ranked)), RANKED.item)
        for rank, column in enumerate(batch.ranked):
            codes = self._names.class_codes.of_ranks(column.names)
            table[:, rank] = column.looked_up(answers.or_invalid(codes, self._names))
        has_any = batch.ranked[0].codes != NO_NAME
        return Items(RANKED, has_any * len(batch.ranked), table[has_any].ravel())

    def _slice_values(self, batch: Batch) -> Items:
        name_codes, groups = self._names.slice_values, self._names.slice_groups
        table = np.empty((len(batch), len(groups)), VALUES.item)
        for position, (path, group) in enumerate(groups.items()):
            codes = name_codes.admit(group, batch.slices[path], batch.times)
            if len(folded := (codes == NO_NAME).nonzero()[0]):
                codes[folded] = name_codes.use(name_codes.named(group, OTHER)).code
                if path in self._rules.slice_paths:
                    self._state.health.folded_slice_values += len(folded)
            table[:, position] = codes
        return Items(VALUES, np.full(len(batch), len(groups)), table.ravel())

    def _note_read(self, stream: Stream, joined: Batch, unsampled: Batch, confirmed: int) -> None:
        health, read_until = self._state.health, self._state.confirmed_watermark
        health.add_batch(stream, joined)
        if unsampled.ids:
            health.add_batch(stream, unsampled)
            health.unsampled[stream] += int((unsampled.number("excluded") == 0).sum())
        for batch in (joined, unsampled):
            given = stream, batch, confirmed, read_until, self._rules
            health.activity.add_batch(*given, is_joined=batch is joined)
            if stream == "predictions":
                self._note_history(batch.times, confirmed)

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

"""Every model version's detectors, fed with complete ticks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from heapq import merge
from itertools import pairwise

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from monitor.drift.detector import Drift
from monitor.drift.due import DueLabels, Traffic
from monitor.drift.inputs.watcher import PARTS, InputWatcher
from monitor.drift.past import Fresh, Past
from monitor.drift.segments.watcher import SegmentWatcher, watched_paths
from monitor.engine import keys, removals
from monitor.engine.columns import rows_by_value
from monitor.engine.confusion import NO_TAG, Cell, WeightSums
from monitor.engine.events import SECOND, split_model
from monitor.engine.rules import Rules
from monitor.engine.runner import OnMistakes, TaskRunner
from monitor.engine.storage import Changes, Storage, scan_prefix
from monitor.engine.ticks.sample import InputSample
from monitor.engine.ticks.status import Change, DriftReport
from monitor.engine.ticks.ticks import EARLY, FIRST_DELAY, TICK_US, Sliced, TickCounts
from monitor.engine.ticks.watch import DriftWatch, TickRelease, WatchState

MAX_HISTORY = 200  # changes kept for each model version, and as many of its segments and inputs


class _Earlier(Struct):
    """The watch on the segments as it stood when a slice was removed."""

    paths: set[str]
    segments: bytes
    history: list[Change]
    kept_until: int | None = None  # None until the next tick


class _Saved(Struct):
    detector: bytes | None = None
    history: list[Change] = []
    segments: bytes | None = None
    segment_history: list[Change] = []
    earlier: list[_Earlier] = []  # oldest first
    fresh: Fresh = field(default_factory=Fresh)
    traffic: Traffic | None = None


class _Model:
    def __init__(
        self, rules: Rules, stored: bytes | None, past: bytes | None, *inputs: bytes | None
    ) -> None:
        saved = msgspec.msgpack.decode(stored, type=_Saved) if stored else _Saved()
        self._rules = rules
        self._earlier = _follow_slices(saved, set(rules.slice_paths))
        self.detector = Drift(rules.drift, saved.detector)
        self.segments = SegmentWatcher(rules, saved.segments) if rules.slice_paths else None
        self.inputs = InputWatcher(rules, *inputs) if rules.input_paths else None
        self.past = Past(rules, saved.fresh, past)
        self._usual = self.past.usual()
        self.traffic = saved.traffic or Traffic(is_whole=not stored)
        self.history = saved.history
        self.segment_history = [
            change
            for change in saved.segment_history
            if all(path in rules.slice_paths for path, _ in change.segment)
        ]

    def save(self, time: int) -> bytes:
        for each in self._earlier:
            each.kept_until = each.kept_until or time + removals.KEPT_US
        self._earlier = [each for each in self._earlier if time <= (each.kept_until or time)]
        if self._rules.retires:  # files are reported on whole
            del self.history[:-MAX_HISTORY], self.segment_history[:-MAX_HISTORY]
            if self.inputs:
                del self.inputs.history[:-MAX_HISTORY]
        if self.past.has_changed:
            self._usual = self.past.usual()
        vars(self).pop("report", None)
        segments = self.segments.dump() if self.segments else None
        saved = _Saved(self.detector.dump(), self.history, segments, self.segment_history)
        saved.earlier, saved.fresh = self._earlier, self.past.fresh
        saved.traffic = self.traffic
        return msgspec.msgpack.encode(saved)

    def quality_alarm(self) -> Change | None:
        return self.detector.status().quality.change

    @cached_property
    def report(self) -> DriftReport:
        """As of the last `save`."""
        segments = self.segments.status() if self.segments else None
        histories = self.history, self.segment_history, self.inputs.history if self.inputs else []
        history = merge(*histories, key=lambda own: own.found_us(self._rules))
        inputs = self.inputs.status() if self.inputs else None
        status = replace(self.detector.status(), segments=segments, inputs=inputs)
        return DriftReport(status, tuple(history), self._usual, self.traffic.assumed_share)


def _follow_slices(saved: _Saved, paths: set[str]) -> list[_Earlier]:
    """Goes back to an earlier watch if its slices have returned. Gives those still to keep."""
    for number, each in enumerate(saved.earlier):
        if each.paths <= paths:
            saved.segments, saved.segment_history = each.segments, each.history
            return saved.earlier[:number]
    if saved.segments and not (watched := watched_paths(saved.segments)) <= paths:
        return [*saved.earlier, _Earlier(watched, saved.segments, saved.segment_history)]
    return saved.earlier


def stored_pasts(rules: Rules, storage: Storage, prefix: bytes) -> dict[str, Past]:
    """By model version, to read."""
    start = prefix + keys.PAST
    found = scan_prefix(storage, start)
    return {key[len(start) :].decode(): Past(rules, stored=value) for key, value in found}


def before_any_pair(rules: Rules) -> DriftReport:
    return _Model(rules, None, None).report


class Detectors:
    """Consumes a drift watch's ticks. Only the model versions in use are in memory."""

    def __init__(self, rules: Rules, storage: Storage, prefix: bytes) -> None:
        self._rules = rules
        self._storage = storage
        self._prefix, self._past_prefix = prefix + keys.DETECTORS, prefix + keys.PAST
        self._input_prefixes = {part: prefix + keys.INPUTS + part for part in PARTS}
        self._due_key = prefix + keys.DUE_LABELS
        self._models: dict[str, _Model] = {}

    def feed(self, release: TickRelease, state: WatchState, changes: Changes) -> None:
        models, sliced, accept_at = release.models, release.sliced, self._rules.accept_at
        # Segments and inputs take many ticks at once: those before an acceptance, then the rest.
        sample, first = release.sample, -(-(accept_at or 0) // TICK_US)
        split, cut = (own.ticks.searchsorted(first) if own else 0 for own in (sliced, sample))
        touched = self._feed_segments(sliced and sliced.take(slice(split)))
        touched |= self._feed_inputs(sample and sample.take(slice(cut)), models)
        for tick, counts in release.ticks:
            touched |= self._accept_if_due(tick * TICK_US, models, state)
            touched |= self._feed(tick * TICK_US, counts, changes)
        if release.through is not None:
            touched |= self._accept_if_due((release.through + 1) * TICK_US, models, state)
        touched |= self._feed_segments(sliced and sliced.take(slice(split, None)))
        touched |= self._feed_inputs(sample and sample.take(slice(cut, None)), models)
        released_us = state.released * TICK_US
        for name in touched:
            model = self._models[name]
            changes[self._prefix + name.encode()] = model.save(released_us)
            if model.past.has_changed:
                changes[self._past_prefix + name.encode()] = model.past.dump()
            for part, value in model.inputs.changed() if model.inputs else ():
                changes[self._input_prefixes[part] + name.encode()] = value
        for name in self._models.keys() - {*models, *touched}:  # retired, and its inputs are large
            changes.update((own + name.encode(), None) for own in self._input_prefixes.values())
        self._models = {name: self._models[name] for name in models if name in self._models}

    def reports(self, models: Sequence[str]) -> dict[str, DriftReport]:
        return {model: self._model(model).report for model in models}

    def _feed(self, time: int, counts: TickCounts, changes: Changes) -> set[str]:
        by_model: defaultdict[tuple[int, bool, str], TickCounts] = defaultdict(list)
        for key, count in counts:
            if count > 0:
                by_model[min(key.role, FIRST_DELAY), key.truth is None, key.model].append(
                    (key, count)
                )
        for (role, are_predictions, name), own in sorted(by_model.items()):
            model = self._model(name)
            if role == FIRST_DELAY:
                self._end_hour(model, time, own)
                changes[self._due_key] = msgspec.msgpack.encode(self._due)
            elif are_predictions:
                model.traffic.add(time / SECOND, own)
                cells, weight_sums = self._cells(own)
                model.history += model.detector.observe_predictions(
                    time, {predicted: count for (_, predicted), count in cells.items()}, weight_sums
                )
            elif role == EARLY:
                if self._due.is_known:
                    model.traffic.hold([n for n in own if n[0].truth != self._rules.implied_label])
            elif self._rules.ticks_delays and not self._rules.tests_early and self._due.holds_pairs:
                model.traffic.hold(own)
            else:
                self._feed_pairs(model, time, own)
        return {name for *_, name in by_model}

    def _feed_pairs(self, model: _Model, time: int, pairs: TickCounts) -> None:
        rules, detector = self._rules, model.detector
        model.past.observe(time - rules.settle_us, pairs, model.quality_alarm)
        if not rules.tests_early:
            model.history += detector.observe_pairs(time - rules.settle_us, *self._cells(pairs))
            return
        model.history += detector.observe_settled(time - rules.settle_us, *self._cells(pairs))
        if self._due.is_known:  # the others have been tested
            pairs = [each for each in pairs if each[0].truth == rules.implied_label]
        model.history += detector.observe_pairs(time, *self._cells(pairs), with_mix=False)

    def _end_hour(self, model: _Model, time: int, delays: TickCounts) -> None:
        due, end_s, rules = self._due, (time + TICK_US) / SECOND, self._rules
        due.learn(model.traffic, end_s, delays, rules)
        held, model.traffic.held = sorted(model.traffic.held.items()), {}
        if rules.corrects_for_delay and due.is_waiting:
            model.history += model.detector.forget_pairs(time)
            model.past = Past(rules)
        elif pairs := due.restated(held, model.traffic, end_s, is_steady=rules.corrects_for_delay):
            learns = not model.traffic.is_flattered
            if learns and not rules.tests_early:
                model.past.observe(time, pairs, model.quality_alarm)
            if rules.is_multilabel:  # once restated, a tag could have more pairs than cases
                model.history += model.detector.observe_settled(time, *self._cells(held))
            with_mix = not rules.tests_early and not rules.is_multilabel
            model.history += model.detector.observe_pairs(
                time, *self._cells(pairs), with_mix, learns
            )

    @cached_property
    def _due(self) -> DueLabels:
        (stored,) = self._storage.get_many([self._due_key])
        return msgspec.msgpack.decode(stored, type=DueLabels) if stored else DueLabels()

    def _feed_segments(self, sliced: Sliced | None) -> set[str]:
        if not sliced:
            return set()
        for code, rows in rows_by_value(sliced.models.codes):
            model = self._model(sliced.models.names[code])
            if model.segments:
                model.segment_history += model.segments.observe(sliced.take(rows))
        return set(sliced.models.names)

    def _feed_inputs(self, sample: InputSample | None, models: list[str]) -> set[str]:
        if not sample:
            return set()
        watchers = {name: own for name in sample.models.names if (own := self._model(name).inputs)}
        new = [
            rows[0]
            for code, rows in rows_by_value(sample.models.codes)
            if (own := watchers.get(sample.models.names[code])) and own.is_new
        ]
        # Cut where a version begins, so that it starts from what was known just then.
        cuts = sorted({0, len(sample), *sample.ticks.searchsorted(sample.ticks[new]).tolist()})
        for start, stop in pairwise(cuts):
            part = sample.take(slice(start, stop)) if new else sample
            parts = {part.models.names[n]: at for n, at in rows_by_value(part.models.codes)}
            for name in parts.keys() & watchers:
                if watchers[name].is_new and (earlier := self._earlier_inputs(name, models)):
                    watchers[name].start_from(*earlier)
            for name in parts.keys() & watchers:
                watchers[name].observe(part.take(parts[name]))
        return set(sample.models.names)

    def _earlier_inputs(self, name: str, models: list[str]) -> tuple[InputWatcher, bool] | None:
        """Those of the version that has predicted last, and whether it is of the same model.

        One that is comes first.
        """
        known = {
            (split_model(other)[0] == split_model(name)[0], time, other): own
            for other in {*models, *self._models}
            if (own := self._model(other).inputs) and (time := own.last_tested_us) is not None
        }
        return (known[max(known)], max(known)[0]) if known else None

    def _cells(self, counts: TickCounts) -> tuple[dict[Cell, int], dict[Cell, WeightSums] | None]:
        """A prediction is taken for its own truth."""
        cells: dict[Cell, int] = {}
        weight_sums: dict[Cell, WeightSums] | None = {} if self._rules.is_weighted else None
        # Sorted, so that not even the rounding depends on the order of reading.
        for key, count in sorted(counts):
            if key.truth == NO_TAG:  # a false tag shows in its case as a whole
                continue
            cell = key.predicted if key.truth is None else key.truth, key.predicted
            cells[cell] = cells.get(cell, 0) + count
            if weight_sums is not None:
                sums = WeightSums(count * key.weight, count * key.weight**2)
                weight_sums[cell] = weight_sums.get(cell, WeightSums()).plus(sums)
        return cells, weight_sums

    def _accept_if_due(self, time: int, models: list[str], state: WatchState) -> set[str]:
        accept_at = self._rules.accept_at
        if accept_at is None or accept_at > time or accept_at == state.accepted_at:
            return set()
        state.accepted_at = accept_at
        for model in map(self._model, models):
            model.past = Past(self._rules)
            model.history += map(self._by_its_clock, model.detector.accept(time))
            segments = model.segments.accept(time) if model.segments else []
            model.segment_history += map(self._by_its_clock, segments)
            if model.inputs:
                model.inputs.accept(time, self._by_its_clock)
        return set(models)

    def _by_its_clock(self, accepted: Change) -> Change:
        """So that it is found when it was accepted."""
        lag_us = accepted.found_us(self._rules) - accepted.at_us
        return replace(accepted, at_us=accepted.at_us - lag_us)

    def _model(self, name: str) -> _Model:
        if name not in self._models:
            prefixes = self._prefix, self._past_prefix, *self._input_prefixes.values()
            own = [prefix + name.encode() for prefix in prefixes]
            self._models[name] = _Model(self._rules, *self._storage.get_many(own))
        return self._models[name]


def runner_with_detectors(
    rules: Rules, storage: Storage, prefix: bytes, on_mistakes: OnMistakes | None = None
) -> TaskRunner:
    """For a runner that counts a whole task. A shard's feeds the cluster's detectors."""
    watch = DriftWatch(rules, storage, prefix, Detectors(rules, storage, prefix))
    return TaskRunner(rules, storage, prefix, watch, on_mistakes)

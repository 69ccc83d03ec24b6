"""One model version's watch on its segments, and its stored form."""

import zlib
from heapq import nlargest

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from monitor.drift import normal
from monitor.drift.segments import evidence, expectation, missing
from monitor.drift.segments.catalogue import (
    WHOLE,
    Catalogue,
    CellRows,
    ValueIds,
    dumped,
    loaded,
    rows_of_format_2,
)
from monitor.drift.segments.evidence import StepSums
from monitor.drift.steps import DriftStep, Pace
from monitor.engine import batch
from monitor.engine.batch import Coded
from monitor.engine.columns import Floats, Integers, Mask, Records, combinations, is_last
from monitor.engine.confusion import CASE
from monitor.engine.events import DAY_US, HOUR_US
from monitor.engine.rules import Rules
from monitor.engine.ticks.status import Change, KindStatus, Segment, SegmentStatus
from monitor.engine.ticks.ticks import TICK_US, Sliced, weights_of

MAX_ALARMS, _MAX_CLASSES = 20, 50
_GONE_AFTER_US = DAY_US  # without a pair, which ends a segment's alarm
_STEP_PAIRS = 400
_SLOW_STEP_PAIRS, _SLOW_STEP_US = 50, 6 * HOUR_US
_MOST_UNCOUNTED = 2000  # cells of predictions
_PROBATION_PAIRS, _BURST_SHARE = 300, 0.02
_CONFIRMING_STEPS = 2
# Segments share their records, and the luckiest of hundreds goes further than one rate does.
_OFF_RECORD = 3.0
_USUAL_TRAFFIC_US = 7 * DAY_US  # from the start
_WEIGHT_MEMORY = 0.98  # of the usual weight, from one step to the next


class _Alarm(Struct):
    """A segment in alarm. The numbers of its classes are sums since the fault was found."""

    key: int  # of its row in the catalogue
    raised: Change
    seen_us: int
    excess: dict[str, float] = {}  # by true class: mistakes beyond those expected
    mistakes: dict[str, dict[str, float]] = {}  # by true class, then predicted
    pairs: float = 0  # format 2 had these sums in place of a recent rate
    errors: float = 0

    def __post_init__(self) -> None:
        if self.raised.recent_rate is None and self.pairs:
            self.raised = self.raised.following(self.pairs - self.errors, self.pairs)

    def now(self) -> Change:
        truth = max(sorted(self.mistakes), key=lambda n: round(self.excess[n], 6), default=None)
        predicted = truth and max(sorted(own := self.mistakes[truth]), key=own.__getitem__)
        return replace(self.raised, class_name=truth, mistaken_for=predicted)

    def note_classes(self, cells: list[tuple[str, str, float, float]]) -> None:
        """Each has its true class, predicted class, errors and expected errors."""
        for truth, predicted, errors, expected in cells:
            self.excess[truth] = self.excess.get(truth, 0) + errors - expected
            if errors and truth != CASE:
                own = self.mistakes.setdefault(truth, {})
                own[predicted] = own.get(predicted, 0) + errors
        self.excess = _largest(self.excess)
        self.mistakes = {n: _largest(own) for n, own in self.mistakes.items() if n in self.excess}


def _largest(amounts: dict[str, float]) -> dict[str, float]:
    return dict(nlargest(_MAX_CLASSES, sorted(amounts.items()), key=lambda item: item[1]))


class _SegmentsState(Struct):
    """A release may add a field, but must not rename one or change what it means."""

    names: ValueIds = field(default_factory=ValueIds)
    table: bytes = b""  # the catalogue's rows, compressed
    rows: bytes = b""  # the same in format 2
    open: Sliced | None = None  # the pairs of the step that is not closed yet
    pace: Pace = field(default_factory=Pace)
    learned_pairs: int = 0
    alarms: list[_Alarm] = []
    labels: bytes = b""  # the rest of `table`
    uncounted: Sliced | None = None  # predictions since the last step


_decode = batch.decoder(_SegmentsState).decode


def watched_paths(saved: bytes) -> set[str]:
    state: _SegmentsState = _decode(saved)
    return state.names.paths


class SegmentWatcher:
    """Feed it in time order."""

    def __init__(self, rules: Rules, saved: bytes | None = None) -> None:
        self._rules = rules
        state: _SegmentsState = _decode(saved) if saved else _SegmentsState()
        self._start(state)
        paths = set(rules.slice_paths)
        self._catalogue.keep_slices(paths)
        state.alarms = [own for own in state.alarms if dict(own.raised.segment).keys() <= paths]
        for cells in filter(None, [state.open, state.uncounted]):
            cells.values = {p: own for p, own in cells.values.items() if p in paths}

    def dump(self) -> bytes:
        state = self._state
        if not state.table:
            state.table, state.labels = (zlib.compress(n, 1) for n in dumped(self._catalogue.rows))
        return batch.encode(state)

    def observe(self, cells: Sliced) -> list[Change]:
        """Take the positive counts of some whole ticks."""
        state, changes = self._state, []
        cells = Sliced.joined([*filter(None, [state.open, state.uncounted]), cells])
        pairs = cells.take(np.flatnonzero(cells.truths.codes >= 0))
        predictions = np.flatnonzero(cells.truths.codes < 0)
        made = cells.ticks[predictions] * TICK_US
        ends = np.flatnonzero(is_last(pairs.ticks))
        totals, times = pairs.counts.cumsum()[ends], pairs.ticks[ends] * TICK_US
        first = start = used = counted = 0
        while first < len(ends):
            # A step visits every segment, so its size grows with them to bound the work per pair.
            full = totals.searchsorted(used + max(_STEP_PAIRS, len(self._catalogue.rows) // 8))
            slow = max(
                totals.searchsorted(used + _SLOW_STEP_PAIRS),
                times.searchsorted(times[first] + _SLOW_STEP_US),
            )
            if (last := int(min(full, slow))) == len(ends):
                break
            began, at = (int(times[each]) - self._rules.settle_us for each in (first, last))
            step = state.pace.step(began, at, int(totals[last]) - used)
            until = int(made.searchsorted(times[last], side="right"))
            self._count_predictions(cells, predictions[counted:until])
            changes += self._take_step(step, pairs.take(slice(start, ends[last] + 1)))
            first, start, used, counted = last + 1, ends[last] + 1, int(totals[last]), until
        if len(predictions := predictions[counted:]) > _MOST_UNCOUNTED:
            self._count_predictions(cells, predictions)
            predictions = predictions[:0]
        state.open, state.uncounted = pairs.take(slice(start, None)), cells.take(predictions)
        return changes

    def accept(self, time_us: int) -> list[Change]:
        """Take what comes next as normal. Returns what that cleared."""
        alarms = self._state.alarms
        self._start(_SegmentsState())
        return [alarm.raised.accepted(time_us) for alarm in alarms]

    def status(self) -> SegmentStatus:
        state, settings = self._state, self._rules.drift
        needed = settings.baseline_events
        if not self._is_ready:
            waiting = int(state.open.counts.sum()) if state.open else 0
            learned = min(needed, state.learned_pairs + waiting)
            return SegmentStatus(KindStatus("learning", learned, needed))
        alarms = tuple(alarm.now() for alarm in state.alarms)
        return SegmentStatus(
            KindStatus("active" if alarms else "quiet", needed, needed, *alarms[:1]),
            alarms,
            expectation.shift(self._catalogue, settings.tolerance),
        )

    @property
    def _is_ready(self) -> bool:
        state = self._state
        return bool(state.alarms) or state.learned_pairs >= self._rules.drift.baseline_events

    def _start(self, state: _SegmentsState) -> None:
        self._state = state
        rows = loaded(*(own and zlib.decompress(own) for own in (state.table, state.labels)))
        rows = rows_of_format_2(zlib.decompress(state.rows)) if state.rows else rows
        state.table = state.rows = b""  # `dump` fills it again, as it does after each step
        self._catalogue = Catalogue(state.names, rows, self._rules.max_slice_values + 1)

    def _count_predictions(self, cells: Sliced, at: Integers) -> None:
        if len(at):
            values = {path: Coded(own.codes[at], own.names) for path, own in cells.values.items()}
            weights = cells.counts[at] * weights_of(cells.grades[at])
            self._catalogue.count_predictions(values, weights)
            self._state.table = b""

    def _take_step(self, step: DriftStep, pairs: Sliced) -> list[Change]:
        catalogue, counts = self._catalogue, pairs.counts.astype(np.float64)
        members = catalogue.register(pairs.truths, pairs.values, counts, step.at_us)
        each = weights_of(pairs.grades)
        weights = counts * each
        is_usual = step.age_us < _USUAL_TRAFFIC_US
        expectation.note_traffic(catalogue, members, members.sums(weights), step.events, is_usual)
        rows = catalogue.rows[members.rows]
        rows["usual_weight"] = np.maximum(
            _usual_weights(members, weights, each), rows["usual_weight"] * _WEIGHT_MEMORY
        )
        truths = pairs.predicted.looked_up(
            pairs.truths.names.index(name) if name in pairs.truths.names else -1
            for name in pairs.predicted.names
        )
        errors = weights * (truths != pairs.truths.codes)
        cells = StepSums(weights, errors, weights * expectation.error_rates(rows, members))
        # One heavy mistake must not count as many.
        scale = 1 / np.maximum(rows["usual_weight"], _usual_weights(members, errors, each))
        is_held = self._note_alarms(step, pairs, rows, members, cells, scale)
        missing.note(rows, members, step, pairs, errors > 0)
        found, changes = self._test(step, rows, members, cells, scale, is_held)
        named = None
        if self._is_ready:
            if len(self._state.alarms) < MAX_ALARMS and found.is_shown.any():
                named = evidence.choose(rows, found, missing.shares(rows, catalogue.rows))
            is_suspect = evidence.suspects(rows, found) | _newcomers(rows, members, counts, step)
            is_outage, is_suspect[WHOLE] = is_suspect[WHOLE], False
            # A new value that is hard looks like an outage until it has been learned.
            is_new = (rows["new_us"] > 0) & (rows["pairs"] < evidence.MIN_PAIRS)
            is_held |= members.cells_in(is_suspect) | (is_outage & ~members.cells_in(is_new))
            is_held |= bool(changes) or named is not None
        if not is_held.all():
            expectation.learn(rows, members, weights * ~is_held, errors * ~is_held)
        missing.learn(rows, members, weights, is_held)
        self._state.learned_pairs += step.events
        signal = None if named is None else normal.raise_alarm(rows["test"], named, found)
        catalogue.rows[members.rows], self._state.table = rows, b""
        if signal:
            alarm = self._raise(step, int(members.rows[named]), signal)
            alarm.note_classes(_by_class(pairs, cells, (members.table == named).any(axis=0)))
            changes.append(alarm.now())
        return changes

    def _note_alarms(
        self,
        step: DriftStep,
        pairs: Sliced,
        rows: Records,
        members: CellRows,
        cells: StepSums,
        scale: Floats,
    ) -> Mask:
        """Gives the cells that are in a segment in alarm."""
        in_any = np.zeros(len(pairs), np.bool)
        for alarm in self._state.alarms:
            for row in np.flatnonzero(rows["key"] == alarm.key).tolist():
                if not normal.in_alarm(rows["test"])[row]:  # it had lost its row
                    normal.resume(rows["test"], row, *alarm.raised.error_rates)
                is_its = (members.table == row).any(axis=0)
                size, errors = (float(own[is_its].sum() * scale[row]) for own in cells[:2])
                alarm.raised = alarm.raised.following(size - errors, size)
                alarm.seen_us = step.at_us
                alarm.note_classes(_by_class(pairs, cells, is_its))
                in_any |= is_its
        return in_any

    def _test(
        self,
        step: DriftStep,
        rows: Records,
        members: CellRows,
        cells: StepSums,
        scale: Floats,
        is_in_alarm: Mask,
    ) -> tuple[normal.Evidence, list[Change]]:
        """Also gives the alarms that were cleared."""
        state, tests, tolerance = self._state, rows["test"], self._rules.drift.tolerance
        # The pairs of the segments in alarm are left out of the others, so those have no echo.
        rest = StepSums(*(amounts * ~is_in_alarm for amounts in cells))
        sums = evidence.sums(rows, members, rest, scale, tolerance)
        if (is_up := normal.in_alarm(tests)).any():
            sums[is_up] = evidence.sums(rows, members, cells, scale, tolerance)[is_up]
        count, is_learning = len(self._catalogue.rows), not self._is_ready
        terms = normal.Terms(
            count, steps=_CONFIRMING_STEPS, is_learning=is_learning, off_record=_OFF_RECORD
        )
        found = normal.extend(tests, step, sums, terms)
        # A segment may vary as much as the whole does.
        tests["records"] = np.maximum(tests["records"], tests["records"][WHOLE])
        cleared = normal.clear_alarms(tests, step, sums, terms, found)
        ends = {int(rows["key"][row]): signal.began_us for row, signal in cleared.items()}
        for alarm in (own for own in state.alarms if step.began_us - own.seen_us > _GONE_AFTER_US):
            ends[alarm.key], is_its = step.at_us, self._catalogue.rows["key"] == alarm.key
            normal.forget_runs(self._catalogue.rows["test"], np.flatnonzero(is_its).tolist())
        ended = {
            own.key: own.raised.accepted(step.at_us) for own in state.alarms if own.key in ends
        }
        changes = [replace(own, began_us=ends[key]) for key, own in ended.items()]
        state.alarms = [alarm for alarm in state.alarms if alarm.key not in ends]
        return found, changes

    def _raise(self, step: DriftStep, row: int, signal: normal.Signal) -> _Alarm:
        catalogue, tests = self._catalogue, self._catalogue.rows["test"]
        running = np.flatnonzero(tests["runs"].any(axis=(1, 2)) & ~normal.in_alarm(tests))
        named, *others = catalogue.segments(catalogue.rows["key"][[row, *running]])
        echoes = zip(running.tolist(), others, strict=True)
        normal.forget_runs(tests, [at for at, other in echoes if _overlap(named, other)])
        rates = round(1 - signal.expected, 6), round(1 - signal.observed, 6)
        raised = Change("slice", None, True, signal.began_us, step.at_us, *rates, segment=named)
        alarm = _Alarm(int(catalogue.rows["key"][row]), raised, step.at_us)
        self._state.alarms.append(alarm)
        return alarm


def _usual_weights(members: CellRows, amounts: Floats, each: Floats) -> Floats:
    """For each row, the weight of the pair that a random unit of those amounts belongs to."""
    if each.min() == each.max():
        return np.full(len(members.rows), each[0])
    usual: Floats = members.sums(amounts * each) / members.sums(amounts).clip(1e-300)
    return usual.clip(each.min())


def _newcomers(rows: Records, members: CellRows, counts: Floats, step: DriftStep) -> Mask:
    """New values that arrive in numbers. Learned at once, they would explain a fault away."""
    pairs, is_value = members.sums(counts), rows["depth"] == 1
    rows["new_us"][is_value & (rows["seen"] == pairs)] = step.began_us
    is_young = (rows["new_us"] > 0) & (rows["seen"] - pairs < _PROBATION_PAIRS)
    mask: Mask = is_young & (pairs >= _BURST_SHARE * step.events)
    return mask


def _by_class(
    pairs: Sliced, cells: StepSums, is_chosen: Mask
) -> list[tuple[str, str, float, float]]:
    examples, kinds = combinations(
        [pairs.truths.codes[is_chosen], pairs.predicted.codes[is_chosen]]
    )
    names = (
        map(column.names.__getitem__, column.codes[is_chosen][examples].tolist())
        for column in (pairs.truths, pairs.predicted)
    )
    errors, expected = (np.bincount(kinds, own[is_chosen]).tolist() for own in cells[1:])
    return list(zip(next(names), next(names), errors, expected, strict=True))


def _overlap(one: Segment, other: Segment) -> bool:
    return all(dict(one).get(path, value) == value for path, value in other)

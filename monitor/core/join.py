"""Pairs predictions with labels by id.

- A case is everything held for one id: the last prediction of each model version, and the labels.
- Of the labels within the horizon of a prediction the last holds, by time, partition and offset.
- A case's result is a function of its events alone, so the order of reading does not matter.
- A prediction lapses when progress passes its time + horizon and its read time + grace. A case is
  dropped when that is true of all its events.
- Every case has a timer at or before the next time that something is due for it.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from operator import attrgetter

import msgspec
from msgspec import Struct

from monitor.core.cells import DELAY, LABELLED, PREDICTED, Movements
from monitor.core.delays import BOUNDS_US
from monitor.core.events import LONG_AGO, SECOND, Batch, Fate, Label, Prediction
from monitor.core.health import DELAY_BUCKETS_S, Health
from monitor.core.rules import Rules
from monitor.core.storage import Changes, Storage
from monitor.core.timeline import Timeline

# Beyond this a case keeps its earliest and latest labels and forgets those between. That can change
# a result only if the edge of the horizon falls among the forgotten.
MAX_LABELS = 64
TIMER_BYTES_PER_STEP = 400_000  # about 10,000 ids


class Case(Struct, array_like=True, omit_defaults=True, gc=False):
    predictions: list[Prediction]
    labels: list[Label]  # in order
    unmatched: str | None = None  # why its label counts for no prediction, if so


class JoinState(Struct):
    """What the join stores beside its cases."""

    labels_from: int = LONG_AGO  # an earlier label may have gone unread
    waits_us: tuple[int, int, int] = (0, 0, 0)  # the horizon, grace and settle last used
    timer_lead_us: int = 0  # timers are filed this much late and fired this much early


class Step:
    """One atomic unit of work, and what it does to the counts."""

    def __init__(self, number: int, epoch: int) -> None:
        self.number = number
        self.epoch = epoch
        self.changes: Changes = {}
        self.added = Movements()
        self.removed = Movements()
        self.timers: defaultdict[int, list[bytes]] = defaultdict(list)
        self.delays_us: list[int] = []


_encode = msgspec.msgpack.Encoder().encode
_decode_case = msgspec.msgpack.Decoder(Case).decode
_decode_keys = msgspec.msgpack.Decoder(list[bytes]).decode
_order = attrgetter("time", "partition", "offset")


class Join:
    def __init__(
        self, rules: Rules, state: JoinState, health: Health, storage: Storage, prefix: bytes
    ) -> None:
        self._rules = rules
        self._state = state
        self._health = health
        self._storage = storage
        self._prefix = prefix + b"c"
        self._timers = Timeline(storage, prefix + b"t")
        self._by_label_time = rules.time_basis == "label"
        # When a wait is shortened, the timers already filed must fire that much sooner.
        waits = (rules.horizon_us, rules.grace_us, rules.settle_us)
        state.timer_lead_us += max(0, *(a - b for a, b in zip(state.waits_us, waits, strict=True)))
        state.waits_us = waits

    def add(self, predictions: Batch[Prediction], labels: Batch[Label], step: Step) -> None:
        prefix = self._prefix
        prediction_keys = [prefix + id_.encode() for id_ in predictions.ids]
        label_keys = [prefix + id_.encode() for id_ in labels.ids]
        keys = sorted({*prediction_keys, *label_keys})
        cases = self._load(keys)
        for key, prediction in zip(prediction_keys, predictions.events, strict=True):
            case = cases.get(key)
            if case is None:
                cases[key] = Case([prediction], [])
                self._open(key, prediction, step)
            else:
                self._add_prediction(key, case, prediction, step)
        for key, label in zip(label_keys, labels.events, strict=True):
            case = cases.get(key)
            if case is None:
                case = cases[key] = Case([], [])
                self._set_timer(key, self._lapse_time(label), step)
            self._add_label(case, label, step)
        step.changes.update(zip(keys, map(_encode, map(cases.__getitem__, keys)), strict=True))
        self._finish(step)

    def advance(self, progress: int, step: Step) -> bool:
        """Do some of what is due by `progress`, and say whether that was all of it."""
        last_slot = -(-(progress + self._state.timer_lead_us) // SECOND)
        timers, done = self._timers.take(last_slot, TIMER_BYTES_PER_STEP, step.changes)
        keys = sorted({key for _, payload in timers for key in _decode_keys(payload)})
        next_slot_time = (last_slot + 1) * SECOND - self._state.timer_lead_us
        for key, case in self._load(keys).items():
            due, changed = self._wake(case, progress, step)
            if due is None:
                step.changes[key] = None
                if case.unmatched:
                    self._health.waiting[case.unmatched] -= 1
                    self._health.unmatched[case.unmatched] += 1
                continue
            self._set_timer(key, max(due, next_slot_time), step)
            if changed:
                step.changes[key] = _encode(case)
        self._finish(step)
        return done

    def _load(self, keys: list[bytes]) -> dict[bytes, Case]:
        values = self._storage.get_many(keys)
        return {key: _decode_case(value) for key, value in zip(keys, values, strict=True) if value}

    def _open(self, key: bytes, prediction: Prediction, step: Step) -> None:
        pending = self._health.pending
        pending[prediction.model] = pending.get(prediction.model, 0) + 1
        due = self._lapse_time(prediction)
        if self._by_label_time:
            self._show(prediction, step)
        else:
            due = min(due, prediction.time + self._rules.settle_us)
        self._set_timer(key, due, step)

    def _add_prediction(self, key: bytes, case: Case, new: Prediction, step: Step) -> None:
        old = next((held for held in case.predictions if held.model == new.model), None)
        if old is not None:
            health = self._health
            repeats = health.duplicates if old.predicted == new.predicted else health.corrections
            repeats["predictions"] += 1
            if _order(new) < _order(old):
                return
            case.predictions = [held for held in case.predictions if held is not old]
            if old.epoch:
                step.removed.others[old.epoch, PREDICTED, old.model, old.predicted].append(old.time)
                _move_pair(old, step.removed)
            new.pair_epoch = old.pair_epoch
            if old.truth is None and old.fate is Fate.PENDING:
                health.pending[old.model] -= 1
        case.predictions.append(new)
        self._open(key, new, step)
        self._match(case, step, is_repeat=old is not None)

    def _add_label(self, case: Case, label: Label, step: Step) -> None:
        labels = case.labels
        if labels:
            health = self._health
            repeats = health.duplicates if labels[-1].truth == label.truth else health.corrections
            repeats["labels"] += 1
            insort(labels, label, key=_order)
            if len(labels) > MAX_LABELS:
                del labels[MAX_LABELS // 2]
        else:
            labels.append(label)
        self._match(case, step)

    def _match(self, case: Case, step: Step, is_repeat: bool = False) -> None:
        """Bring every prediction of the case in line with its labels."""
        horizon = self._rules.horizon_us
        matched = False
        for prediction in case.predictions:
            truth = None
            delay = None  # of the earliest label; a withdrawal is not one
            for label in case.labels:
                gap = label.time - prediction.time
                if -horizon <= gap <= horizon:
                    matched = True
                    truth = label.truth
                    if delay is None and truth is not None:
                        delay = gap if gap > 0 else 0
            if truth is not None and delay is not None:
                if prediction.truth is None and not is_repeat:
                    step.delays_us.append(delay)
                self._pair(prediction, truth, delay, bisect_left(BOUNDS_US, delay), step)
            elif prediction.fate is not Fate.IMPLIED:
                self._pair(prediction, None, 0, None, step)
            elif prediction.truth is None or prediction.delay_bin is not None:
                self._pair(prediction, self._rules.implied_label, horizon, None, step)
        unmatched = None
        if not matched and case.labels and case.labels[-1].truth is not None:
            unmatched = "outside_horizon" if case.predictions else "no_prediction"
        if unmatched != case.unmatched:
            if case.unmatched:
                self._health.waiting[case.unmatched] -= 1
            if unmatched:
                self._health.waiting[unmatched] += 1
            case.unmatched = unmatched

    def _pair(
        self, held: Prediction, truth: str | None, delay: int, delay_bin: int | None, step: Step
    ) -> None:
        pair_time = held.time + delay if self._by_label_time else held.time
        if truth == held.truth and (
            truth is None or (pair_time == held.pair_time and delay_bin == held.delay_bin)
        ):
            return
        if held.fate is Fate.PENDING:
            self._health.pending[held.model] += (truth is None) - (held.truth is None)
        if held.epoch and held.truth is not None:
            _move_pair(held, step.removed)
        held.truth, held.pair_time, held.delay_bin = truth, pair_time, delay_bin
        if held.epoch and truth is not None:
            _move_pair(held, step.added, step.epoch)

    def _show(self, held: Prediction, step: Step) -> None:
        """Put a prediction, and its pair if it has one, into the windows."""
        held.epoch = step.epoch
        step.added.others[held.epoch, PREDICTED, held.model, held.predicted].append(held.time)
        if held.truth is not None:
            _move_pair(held, step.added, step.epoch)

    def _wake(self, case: Case, progress: int, step: Step) -> tuple[int | None, bool]:
        """Settle and lapse what is due. Returns the next due time, and whether the case changed."""
        changed = False
        dues = []
        for held in case.predictions:
            if not held.epoch:
                if (due := held.time + self._rules.settle_us) <= progress:
                    self._show(held, step)
                    changed = True
                else:
                    dues.append(due)
            if (due := self._lapse_time(held)) > progress:
                dues.append(due)
            elif held.fate is Fate.PENDING:
                self._lapse(held, step)
                changed = True
        if not dues and case.labels:
            due = max(map(self._lapse_time, case.labels))
            return (due if due > progress else None), changed
        return min(dues, default=None), changed

    def _lapse(self, held: Prediction, step: Step) -> None:
        implied = self._rules.implied_label
        can_imply = implied is not None and held.time >= self._state.labels_from
        held.fate = Fate.IMPLIED if can_imply else Fate.EXPIRED
        if held.truth is None:
            self._health.pending[held.model] -= 1
            if can_imply:
                self._health.implied += 1
                self._pair(held, implied, self._rules.horizon_us, None, step)
            else:
                self._health.expired += 1

    def _lapse_time(self, event: Prediction | Label) -> int:
        rules = self._rules
        return max(event.time + rules.horizon_us, event.read_time + rules.grace_us) + 1

    def _set_timer(self, key: bytes, due: int, step: Step) -> None:
        step.timers[-(-(due + self._state.timer_lead_us) // SECOND)].append(key)

    def _finish(self, step: Step) -> None:
        for slot, keys in step.timers.items():
            self._timers.put(slot, step.number, _encode(keys), step.changes)
        delays = sorted(step.delays_us)
        ends = [bisect_right(delays, bound * SECOND) for bound in DELAY_BUCKETS_S] + [len(delays)]
        for number, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
            self._health.delay_counts[number] += end - start
        self._health.delay_sum_s += sum(delays) / SECOND


def _move_pair(held: Prediction, into: Movements, new_epoch: int = 0) -> None:
    """Note the prediction's pair: as it was counted, or as it is counted from `new_epoch` on."""
    if held.truth is None:
        return
    is_revision = held.pair_epoch != 0
    epoch = held.pair_epoch = new_epoch or held.pair_epoch
    model = held.model
    into.pairs[epoch, model, held.truth, held.predicted, held.slices, is_revision].append(
        held.pair_time
    )
    into.others[held.epoch, LABELLED, model].append(held.time)
    if held.delay_bin is not None:
        into.others[epoch, DELAY, model, held.delay_bin].append(held.pair_time)

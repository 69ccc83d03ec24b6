"""One model version's watch on its inputs.

The newest predictions are kept for a while. If a field was under no suspicion during that time, its
values may join the *reference*, a sample of the healthy past to which `usual` is fitted now and
then. So what is usual follows a season, and never a fault.

A new version starts from what an earlier one knew. Only a user can say that a change is meant.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import compress

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from monitor.drift import normal
from monitor.drift.baseline import Baselines
from monitor.drift.inputs import symptoms
from monitor.drift.inputs.symptoms import (
    ONE_VALUE,
    REASONS,
    STEP,
    UNRELATED,
    SymptomCounter,
    Symptoms,
)
from monitor.drift.inputs.usual import USUAL, Description, fitted
from monitor.drift.normal import Evidence, Signal, Terms
from monitor.drift.steps import DriftStep, Pace
from monitor.engine import batch
from monitor.engine.columns import Floats, Integers, Mask, Records, no_integers
from monitor.engine.events import HOUR_US, LONG_AGO
from monitor.engine.input_values import ABSENT, BLANK, MAX_INPUTS, PREDICTED, InputValues
from monitor.engine.rules import Rules
from monitor.engine.ticks.sample import InputSample
from monitor.engine.ticks.status import Change, InputsStatus, KindStatus
from monitor.engine.ticks.ticks import TICK_US

# In predictions. The reference ends with the last that joined it, so that new values count at once.
RECENT, REFERENCE, JOINING = 1000, 2000, 500
_LEAST_TURNOVER = 0.01  # of the reference, at each fit
_LEAST_PRESENT = 0.1  # of a step, for a key of an object to become a field
_LARGE_STEP, _TEXTS_PER_FIELD = 500, 20
_SYMPTOMS = len(REASONS)


class _Open(Struct):
    """The predictions of the next step."""

    values: InputValues = field(default_factory=lambda: InputValues([PREDICTED], no_integers()))
    began_us: int = 0


class _Tests(Struct):
    recent: InputValues = field(default_factory=lambda: InputValues([PREDICTED], no_integers()))
    baselines: Baselines = field(default_factory=Baselines)
    pace: Pace = field(default_factory=Pace)
    seen: int = 0  # predictions. The next two are such counts, by field
    added_at: dict[str, int] = field(default_factory=lambda: {PREDICTED: 0})
    suspected_at: dict[str, int] = {}
    alarms: list[Change] = []
    history: list[Change] = []
    is_full: bool = False  # some field found no room
    one_valued: dict[str, float] = {}  # see `symptoms.is_testable`
    # If it started from an earlier version: how many of its first predictions are still to come,
    # and the time of the last of them so far.
    first_left: int = 0
    first_until_us: int = LONG_AGO
    may_lack: bool = False  # it started from another model, and its first step is still to come
    keyless: tuple[str, ...] = ()  # the paths that had no field at the last step


class _Fit(Struct):
    reference: InputValues = field(default_factory=lambda: InputValues([PREDICTED], no_integers()))
    usual: bytes = b""
    seen: int = 0  # when it was made, like the next
    at_us: int = 0
    count: int = 0


PARTS = b"o", b"t", b"f"  # the three are stored apart, as each changes less often than the last
_decode_open, _decode_tests, _decode_fit = (
    batch.decoder(own).decode for own in (_Open, _Tests, _Fit)
)


class InputWatcher:
    def __init__(
        self,
        rules: Rules,
        open_: bytes | None = None,
        tests: bytes | None = None,
        fit: bytes | None = None,
    ) -> None:
        """Start afresh, or from what `changed` gave for each of `PARTS`."""
        self._rules = rules
        self._open: _Open = _decode_open(open_) if open_ else _Open()
        self._tests: _Tests = _decode_tests(tests) if tests else _Tests()
        self._fit: _Fit = _decode_fit(fit) if fit else _Fit()
        self._changed = set(PARTS)
        self._status: InputsStatus | None = None
        self._before: Description | None = None
        self._set_fields([PREDICTED, *filter(self._is_configured, self._fields)])

    @property
    def _fields(self) -> list[str]:
        return self._tests.recent.fields

    @property
    def history(self) -> list[Change]:
        return self._tests.history

    @property
    def is_new(self) -> bool:
        return not self._tests.seen and not len(self._open.values.table)

    @property
    def last_tested_us(self) -> int | None:
        """None while it learns."""
        is_ready = self._tests.seen >= self._rules.drift.baseline_events
        return self._tests.pace.previous_us if is_ready else None

    def start_from(self, earlier: "InputWatcher", is_kin: bool) -> None:
        """What that knew weighs as much as a first baseline, so this version's own soon prevails.

        Slices are left out, since a new version may well get other traffic.
        """
        theirs, needed, fields = earlier._tests, self._rules.drift.baseline_events, earlier._fields
        baselines = Baselines(dict(theirs.baselines.keys))
        rows = baselines.rows = theirs.baselines.rows.copy()
        rows["hits"] *= needed / rows["events"].clip(needed)
        rows["events"] = rows["events"].clip(max=needed)
        baselines.forget_held()
        normal.forget_runs(baselines.tests, list(range(rows.size)))
        self._tests = _Tests(InputValues(fields, no_integers()), baselines, history=self.history)
        self._tests.seen = self._tests.first_left = needed
        self._tests.may_lack = not is_kin
        self._tests.added_at, self._tests.one_valued = dict.fromkeys(fields, 0), theirs.one_valued
        self._fit, self._status = replace(earlier._fit, seen=needed, count=0), None
        is_known = earlier._usual["kind"] != ABSENT
        self._forget({*self._rules.only_slices, *compress(fields[1:], ~is_known[1:])})

    def changed(self) -> Iterator[tuple[bytes, bytes]]:
        """The parts that are to be stored again."""
        if b"t" in self._changed:
            self._tests.baselines.pack()
        for key, part in zip(PARTS, (self._open, self._tests, self._fit), strict=True):
            if key in self._changed:
                yield key, batch.encode(part)
        self._changed = set()

    def observe(self, sample: InputSample) -> None:
        """Take whole ticks, in order."""
        start, self._status = 0, None
        self._changed.add(b"o")
        while start < len(sample):
            if not (waiting := len(self._open.values.table)):
                self._open.began_us = int(sample.ticks[start]) * TICK_US
            tick = int(sample.ticks[min(start + STEP - waiting, len(sample)) - 1])
            end = int(sample.ticks.searchsorted(tick, side="right"))
            values = sample.values.take(slice(start, end))
            values = InputValues.joined([self._open.values, values]) if waiting else values
            self._open.values, start = values, end
            if len(values.table) >= STEP:
                self._step(values, tick * TICK_US)
                self._open = _Open()

    def accept(self, time_us: int, dated: Callable[[Change], Change]) -> None:
        """Take what comes next as normal."""
        history = self.history + [dated(own.accepted(time_us)) for own in self._tests.alarms]
        self._open, self._tests, self._fit = _Open(), _Tests(history=history), _Fit()
        self._status = None
        self._set_fields([PREDICTED])

    def status(self) -> InputsStatus:
        tests, needed = self._tests, self._rules.drift.baseline_events
        if self._status is None:
            alarms, fields = tuple(tests.alarms), self._fields
            state = KindStatus("active" if alarms else "quiet", needed, needed, *alarms[:1])
            if tests.seen < needed and not alarms:
                state = KindStatus("learning", tests.seen + len(self._open.values.table), needed)
            newest = np.concatenate([tests.recent.table, self._open.values.columns(fields)])
            now = InputValues(fields, newest[-JOINING:].ravel(), tests.recent.texts)
            each = Description(now, self._usual).against(self._described())
            self._status = InputsStatus(state, alarms, each, tests.is_full, tests.keyless)
        return self._status

    def _set_fields(self, fields: list[str]) -> None:
        """Those that stay keep all that they have learned."""
        tests, fit, before = self._tests, self._fit, self._fields
        old, keys = tests.baselines, [f"{n} {own}" for own in fields for n in range(_SYMPTOMS // 2)]
        tests.baselines = Baselines()
        tests.baselines.add(keys)
        kept = [key for key in keys if key in old.keys]
        tests.baselines.rows[: len(kept)] = old.rows[[old.keys[key] for key in kept]]
        tests.added_at = {own: tests.added_at.get(own, tests.seen) for own in fields}
        tests.alarms = [own for own in tests.alarms if own.input in fields]
        tests.history = [own for own in tests.history if self._is_configured(own.input or "")]
        tests.recent, fit.reference = (_with(own, fields) for own in (tests.recent, fit.reference))
        usual = np.frombuffer(fit.usual, USUAL)
        if fields[: len(before)] != before:  # the partners have other places
            usual, tests.is_full = fitted(fit.reference.table.T.copy()), False
        self._use(np.concatenate([usual, np.zeros(len(fields) - len(usual), USUAL)]))

    def _forget(self, fields: Collection[str]) -> None:
        """They are learned anew if they come again."""
        self._set_fields([own for own in self._fields if own not in fields])

    def _is_configured(self, name: str) -> bool:
        return name.partition("\t")[0] in self._rules.input_paths

    def _use(self, usual: Records) -> None:
        self._usual, self._fit.usual = usual, usual.tobytes()
        self._counter = SymptomCounter(usual, np.isin(self._fields, self._rules.only_slices))
        self._changed, self._before = set(PARTS), None

    def _described(self) -> Description:
        self._before = self._before or Description(self._fit.reference, self._usual)
        return self._before

    def _admit(self, values: InputValues) -> None:
        new = [own for own in values.fields if own not in self._tests.added_at]
        if new := sorted(filter(self._is_configured, new), key=lambda own: ("\t" in own, own)):
            shares = (values.columns(new) != 0).mean(axis=0)
            pairs = zip(new, shares, strict=True)
            new = [own for own, share in pairs if "\t" not in own or share >= _LEAST_PRESENT]
            room = MAX_INPUTS + 1 - len(self._fields)
            self._tests.is_full |= len(new) > room
            if new[:room]:
                self._set_fields(self._fields + new[:room])
        paths = {own.partition("\t")[0] for own in self._fields}
        self._tests.keyless = tuple(own for own in self._rules.input_paths if own not in paths)

    def _step(self, values: InputValues, time_us: int) -> None:
        if self._tests.may_lack:  # another model need not have the same inputs
            counts = np.count_nonzero(values.columns(self._fields), axis=0)
            self._forget({*compress(self._fields, counts == 0)} - {PREDICTED})
            self._tests.may_lack = False
        self._admit(values)
        tests, table = self._tests, values.columns(self._fields)
        if tests.first_left > 0:
            tests.first_left, tests.first_until_us = tests.first_left - len(table), time_us
        # One burst can be one customer's, so a large step counts alone only after another.
        is_large = min(len(table), tests.pace.previous_events) >= _LARGE_STEP
        step = tests.pace.step(self._open.began_us, time_us, len(table))
        step = replace(step, batch=is_large)
        self._test(step, np.ascontiguousarray(table.T))
        tests.seen += len(table)
        texts = tests.recent.texts = tests.recent.texts | values.texts
        self._learn(table, time_us)
        recent = np.concatenate([tests.recent.table, table])[-RECENT:]
        tests.recent = InputValues(self._fields, recent.ravel(), texts)
        if len(texts) > _TEXTS_PER_FIELD * len(self._fields):
            tests.recent = _with_used_texts(tests.recent)
        self._changed.add(b"t")

    def _test(self, step: DriftStep, table: Integers) -> None:
        tests, fields, needed = self._tests, self._fields, self._rules.drift.baseline_events
        baselines, shape = tests.baselines, (len(fields), _SYMPTOMS)
        baselines.add([])
        rows, (rates, doubts) = baselines.tests, (own.reshape(shape) for own in baselines.rates())
        was_up = normal.in_alarm(rows).reshape(shape)
        events, hits = self._counter.count(table, rates, np.count_nonzero(was_up, axis=1) > 0)
        one_valued = np.array([tests.one_valued.get(own, 0.0) for own in fields])
        is_tested = symptoms.is_testable(rates, self._described(), one_valued) | was_up
        is_tested &= (baselines.rows["events"] > 0).reshape(shape)
        tested = Symptoms(events * is_tested, hits * is_tested)
        sums = symptoms.scored(tested, rates, doubts, self._usual["is_category"])
        caution = np.tile(symptoms.CAUTION, len(fields))
        terms = Terms(len(rows), caution=caution, is_learning=tests.seen < needed)
        evidence = normal.extend(rows, step, sums, terms)
        ages = tests.seen - np.array([*tests.added_at.values()])
        is_ready = ages >= needed
        evidence.is_shown[~is_ready.repeat(_SYMPTOMS)] = False
        # However large, a step or two of one common value may be a part of a sorted batch.
        in_runs = rows["runs"][ONE_VALUE::_SYMPTOMS, :, normal.EVENTS]
        evidence.is_shown[ONE_VALUE::_SYMPTOMS] &= in_runs > 2 * events[:, ONE_VALUE, None]
        self._blame(rows, evidence)
        signals = normal.judge(rows, step, sums, terms, evidence)
        is_up = normal.in_alarm(rows).reshape(shape)
        self._follow_alarms(step, signals, is_up, events, hits)

        is_suspect = evidence.strengths.reshape(len(fields), -1).max(axis=1) >= normal.SUSPICIOUS
        is_broken = (was_up | is_up).any(axis=1)
        is_suspect = is_suspect & is_ready | is_broken
        tests.suspected_at |= {fields[at]: tests.seen for at in is_suspect.nonzero()[0]}
        is_rising = rows["runs"][..., normal.INFO].any(axis=1) & is_ready.repeat(_SYMPTOMS)
        is_held = (is_suspect.repeat(_SYMPTOMS) | is_rising).reshape(-1, 2)
        is_lost = is_broken.repeat(_SYMPTOMS).reshape(-1, 2)
        baselines.forget_held(is_lost)
        events, hits = (own.reshape(-1, 2) * ~is_lost for own in (events, hits))
        baselines.learn(step, events, hits, is_held)
        is_learned = ~is_suspect & ~is_rising[ONE_VALUE::_SYMPTOMS]
        weights = is_learned * step.events / (ages + step.events)
        one_valued += (symptoms.has_one_value(table) - one_valued) * weights
        tests.one_valued = {own: n for own, n in zip(fields, one_valued.tolist(), strict=True) if n}

    def _blame(self, rows: Records, evidence: Evidence) -> None:
        """A lost tie shows at both its ends. The field that fits worst is the one that broke."""
        at = np.arange(UNRELATED, len(rows), _SYMPTOMS)
        if not evidence.is_shown[at].any():
            return
        runs = rows["runs"][at, evidence.strengths[at].argmax(axis=1)]
        rates = runs[:, normal.HITS] / np.maximum(runs[:, normal.EVENTS], 1)
        rates *= (evidence.strengths[at].max(axis=1) > 0) & ~normal.in_alarm(rows)[at]
        partners = self._usual["partners"]
        worst = int(np.where(evidence.is_shown[at].any(axis=1), rates, 0).argmax())
        is_blamed = rates[worst] >= rates[partners[worst]].max()
        evidence.is_shown[np.delete(at, worst) if is_blamed else at] = False
        if is_blamed:
            misled = at[(partners == worst).any(axis=1) & ~normal.in_alarm(rows)[at]]
            normal.forget_runs(rows, misled.tolist())

    def _follow_alarms(
        self, step: DriftStep, signals: dict[int, Signal], is_up: Mask, events: Floats, hits: Floats
    ) -> None:
        """A reason's alarm is up while that of any of its symptoms is."""
        tests, alarms = self._tests, {}
        for alarm in tests.alarms:
            at = self._fields.index(alarm.input or "")
            own = (is_up[at] & (np.array(REASONS) == alarm.reason)).argmax()
            following = alarm.following(float(hits[at, own]), float(events[at, own]), JOINING)
            alarms[alarm.input, alarm.reason] = following
        for row, signal in signals.items():
            at, symptom = divmod(row, _SYMPTOMS)
            key = name, reason = self._fields[at], REASONS[symptom]
            is_raised = bool(is_up[at, np.array(REASONS) == reason].any())
            if is_raised == signal.raised != (key in alarms):
                times = signal.began_us, step.at_us
                change = Change("input", None, is_raised, *times, *signal.rates, (), None, *key)
                if is_raised and signal.began_us <= tests.first_until_us:
                    change = replace(change, is_from_start=True)
                tests.history.append(change)
                if alarms.pop(key, None) is None:
                    alarms[name, reason] = change
        tests.alarms = list(alarms.values())

    def _is_fit_due(self, time_us: int) -> bool:
        """Often while the past is short, or some field's is. Later at most once an hour."""
        fit, since = self._fit, self._tests.seen - self._fit.seen
        is_young = 2 * since >= fit.seen - max(self._tests.added_at.values())
        is_old = since >= REFERENCE and time_us - fit.at_us >= HOUR_US
        return since >= RECENT and (is_young or is_old)

    def _learn(self, table: Integers, time_us: int) -> None:
        tests, fit, needed = self._tests, self._fit, self._rules.drift.baseline_events
        reference, since = fit.reference.table, tests.seen - fit.seen
        is_held = np.array(
            [
                tests.seen - tests.suspected_at.get(own, -np.inf) <= 2 * RECENT
                for own in self._fields
            ]
        )
        if tests.seen - len(table) < needed:
            reference = np.concatenate([reference, table])[-REFERENCE - JOINING :]
            is_due = since >= fit.seen or tests.seen >= needed
        elif is_due := self._is_fit_due(time_us):
            joining = np.where(is_held, BLANK, tests.recent.table[:JOINING])
            reference = np.concatenate([_turned_over(reference, fit.count), joining])
            fit.count += 1
        else:
            return
        texts = tests.recent.texts | fit.reference.texts
        fit.reference = InputValues(self._fields, reference.ravel(), texts)
        self._changed, self._before = set(PARTS), None
        if is_due:
            usual = fitted(reference.T.copy())
            usual[is_held] = self._usual[is_held]
            self._use(usual)
            fit.seen, fit.at_us = tests.seen, time_us
            fit.reference = _with_used_texts(fit.reference)


def _turned_over(reference: Integers, count: int) -> Integers:
    """The last that joined take the places of some older ones, so that each fit weighs alike."""
    older, last = reference[:REFERENCE].copy(), reference[REFERENCE:]
    share = max(JOINING / (REFERENCE + JOINING * (count + 1)), _LEAST_TURNOVER)
    taken = min(len(last), int(share * REFERENCE))
    places = np.random.default_rng(count).permutation(len(older))[:taken]
    last = last[np.arange(taken) * len(last) // max(taken, 1)]
    # Some whole rows stay, or a lasting fault would blank out all that its field once was.
    is_taken = (places >= JOINING) | (last != BLANK).all(axis=1)
    older[places[is_taken]] = last[is_taken]
    return older


def _with(values: InputValues, fields: list[str]) -> InputValues:
    """Nothing is known of a new field's past."""
    table = np.where([own in values.fields for own in fields], values.columns(fields), BLANK)
    return InputValues(fields, table.ravel(), values.texts)


def _with_used_texts(values: InputValues) -> InputValues:
    cells = np.fromiter(values.texts, np.int64, len(values.texts))
    used = cells[np.isin(cells, values.cells)].tolist()
    return replace(values, texts={cell: values.texts[cell] for cell in used})

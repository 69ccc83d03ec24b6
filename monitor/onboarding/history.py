"""How a task's objectives would have fared on its history, and which ones that history has kept."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from monitor.clock import wall_time
from monitor.config.schema import Config
from monitor.config.task import TaskConfig
from monitor.config.values import shortest
from monitor.drift.due import FAR_APART, median_delays_s
from monitor.drift.past import EVER, Past
from monitor.engine.batch import Batch
from monitor.engine.columns import Floats, Integers
from monitor.engine.confusion import Confusion
from monitor.engine.events import DAY_US, LONG_AGO, STREAMS, Stream, split_model
from monitor.engine.runner import TaskRunner
from monitor.engine.snapshot import Snapshot
from monitor.engine.storage import Changes
from monitor.engine.ticks.status import DriftReport, ScoreKey
from monitor.engine.ticks.ticks import PLAIN, TICK_US, Sliced, TickCounts, TickKey
from monitor.engine.ticks.watch import DriftWatch, TickRelease, WatchState
from monitor.findings import verdicts
from monitor.findings.finding import Finding
from monitor.findings.wording import counted, decimal
from monitor.onboarding.advice import Setting, note, warning
from monitor.onboarding.samples import Effort, OpenSource, Search, decoded
from monitor.onboarding.survey import Survey
from monitor.scores.late_labels import LateLabels
from monitor.scores.scores import Score, bounded_headline_scores, headlines
from monitor.sources.files.parts import Parts
from monitor.sources.files.stream import SideReader
from monitor.store.rocks import RocksStore

LEAST_DAYS = 28  # to show how a model varies
OFTEN = 0.02  # of the days, which is about one in two months
ONE_MISS_DAYS = 2  # that a single miss can touch, in a window of a day
# A worse fall is still to come, above all if the history has had no bad day. So an objective allows
# this many times the worst so far, and this many times the fall that one reading in four has.
WORST_FALLS, COMMON_FALLS = 1.25, 7
PROPOSED = "accuracy", "macro_f1"


class History(NamedTuple):
    source: str  # in words
    overall: Sequence[Past]  # one for each model version
    slices: Sequence[Past] = ()  # one for each of their slice values


class _Recorder:
    """Takes the place of the detectors, and reads only what the objectives need."""

    def __init__(self, task: TaskConfig) -> None:
        self._task = task
        windows_us = {str(span): span for span in _spans(task) if span != EVER}
        rules = replace(task.rules(), windows_us=windows_us)
        self.overall = defaultdict[str, Past](lambda: Past(rules, scorer=self._scores))
        self.slices = defaultdict[tuple[str, str, str], Past](
            lambda: Past(rules, scorer=self._scores)
        )

    def feed(self, release: TickRelease, state: WatchState, changes: Changes) -> None:
        for tick, counts in release.ticks:
            for key, count in counts:
                if key.truth is not None and key.role == PLAIN and count > 0:
                    self.overall[key.model].observe(tick * TICK_US, [(key, count)])
        for subject, tick, counts in _by_slice_value(release.sliced) if release.sliced else ():
            self.slices[subject].observe(tick * TICK_US, counts)

    def reports(self, models: Sequence[str]) -> Mapping[str, DriftReport]:
        return {}

    def _scores(self, matrix: Confusion) -> Iterator[tuple[ScoreKey, Score, int]]:
        alerts = self._task.alerts
        if matrix.pairs < alerts.min_pairs:
            return
        for score in bounded_headline_scores(matrix, self._task.betas):
            yield (score.name, score.beta), score, matrix.pairs
        for each in verdicts.class_objectives(alerts, matrix):
            if each.pairs >= each.least_pairs:
                yield (f"{each.class_name}.{each.score.name}", None), each.score, matrix.pairs


def _by_slice_value(sliced: Sliced) -> Iterator[tuple[tuple[str, str, str], int, TickCounts]]:
    cells = sliced.models, sliced.truths, sliced.predicted, sliced.grades
    keys = list(map(TickKey, *(column.tolist() for column in cells)))
    for path, values in sliced.values.items():
        rows = zip(
            values.tolist(), sliced.ticks.tolist(), keys, sliced.counts.tolist(), strict=True
        )
        for value, tick, key, count in rows:
            if value is not None and key.truth is not None:
                yield (key.model, path, value), tick, [(key, count)]


def count_events(
    config: Config, task: TaskConfig, sources: Mapping[Stream, OpenSource], effort: Effort
) -> tuple[Snapshot, History]:
    """Joins all of the files, or as much of the topics as can be read in `effort.search_s`."""
    task = task if task.alerts.slice_objectives else replace(task, slices={})
    files = {stream: own for stream, own in sources.items() if isinstance(own, Parts)}
    now, newest, recorder = wall_time(), LONG_AGO, _Recorder(task)

    def batches(stream: Stream) -> Iterator[Batch]:
        if files:
            return (batch for _, batch in SideReader(files, task, stream).batches(now))
        pages = decoded(config, sources, effort.records, stream, task)
        return (page.batch for page in Search(pages, Effort(effort.records, effort.search_s / 2)))

    rules = replace(task.rules(), windows_us={}, grace_us=0, retires=False, awaits_more=False)
    with (
        tempfile.TemporaryDirectory(prefix="monitor-") as scratch,
        RocksStore(Path(scratch)) as store,
    ):
        runner = TaskRunner(rules, store, b"T", DriftWatch(rules, store, b"T", recorder))
        runner.slide(now)
        oldest = now
        for batch in batches("labels"):
            runner.submit(Batch(), _on_time(batch), now)
            newest = int(batch.times.max(initial=newest))
            oldest = int(batch.times.min(initial=oldest))
        if not files:  # older labels were not reached, or are gone
            runner.labels_unread_before(oldest)
        for batch in batches("predictions"):
            runner.submit(_on_time(batch), Batch(), now)
            newest = int(batch.times.max(initial=newest))
        end = min(now, newest) if newest > LONG_AGO else now
        runner.advance(end, end)
        snapshot = runner.snapshot()
    if oldest == LONG_AGO:  # an undated label matches no dated prediction
        return snapshot, History(f"{_in_words(sources)}, where some labels have no time", [])
    if rules.corrects_for_delay and _are_far_apart(LateLabels(snapshot, rules, end, end, 1)):
        # The alerts go by corrected scores, which are meant to come to the settled ones.
        settled = replace(task, time_basis="prediction")
        return snapshot, count_events(config, settled, sources, effort)[1]
    overall = alerted(task, recorder.overall.items())
    slices = alerted(task, ((model, past) for (model, _, _), past in recorder.slices.items()))
    for past in *overall, *slices:
        past.finish()
    return snapshot, History(_in_words(sources), overall, slices)


def _are_far_apart(late: LateLabels) -> bool:
    """Whether the typical delays of mistakes and of successes are."""
    if not late.are_late or not late.profile.depends_on_outcome:
        return False
    quick_s, slow_s = median_delays_s(late.profile.wrong_and_right.shares)
    return bool(slow_s >= FAR_APART * quick_s)


def long_history(config: Config, task: TaskConfig, found: Survey, effort: Effort) -> History:
    """For a proposal. It is left empty if the survey has read all there is, and that is short."""
    sources = {stream: found.side(stream).source for stream in STREAMS}
    times = [time for time in (*found.labelled.values(), *found.matched.values()) if time > 0]
    is_short = max(times, default=0) - min(times, default=0) < (LEAST_DAYS - 2) * DAY_US
    if is_short and found.labels.is_whole:
        return History(_in_words(sources), [])
    return count_events(config, task, sources, effort)[1]


def _in_words(sources: Mapping[Stream, OpenSource]) -> str:
    return "the files" if isinstance(sources["labels"], Parts) else "the sample"


def alerted(task: TaskConfig, pasts: Iterable[tuple[str, Past]]) -> list[Past]:
    """Those of the model versions that are not ignored."""
    return [own for model, own in pasts if split_model(model)[1] not in task.alerts.ignore_versions]


def _on_time(batch: Batch) -> Batch:
    """As if it had been read before its time passed."""
    return replace(batch, read_times=np.full(len(batch), LONG_AGO))


def _spans(task: TaskConfig) -> list[int]:
    """The alerts' window and each longer one."""
    spans = task.rules().windows_us
    least = spans.get(task.alert_window, math.inf)
    return [*sorted(span for span in spans.values() if span >= least), EVER]


class _Judged(NamedTuple):
    """The readings by which an alert would have gone."""

    days: Integers
    values: Floats
    uppers: Floats

    @classmethod
    def of(cls, task: TaskConfig, pasts: Sequence[Past], name: str) -> "_Judged":
        """At each time, that of the shortest window with enough pairs."""
        betas = headlines()[name].betas(task.betas) if name in headlines() else [None]
        found, spans = [np.empty((3, 0))], _spans(task)
        for past, beta in ((past, beta) for past in pasts for beta in betas):
            shorter: list[tuple[Integers, int]] = []
            for own in filter(None, (past.readings(span, (name, beta)) for span in spans)):
                is_judged = own.pairs >= task.alerts.min_pairs
                with_enough = own.ends[is_judged]
                for ends, step_us in shorter:
                    until = ends.searchsorted([own.ends - step_us, own.ends], side="right")
                    is_judged &= until[0] == until[1]
                shorter.append((with_enough, own.step_us))
                rows = np.array([(own.ends - 1) // DAY_US, own.values, own.uppers])
                found.append(rows[:, is_judged])
        days, values, uppers = np.hstack(found)
        return cls(days.astype(np.int64), values, uppers)

    @property
    def day_count(self) -> int:
        return len(set(self.days.tolist()))

    def days_under(self, objective: float) -> int:
        return len(set(self.days[self.uppers < objective].tolist()))

    def kept(self) -> float | None:
        """An objective that it has always kept, with room to spare."""
        if self.day_count < LEAST_DAYS:
            return None
        worst, low, usual = np.quantile(self.values, [0, 0.25, 0.5]).tolist()
        least: float = usual - max(WORST_FALLS * (usual - worst), COMMON_FALLS * (usual - low))
        digits = 2 if least < 0.99 else 3
        return math.floor(min(least, 0.998) * 10**digits) / 10**digits if least >= 0.01 else None


def _too_short(history: History) -> str:
    return (
        f"It takes {LEAST_DAYS} days with enough pairs to show how the model varies, and there are "
        f"fewer in {history.source}."
    )


def objective_findings(task: TaskConfig, histories: Sequence[History]) -> Iterator[Finding]:
    """Each objective on the history that judges it on the most days."""
    alerts = task.alerts
    wanted = [("objectives", name, least) for name, least in alerts.objectives.items()]
    for name, own in alerts.class_objectives.items():
        wanted += [("class_objectives", f"{name}.{score}", least) for score, least in own.items()]
    wanted += [("slice_objectives", name, least) for name, least in alerts.slice_objectives.items()]
    told = set[str]()  # the histories that were said to be too short
    for key, name, least in wanted:
        each = [
            (_Judged.of(task, own.slices if key == "slice_objectives" else own.overall, name), own)
            for own in histories
        ]
        judged, history = max(each, key=lambda own: own[0].day_count)
        days, missed = judged.day_count, judged.days_under(least)
        text = f"Objective: `alerts.{key}.{name}` of {shortest(least)} "
        if key == "slice_objectives" and task.is_multilabel and name != "accuracy":
            yield note("objective", f"{text}was not tried. For tags, only a slice's accuracy is.")
            continue
        if not days:
            text += f"was not tried, for want of pairs in {history.source}."
            yield note("objective", text)
            continue
        text += (
            f"would have been missed on {missed:,} of {counted(days, 'day')} in {history.source}."
        )
        if days < LEAST_DAYS and history.source not in told:
            text += f" {_too_short(history)}"
            told.add(history.source)
        if missed <= max(ONE_MISS_DAYS, OFTEN * days):
            yield note("objective", text)
        else:
            highest = math.floor(100 * judged.uppers.min()) / 100
            text += f" Each miss pages. The highest that it always kept is {highest:g}."
            yield warning("objective_often_missed", text)


def proposal(task: TaskConfig, history: History) -> Finding:
    judged = {name: _Judged.of(task, history.overall, name) for name in PROPOSED}
    days = judged["accuracy"].day_count
    kept = {name: least for name, own in judged.items() if (least := own.kept())}
    if days < LEAST_DAYS:
        later = "`monitor check` proposes some once the service has run that long."
        return note("objective", f"Objectives: none yet. {_too_short(history)} {later}")
    seen = " ".join(
        f"{headlines()[name].heading} was typically {decimal(float(np.median(own.values)))}, and "
        f"at worst {decimal(own.values.min())}."
        for name, own in judged.items()
    )
    text = f"Objectives: {history.source} had enough pairs on {days:,} days. {seen}"
    if not kept:
        return note("objective", f"{text} So no objective would always have been kept.")
    values = {name: shortest(least) for name, least in kept.items()}
    setting = Setting("alerts.objectives", values, f"kept on all of {days:,} days. A miss pages")
    advice = "The proposed ones lie under that. If the worst was a fault, raise them."
    return note("objective", f"{text} {advice}", setting)

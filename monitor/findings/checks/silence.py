"""Checks for streams that stop, and labels that are too few. An excluded event never came."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from monitor.engine.activity import HOUR_US, SLOT_US
from monitor.engine.events import DAY_US, STREAMS, Stream
from monitor.engine.snapshot import WindowStatus
from monitor.engine.windows import ALL, PARTS
from monitor.findings.check import AlertSpec, JudgedVersion, task_check, version_check
from monitor.findings.finding import Found, plain
from monitor.findings.streams import LEAST_LABELS, MARGIN, RECENT_US, JudgedTask
from monitor.findings.view import TaskView
from monitor.findings.wording import moment, percent
from monitor.scores.summary import Summary

PREDICTIONS_PATIENCE_US, LABELS_PATIENCE_US = HOUR_US // 2, 6 * HOUR_US
# The margin on a long pause of predictions. It allows for a change of the clocks.
LATE_START_US = HOUR_US + PREDICTIONS_PATIENCE_US
# Of a file's predictions, so many may follow its last label. More may if labels have their cases'
# times, since those always end early.
ORDINARY_TAIL, BACKDATED_TAIL = 0.25, 0.45
DRY_SHARE = 0.2  # of the usual coverage


def _silence(task: JudgedTask, stream: Stream, now: int, patience_us: float) -> Found | None:
    """A stream whose events are all rejected has not stopped."""
    view, activity, last = task.view, task.activity, task.last_arrival(stream)
    if last is None:
        since = activity.started if view.reading else activity.first_arrival.get("predictions")
        text = f"No {stream} have arrived"
    else:
        since, now = last, now - view.snapshot.unconfirmed_us
        text = f"No {stream} have arrived since {view.when(last)}"
    if view.reading is None:
        text = f"The {stream} end at {view.when(last)}" if last else f"There are no {stream}"
    elif rejected := activity.rejected.get(stream):
        slot = max(activity.read[stream])
        if rejected.get(slot) == activity.read[stream][slot]:
            since = max(since or 0, (slot + 1) * SLOT_US)
    if since is None or since <= 0 or now - since <= patience_us:
        return None
    if view.config.stream(stream).exclude:
        text += ", other than excluded ones"
    if stream == "labels" and view.config.join.implied_label is not None:
        text += ", so cases get the implied label, right or wrong"
    return Found(plain(f"{text}."), since=since)


def _predictions_patience_us(task: JudgedTask, last: int) -> int:
    usual_us = task.rhythms["predictions"].longest_pause_us(last, LATE_START_US)
    return max(PREDICTIONS_PATIENCE_US, usual_us)


def _silent_predictions(task: JudgedTask) -> Found | None:
    if task.view.reading is None or (now := task.read_until) is None:
        return None
    if limit := task.view.config.alerts.predictions_silent_after:
        return _silence(task, "predictions", now, limit.us)
    last = task.last_arrival("predictions") or 0
    return _silence(task, "predictions", now, _predictions_patience_us(task, last))


@task_check(
    "predictions_silent",
    "warning",
    "Check that the model is serving, and logging to the configured topic.",
    "no_evidence",
    AlertSpec("PredictionsSilent", "No predictions are coming in."),
)
def _(task: JudgedTask) -> Iterator[Found]:
    if found := _silent_predictions(task):
        yield found


def _labels_patience_us(task: JudgedTask) -> float:
    view = task.view
    if limit := view.config.alerts.labels_silent_after:
        return limit.us
    if (last := task.last_arrival("labels")) is None or task.may_be_backdated:
        return max(LABELS_PATIENCE_US, view.rules.horizon_us)  # the first may take so long
    if last - task.activity.first_arrival.get("labels", last) < 2 * HOUR_US:
        return MARGIN * DAY_US  # all so far may be one daily batch
    labels, predictions = task.rhythms["labels"], task.rhythms["predictions"]
    patience_us = max(LABELS_PATIENCE_US, labels.longest_pause_us(last))
    # After an odd pause of the predictions, such as a holiday, there was nothing to label.
    place = int(predictions.times.searchsorted(last, "right"))
    for paused, resumed in pairwise(predictions.times[max(0, place - 1) : place + 1].tolist()):
        if resumed - paused > _predictions_patience_us(task, paused):
            wait_us = max(LABELS_PATIENCE_US, MARGIN * labels.gap_us)
            return max(patience_us, resumed - last + wait_us)
    return patience_us


def _silent_labels(task: JudgedTask) -> Found | None:
    now = task.read_until if task.view.reading else task.last_arrival("predictions")
    if now is None or "predictions" not in task.view.snapshot.health.newest_event:
        return None
    return _silence(task, "labels", now, _labels_patience_us(task))


@task_check(
    "labels_silent",
    "warning",
    "Restart whatever produces the labels, and have it send those that it missed.",
    "stale",
    AlertSpec("LabelsSilent", "Predictions are coming in, but no labels."),
)
def _(task: JudgedTask) -> Iterator[Found]:
    if (found := _silent_labels(task)) and not _silent_predictions(task):
        remedy = None if task.view.reading else "Find out why, and add the labels that are missing."
        yield found._replace(remedy=remedy)


@task_check(
    "labels_end_early",
    "info",
    "Add the later labels once they have come. To judge only the time before, give `--at`.",
    "stale",
)
def _(task: JudgedTask) -> Iterator[Found]:
    """In files, which cannot show whether more labels will come."""
    view, last = task.view, task.last_arrival("labels")
    if view.reading or view.config.join.implied_label is not None or last is None:
        return
    usual_us = task.rhythms["labels"].longest_pause_us(last)
    if (task.last_arrival("predictions") or 0) - last <= usual_us:
        return  # the next batch is not due
    share = min(task.share_after(last), 1 - task.usual_coverage)
    is_large = share > (BACKDATED_TAIL if task.may_be_backdated else ORDINARY_TAIL)
    has_enough = sum(view.snapshot.health.delay_counts) >= LEAST_LABELS
    if is_large and has_enough and not _silent_labels(task):
        text = (
            f"The labels end at {view.when(last)}, so the last {share:.0%} of the predictions "
            "have none."
        )
        yield Found(plain(text), since=last, figures={"unlabelled_share": share})


@task_check("outage", "warning", "The scores say nothing of that time. Check the export.")
def _(task: JudgedTask) -> Iterator[Found]:
    """In files: the longest time of over a day without events, of those that are not usual."""
    for stream in STREAMS if task.view.reading is None else ():
        rhythm = task.rhythms[stream]
        times = rhythm.times[rhythm.times > 0]
        gaps = np.diff(times)
        for place in np.argsort(-gaps)[: (gaps > DAY_US).sum()]:
            start, end = int(times[place]) + SLOT_US, int(times[place + 1])
            sides = rhythm.events_between(1, start), rhythm.events_between(end, task.view.time + 1)
            if min(sides) >= LEAST_LABELS and end - start > rhythm.longest_pause_us(start):
                period = " to ".join(moment(time, task.view.time) for time in (start, end))
                yield Found(
                    plain(f"There are no {stream} from {period}."), {"stream": stream}, start
                )
                return


def _stated(view: TaskView, summary: Summary) -> int:
    """Predictions with a label. Implied ones would hide that the stated ones have gone."""
    if view.config.join.implied_label is None or view.config.basis == "label":
        return summary.labelled
    return round(summary.confusion.pairs * (1 - (summary.implied_share or 0)))


def _due_in(version: JudgedVersion, window: WindowStatus, limit: float) -> tuple[int, int]:
    """Its labelled predictions and all, of those that are due. None need counting if enough are."""
    view, due = version.view, version.task.labels_due
    summary = view.windows[window.name][version.model]
    labelled, predictions = _stated(view, summary), summary.predictions
    if labelled >= limit * predictions or (view.bucket_start(window) or 0) >= due:
        return 0, 0
    for bucket in view.buckets(window, version.model):
        if bucket.end > due:
            predictions -= (own := summary.of(bucket.counts)).predictions
            labelled -= _stated(view, own)
    return labelled, predictions


def _coverages(version: JudgedVersion) -> Iterator[tuple[tuple[int, int], float, float, str]]:
    """Each way to judge: the counts, the least predictions, the least coverage, and whose."""
    view, task, limits = version.view, version.task, version.view.config.alerts
    rate, ever = view.config.labels.least_rate, view.windows[ALL][version.model]
    least, limit = limits.min_pairs / rate, limits.min_coverage * rate
    if not view.timed_windows or not task.is_dated:
        is_due = not task.is_dated or task.label_wait_us < RECENT_US
        if is_due and view.config.join.implied_label is None:
            yield (ever.labelled, ever.predictions), least, limit, "its predictions"
        return
    longest = view.timed_windows[-1]
    if task.usual_coverage:  # a sudden fall need not wait until it shows in the longest window
        dry = min(limit, DRY_SHARE * task.usual_coverage)
        window = next((w for w in view.timed_windows if w.name == task.window), longest)
        enough = max(least, LEAST_LABELS / task.usual_coverage)
        yield _due_in(version, window, dry), enough, dry, f"its predictions in {window.name}"
    if view.config.join.implied_label is not None:
        return
    if task.labels_due > (view.bucket_start(longest, PARTS // 2) or 0):
        if longest.complete or view.reading is None:
            whose = f"its predictions in {longest.name}"
            yield _due_in(version, longest, limit), least, limit, whose
    elif ever.predictions > view.windows[longest.name][version.model].predictions:
        yield task.last_due_days(least), least, limit, "the task's latest predictions"


@version_check(
    "coverage_low",
    "warning",
    "If other versions get labels, compare how this one spells an id. If only a sample is ever "
    "labelled, set `labels.sample_rate` or lower `alerts.min_coverage`.",
    "doubt",
    AlertSpec("CoverageLow", "Few predictions get a label.", "15m"),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    """Where labels are an audit, the limits are of the predictions that it should reach."""
    view, task = version.view, version.task
    if task.read_until is None or not any(view.snapshot.health.delay_counts):
        return
    for (labelled, predictions), least, limit, whose in _coverages(version):
        if predictions >= max(1, least) and labelled < limit * predictions:
            share = percent(labelled / predictions)
            text = (
                f"Of {whose}, {predictions:,} are due for a label, and {share} of those have one."
            )
            labels = {"window": view.timed_windows[-1].name if view.timed_windows else ALL}
            yield Found(plain(text), labels, figures={"coverage": labelled / predictions})
            return

"""The check that enough of the predictions whose labels are due have one."""

from collections.abc import Iterator

from monitor.engine.snapshot import WindowStatus
from monitor.engine.windows import ALL, PARTS
from monitor.findings.check import AlertSpec, version_check
from monitor.findings.finding import Found, plain
from monitor.findings.streams import (
    LEAST_LABELS,
    RECENT_US,
)
from monitor.findings.subjects import JudgedVersion
from monitor.findings.view import TaskView
from monitor.findings.wording import percent
from monitor.scores.summary import Summary

DRY_SHARE = 0.2  # of the usual coverage


def _stated(view: TaskView, summary: Summary) -> int:
    """Predictions with a label. Implied ones would hide that the stated ones have gone."""
    if view.config.join.implied_label is None or view.config.basis == "label":
        return summary.labelled
    return round(summary.confusion.pairs * (1 - (summary.implied_share or 0)))


def _due_in(version: JudgedVersion, window: WindowStatus, limit: float) -> tuple[int, int]:
    """Its labelled predictions and all, of those that are due. None need counting if enough are."""
    view, due = version.view, version.task.streams.labels_due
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
    view, streams, limits = version.view, version.task.streams, version.view.config.alerts
    rate, ever = view.config.labels.least_rate, view.windows[ALL][version.model]
    least, limit = limits.min_pairs / rate, limits.min_coverage * rate
    if not view.timed_windows or not streams.is_dated:
        is_due = not streams.is_dated or streams.label_wait_us < RECENT_US
        if is_due and view.config.join.implied_label is None:
            yield (ever.labelled, ever.predictions), least, limit, "its predictions"
        return
    longest = view.timed_windows[-1]
    if streams.usual_coverage:  # a sudden fall need not wait until it shows in the longest window
        dry = min(limit, DRY_SHARE * streams.usual_coverage)
        window = next((w for w in view.timed_windows if w.name == streams.window), longest)
        enough = max(least, LEAST_LABELS / streams.usual_coverage)
        yield _due_in(version, window, dry), enough, dry, f"its predictions in {window.name}"
    if view.config.join.implied_label is not None:
        return
    if streams.labels_due > (view.bucket_start(longest, PARTS // 2) or 0):
        if longest.complete or view.reading is None:
            whose = f"its predictions in {longest.name}"
            yield _due_in(version, longest, limit), least, limit, whose
    elif ever.predictions > view.windows[longest.name][version.model].predictions:
        yield streams.last_due_days(least), least, limit, "the task's latest predictions"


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
    view, streams = version.view, version.task.streams
    if streams.read_until is None or not any(view.snapshot.health.delay_counts):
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

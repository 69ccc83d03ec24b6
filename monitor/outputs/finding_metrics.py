"""The gauges of findings, states and release verdicts, and those that say where a model fell."""

from collections.abc import Iterator

from monitor.engine.events import SECOND, split_model
from monitor.findings import inputs, segments
from monitor.findings.families import Family, Labels
from monitor.findings.finding import SUBJECT_LABELS, Finding
from monitor.findings.judgement import judgement_of
from monitor.findings.release import GAUGE_VALUES, release_of
from monitor.findings.view import TaskView
from monitor.outputs.recurring import Recurring


def version_labels(model: str) -> Labels:
    return dict(zip(("model", "model_version"), split_model(model), strict=True))


def finding_families(task: TaskView) -> Iterator[Family]:
    """No export cap applies to these."""
    judgement, recurring = judgement_of(task), Recurring(task)
    versions = {model: judgement.of_version(model) for model in recurring.models}
    # Of findings that differ only in what is no label, the first stands for all.
    distinct: dict[tuple[tuple[str, str], ...], Finding] = {}
    for finding in [*judgement.of_task, *(f for own in versions.values() for f in own.findings)]:
        distinct.setdefault(tuple(_labels(finding, recurring).items()), finding)
    findings = [(dict(labels), finding) for labels, finding in distinct.items()]
    yield Family("finding", "1 for each finding", [(own, 1) for own, _ in findings])
    yield Family(
        "finding_figure",
        "The present figures of a finding",
        [(own | {"figure": name}, n) for own, f in findings for name, n in f.figures.items()],
    )
    yield Family(
        "finding_start_timestamp_seconds",
        "When what a finding tells of began",
        [(own, finding.since and finding.since / SECOND) for own, finding in findings],
    )
    yield Family(
        "state",
        "1 for the state that the model version is in",
        [(version_labels(model) | {"state": own.state}, 1) for model, own in versions.items()],
    )
    yield Family(
        "release_verdict",
        "What `monitor gate` says of the model version: 1 passes, -1 fails, 0 is too early to say",
        [
            (version_labels(model) | {"window": window, "score": score}, GAUGE_VALUES[verdict])
            for model in versions
            for window in task.windows
            if (release := release_of(task, model, window))
            for score, verdict in release.verdicts.items()
        ],
    )


def _labels(finding: Finding, recurring: Recurring) -> Labels:
    labels = {"code": finding.code, "severity": finding.severity}
    if finding.model is not None:
        labels |= version_labels(finding.model)
    labels |= {key: finding.labels[key] for key in SUBJECT_LABELS if key in finding.labels}
    if "class" in labels:
        labels["class"] = recurring.class_label(labels["class"])
    if "slice_value" in labels:
        labels["slice_value"] = recurring.slice_label(labels["slice"], labels["slice_value"])
    return labels


def segment_families(
    task: TaskView, model: str, labels: Labels, recurring: Recurring
) -> Iterator[Family]:
    label = recurring.class_label
    # Values that hold a plus sign can give two segments the same labels.
    by_labels = {tuple(s.labels.items()): c for s, c in reversed(segments.alarms(task, model))}
    alarms = [(labels | dict(own), change) for own, change in sorted(by_labels.items())]
    yield Family(
        "slice_drift_active",
        "1 for each segment whose accuracy has fallen more than that of the rest",
        [(own, 1) for own, _ in alarms],
    )
    yield Family(
        "slice_drift_start_timestamp_seconds",
        "When the fall in that segment began",
        [(own, change.began_us / SECOND) for own, change in alarms],
    )
    yield Family(
        "slice_drift_baseline_accuracy",
        "The accuracy that was expected in that segment",
        [(own, change.baseline_rate) for own, change in alarms],
    )
    yield Family(
        "slice_drift_recent_accuracy",
        "The accuracy in that segment since its fall began",
        [(own, change.recent_rate) for own, change in alarms],
    )
    yield Family(
        "slice_drift_mistake_info",
        "Names the class that has fallen most in that segment, and what it is mistaken for",
        [
            (
                own
                | {
                    "true_class": label(change.class_name),
                    "predicted_class": label(change.mistaken_for),
                },
                1,
            )
            for own, change in alarms
            if change.class_name and change.mistaken_for
        ],
    )
    moves = [(labels | s.labels, own) for s, own in filter(None, [segments.shift(task, model)])]
    yield Family(
        "slice_shift_baseline_share",
        "The usual share of the pairs of a hard segment that traffic has moved to",
        [(own, moved.baseline_share) for own, moved in moves],
    )
    yield Family(
        "slice_shift_recent_share",
        "The recent share of the pairs of that segment",
        [(own, moved.recent_share) for own, moved in moves],
    )


def input_families(task: TaskView, model: str, labels: Labels) -> Iterator[Family]:
    found = inputs.by_importance(task, model)
    yield Family(
        "input_alarm",
        "1 for each input that is broken, with the reason",
        [
            (labels | {"input": name, "reason": str(change.reason)}, 1)
            for name, _, alarms in found
            for change in alarms
        ],
    )
    yield Family(
        "input_missing_share",
        "The share of the newest predictions that lack the input",
        [(labels | {"input": name}, own.now.missing) for name, own, _ in found if own.now],
    )

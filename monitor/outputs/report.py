"""A task's report, and its entry in the list of tasks. `schema.py` has their shapes."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from monitor.config.task import TaskConfig
from monitor.engine.confusion import Confusion
from monitor.engine.counts.confusion import LAYOUT as CELLS
from monitor.engine.counts.slices import LAYOUT as SLICE_CELLS
from monitor.engine.events import STREAMS, split_model
from monitor.engine.probabilities.layout import TENTHS
from monitor.engine.snapshot import WindowStatus
from monitor.engine.ticks.status import Change
from monitor.engine.windows import ALL
from monitor.findings import inputs, segments, verdicts
from monitor.findings.finding import Finding
from monitor.findings.judgement import Judgement, judgement_of
from monitor.findings.release import release_of, why_old
from monitor.findings.segments import NamedSegment
from monitor.findings.view import TaskView
from monitor.outputs import schema
from monitor.outputs.bounds import CLASS_CELLS, admit, paced, size_of
from monitor.outputs.gauges import (
    cost_values,
    named,
    probability_values,
    scores_by_amount,
    step_values,
    window_values,
)
from monitor.outputs.schema import with_scores
from monitor.scores.fairness import Gap, Measure
from monitor.scores.scores import (
    Score,
    bounded_class_scores,
    bounded_headline_scores,
    class_scores,
    headline_scores,
    predicted_share,
)
from monitor.syntax.times import format_exact_time, format_time

OMITTABLE = "classes", "confusion", "slices"


class Extent(NamedTuple):
    """How much of a report is wanted."""

    models: Sequence[str]
    windows: Collection[str]
    omitted: Collection[str] = ()  # of `OMITTABLE`, each of which is then empty


def is_wanted(model: str, query: Mapping[str, str]) -> bool:
    name, version = split_model(model)
    return (query.get("model", name), query.get("version", version)) == (name, version)


def judge(task: TaskView) -> Judgement:
    """With every version judged, one at a time."""
    for model in paced(task.snapshot.models):
        judgement_of(task).of_version(model)
    return judgement_of(task)


def _sizes(task: TaskView, extent: Extent) -> Iterator[int]:
    """What every scrape works out too is free."""
    of_class = 0 if "classes" in extent.omitted else CLASS_CELLS
    for model, window in product(extent.models, extent.windows):
        counts = task.snapshot.counts[model].totals[window]
        cells, classes = size_of(counts, CELLS)
        yield of_class * classes + (0 if "confusion" in extent.omitted else cells)
        if "slices" not in extent.omitted:
            cells, classes = size_of(counts, SLICE_CELLS)
            yield cells + of_class * classes // 2  # they have half as many scores


def json_report(
    task: TaskView, after_at: Mapping[str, int] = {}, extent: Extent | None = None
) -> schema.ReportJson:
    """Keys follow the metric names. Nothing is capped, and a score that is 0/0 is null."""
    health, extent = task.snapshot.health, extent or Extent(task.snapshot.models, task.windows)
    remedy = f"Narrow it with `model`, `version` and `window`, or add `omit={','.join(OMITTABLE)}`."
    admit(_sizes(task, extent), remedy)
    judge(task)
    return schema.ReportJson(
        *heading(task),
        findings=[json_finding(task, finding) for finding in judgement_of(task).findings],
        events={
            stream: schema.EventsJson(
                read=health.events[stream],
                rejected=health.rejected[stream],
                duplicate=health.duplicates[stream],
                corrected=health.corrections[stream],
                passed_over=health.passed_over[stream],
                excluded=health.excluded[stream],
                after_at=after_at.get(stream, 0),
            )
            for stream in STREAMS
        },
        sample=task.config.join.sample,
        pending_predictions=health.pending,
        expired_predictions=health.expired,
        invalid_scores=health.invalid_scores,
        invalid_values=health.invalid_values,
        replaced_predictions=health.replaced,
        implied_labels=health.implied,
        unmatched_labels=health.matching_nothing(),
        alerts=json_alerts(task.config),
        compare=task.config.compare if task.config.compare.baseline else None,
        models=[_version(task, model, extent) for model in extent.models],
    )


def task_entry(task: TaskView) -> schema.TaskJson:
    reading, withheld, findings = task.reading, task.serving.withheld, judge(task).findings
    return schema.TaskJson(
        task=task.name,
        at=heading(task)[1],
        state="withheld" if withheld else "caught_up" if task.is_caught_up else "behind",
        problem=(reading.problem if reading else None) or withheld,
        progress=_time(reading.watermark if reading else None),
        windows=task.config.window_names,
        findings=[json_finding(task, finding) for finding in findings],
        warnings=[finding.in_full for finding in findings if finding.effect == "doubt"],
        models=None
        if task.serving.why_empty
        else [_listed(task, model) for model in task.snapshot.models],
    )


def heading(task: TaskView) -> tuple[str, str, bool]:
    """The fields of `HeadingJson`."""
    return task.name, format_time((task.serving.last_sum or task).time), task.is_caught_up


def json_alerts(config: TaskConfig) -> schema.AlertsJson:
    return msgspec.convert(config.alerts, schema.AlertsJson, from_attributes=True)


def json_subject(task: str, finding: Finding) -> dict[str, str]:
    subject = {"task": task}
    if finding.model is not None:
        subject["model"], subject["model_version"] = split_model(finding.model)
    return {**subject, **finding.labels}


def json_finding(task: TaskView, finding: Finding) -> schema.FindingJson:
    return schema.FindingJson(
        code=finding.code,
        severity=finding.severity,
        subject=json_subject(task.name, finding),
        since=_time(finding.since),
        figures=dict(finding.figures),
        summary=str(finding.summary),
        remedy=finding.remedy,
        settings=msgspec.to_builtins(finding.settings),
        effect=finding.effect,
    )


def _listed(task: TaskView, model: str) -> schema.ListedVersionJson:
    judged = judgement_of(task).of_version(model)
    grounds = [finding.grounds for finding in judged.findings]
    objectives = [each for each in grounds if isinstance(each, verdicts.Objective)]
    return schema.ListedVersionJson(
        *split_model(model),
        state=judged.state,
        reason=str(judged.reason),
        pairs=task.windows[ALL][model].confusion.pairs,
        drift=schema.DetectorsJson(**_detectors(task, model)),
        alarms=[_change(task, each) for each in grounds if isinstance(each, Change)],
        missed_objectives=[_objective(each) for each in objectives if each.verdict == "missed"],
    )


def _version(task: TaskView, model: str, extent: Extent) -> schema.VersionJson:
    judged, assessment = judgement_of(task).of_version(model), task.assessment(model)
    return schema.VersionJson(
        *split_model(model),
        state=judged.state,
        reason=str(judged.reason),
        windows={
            window.name: _window(task, model, window, extent.omitted)
            for window in paced(task.snapshot.windows)
            if window.name in extent.windows
        },
        why_not_compared=verdicts.why_not_compared(task, model),
        why_old=why_old(task, model),
        drift=_drift(task, model),
        calibration_pairs=assessment.calibration_pairs if assessment else UNSET,
    )


def _detectors(task: TaskView, model: str) -> dict[str, schema.DetectorState]:
    return {kind: own.state for kind, own in task.snapshot.drift[model].status.kinds.items()}


def _drift(task: TaskView, model: str) -> schema.DriftJson:
    return schema.DriftJson(
        **_detectors(task, model),
        segments=[
            msgspec.structs.replace(_change(task, each.grounds), why=str(each.summary))
            for each in judgement_of(task).of_version(model).findings
            if isinstance(each.grounds, Change) and each.grounds.segment
        ],
        shift=_shift(task, model),
        inputs={
            name: schema.InputJson(
                [change.reason for change in alarms if change.reason],
                usual_missing_share=own.before.missing if own.before else None,
                missing_share=own.now.missing if own.now else None,
                moved=own.moved,
                bearing=own.bearing,
            )
            for name, own, alarms in inputs.by_importance(task, model)
        },
        changes=[_change(task, change) for change in task.snapshot.drift[model].history],
    )


def _shift(task: TaskView, model: str) -> schema.ShiftJson | None:
    if not (found := segments.shift(task, model)):
        return None
    segment, moved = found
    return schema.ShiftJson(
        **segment.labels,
        slices=segment.values,
        baseline_share=moved.baseline_share,
        recent_share=moved.recent_share,
        new_since=_time(moved.new_us),
        accuracy=moved.accuracy,
        accuracy_elsewhere=moved.accuracy_elsewhere,
        why=segments.shift_sentence(segment, moved),
    )


def _change(task: TaskView, change: Change) -> schema.ChangeJson:
    result = schema.ChangeJson(
        kind=change.kind,
        class_name=change.class_name,
        event="raised" if change.raised else "cleared",
        began=format_time(change.began_us),
        at=format_time(task.found_at(change)),
        baseline=change.baseline_rate,
        recent=change.recent_rate,
    )
    if change.segment:
        segment = NamedSegment.of(change.segment, task.config)
        result.slice, result.slice_value = segment.labels["slice"], segment.labels["slice_value"]
        result.slices, result.mistaken_for = segment.values, change.mistaken_for
    if change.reason:
        result.input, result.reason = inputs.name_of(change.input, task.config), change.reason
    return result


def _objective(each: verdicts.Objective) -> schema.ObjectiveJson:
    return schema.ObjectiveJson(
        *_bounded(each.score),
        why=each.why,
        class_name=each.class_name,
        slice=each.slice,
        slice_value=each.slice_value,
        objective=each.objective,
        pairs=each.pairs,
        verdict=each.verdict,
    )


def _comparison(task: TaskView, model: str, window: str) -> schema.ComparisonJson | None:
    if not (found := task.comparison(model, window)):
        return None
    differences = []
    for score, own, baseline in found.differences:
        verdict, why = verdicts.standing(task, found, score)
        differences.append(schema.DifferenceJson(*_bounded(score), why, own, baseline, verdict))
    return schema.ComparisonJson(
        *split_model(found.baseline),
        pairs=found.pairs,
        missing_share=found.skips.share,
        paired=found.is_paired,
        basis=verdicts.basis(task, found),
        differences=differences,
    )


def _bounded(score: Score) -> tuple[str, float | None, float | None, float | None, float | None]:
    lower, upper = score.bounds or (None, None)
    return score.name, score.beta, score.value, lower, upper


def _window(
    task: TaskView, model: str, window: WindowStatus, omitted: Collection[str]
) -> schema.WindowJson:
    config, name, summary = task.config, window.name, task.windows[window.name][model]
    amounts = summary.amounts if config.predictions.value else None
    values = window_values(task, model, name) | cost_values(task, model, name)
    if assessment := task.assessment(model):
        values |= probability_values(assessment.windows[name])
        values["reliability"] = [
            schema.TenthJson(
                p.tenth / TENTHS, (p.tenth + 1) / TENTHS, p.pairs, p.claimed, p.observed
            )
            for p in assessment.windows[name].reliability
        ]
    if (found := task.projection(model, name)) and not found.withheld:
        values |= named(found.scores, "projected_{}")
        values["projected_classes"] = {own: named(row) for own, row in found.classes.items()}
    curve, gaps = task.cost_curve(model, name), task.gaps(model, name)
    return with_scores(schema.WindowJson)(
        start=_edge(task.bucket_start(window)),
        end=_edge(window.end),
        complete=window.complete,
        classes={} if "classes" in omitted else _classes(config, summary.confusion, amounts),
        confusion={} if "confusion" in omitted else _matrix(summary.plain),
        confusion_value=_matrix(amounts.plain) if amounts and "confusion" not in omitted else UNSET,
        label_completeness=task.completeness(model, name),
        objectives=list(map(_objective, verdicts.objectives(task, model, name))),
        comparison=_comparison(task, model, name),
        release=release_of(task, model, name),
        slices={
            own: {
                v: _slice_value(config, m, omitted) for v, m in paced(summary.each_value(path.text))
            }
            for own, path in config.slices.items()
            if "slices" not in omitted
        },
        slice_gaps={own: _gaps(each) for own, each in gaps.items()} or UNSET,
        cheapest_threshold_withheld=curve if isinstance(curve, str) else UNSET,
        projection_withheld=found.withheld if found and found.withheld else UNSET,
        top_k_accuracy={str(k): summary.top_k_accuracy(k) for k in config.top_k} or UNSET,
        **values,
    )


def json_step(
    config: TaskConfig, start: int | None, end: int | None, matrix: Confusion
) -> schema.StepJson:
    return with_scores(schema.StepJson)(
        start=_edge(start),
        end=_edge(end),
        classes=_classes(config, matrix),
        confusion=_matrix(matrix.plain),
        **step_values(matrix, config.betas, bounded_headline_scores(matrix, config.betas)),
    )


def _slice_value(
    config: TaskConfig, matrix: Confusion, omitted: Collection[str]
) -> schema.SliceValueJson:
    classes = {}
    for name in () if "classes" in omitted else matrix.classes:
        own = {score.name: score.value for score in class_scores(matrix, name, ())}
        classes[name] = schema.SliceClassJson(
            matrix.support[name], own["precision"], own["recall"], predicted_share(matrix, name)
        )
    scores = named(headline_scores(matrix, config.betas))
    return with_scores(schema.SliceValueJson)(matrix.pairs, classes, **scores)


def _gaps(gaps: Iterable[Gap]) -> dict[Measure, schema.GapJson]:
    return {gap.measure: schema.GapJson(gap.value, *gap.bounds, gap.between) for gap in gaps}


def _edge(time: int | None) -> str | None:
    """Windows that follow the watermark lie before 1970 until there is any."""
    return None if time is None or time < 0 else format_exact_time(time)


def _time(time: int | None) -> str | None:
    return None if time is None else format_time(time)


def _classes(
    config: TaskConfig, matrix: Confusion, amounts: Confusion | None = None
) -> dict[str, schema.ClassJson]:
    found, shape = {}, with_scores(schema.ClassJson)
    for name in matrix.classes:
        is_bounded = config.is_weighted or name in config.alerts.class_objectives
        values = named(
            (bounded_class_scores if is_bounded else class_scores)(matrix, name, config.betas)
        )
        if amounts:
            values |= named(scores_by_amount(amounts, name), "value_{}")
        found[name] = shape(matrix.support[name], **values)
    return found


def _matrix(confusion: Confusion) -> schema.Matrix:
    """Tags have none."""
    matrix: schema.Matrix = {}
    for (truth, predicted), weight in () if confusion.is_multilabel else confusion.weights.items():
        matrix.setdefault(truth, {})[predicted] = weight
    return matrix

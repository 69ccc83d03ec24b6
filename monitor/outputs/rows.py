"""What both the terminal and the page tell of costs, gaps and probabilities."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from monitor.config.values import shortest
from monitor.findings.view import TaskView
from monitor.findings.wording import NOTHING, cost_text, decimal, score_title, threshold_text
from monitor.outputs.gauges import cost_values
from monitor.scores.assessment import Assessment, WindowAssessment
from monitor.scores.fairness import Gap
from monitor.scores.scores import headline_scores, headlines
from monitor.scores.thresholds import NoAdvice

_WHY_NOT: dict[NoAdvice, str] = {
    "too few": "that takes {0.min_pairs:,} scored pairs, and {0.min_class_support:,} of each class",
    "labels unseen": "too many labels have yet to come, and they may be unlike the others",
    "excluded": "it is not known to lie outside the range whose cases are excluded",
}


def span(ends: tuple[float, float] | None) -> str:
    return " to ".join(map(decimal, ends or ()))


def cost_rows(task: TaskView, model: str, window: str) -> list[tuple[str, str]]:
    """The same titles for every window. One that does not apply has no text."""
    values = cost_values(task, model, window)

    def text(*names: str) -> str:
        return " to ".join(cost_text(values[name]) for name in names if name in values)

    threshold = values.get("cheapest_threshold")
    return [
        ("Cost per case", text("cost_per_case")),
        ("  95 % interval", text("cost_per_case_lower", "cost_per_case_upper")),
        ("  before correcting for delay", text("plain_cost_per_case")),
        ("Cheapest threshold", "" if threshold is None else threshold_text(threshold)),
        ("Cost at that threshold", text("cheapest_threshold_cost")),
    ]


def cost_notes(task: TaskView, model: str, window: str) -> Iterator[str]:
    curve = task.cost_curve(model, window)
    if isinstance(curve, str):
        yield f"No threshold is advised in {window}: {_WHY_NOT[curve].format(task.config.alerts)}."
    elif curve and curve.is_excluded.any():
        ends = map(threshold_text, curve.thresholds[curve.is_excluded][[-1, 0]].clip(max=1))
        yield (
            f"Cases are excluded at thresholds from {' to '.join(ends)}. None among them is "
            "advised, though one might be cheaper."
        )


def gap_title(task: TaskView, model: str, window: str) -> str:
    text = f"Gaps for {task.config.positive_class}, in {window}"
    is_corrected = task.windows[window][model].confusion.uncorrected is not None
    return f"{text}, corrected for delay" if is_corrected else text


def gap_verdict(gap: Gap) -> str:
    """The gap itself may lie between two other values, if those are small."""
    if not gap.between:
        return "may be chance"
    return f"{' above '.join(gap.between)}, by at least {decimal(gap.bounds[0])}"


class EstimateRow(NamedTuple):
    title: str
    estimated: float | None
    actual: float | None
    error: float | None
    objective: float | None


def estimate_rows(task: TaskView, model: str, window: str) -> list[EstimateRow]:
    if (assessment := task.assessment(model)) is None:
        return []
    own, objectives = assessment.windows[window], task.config.alerts.objectives
    estimates = {(score.name, score.beta): score.value for score in own.estimates}
    errors = {(c.error.name, c.error.beta): c.error.value for c in own.checks}
    return [
        EstimateRow(
            score_title(score),
            estimates.get((score.name, score.beta)),
            score.value,
            errors.get((score.name, score.beta)),
            objectives.get(score.name),
        )
        for score in headline_scores(task.windows[window][model].confusion, task.config.betas)
        if headlines()[score.name].estimate
    ]


def measure_rows(window: WindowAssessment, betas: Sequence[float]) -> list[tuple[str, str]]:
    """The same titles for every window, given the same betas."""
    rows = [(score_title(score), decimal(score.value)) for score in window.scores]
    found = {best.beta: best for best in window.thresholds}
    for beta in betas:
        best, name = found.get(beta), f"F{shortest(beta)}"
        rows += [
            (f"Best threshold for {name}", threshold_text(best.threshold) if best else NOTHING),
            (f"{name} at that threshold", decimal(best.fbeta if best else None)),
        ]
    return rows


def why_no_estimates(task: TaskView, assessment: Assessment) -> str | None:
    if assessment.is_calibrated:
        return None
    pairs, needed = assessment.calibration_pairs, task.config.estimates.min_pairs
    if pairs < needed:
        return f"No estimates yet: calibration has {pairs:,} of the {needed:,} pairs that it needs."
    return (
        "No estimates: every label so far is of one class. If silence means the other, set "
        "join.implied_label."
    )


def claim_title(assessment: Assessment) -> str:
    return f"Probability of {assessment.positive_class or 'the predicted class'}"

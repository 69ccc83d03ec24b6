"""The `classifier_*` gauges: what each means, and the values that the JSON report has too.

Values go by name, in the shape of the report. The metrics make a label of a score's beta.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from monitor.config.values import shortest
from monitor.engine.confusion import Confusion
from monitor.findings.view import TaskView
from monitor.scores.assessment import WindowAssessment
from monitor.scores.costs import cost_per_case
from monitor.scores.projection import CLASS_SCORES
from monitor.scores.scores import (
    BY_AMOUNT,
    Definition,
    Headline,
    OfProbabilities,
    PerClass,
    Score,
    Secondary,
    class_scores,
    declared,
    headline_scores,
    secondary_scores,
)
from monitor.scores.thresholds import CostCurve

Values = dict[str, Any]  # each is a number or None, or a mapping from beta to that
ENDS = "lower", "upper"


class Gauge(NamedTuple):
    help: str
    takes_beta: bool = False


def for_each(scores: Iterable[Definition], helps: Mapping[str, str]) -> dict[str, Gauge]:
    """In both a name and its help, {0} is the score, and {1} either end of a range."""
    return {
        name.format(score.name, end): Gauge(text.format(score, end), score.takes_beta)
        for score in scores
        for name, text in helps.items()
        for end in ENDS
    }


def _bounded(name: str, text: str, kind: str = "95 % interval") -> dict[str, str]:
    of_end = f"The {{1}} end of the {kind} of classifier_{name.format('{0.name}')}"
    return {name: text, f"{name}_{{1}}": of_end}


def _plain(helps: Mapping[str, str]) -> dict[str, Gauge]:
    return {name: Gauge(text) for name, text in helps.items()}


_PROJECTED = "The {0.title} that the newest predictions will have once their labels are in"


def of_step() -> dict[str, Gauge]:
    """All that follow from one confusion matrix."""
    plain = {"plain_{0}": "classifier_{0.name} before its correction for delay"}
    headline = for_each(declared(Headline), _bounded("{0}", "{0.help}") | plain)
    return headline | for_each(declared(Secondary), {"{0}": "{0.help}"})


def of_window() -> dict[str, Gauge]:
    """The further ones that only some tasks' windows have."""
    of_headlines = {
        "{0}_usual_{1}": "The {1} end of the 95 % usual range of classifier_{0.name}",
        "estimated_{0}": "classifier_{0.name} expected of the predictions made in the window, "
        "from their probabilities alone",
        "estimated_{0}_error": "How far the estimate for the window's pairs is from their "
        "classifier_{0.name}, when calibrated on the other pairs",
        **_bounded("projected_{0}", _PROJECTED, "interval"),
    }
    return {
        **for_each(declared(Headline), of_headlines),
        **for_each(declared(OfProbabilities), {"{0}": "{0.help}"}),
        "best_threshold": Gauge(
            "The threshold that would have given the positive class its highest F-beta", True
        ),
        "best_threshold_fbeta": Gauge(
            "F-beta of the positive class at classifier_best_threshold", True
        ),
        **_plain(_OF_WINDOW),
    }


def helps() -> dict[str, str]:
    """Of every gauge, by its name without the prefix."""
    of_headlines = {
        **_bounded("slice_{0}", "{0.help}, in one slice"),
        **_bounded(
            "comparison_{0}_difference",
            "{0.help}: this version's minus the baseline's",
            "95 % confidence sequence",
        ),
        "comparison_{0}_verdict": "{0.help}: 1 if this version passes against the baseline, -1 if "
        "it fails, 0 if undecided",
    }
    found = of_step() | of_window() | for_each(declared(Headline), of_headlines)
    for score in declared(PerClass):  # one with a beta can have no objective, and so no interval
        own = {"class_{0}": "{0.help}"} if score.takes_beta else _bounded("class_{0}", "{0.help}")
        if score.name in BY_AMOUNT:
            own["class_value_{0}"] = "{0.help}, by amount"
        if score.name in CLASS_SCORES:
            own |= _bounded("projected_class_{0}", _PROJECTED, "interval")
        found |= for_each([score], own)
    return {name: gauge.help for name, gauge in found.items()} | _OTHERS


_OF_WINDOW = {
    "scored_predictions": "Predictions with probabilities made in the window, up to the clock",
    "scored_pairs": "Pairs whose prediction has probabilities",
    "cost_per_case": "Mean cost of a pair, by `costs`",
    "cost_per_case_lower": "The lower end of the 95 % interval of classifier_cost_per_case",
    "cost_per_case_upper": "The upper end of the 95 % interval of classifier_cost_per_case",
    "plain_cost_per_case": "classifier_cost_per_case before its correction for delay",
    "cheapest_threshold": "The threshold for the positive class that would have cost least",
    "cheapest_threshold_cost": "The cost per case at classifier_cheapest_threshold",
}
_OTHERS = {
    "pairs": "Predictions with their label",
    "predictions": "Predictions made in the window, labelled or not",
    "label_coverage": "Share of the predictions made in the window that have a label",
    "implied_share": "Share of the pairs whose label is the implied one, for want of any other",
    "excluded_share": "Share of the predictions made in the window that are excluded from every "
    "score",
    "invalid_share": "Share of the pairs whose prediction is no class, and counts as a mistake",
    "delay_corrected": "1 if the scores are corrected for label delay",
    "top_k_accuracy": "Share of pairs whose label is among the prediction's k likeliest classes",
    "label_delay_median_seconds": "Median time from prediction to first label",
    "label_delay_p90_seconds": "Time from prediction to first label that 90 % of pairs are within",
    "label_completeness": "Of the labels that the newest predictions will get, the share that is "
    "due by now",
    "window_complete": "1 once counting has run for the whole length of the window",
    "calibration_pairs": "Pairs from which the estimates' calibration is learned",
    "comparison_pairs": "Labelled ids that both this version and the baseline predicted",
    "comparison_missing_share": "Of the baseline's labelled ids since this version began, the "
    "share that it lacks",
    "comparison_paired": "1 if the differences are on shared ids, 0 if of each version's own pairs",
    "class_support": "Pairs whose label is the class",
    "class_predicted_pairs": "Pairs whose prediction is the class",
    "confusion": "Pairs with this true and this predicted class",
    "confusion_value": "The amounts of the pairs with this true and this predicted class",
    "slice_pairs": "Pairs in one slice",
    "slice_gap": "For the positive class: the highest rate among a slice's values, less the lowest",
    "slice_gap_lower": "The lower 95 % bound of classifier_slice_gap",
    "slice_gap_upper": "The upper 95 % bound of classifier_slice_gap",
    "drift_active": "1 while the detector of this kind of change is in alarm",
    "drift_learning": "1 while that detector is learning its baseline, and cannot alarm",
    "class_drift_active": "1 while the recall of the class is in alarm",
    "slice_drift_active": "1 for each segment whose accuracy has fallen more than that of the rest",
    "slice_drift_start_timestamp_seconds": "When the fall in that segment began",
    "slice_drift_baseline_accuracy": "The accuracy that was expected in that segment",
    "slice_drift_recent_accuracy": "The accuracy in that segment since its fall began",
    "slice_drift_mistake_info": "Names the class that has fallen most in that segment, and what it "
    "is mistaken for",
    "slice_shift_baseline_share": "The usual share of the pairs of a hard segment that traffic has "
    "moved to",
    "slice_shift_recent_share": "The recent share of the pairs of that segment",
    "input_alarm": "1 for each input that is broken, with the reason",
    "input_missing_share": "The share of the newest predictions that lack the input",
    "finding": "1 for each finding",
    "finding_figure": "The present figures of a finding",
    "finding_start_timestamp_seconds": "When what a finding tells of began",
    "state": "1 for the state that the model version is in",
    "release_verdict": "What `monitor gate` says of the model version: 1 passes, -1 fails, 0 is "
    "too early to say",
}


def named(scores: Iterable[Score], form: str = "{}") -> Values:
    """With the ends of their intervals and usual ranges. `form` makes a name of the score's."""
    values: Values = {}
    for score in scores:
        own = {(name := form.format(score.name)): score.value}
        if score.bounds:
            own[f"{name}_lower"], own[f"{name}_upper"] = score.bounds
        if score.usual:
            own[f"{name}_usual_lower"], own[f"{name}_usual_upper"] = score.usual
        if score.beta is None:
            values |= own
        else:
            for name, value in own.items():
                values.setdefault(name, {})[shortest(score.beta)] = value
    return values


def plain_scores(matrix: Confusion, betas: Sequence[float]) -> list[Score]:
    """None unless it is corrected."""
    return headline_scores(matrix.uncorrected, betas) if matrix.uncorrected else []


def scores_by_amount(amounts: Confusion, name: str) -> list[Score]:
    return [score for score in class_scores(amounts, name, ()) if score.name in BY_AMOUNT]


def step_values(matrix: Confusion, betas: Sequence[float], headline: Iterable[Score]) -> Values:
    return {
        "pairs": matrix.pairs,
        "delay_corrected": matrix.uncorrected is not None,
        **named([*headline, *secondary_scores(matrix, betas)]),
        **named(plain_scores(matrix, betas), "plain_{}"),
    }


def window_values(task: TaskView, model: str, window: str) -> Values:
    summary = task.windows[window][model]
    return {
        **step_values(summary.confusion, task.config.betas, task.headline(model, window)),
        "predictions": summary.predictions,
        "label_coverage": summary.coverage,
        "implied_share": summary.implied_share,
        "excluded_share": summary.excluded_share,
        "invalid_share": summary.invalid_share,
        "label_delay_median_seconds": summary.delay_s(0.5),
        "label_delay_p90_seconds": summary.delay_s(0.9),
    }


def probability_values(window: WindowAssessment) -> Values:
    values = named(window.scores) | named(window.estimates, "estimated_{}")
    values |= named((check.error for check in window.checks), "estimated_{}_error")
    if best := {shortest(own.beta): own for own in window.thresholds}:
        values["best_threshold"] = {beta: own.threshold for beta, own in best.items()}
        values["best_threshold_fbeta"] = {beta: own.fbeta for beta, own in best.items()}
    return values | {"scored_predictions": window.predictions, "scored_pairs": window.pairs}


def cost_values(task: TaskView, model: str, window: str) -> Values:
    if not task.config.costs:
        return {}
    values = named([task.cost(model, window)])
    if plain := task.windows[window][model].confusion.uncorrected:
        values["plain_cost_per_case"] = cost_per_case(plain, task.config.costs).value
    if isinstance(curve := task.cost_curve(model, window), CostCurve):
        values |= {"cheapest_threshold": curve.threshold, "cheapest_threshold_cost": curve.cost}
    return values

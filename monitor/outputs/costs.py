"""What is told of a task's costs, in the metrics, the JSON report, the terminal and the page."""

from collections.abc import Iterator

from monitor.findings.families import Family, Labels
from monitor.findings.view import TaskView
from monitor.findings.wording import cost_text, threshold_text
from monitor.scores.costs import cost_per_case
from monitor.scores.thresholds import CostCurve, NoAdvice

COST_GAUGES = {
    "cost_per_case": "Mean cost of a pair, by `costs`",
    "cost_per_case_lower": "The lower end of the 95 % interval of classifier_cost_per_case",
    "cost_per_case_upper": "The upper end of the 95 % interval of classifier_cost_per_case",
    "plain_cost_per_case": "classifier_cost_per_case before its correction for delay",
    "cheapest_threshold": "The threshold for the positive class that would have cost least",
    "cheapest_threshold_cost": "The cost per case at classifier_cheapest_threshold",
}
_WHY_NOT: dict[NoAdvice, str] = {
    "too few": "that takes {0.min_pairs:,} scored pairs, and {0.min_class_support:,} of each class",
    "labels unseen": "too many labels have yet to come, and they may be unlike the others",
    "excluded": "it is not known to lie outside the range whose cases are excluded",
}


def cost_values(task: TaskView, model: str, window: str) -> dict[str, float | None]:
    """Those of `COST_GAUGES` that apply."""
    if not task.config.costs:
        return {}
    cost, curve = task.cost(model, window), task.cost_curve(model, window)
    values: dict[str, float | None] = {"cost_per_case": cost.value}
    if cost.bounds:
        values["cost_per_case_lower"], values["cost_per_case_upper"] = cost.bounds
    if plain := task.windows[window][model].confusion.uncorrected:
        values["plain_cost_per_case"] = cost_per_case(plain, task.config.costs).value
    if isinstance(curve, CostCurve):
        values |= {"cheapest_threshold": curve.threshold, "cheapest_threshold_cost": curve.cost}
    return values


def cost_families(task: TaskView, model: str, labels: Labels) -> Iterator[Family]:
    found = [({**labels, "window": w}, cost_values(task, model, w)) for w in task.windows]
    for name, text in COST_GAUGES.items():
        yield Family(name, text, [(own, values.get(name)) for own, values in found])


def rows(task: TaskView, model: str, window: str) -> list[tuple[str, str]]:
    """The same titles for every window. One that does not apply has no text."""
    values = cost_values(task, model, window)
    texts = dict.fromkeys(COST_GAUGES, "") | {name: cost_text(own) for name, own in values.items()}
    ends = filter(None, (texts["cost_per_case_lower"], texts["cost_per_case_upper"]))
    threshold = values.get("cheapest_threshold")
    return [
        ("Cost per case", texts["cost_per_case"]),
        ("  95 % interval", " to ".join(ends)),
        ("  before correcting for delay", texts["plain_cost_per_case"]),
        ("Cheapest threshold", "" if threshold is None else threshold_text(threshold)),
        ("Cost at that threshold", texts["cheapest_threshold_cost"]),
    ]


def notes(task: TaskView, model: str, window: str) -> Iterator[str]:
    curve = task.cost_curve(model, window)
    if isinstance(curve, str):
        yield f"No threshold is advised in {window}: {_WHY_NOT[curve].format(task.config.alerts)}."
    elif curve and curve.is_excluded.any():
        ends = map(threshold_text, curve.thresholds[curve.is_excluded][[-1, 0]].clip(max=1))
        yield (
            f"Cases are excluded at thresholds from {' to '.join(ends)}. None among them is "
            "advised, though one might be cheaper."
        )

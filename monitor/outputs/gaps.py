"""What is told of the gaps between a slice's values, in the metrics, the terminal and the page."""

from collections.abc import Iterator

from monitor.findings.families import Family, Labels
from monitor.findings.view import TaskView
from monitor.findings.wording import decimal
from monitor.scores.fairness import TITLES, Gap

HEADER = "What is sure", "Gap", "95 % bounds"


def gap_families(task: TaskView, model: str, labels: Labels) -> Iterator[Family]:
    found = [
        ({**labels, "window": window, "slice": name, "measure": gap.measure}, gap)
        for window in task.windows
        for name, own in task.gaps(model, window).items()
        for gap in own
    ]
    text = "For the positive class: the highest rate among a slice's values, less the lowest"
    yield Family("slice_gap", text, [(own, gap.value) for own, gap in found])
    for side, end in enumerate(("lower", "upper")):
        text = f"The {end} 95 % bound of classifier_slice_gap"
        yield Family(f"slice_gap_{end}", text, [(own, gap.bounds[side]) for own, gap in found])


def title(task: TaskView, model: str, window: str) -> str:
    text = f"Gaps for {task.config.positive_class}, in {window}"
    is_corrected = task.windows[window][model].confusion.uncorrected is not None
    return f"{text}, corrected for delay" if is_corrected else text


def verdict(gap: Gap) -> str:
    """The gap itself may lie between two other values, if those are small."""
    if not gap.between:
        return "may be chance"
    return f"{' above '.join(gap.between)}, by at least {decimal(gap.bounds[0])}"


def rows(task: TaskView, model: str, window: str) -> list[list[str]]:
    """A title, and then a text for each of `HEADER`."""
    return [
        [
            f"{TITLES[gap.measure]}, by {name}",
            verdict(gap),
            decimal(gap.value),
            " to ".join(map(decimal, gap.bounds)),
        ]
        for name, own in task.gaps(model, window).items()
        for gap in own
    ]

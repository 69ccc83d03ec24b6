"""How names and numbers are written for people."""

import math

from monitor.config.values import shortest
from monitor.engine.events import BAD_VALUE, split_model
from monitor.engine.ticks.status import Change, KindStatus
from monitor.scores.scores import Score
from monitor.syntax.times import format_time

KIND_TITLES = {
    "quality": "Quality",
    "class_mix": "Class mix",
    "prediction_mix": "Prediction mix",
    "slice": "Segments",
    "input": "Inputs",
}
VERDICT_TITLES = {
    "met": "met",
    "missed": "NOT met",
    "undecided": "too early to say",
    "better": "better",
    "not_worse": "within the margin",
    "worse": "worse",
    "incomplete": "skipped too many ids",
}
NOTHING = "-"


def score_title(score: Score) -> str:
    return score.definition.heading + ("" if score.beta is None else shortest(score.beta))


def model_title(model: str) -> str:
    name, version = split_model(model)
    return printable(f"{name}, version {version}")


def segment_title(name: str, value: str) -> str:
    return f"{name} = {value}"


def printable(text: str) -> str:
    """Text from an event, with what a terminal would obey spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def decimal(value: float | None, places: int = 3) -> str:
    return NOTHING if value is None else f"{value:.{places}f}"


def signed(difference: float | None) -> str:
    return NOTHING if difference is None else f"{difference:+.3f}"


def amount(weight: float) -> str:
    """A number of pairs, or the sum of their weights."""
    return f"{weight:,.0f}" if weight >= 100 or not weight else f"{weight:.3g}"


def threshold_text(value: float, digits: int = 4) -> str:
    """So many digits, after any leading zeros or nines."""
    nines = int(-math.log10(1 - value)) if value < 1 else 0
    return f"{value:.{digits + nines}g}" if value <= 1 else "above 1"


def cost_text(cost: float | None) -> str:
    if cost is None:
        return NOTHING
    return f"{cost:,.0f}" if abs(cost) >= 1000 else f"{cost:.4g}"


def percent(share: float | None) -> str:
    """A share that is not all or none is not rounded to that."""
    if share is None:
        return NOTHING
    text = f"{share:.1%}"
    return (
        {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text) if 1e-9 < share < 1 - 1e-9 else text
    )


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{round(seconds / size, 1):g} {unit}"
    return f"{round(seconds, 1 if seconds >= 1 else 2):g} s"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def moment(time: int, now: int) -> str:
    """To the minute, with the date unless it is today's."""
    day, _, clock = format_time(time).partition("T")
    return f"{'' if format_time(now).startswith(day) else day + ' '}{clock[:5]} UTC"


def interval(score: Score) -> str:
    return "" if score.bounds is None else " to ".join(map(decimal, score.bounds))


def detector_state(detector: KindStatus) -> str:
    if detector.state == "learning":
        return f"learning its baseline, {detector.events:,} of {detector.events_needed:,}"
    return "changed" if detector.active else "steady"


def what_changed(change: Change, segment: str = "a segment") -> str:
    """For example: recall of cat, 0.950 to 0.410. `segment` names a segment or an input."""
    if change.kind == "input":
        return f"input {segment}, {'broken' if change.raised else 'cleared'} ({change.reason})"
    if change.kind == "slice":
        what = f"accuracy for {segment}"
    elif change.kind == "quality":
        what = "accuracy" if change.class_name is None else f"recall of {change.class_name}"
    else:
        among = "labels" if change.kind == "class_mix" else "predictions"
        what = f"share of {change.class_name} in {among}"
    if not change.raised:
        return f"{what}, cleared"
    rates = change.baseline_rate, change.recent_rate
    places = next((n for n in range(3, 6) if len({decimal(own, n) for own in rates}) > 1), None)
    if places is None:
        return f"{what}, lately back at {decimal(change.baseline_rate)}"
    return f"{what}, from {' to '.join(decimal(own, places) for own in rates)}"


def spoiled_part(reason: str) -> str:
    """What a prediction was counted without."""
    return "amount" if reason == BAD_VALUE else "scores"

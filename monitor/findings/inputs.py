"""Inputs under the names that the config gives them, and what is said of them, without a value."""

from collections.abc import Iterator

from monitor.config.task import TaskConfig
from monitor.engine.events import SECOND
from monitor.engine.input_values import KIND_NAMES, MAX_INPUTS, NUMBER, NUMERAL
from monitor.engine.ticks.status import Change, InputStatus, Spread
from monitor.findings.finding import Sentence, plain, say
from monitor.findings.view import TaskView
from monitor.findings.wording import percent

MAX_LEADING = 3
_LEAST_SLACK_US = 60 * SECOND


def name_of(field: str | None, config: TaskConfig) -> str:
    text, _, key = (field or "").partition("\t")
    name = next((name for name, path in config.watched_inputs.items() if path.text == text), text)
    return f"{name}.{key}" if key else name


def alarms(task: TaskView, model: str) -> tuple[Change, ...]:
    """Those that are up, oldest first."""
    status = task.snapshot.drift[model].status.inputs
    return status.alarms if status else ()


def by_importance(task: TaskView, model: str) -> list[tuple[str, InputStatus, list[Change]]]:
    """Each with its name and alarms. The broken come first, and then those that tell most."""
    status = task.snapshot.drift[model].status.inputs
    found = [
        (name_of(field, task.config), own, [c for c in alarms(task, model) if c.input == field])
        for field, own in (status.fields.items() if status else ())
    ]
    return sorted(found, key=lambda each: (not each[2], -each[1].bearing, each[0]))


def began_together(broken: Change, other: Change, delay_s: float = 0) -> bool:
    """A beginning is an estimate, and is no surer than the time that it took to find."""
    slack_us = max(_LEAST_SLACK_US, *(own.at_us - own.began_us for own in (broken, other)))
    return -slack_us <= other.began_us - broken.began_us <= slack_us + delay_s * SECOND


def lead(task: TaskView, model: str, change: Change, delay_s: float) -> Sentence:
    """Names the inputs that broke when this other change began, if any did."""
    reasons = {
        name_of(own.input, task.config): own.reason
        for own in task.snapshot.drift[model].history
        if own.kind == "input" and own.raised and began_together(own, change, delay_s)
    }
    if not reasons:
        return Sentence()
    named = {name: f" ({reason})" for name, reason in reasons.items()}
    return say("The {inputs} broke when this began. ", inputs=_listed(named))


def _listed(notes: dict[str, str]) -> Sentence:
    """The first few names, each followed by its note."""
    named = list(notes)[:MAX_LEADING]
    listed = ", ".join(f"{{}}{notes[name]}" for name in named)
    more = f" and {len(notes) - len(named)} more" if len(notes) > len(named) else ""
    return say(f"{'inputs' if len(notes) > 1 else 'input'} {listed}{more}", *named)


def unwatched(task: TaskView, model: str) -> Iterator[tuple[str, Sentence]]:
    """Each reason for which some of `inputs` tell nothing. A slice's values show in its scores."""
    status, config = task.snapshot.drift[model].status.inputs, task.config
    if not status or status.detector.state == "learning":
        return
    if status.is_full:
        yield "no_room", plain(f"Only {MAX_INPUTS} inputs can be watched, and it has more.")
    paths = {path.text for path in config.inputs.values()}
    absent = [path for path in status.keyless if path in paths and not status.is_full]
    constant = []
    for field, own in status.fields.items():
        before, now = own.before, own.now
        if field in config.only_slices or not before or not now:
            continue
        if before.missing == now.missing == 1:
            absent.append(field)
        elif before.top_share == 1 and not before.missing and now == before:
            constant.append(field)
    for reason, fields, text in (
        ("absent", absent, "It sends nothing to watch for the {inputs}."),
        ("constant", constant, "It always sends the same value for the {inputs}."),
    ):
        if fields:
            names = sorted(name_of(field, config) for field in fields)
            yield reason, say(text, inputs=_listed(dict.fromkeys(names, "")))


def misleading(task: TaskView, model: str) -> Sentence:
    """Follows an estimate, which takes the probabilities to mean what they did."""
    fields = [own.input for own in alarms(task, model) if not own.is_from_start]
    broken = {name_of(field, task.config): "" for field in fields}
    text = " The {inputs} broke, so the probabilities may mislead until labels come."
    return say(text, inputs=_listed(broken)) if broken else Sentence()


def sentence(task: TaskView, model: str, change: Change) -> Sentence:
    status = task.snapshot.drift[model].status.inputs
    assert status and change.input
    own = status.fields[change.input]
    before, now = own.before or Spread(0), own.now or Spread(0)
    usual, recent = percent(change.baseline_rate), percent(change.recent_rate)
    if (change.recent_rate or 0) <= (change.baseline_rate or 0) or usual == recent:
        what = plain(f"its alarm ({change.reason}) is still up, though its newest values are usual")
    elif change.reason == "missing":
        what = plain(
            f"it was missing from {usual} of the predictions, and is now missing from {recent}"
        )
    elif change.reason == "type":
        mostly = f", mostly {kind_name(now, before)}" if now.kind not in (before.kind, None) else ""
        what = plain(
            f"it held {kind_name(before, now)}, and now {recent} of it is of another type{mostly}"
        )
    elif change.reason == "scale":
        what = plain(
            f"{recent} of its values are far from the usual size, against {usual} before"
            + _factor(before, now)
        )
    elif change.reason == "stuck":
        share = percent(before.top_share)
        what = plain(f"its commonest value was {share} of it, and now one value is {recent}")
    elif change.reason == "new_values":
        what = plain(f"{recent} of its values are new, against {usual} before")
    else:
        what = say(
            "it no longer goes with {}, as if one of the two came from the wrong row. A value from "
            "another row fitted better {usual} of the time, and now does {recent}",
            name_of(own.partner, task.config),
            usual=usual,
            recent=recent,
        )
    name, since = name_of(change.input, task.config), task.when(change.began_us)
    verb = "has differed from an earlier version's since" if change.is_from_start else "broke at"
    return say(
        "The input {} {verb} about {since}: {what}.", name, verb=verb, since=since, what=what
    )


def kind_name(spread: Spread, beside: Spread | None) -> str:
    """A table's numbers are all text, so that is said only where it makes the difference."""
    is_told = spread.kind != NUMERAL or (beside and beside.kind == NUMBER)
    return KIND_NAMES[spread.kind or 0] if is_told else KIND_NAMES[NUMBER]


def _factor(before: Spread, now: Spread) -> str:
    if not before.size or not now.size or 1 / 2 < now.size / before.size < 2:
        return ""
    words = ("longer", "shorter") if now.is_sized else ("larger", "smaller")
    times = float(f"{max(now.size / before.size, before.size / now.size):.1g}")
    return f". They are roughly {times:,.0f} times {words[now.size < before.size]}"

"""The judgement of a period: whether anything needs attention, and what explains the change."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from monitor.engine.events import split_model
from monitor.findings.checks.periods import group_name, moved, period_check, period_version_check
from monitor.findings.finding import Finding, Severity
from monitor.findings.judgement import judgement_of
from monitor.findings.periods import CLASSES, ReviewedPeriod, ReviewedVersion, usual
from monitor.findings.wording import counted, decimal, model_title
from monitor.scores.periods import Part, whole

Attention = Literal["needed", "unknown", "none"]


class Review(NamedTuple):
    attention: Attention
    verdict: str
    findings: list[Finding]  # those that need attention first


def review(period: ReviewedPeriod, raised: Sequence[Severity]) -> Review:
    """`raised` has the severity of each finding that the monitor had during the period."""
    ignored = period.task.config.alerts.ignore_versions
    judged = [own for own in period.versions if split_model(own.model)[1] not in ignored]
    found = [own for own in judgement_of(period.task).findings if own.effect == "doubt"]
    found += [own for check in period_check for own in check.findings(period, None)]
    for version in judged:
        found += [
            f for check in period_version_check for f in check.findings(version, version.model)
        ]
    found.sort(key=lambda own: own.severity == "info")
    alarms, warnings = raised.count("critical"), raised.count("warning")
    counts = [counted(n, noun) for n, noun in ((alarms, "alarm"), (warnings, "warning")) if n]
    during = f"The monitor raised {' and '.join(counts)} during the {period.noun}."
    if needs := sum(own.severity != "info" for own in found):
        verdict = f"{counted(needs, 'thing needs', 'things need')} attention."
        return Review("needed", f"{verdict} {during}" if counts else verdict, found)
    if counts:
        return Review("needed", f"{during} That needs attention.", found)
    unproven = sum(own.effect == "unproven" for own in found) >= len(judged)
    if unproven or any(own.effect in ("no_evidence", "doubt") for own in found):
        return Review("unknown", "There is too little to say whether all is well.", found)
    return Review("none", "Nothing needs attention.", found)


def explanation(version: ReviewedVersion, findings: Sequence[Finding]) -> tuple[str, str]:
    """The division of the pairs that best explains the change of accuracy, and the sentences."""
    accuracy, noun = whole(version.summary.plain).accuracy, version.period.noun
    if not version.before.plain.total:
        return CLASSES, f"Accuracy was {decimal(accuracy)}. The {noun} before has no pairs."
    was = whole(version.before.plain).accuracy
    places = 4 if min(accuracy, was) > 0.99 else 3
    change = round(round(accuracy, places) - round(was, places), places)
    text = f"{'fell' if change < 0 else 'rose'} from {decimal(was, places)} to"
    text = f"Accuracy {text if change else 'stayed at'} {decimal(accuracy, places)}"
    past = [whole(own.plain).accuracy for own in version.whole_past if own.plain.total]
    if ends := usual(past):
        side = "under" if accuracy < ends[0] else "above" if accuracy > ends[1] else "within"
        text += f", {side} its usual range of {' to '.join(decimal(end, places) for end in ends)}"
    text += "."
    if version.predecessor != version.model:
        text += f" The {noun} before is that of {model_title(version.predecessor)}."
    divisions = {n: own for n, own in version.parts.items() if version.explains_accuracy(n)}
    if not divisions or not change:
        return next(iter(divisions), CLASSES), text
    flagged = [
        cast(tuple[str, str], own.grounds)
        for own in findings
        if (own.code, own.model) == ("period_part_worse", version.model)
    ]
    cause = next((own for own in flagged if own[0] in divisions), None)
    division = cause[0] if cause and change < 0 else _best(divisions, accuracy - was)
    return cause[
        0
    ] if cause else division, f"{text} {_terms(division, divisions[division], change, places)}"


def _best(divisions: dict[str, list[Part]], change: float) -> str:
    """Of the mixes that explain half, that which moved most. Else the most concentrated change."""
    mixes = [n for n, parts in divisions.items() if sum(own.mix for own in parts) / change >= 0.5]
    if mixes:
        return max(mixes, key=lambda n: sum(abs(p.share - p.share_before) for p in divisions[n]))

    def concentration(name: str) -> float:
        alike = (own for own in divisions[name] if own.performance * change > 0)
        return max((own.performance**2 / own.share for own in alike), default=0)

    return max(divisions, key=concentration)


def _terms(division: str, parts: list[Part], change: float, places: int) -> str:
    """The greater first. It takes up the rounding, so that the two add up as they are printed."""
    performance, mix = sum(own.performance for own in parts), sum(own.mix for own in parts)
    if abs(mix) < abs(performance):
        performance = round(change - (mix := round(mix, places)), places)
    else:
        mix = round(change - (performance := round(performance, places)), places)
    terms = []
    if performance:
        part = max(parts, key=lambda own: own.performance * performance)
        text = (
            f"the model doing {'worse' if performance < 0 else 'better'} on the same kinds of case"
        )
        if part.now and part.before:
            scores = f"{decimal(part.before.accuracy)} to {decimal(part.now.accuracy)}"
            text += f", most of all in {group_name(division, part.name)} ({scores})"
        terms.append((performance, text))
    if mix:
        grown = [own for own in parts if own.share > own.share_before and own.mix * mix > 0]
        part = max(grown or parts, key=lambda own: own.mix * mix)
        text = f"traffic moving to {'harder' if mix < 0 else 'easier'} cases"
        terms.append((mix, f"{text} ({moved(division, part)})"))
    terms.sort(key=lambda term: -abs(term[0]))
    said = ", and ".join(f"{size:+.{places}f} came from {text}" for size, text in terms)
    return f"Of that change of {change:+.{places}f}, {said}."

"""The judgement of a period: whether anything needs attention, and what explains the change."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, cast

from monitor.engine.events import split_model
from monitor.findings.checks.evidence import SAMPLED
from monitor.findings.checks.periods import group_name, moved, period_check, period_version_check
from monitor.findings.finding import Finding, Severity
from monitor.findings.judgement import judgement_of
from monitor.findings.periods import CLASSES, ReviewedPeriod, ReviewedVersion, usual
from monitor.findings.wording import counted, decimal, model_title
from monitor.scores.periods import Part, whole

_CHANCE = 2  # standard errors

Attention = Literal["needed", "unknown", "none"]


class Review(NamedTuple):
    attention: Attention
    verdict: str
    findings: list[Finding]  # those that need attention first


def review(period: ReviewedPeriod, raised: Sequence[Severity]) -> Review:
    """`raised` has the severity of each finding that the monitor had during the period."""
    ignored = period.task.config.alerts.ignore_versions
    judged = [own for own in period.versions if split_model(own.model)[1] not in ignored]
    present = judgement_of(period.task).findings
    found = [own for own in present if own.effect == "doubt" or own.code == SAMPLED]
    found += [own for check in period_check for own in check.findings(period, None)]
    for version in judged:
        found += [
            f for check in period_version_check for f in check.findings(version, version.model)
        ]
    found.sort(key=lambda own: own.severity == "info")
    severities = [*raised, *(own.severity for own in found)]
    alarms, warnings = severities.count("critical"), severities.count("warning")
    if counts := [counted(n, noun) for n, noun in ((alarms, "alarm"), (warnings, "warning")) if n]:
        verb = "needs" if alarms + warnings == 1 else "need"
        return Review("needed", f"{' and '.join(counts)} {verb} attention.", found)
    unproven = {own.model for own in found if own.effect == "unproven"}
    busy = [own for own in judged if own.summary.plain.pairs >= period.task.config.alerts.min_pairs]
    is_open = not busy or any(own.model in unproven for own in busy)
    if is_open or any(own.effect in ("no_evidence", "doubt") for own in found):
        return Review("unknown", "There is too little to say whether all is well.", found)
    return Review("none", "Nothing needs attention.", found)


def explanation(version: ReviewedVersion, findings: Sequence[Finding]) -> tuple[str, str]:
    """The division of the pairs that best explains the change of accuracy, and the sentences."""
    accuracy, noun = whole(version.summary.confusion).accuracy, version.period.noun
    if not version.before.plain.total:
        return CLASSES, f"Accuracy was {decimal(accuracy)}. The {noun} before has no pairs."
    was = whole(version.before.confusion).accuracy
    places = 4 if min(accuracy, was) > 0.99 else 3
    change = round(round(accuracy, places) - round(was, places), places)
    text = f"{'fell' if change < 0 else 'rose'} from {decimal(was, places)} to"
    text = f"Accuracy {text if change else 'stayed at'} {decimal(accuracy, places)}"
    past = [whole(own.confusion).accuracy for own in version.whole_past if own.plain.total]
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
    cause = next((own[0] for own in flagged if own[0] in divisions), None)
    gap = whole(version.summary.confusion).odds.less(whole(version.before.confusion).odds)
    if cause is None and gap.value**2 < _CHANCE**2 * gap.variance:
        return next(iter(divisions)), f"{text} A change of that size may be chance."
    if cause is None and any(
        (f.code, f.model) == ("period_labels_late", version.model) for f in findings
    ):
        return next(iter(divisions)), f"{text} Labels that have not come may be the reason."
    mixed = _most_mixed(divisions, accuracy - was)
    mix = sum(own.mix for own in divisions[mixed])
    performance = accuracy - was - mix
    where = mixed if abs(mix) >= abs(performance) else _most_concentrated(divisions, performance)
    leading = where if cause is None else cause
    # Classes also fall when traffic moves to a harder segment, so only a slice is sure to be it.
    if performance < 0 and (leading != CLASSES or abs(mix) < abs(performance)):
        where = leading
    # The greater takes up the rounding, so that the two add up as they are printed.
    if abs(mix) < abs(performance):
        performance = round(change - (mix := round(mix, places)), places)
    else:
        mix = round(change - (performance := round(performance, places)), places)
    terms = [(performance, _doing(where, divisions[where], performance, places))]
    terms.append((mix, _moving(mixed, divisions[mixed], mix)))
    terms.sort(key=lambda term: -abs(term[0]))
    said = ", and ".join(f"{size:+.{places}f} came from {words}" for size, words in terms if size)
    return leading, f"{text} Of that change of {change:+.{places}f}, {said}."


def _most_mixed(divisions: dict[str, list[Part]], change: float) -> str:
    """Of the mixes that explain half of the change, that which moved most. Else the weightiest."""
    mixes = {name: sum(own.mix for own in parts) for name, parts in divisions.items()}
    if large := [name for name, mix in mixes.items() if mix / change >= 0.5]:
        return max(large, key=lambda n: sum(abs(p.share - p.share_before) for p in divisions[n]))
    return max(mixes, key=lambda name: abs(mixes[name]))


def _most_concentrated(divisions: dict[str, list[Part]], performance: float) -> str:
    def concentration(name: str) -> float:
        alike = (own for own in divisions[name] if own.performance * performance > 0)
        return max((own.performance**2 / own.share for own in alike), default=0)

    return max(divisions, key=concentration)


def _doing(division: str, parts: list[Part], performance: float, places: int) -> str:
    part = max(parts, key=lambda own: own.performance * performance)
    text = f"the model doing {'worse' if performance < 0 else 'better'} on the same kinds of case"
    if part.now and part.before and part.performance * performance > 0:
        scores = " to ".join(decimal(own.accuracy, places) for own in (part.before, part.now))
        text += f", most of all in {group_name(division, part.name)} ({scores})"
    return text


def _moving(division: str, parts: list[Part], mix: float) -> str:
    grown = [own for own in parts if own.share > own.share_before and own.mix * mix > 0]
    part = max(grown or parts, key=lambda own: own.mix * mix)
    return f"traffic moving to {'harder' if mix < 0 else 'easier'} cases ({moved(division, part)})"

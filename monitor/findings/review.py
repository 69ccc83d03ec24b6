"""The judgement of a period, for `monitor report`: its checks, which have no alerts, whether
anything needs attention, and what explains the change.
"""

import math
from collections.abc import Iterator, Sequence
from statistics import median
from typing import Literal, NamedTuple, cast

from monitor.engine.events import split_model
from monitor.findings import verdicts
from monitor.findings.check import Checks
from monitor.findings.checks.evidence import SAMPLED
from monitor.findings.checks.late_labels import why_corrected
from monitor.findings.finding import Finding, Found, Sentence, Severity, plain, say
from monitor.findings.judgement import judgement_of
from monitor.findings.periods import (
    CLASSES,
    MOST_VERSIONS,
    PAST_PERIODS,
    ReviewedPeriod,
    ReviewedVersion,
    usual,
)
from monitor.findings.wording import counted, decimal, model_title, moment, percent
from monitor.scores import periods
from monitor.scores.intervals import surprise
from monitor.scores.periods import PRIOR_SPREAD, Groups, LogOdds, Part, whole

period_check = Checks[ReviewedPeriod]()
period_version_check = Checks[ReviewedVersion]()

UNUSUAL = 4.25  # spreads. Every class and slice value is tested in every period
FEW_PERIODS = 4  # with fewer, the past cannot yet say that a fall is usual
MOVED = 0.1  # of the pairs
MOST_FALLS = 10
_CHANCE = 2  # standard errors

Attention = Literal["needed", "unknown", "none"]


def _group_name(division: str, name: str) -> Sentence:
    return say("class {}", name) if division == CLASSES else say("{} = {}", division, name)


def _labels(division: str, name: str) -> dict[str, str]:
    return {"class": name} if division == CLASSES else {"slice": division, "slice_value": name}


class Fall(NamedTuple):
    division: str
    name: str
    accuracy: float
    usual: float
    evidence: float  # the logarithm of a likelihood ratio, which is greatest for the cause
    mistakes: float  # by weight, beyond the usual


def _falls(version: ReviewedVersion, division: str, forgiven: float = 0) -> Iterator[Fall]:
    """The groups that fell, even with that weight of mistakes forgiven to each.

    A slice value must also have fallen beside the others, on the same classes.
    Harder traffic by another slice may fall unevenly on these groups, so each is excused twice it.
    """
    now, *past = version.series(division)
    others = [version.series(name) for name in version.parts if name not in (division, CLASSES)]
    excuse = LogOdds(-2 * max((periods.hardening(own) for own in others if own[1:]), default=0), 0)
    for name, group in now.items():
        earlier = [own[name] for own in past if name in own]
        if not earlier or group.pairs < version.config.alerts.min_class_support:
            continue
        best = group.forgiven(forgiven)
        spreads = periods.fall(best.odds.less(excuse), [own.odds for own in earlier])
        if division != CLASSES and spreads > 0:
            beside = [own.odds.less(own.elsewhere) for own in (best, *earlier)]
            spreads = min(
                3 * spreads, periods.fall(beside[0].less(excuse), beside[1:], PRIOR_SPREAD / 2)
            )
        if spreads > UNUSUAL:
            usual = median(own.accuracy for own in earlier)
            size = group.effective_pairs
            evidence = surprise((1 - group.accuracy) * size, size, max(1 - usual, 1e-6))
            mistakes = max(0, usual - group.accuracy) * group.weight
            yield Fall(division, name, group.accuracy, usual, evidence, mistakes)


def _sure_falls(version: ReviewedVersion) -> list[Fall]:
    """Those that the labels' delay cannot explain, the likeliest cause first."""
    matrix, falls = version.summary.confusion, list[Fall]()
    unseen = matrix.total * version.unseen / max(1e-6, 1 - version.unseen)
    for division in version.parts:
        restated = 0 if division == CLASSES else matrix.restated_weight
        falls += _falls(version, division, unseen + restated)
    # A broken segment drags down its classes, but a broken class does not single out a segment.
    return sorted(falls, key=lambda fall: (fall.division == CLASSES, -fall.evidence))


def _causes(version: ReviewedVersion) -> tuple[list[Fall], list[Fall]]:
    """The falls that are problems of their own, and those that the same mistakes could explain."""
    falls, causes = _sure_falls(version), list[Fall]()
    for division in dict.fromkeys(own.division for own in falls):
        left = {own.name for own in _falls(version, division, sum(c.mistakes for c in causes))}
        causes += [own for own in falls if own.division == division and own.name in left]
    return causes, [own for own in falls if own not in causes]


@period_version_check("period_part_worse", "warning", "Look at its recent mistakes.")
def _(version: ReviewedVersion) -> Iterator[Found]:
    causes, echoes = _causes(version)
    for fall in causes[:MOST_FALLS]:
        score = "recall" if fall.division == CLASSES else "accuracy"
        text = "{group} got worse: its {score} was {now:.3f}, and is usually {usual:.3f}."
        group, also = _group_name(fall.division, fall.name), Sentence()
        summary = say(text, group=group, score=score, now=fall.accuracy, usual=fall.usual)
        if echoes and fall is causes[0]:
            more = f" and {counted(len(echoes) - 1, 'other group')}" if echoes[1:] else ""
            text = " The same mistakes could explain why {echo}{more} fell too."
            also = say(text, echo=_group_name(*echoes[0][:2]), more=more)
        yield Found(
            Sentence(summary + also),
            _labels(fall.division, fall.name),
            figures={score: fall.accuracy, "usual": fall.usual},
            grounds=(fall.division, fall.name),
        )


def _fall_beyond_mix(version: ReviewedVersion, prior: float) -> float:
    """The least, by any division of the pairs or by none. 0 without a past."""
    matrices = version.summary.confusion, *(own.confusion for _, own in version.past[:PAST_PERIODS])
    wholes: list[Groups] = [{"": whole(own)} for own in matrices if own.total]
    divisions = [version.series(name) for name in version.parts if version.explains_accuracy(name)]
    mixes = [periods.with_mix(own) for own in (wholes, *divisions) if own[1:]]
    odds = [[seen.less(expected) for seen, expected in own] for own in mixes]
    return min((periods.fall(own[0], own[1:], prior) for own in odds), default=0)


@period_version_check("period_worse", "warning", "See the classes and segments.")
def _(version: ReviewedVersion) -> Iterator[Found]:
    """Only if no class or segment is to blame."""
    is_low = not version.unseen and _fall_beyond_mix(version, PRIOR_SPREAD) > UNUSUAL
    if is_low and not _sure_falls(version):
        accuracy = whole(version.summary.confusion).accuracy
        text = f"Accuracy was {decimal(accuracy)}. That is unusually low for this mix of traffic."
        yield Found(plain(text), figures={"accuracy": accuracy})


@period_version_check("period_objective_missed", "warning", "See the classes and segments.")
def _(version: ReviewedVersion) -> Iterator[Found]:
    found = verdicts.objectives_of(version.config, version.summary)
    for each in [own for own in found if own.verdict == "missed"][:MOST_FALLS]:
        name = each.slice_value or each.class_name
        labels = _labels(each.slice or CLASSES, name) if name else {}
        yield Found(plain(each.why), labels | {"score": each.score.name})


@period_version_check("period_unjudged", "info", "Wait for more history.", effect="unproven")
def _(version: ReviewedVersion) -> Iterator[Found]:
    pairs, noun = version.summary.plain.pairs, version.period.noun
    least = version.config.alerts.min_pairs
    past = sum(own.plain.pairs >= least for _, own in version.past)
    if pairs < least:
        yield Found(plain(f"It has {pairs:,} of the {least:,} pairs that a judgement needs."))
    elif not past:
        yield Found(plain(f"No earlier {noun} has enough pairs to compare with."))
    elif past < FEW_PERIODS and _fall_beyond_mix(version, 0) > UNUSUAL:
        text = f"Accuracy fell by more than chance, and {counted(past, 'earlier ' + noun)}"
        yield Found(plain(f"{text} cannot show whether such falls are usual."))


@period_version_check("period_labels_late", "info", "Report again later.", effect="no_evidence")
def _(version: ReviewedVersion) -> Iterator[Found]:
    if version.unseen:
        text = f"About {percent(version.unseen)} of the labels have not come, and they may be"
        yield Found(plain(f"{text} unlike the others. So the scores may be too high or too low."))
    elif version.summary.confusion.uncorrected and not _sure_falls(version):
        falls = (fall for division in version.parts for fall in _falls(version, division))
        if fall := max(falls, key=lambda own: own.evidence, default=None):
            text = "{group} looks worse, but it may only be waiting for more labels than the rest."
            yield Found(say(text, group=_group_name(*fall[:2])), _labels(*fall[:2]))


@period_version_check("period_delay_corrected", "info", "Quote the corrected scores.")
def _(version: ReviewedVersion) -> Iterator[Found]:
    if (matrix := version.summary.confusion).uncorrected:
        yield Found(plain(why_corrected(matrix, f"the {version.period.noun}")))


@period_version_check("period_traffic_moved", "info", "Check that the new mix is expected.")
def _(version: ReviewedVersion) -> Iterator[Found]:
    for division in filter(version.explains_accuracy, version.parts):
        part = max(version.parts[division], key=lambda own: own.share - own.share_before)
        pairs = min(version.summary.plain.pairs, version.before.plain.pairs)
        mix = sum(own.mix for own in version.parts[division])
        has_moved = part.share - part.share_before > max(MOVED, UNUSUAL * math.sqrt(0.5 / pairs))
        if has_moved and (division != CLASSES or mix < 0):
            summary = say("Traffic moved: {moved}.", moved=_moved(division, part))
            yield Found(summary, _labels(division, part.name), figures={"mix": mix})


def _moved(division: str, part: Part) -> Sentence:
    text = "{group} went from {was} to {share} of the pairs"
    shares = {"was": percent(part.share_before), "share": percent(part.share)}
    return say(text, group=_group_name(division, part.name), **shares)


@period_version_check("period_slice_partial", "info", "It was added or changed meanwhile.")
def _(version: ReviewedVersion) -> Iterator[Found]:
    for name in version.config.slices:
        if name not in version.parts:
            text = "The slice {} is left out, since it was counted for only some of the pairs."
            yield Found(say(text, name), {"slice": name})


@period_check("period_empty", "warning", "Check that predictions and labels arrive, and match.")
def _(period: ReviewedPeriod) -> Iterator[Found]:
    if not period.models and period.now.is_whole:
        yield Found(plain(f"The {period.noun} has no pairs."))


@period_check("period_behind", "info", "Report again once it has.", effect="no_evidence")
def _(period: ReviewedPeriod) -> Iterator[Found]:
    if not period.task.is_caught_up:
        yield Found(plain("The service has not caught up, so this may not be the last period."))


@period_check("period_partial", "info", "Its counts are of that part.", effect="no_evidence")
def _(period: ReviewedPeriod) -> Iterator[Found]:
    if not period.now.is_whole:
        start, end = (moment(time, 0) for time in period.now.covered)
        part = "none of it" if start >= end else f"only the part from {start} to {end}"
        if start >= end and period.models:
            part = f"under a minute of it, at {end}"
        yield Found(plain(f"The {period.noun} is not whole: the history has {part}."))


@period_check("period_before_partial", "info", "Its counts are of that part.")
def _(period: ReviewedPeriod) -> Iterator[Found]:
    if not period.before.is_whole and period.before.summaries:
        start = moment(period.before.covered[0], 0)
        yield Found(plain(f"The history has the {period.noun} before only from {start}."))


@period_check("period_labels_pending", "info", "Report again later for the rest.")
def _(period: ReviewedPeriod) -> Iterator[Found]:
    rules, summaries = period.task.rules, period.now.summaries.values()
    made, labelled = (sum(own.predictions for own in summaries), sum(o.labelled for o in summaries))
    until = period.now.end + rules.horizon_us
    if labelled < made and period.task.time < until and period.task.snapshot.health.pending:
        effect = "will change its scores"
        if rules.time_basis == "label":
            effect = "count on the day when they come"
        yield Found(
            plain(
                f"Labels are still coming in: {percent(labelled / made)} of the {period.noun}'s "
                f"predictions have one. Later ones, until {moment(until, 0)}, {effect}."
            ),
            figures={"label_coverage": labelled / made},
        )


@period_check("period_other_zone", "info", "Days keep the edges that they were counted with.")
def _(period: ReviewedPeriod) -> Iterator[Found]:
    if period.before.start != period.task.rules.midnight(period.before.days.start):
        yield Found(plain("Some of the days were counted in another `history.timezone`."))


@period_check("period_many_versions", "info", "The API's `history` has all.", effect="no_evidence")
def _(period: ReviewedPeriod) -> Iterator[Found]:
    if (count := len(period.models)) > MOST_VERSIONS:
        yield Found(plain(f"Only the {MOST_VERSIONS} busiest of {count:,} versions are judged."))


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
    found += period_check.findings(period)
    for version in judged:
        found += period_version_check.findings(version, version.model)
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
        text += f", most of all in {_group_name(division, part.name)} ({scores})"
    return text


def _moving(division: str, parts: list[Part], mix: float) -> str:
    grown = [own for own in parts if own.share > own.share_before and own.mix * mix > 0]
    part = max(grown or parts, key=lambda own: own.mix * mix)
    return f"traffic moving to {'harder' if mix < 0 else 'easier'} cases ({_moved(division, part)})"

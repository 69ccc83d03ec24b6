"""The checks of `monitor report`, which judge a period of the history. They have no alerts."""

import math
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from monitor.findings import verdicts
from monitor.findings.check import Checks
from monitor.findings.checks.late_labels import why_corrected
from monitor.findings.finding import Found, Sentence, plain, say
from monitor.findings.periods import (
    CLASSES,
    MOST_VERSIONS,
    PAST_PERIODS,
    ReviewedPeriod,
    ReviewedVersion,
)
from monitor.findings.wording import counted, decimal, moment, percent
from monitor.scores import periods
from monitor.scores.periods import PRIOR_SPREAD, Groups, LogOdds, Part

period_check = Checks[ReviewedPeriod]()
period_version_check = Checks[ReviewedVersion]()

UNUSUAL = 4.25  # spreads. Every class and slice value is tested in every period
FEW_PERIODS = 4  # with fewer, the past cannot yet say that a fall is usual
MOVED = 0.1  # of the pairs
MOST_FALLS = 10


def group_name(division: str, name: str) -> Sentence:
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
            evidence = group.effective_pairs * _divergence(group.accuracy, usual)
            mistakes = max(0, usual - group.accuracy) * group.weight
            yield Fall(division, name, group.accuracy, usual, evidence, mistakes)


def _divergence(share: float, usual: float) -> float:
    shares = (share, usual), (1 - share, 1 - usual)
    return sum(own * math.log(own / max(other, 1e-6)) for own, other in shares if own > 0)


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
        group, also = group_name(fall.division, fall.name), Sentence()
        summary = say(text, group=group, score=score, now=fall.accuracy, usual=fall.usual)
        if echoes and fall is causes[0]:
            more = f" and {counted(len(echoes) - 1, 'other group')}" if echoes[1:] else ""
            text = " The same mistakes could explain why {echo}{more} fell too."
            also = say(text, echo=group_name(*echoes[0][:2]), more=more)
        yield Found(
            Sentence(summary + also),
            _labels(fall.division, fall.name),
            figures={score: fall.accuracy, "usual": fall.usual},
            grounds=(fall.division, fall.name),
        )


def _fall_beyond_mix(version: ReviewedVersion, prior: float) -> float:
    """The least, by any division of the pairs or by none. 0 without a past."""
    matrices = version.summary.confusion, *(own.confusion for _, own in version.past[:PAST_PERIODS])
    wholes: list[Groups] = [{"": periods.whole(own)} for own in matrices if own.total]
    divisions = [version.series(name) for name in version.parts if version.explains_accuracy(name)]
    mixes = [periods.with_mix(own) for own in (wholes, *divisions) if own[1:]]
    odds = [[seen.less(expected) for seen, expected in own] for own in mixes]
    return min((periods.fall(own[0], own[1:], prior) for own in odds), default=0)


@period_version_check("period_worse", "warning", "See the classes and segments.")
def _(version: ReviewedVersion) -> Iterator[Found]:
    """Only if no class or segment is to blame."""
    is_low = not version.unseen and _fall_beyond_mix(version, PRIOR_SPREAD) > UNUSUAL
    if is_low and not _sure_falls(version):
        accuracy = periods.whole(version.summary.confusion).accuracy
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
            yield Found(say(text, group=group_name(*fall[:2])), _labels(*fall[:2]))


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
            summary = say("Traffic moved: {moved}.", moved=moved(division, part))
            yield Found(summary, _labels(division, part.name), figures={"mix": mix})


def moved(division: str, part: Part) -> Sentence:
    text = "{group} went from {was} to {share} of the pairs"
    shares = {"was": percent(part.share_before), "share": percent(part.share)}
    return say(text, group=group_name(division, part.name), **shares)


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

"""The report on a period, as the API gives it. Every other form of it is made from this one."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Struct, field

from monitor.config.task import TaskConfig
from monitor.engine.events import split_model
from monitor.findings.families import with_beta
from monitor.findings.finding import Finding
from monitor.findings.periods import CLASSES, DaySpan, ReviewedPeriod, ReviewedVersion, usual
from monitor.findings.review import Attention, explanation, review
from monitor.findings.wording import score_title
from monitor.outputs.bounds import paced
from monitor.outputs.episodes import EpisodeJson
from monitor.outputs.notices import kept_episodes
from monitor.outputs.report import heading, json_finding, judge
from monitor.outputs.schema import FindingJson, HeadingJson, Number, OfVersionJson, Time, about
from monitor.scores import fairness
from monitor.scores.costs import cost_per_case
from monitor.scores.periods import Part
from monitor.scores.scores import (
    Score,
    bounded_class_scores,
    bounded_headline_scores,
    headline_scores,
)
from monitor.scores.summary import Summary
from monitor.syntax.times import format_time

Ends = tuple[float, float] | None
Usual = Annotated[Ends, about("The range of 95 % of the earlier whole periods, if there are 8")]


class PeriodJson(Struct):
    title: Annotated[str, about("Its days")]
    start: Time = field(name="from")
    end: Time = field(name="to")
    complete: Annotated[bool, about("Whether the history has all of it")]


class FigureJson(Struct):
    name: str
    title: str
    subject: Annotated[dict[str, str], about("Any of `beta`, `class`, `slice` and `measure`")]
    value: Number
    bounds: Annotated[Ends, about("The 95 % interval")] = None
    before: Number = None
    usual: Usual = None


class PartJson(Struct):
    """A class with its recall, or a slice value with its accuracy."""

    name: str
    pairs: int
    share: float
    share_before: float
    value: Number
    before: Number
    usual: Usual
    performance: Annotated[float, about("Its part of the change, from its own score")]
    mix: Annotated[float, about("Its part of the change, from its share")]


class BreakdownJson(Struct):
    """Its parts add up to the change of accuracy. Tags add up to that of their joint recall."""

    slice: Annotated[str | None, about("Null for the classes or tags")]
    of_tags: bool
    parts: Annotated[list[PartJson], about("The largest part of the change first")]


class TrendJson(PeriodJson):
    pairs: int
    scores: Annotated[list[FigureJson], about("The headline scores")]


class ReviewedJson(OfVersionJson):
    explanation: Annotated[str, about("Of the change of accuracy, in words")]
    figures: list[FigureJson]
    breakdowns: Annotated[list[BreakdownJson], about("The one that explains most first")]
    trend: Annotated[list[TrendJson], about("This period and up to 60 before it, oldest first")]


class ReviewJson(HeadingJson):
    timezone: str
    period: PeriodJson
    before: PeriodJson
    attention: Attention
    verdict: Annotated[str, about("The same in words")]
    findings: Annotated[list[FindingJson], about("About the period as a whole, worst first")]
    models: Annotated[list[ReviewedJson], about("Busiest first")]
    episodes: Annotated[list[EpisodeJson], about("Alarms and warnings in the period, up to 100")]
    watched: Annotated[bool, about("If false, the service was not running on some of the days")]
    cut_short: Annotated[bool, about("If true, only some of the earlier periods fit in the limit")]


def json_review(period: ReviewedPeriod, episodes: list[EpisodeJson] | None = None) -> ReviewJson:
    """Without `episodes`, they are those that the service has kept."""
    task, watched_days = period.task, len(period.now.days)
    if episodes is None:
        episodes, watched_days = kept_episodes(period.timeline, period.now)
    _prepare(period)
    judged = review(period, [own.severity for own in episodes])
    return ReviewJson(
        *heading(task),
        timezone=task.config.history.timezone.text,
        period=PeriodJson(*_span(period.now)),
        before=PeriodJson(*_span(period.before)),
        attention=judged.attention,
        verdict=judged.verdict,
        findings=[json_finding(task, own) for own in judged.findings],
        models=[_version(own, judged.findings) for own in period.versions],
        episodes=sorted(episodes, key=lambda own: own.found),
        watched=watched_days >= len(period.now.days),
        cut_short=period.is_cut_short,
    )


def _prepare(period: ReviewedPeriod) -> None:
    """Works out what the checks go by, a little at a time, so that a service can give way."""
    judge(period.task)
    for span in paced(period.past):
        _ = span.summaries
    for version in period.versions:
        _ = [summary.confusion for _, summary in paced(version.past)], version.groups


def _span(span: DaySpan) -> tuple[str, str, str, bool]:
    return span.title, format_time(span.start), format_time(span.end), span.is_whole


def _version(version: ReviewedVersion, findings: list[Finding]) -> ReviewedJson:
    config, trend = version.config, []
    for span, summary in paced([(version.period.now, version.summary), *version.past]):
        matrix = summary.confusion
        scores = [_figure(own) for own in bounded_headline_scores(matrix, config.betas)]
        trend.append(TrendJson(*_span(span), matrix.pairs, scores))
    figures = list({own.title: own for own in _figures(config, version.summary, True)}.values())
    before = {own.title: own.value for own in _figures(config, version.before, True)}
    past = [
        {own.title: own.value for own in _figures(config, each)}
        for each in paced(version.whole_past)
    ]
    for own in figures:
        own.before = before.get(own.title) if version.before.cells else None
        own.usual = usual(each.get(own.title) for each in past)
    leading, text = explanation(version, findings)
    divisions = sorted(version.parts, key=lambda name: name != leading)
    breakdowns = [_breakdown(version, name) for name in divisions]
    return ReviewedJson(*split_model(version.model), text, figures, breakdowns, trend[::-1])


def _figure(score: Score, name: str | None = None) -> FigureJson:
    subject = with_beta({} if name is None else {"class": name}, score.beta)
    title = score_title(score) + ("" if name is None else f" of {name}")
    return FigureJson(score.name, title, subject, score.value, score.bounds)


def _figures(config: TaskConfig, summary: Summary, in_full: bool = False) -> Iterator[FigureJson]:
    """The headlines' intervals and the gaps are most of the work, and the past needs neither."""
    matrix, positive = summary.confusion, config.positive_class
    yield from map(
        _figure, (bounded_headline_scores if in_full else headline_scores)(matrix, config.betas)
    )
    if positive:
        yield from (_figure(own, positive) for own in bounded_class_scores(matrix, positive, ()))
    if config.costs:
        yield _figure(cost_per_case(matrix, config.costs))
    for name in config.fairness if in_full else ():
        for gap in fairness.gaps(summary.slices(config.slices[name].text), positive or ""):
            title = f"Gap in {fairness.TITLES[gap.measure].lower()}, by {name}"
            subject = {"slice": name, "measure": gap.measure}
            yield FigureJson("slice_gap", title, subject, gap.value, gap.bounds)
    yield FigureJson("pairs", "Pairs", {}, matrix.pairs)
    yield FigureJson("predictions", "Predictions", {}, summary.predictions)
    yield FigureJson("label_coverage", "Label coverage", {}, summary.coverage)


def _breakdown(version: ReviewedVersion, division: str) -> BreakdownJson:
    earlier = zip(version.past, version.groups[1:], strict=False)
    past = [groups.get(division, {}) for (span, _), groups in earlier if span.is_whole]

    def row(part: Part) -> PartJson:
        value, before = (own and own.accuracy for own in (part.now, part.before))
        ends = usual(own[part.name].accuracy for own in past if part.name in own)
        counts = part.now.pairs if part.now else 0, part.share, part.share_before
        return PartJson(part.name, *counts, value, before, ends, part.performance, part.mix)

    parts = version.parts[division]
    rows = [
        row(own) for own in paced(sorted(parts, key=lambda own: (-abs(own.change), -own.share)))
    ]
    is_of_tags = division == CLASSES and version.config.is_multilabel
    return BreakdownJson(None if division == CLASSES else division, is_of_tags, rows)

"""Streams that hold only a sample of the cases, as an audit does, and fields that give its rate."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from monitor.config.alerting import MATERIAL_SHARE
from monitor.config.task import TaskConfig
from monitor.config.values import shortest
from monitor.decode.records import quoted
from monitor.engine.events import INVALID, STREAMS, Stream
from monitor.findings.finding import Finding
from monitor.findings.wording import percent
from monitor.onboarding.advice import Advice, Setting, ask, finding, problem, remove, warning
from monitor.onboarding.fields import chance_if_even, number_of, words
from monitor.onboarding.shapes import paths_of
from monitor.onboarding.survey import Survey

_ACT = r"(sub|down)?sampl(e|ed|ing)|log(ged|ging)?|audit|review|inclusion|selection|keep"
_IN_PERCENT = r"pct|perc|percent(age)?"
_RATE = re.compile(
    rf"(.*_)?({_ACT})(_at|_with)?_?(rate|ratio|fraction|frac|prob|probability|propensity|p)"
    rf"|p_({_ACT})|propensity"
)
_PERCENT = re.compile(
    rf"(.*_)?({_ACT})(_rate)?_?({_IN_PERCENT})|({_IN_PERCENT})_(sampled|logged|audited|kept)"
)
_WEIGHT = re.compile(rf"(.*_)?({_ACT}|importance|ipw|ips)_?(weight|wt|factor)|ipw|one_in(_n)?")
_NOT_A_RATE = re.compile(r"audio|speech|signal|sensor|video|(^|_)log_(prob|p$|ratio)")
_OF_AUDIT = re.compile(r"audit|review")
_KILOHERTZ = {8, 16, 22.05, 24, 32, 44.1, 48, 96}
_FROZEN = (
    "Rates by class hold only until the sampling changes. `monitor check` compares them with the "
    "events."
)
LOW_MATCH_SHARE = 0.9
MAX_WEIGHTS = 20
MAX_BAD_SHARE = 0.1  # of a field's values, which may be no rate without hiding the field
AUDIT_COVERAGE = 0.6  # above this, labels are meant for all
LEAST_RATIO = 1.5  # of two classes' coverage, for an audit to be uneven
MAX_CLASSES = 100


class _Field(NamedTuple):
    key: str  # `sample_rate`, `weight`, or `percent`, which no key reads
    path: str
    is_sure: bool
    numbers: list[float | None]  # one for each event
    rates: Counter[tuple[str, float | None]]  # the events, by predicted class and as a fraction


def rate_fields(found: Survey) -> Iterator[Advice]:
    """A label may repeat its prediction's rate, which must count only once."""
    task, unused = found.task, {}
    for stream in STREAMS:
        config, field = task.stream(stream), _rate_field(found, stream)
        if field and field.is_sure and isinstance(config.sample_rate, dict):
            yield from _against_mapping(config.sample_rate, stream, field)
        elif field and not (config.sample_rate or config.weight):
            unused[stream] = field
    if task.join.implied_label is not None:
        unused.pop("labels", None)
    name = _last(unused["predictions"].path) if "predictions" in unused else ""
    if _OF_AUDIT.search(name) and (
        "labels" in unused or task.labels.sample_rate or task.labels.weight
    ):
        del unused["predictions"]
    elif "labels" in unused and name == _last(unused["labels"].path):
        del unused["labels"]
    for stream, field in unused.items():
        yield from _unused(task, stream, field)


def names_a_rate(path: str) -> bool:
    """Not `propensity`, which may as well be what the model predicts."""
    name = _last(path)
    return name != "propensity" and any(p.fullmatch(name) for p in (_RATE, _WEIGHT, _PERCENT))


def _last(path: str) -> str:
    """With its parent where the last step says too little, as in `sampling.rate`."""
    name = words(path)
    if name in ("rate", "ratio", "fraction", "probability", "prob", "weight") and "." in path:
        return f"{words(path.rpartition('.')[0])}_{name}"
    return name


def _rate_field(found: Survey, stream: Stream) -> _Field | None:
    used = {_last(path.text) for s in STREAMS for path in found.task.stream(s).fields().values()}
    events, fields = found.side(stream).counted, []
    predicted = {event.id: event.name for event in found.predictions.events}
    for path in paths_of(event.fields for event in events):
        is_named = names_a_rate(path) or words(path) in ("weight", "propensity")
        if not is_named or _last(path) in used or _NOT_A_RATE.search(path.lower()):
            continue
        numbers = [number_of(event.fields.get(path)) for event in events]
        if not ((seen := _usual(numbers)) and (meaning := _meaning(_last(path), seen))):
            continue
        fields.append(field := _Field(meaning[0], path, meaning[1], numbers, Counter()))
        for event, n in zip(events, numbers, strict=True):
            name = event.name if stream == "predictions" else predicted.get(event.id)
            rate = n and {"sample_rate": n, "percent": n / 100, "weight": 1 / n}[field.key]
            if name and (rate is None or 0 < rate <= 1):
                field.rates[name, rate] += 1
    return min(fields, key=lambda f: (not f.is_sure, f.key, f.path), default=None)


def _usual(numbers: list[float | None]) -> set[float]:
    """Without a few values that are no rate, which the decoder will reject and count."""
    given = [number for number in numbers if number is not None]
    chances = [number for number in given if 0 < number <= 1]
    positive = [number for number in given if number > 0]
    for usual in (chances if min(chances, default=1) < 1 else [], positive):
        if len(usual) >= (1 - MAX_BAD_SHARE) * len(given):
            return set(usual)
    return set(given)


def _meaning(name: str, seen: set[float]) -> tuple[str, bool] | None:
    """The key that such a field belongs under, and whether that is certain."""
    least, most = min(seen), max(seen)
    if _WEIGHT.fullmatch(name):
        return ("weight", True) if least >= 0 else None
    if _PERCENT.fullmatch(name):
        key = "percent" if most > 1 else "sample_rate"
        return (key, True) if least > 0 and most <= 100 else None
    if not _RATE.fullmatch(name):  # it may be a parcel's weight
        return ("weight", False) if least == 1 and most > 1 and len(seen) <= 3 else None
    if least > 0 and most <= 1:
        # A model may well predict the chance of a review or a selection.
        is_score = len(seen) > MAX_WEIGHTS and not re.search("sampl|audit|inclusion", name)
        return None if is_score else ("sample_rate", name != "propensity")
    if least > 0 and most == 100:
        return "percent", False
    if least == 1 and most <= 1000 and len(seen) <= MAX_WEIGHTS:
        return "weight", True
    return ("weight", False) if least > 1 and most <= 100 and not seen <= _KILOHERTZ else None


def _unused(task: TaskConfig, stream: Stream, field: _Field) -> Iterator[Advice]:
    """The field's path if the decoder can read it in every event, or else rates by class."""
    key, rate_key, is_percent = (
        f"{stream}.{field.key}",
        f"{stream}.sample_rate",
        field.key == "percent",
    )
    meaning = "the chance that the event was kept"
    if field.key == "weight":
        meaning = "how many cases each stands for"
    if len(set(field.numbers)) == 1:  # one rate for all changes no score, until it changes
        if not is_percent:
            yield Setting(key, field.path, meaning, is_optional=not field.is_sure)
        return
    text = (
        f"Sampling: `{field.path}` in the {stream} looks like {meaning}"
        f"{', in percent' if is_percent else ''}. Unweighted, the scores describe the sample and "
        "not the traffic."
    )
    missing, rates = field.numbers.count(None) / len(field.numbers), _by_class(task, field)
    otherwise = "" if field.is_sure else f" If 10 means one in ten, set `weight: {field.path}`."
    if field.is_sure and not is_percent and missing < MATERIAL_SHARE:
        setting = Setting(key, field.path, meaning)
    elif rates and field.is_sure and (is_percent or stream == "predictions"):
        setting = Setting(rate_key, rates, f"from `{field.path}`. {_FROZEN}")
    elif rates and is_percent:
        setting = ask(rate_key, rates, f"Confirm that `{field.path}` holds percentages.{otherwise}")
    elif is_percent:
        question = (
            "A rate is read as a fraction. Have the producer send 0.1 for 10 %, and name that"
        )
        setting = ask(rate_key, "PATH", f"{question} field.{otherwise}")
    else:
        example = ": 10 is one in ten" if field.key == "weight" else ""
        question = f"Confirm that this is {meaning}{example}."
        if missing:
            question += (
                f" {percent(missing)} of events lack it and would be rejected: send it in all."
            )
        setting = ask(key, field.path, question)
    if isinstance(setting.value, dict):
        text += f" {_FROZEN}"
    is_proven = field.is_sure and (is_percent or not setting.is_open)
    yield finding("critical" if is_proven else "warning", "rate_unused", text, setting)


def _by_class(task: TaskConfig, field: _Field) -> dict[str, str] | None:
    """If each predicted class has one rate. An event without the field was kept for certain."""
    rates = sorted({(name, rate or 1) for name, rate in field.rates})
    if task.is_multilabel or len(dict(rates)) < len(rates):
        return None
    return {name: shortest(rate) for name, rate in rates if rate != 1 or name == INVALID}


def _against_mapping(rates: Mapping[str, float], stream: Stream, field: _Field) -> Iterator[Advice]:
    """A mapping goes stale when the sampling changes. The events may say so."""
    given = {(name, rate): n for (name, rate), n in field.rates.items() if rate}
    wrong = Counter({k: n for k, n in given.items() if abs(k[1] / rates.get(k[0], 1) - 1) > 0.01})
    if wrong.total() < max(1, MATERIAL_SHARE * sum(given.values())):
        return
    (name, rate), _ = wrong.most_common(1)[0]
    text = (
        f"Sampling: `{stream}.sample_rate` gives {quoted(name)} the rate {rates.get(name, 1):g}, "
        f"but by `{field.path}` some were kept at {rate:g}. {wrong.total():,} events would have "
        "the wrong weight."
    )
    settings = [Setting(f"{stream}.{field.key}", field.path)]
    if field.key == "percent" or None in field.numbers:
        text += (
            " Correct the mapping. If the rate varies, have the producer send it as a fraction in "
            "every event, and give that field's path in place of the mapping."
        )
        settings = []
    elif field.key == "weight":
        settings.append(remove(f"{stream}.sample_rate"))
    yield problem("rate_stale", text, *settings)


def unlogged_predictions(found: Survey) -> Iterator[Advice]:
    """Reports come for all cases, so those without a prediction show that some are not logged."""
    task, usual = found.task, found.task.join.implied_label
    if not usual or task.is_multilabel or task.predictions.sample_rate or task.predictions.weight:
        return
    question = (
        "If only some predictions are logged, give the share that is, by predicted class. With 1, "
        "all are."
    )
    matched, labelled, cases = len(found.matched), len(found.labelled), found.cohort
    if not found.predictions.is_whole or not 0 < matched < LOW_MATCH_SHARE * labelled:
        yield ask("predictions.sample_rate", {usual: "1"}, question)
        return
    missed = max(1, cases.by_class().get(usual, (0, 0))[0] * matched / max(1, len(cases.labelled)))
    question += " The one below is only an estimate, from the labels that have no prediction."
    yield warning(
        "predictions_unlogged",
        f"Sampling: {percent(1 - matched / labelled)} of the labels have no prediction. If that is "
        "because only some unflagged cases are logged, recall is too high without their rate.",
        ask(
            "predictions.sample_rate",
            {usual: f"{missed / (missed + labelled - matched):.1g}"},
            question,
        ),
    )


def uneven_audit(found: Survey) -> Iterator[Finding]:
    task, groups = found.task, found.cohort.by_class()
    paths = (p.text for k, p in task.predictions.fields().items() if k in ("sample_rate", "weight"))
    is_weighted = task.labels.sample_rate or task.labels.weight or any(map(_OF_AUDIT.search, paths))
    if (
        not _audited(found)
        or is_weighted
        or task.is_multilabel
        or not 1 < len(groups) <= MAX_CLASSES
    ):
        return
    labelled, count = len(found.cohort.labelled), len(found.cohort.cases)
    shares = {name: max(hits, 0.5) / size for name, (hits, size) in groups.items()}
    for name in sorted(shares, key=shares.__getitem__, reverse=True):
        hits, size = groups[name]
        rest = (labelled - hits) / (count - size)
        is_clear = chance_if_even([(hits, size), (labelled - hits, count - size)]) < 7e-6
        is_far = max(shares[name], rest) > LEAST_RATIO * min(shares[name], rest)
        if is_clear and is_far and max(hits, size * labelled / count) >= 10:
            break
    else:
        return
    if task.counts_invalid:
        shares.setdefault(INVALID, labelled / count)
    question = (
        "Give the chance that a case is audited, by its predicted class. Those below are only "
        "the shares in the sample."
    )
    yield warning(
        "audit_uneven",
        f"Audit: {percent(shares[name])} of the cases predicted as {quoted(name)} have a label, "
        f"and {percent(rest)} of the others. Unweighted, the scores lean towards those that are "
        "labelled most.",
        ask(
            "labels.sample_rate",
            {n: f"{share:.2g}" for n, share in sorted(shares.items())},
            question,
        ),
    )


def low_coverage(found: Survey) -> Iterator[Finding]:
    coverage, least = _audited(found), found.task.alerts.min_coverage
    # The alert's limit is a share of the predictions that the audit should reach.
    if 0 < (expected := coverage / found.task.labels.least_rate) < 1.5 * least:
        half = f"{float(f'{expected / 2:.1g}'):f}".rstrip("0").rstrip(".")
        yield finding(
            "warning" if expected < least else "info",
            "coverage_limit",
            f"Coverage: {percent(coverage)} of the predictions get a label. If that is as planned, "
            f"as with an audit, alerts.min_coverage ({least:g}) would raise a false alert.",
            Setting("alerts.min_coverage", half, "half of what the sample's labels would give"),
        )


def _audited(found: Survey) -> float:
    """The share of the predictions that get a label, if that looks like an audit. Otherwise 0."""
    coverage = found.cohort.coverage or 0
    may_be = found.task.join.implied_label is None and len(found.labels.classes) > 1
    return coverage if may_be and coverage <= AUDIT_COVERAGE else 0

"""Labels that only report one class, such as chargebacks: that there is one is all that it says.

Counting just the labelled cases then hides every false alarm. But with an implied label, each case
that the model's own action keeps from being reported, as a declined payment, would count as one.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import PurePath

from monitor.config.task import TaskConfig
from monitor.decode.records import listed, quoted
from monitor.engine.events import INVALID
from monitor.findings.finding import Finding
from monitor.findings.spellings import bare
from monitor.findings.wording import percent
from monitor.onboarding.advice import Setting, ask, finding, note, offer, problem, remove, warning
from monitor.onboarding.fields import OWN, names_a_label, number_of, numbers_of, text_of, words
from monitor.onboarding.samples import Sample, describe
from monitor.onboarding.shapes import paths_of
from monitor.onboarding.survey import Cohort, Event, Survey
from monitor.syntax.text import as_text, is_fraction, is_name

_REPORT = re.compile(r"charge_?back|dispute|complaint", re.I)
_FINE = "ok|legit(imate)?|genuine|normal|good|clean|benign|ham|safe"
_HARMLESS = re.compile(rf"{_FINE}|no[tn] ?.+")
_STOPPED = r"declin|block|reject|den(y|ied)|refus|cancel|stop|remov|quarantin|prevent"
_PASSED = r"approv|allow|accept|authori[sz]|pass|captur|settl|success|succeed|complet|paid|ok$"
_ACTION = (
    r"(.*_)?(action|decision|status|outcome|disposition|verdict|result|state|treatment)(_.*)?"
    r"|(.*_)?(resp|response|auth|authori[sz]ation|return|reason|error|gateway|issuer)_?(code|cd)?"
    r"|code|rc"
)
LEAST_MISSING = 5  # labels that such cases would have had; none comes by chance 1 time in 150
LEAST_CASES = 5
MAX_VALUE_CHARS = 40
HIGH_COVERAGE = 0.8  # above this, labels are no reports


def classless_labels(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    config = labels.task.labels
    if config.constant is not None or config.rows or labels.task.is_multilabel:
        return
    names = _predicted(predictions)
    are_the_predictions = predictions.source == labels.source and not config.where
    if not 1 <= len(names) <= 2 or not labels.columns or are_the_predictions:
        return
    fields = [path for path in labels.columns if path != OWN]
    is_report = bool(_REPORT.search(" ".join([PurePath(describe(labels.source)).name, *fields])))
    if labels.given and not _is_something_else(labels, names, is_report):
        return
    if not labels.given and None in labels.values:
        return
    harmless = [name for name in names if _HARMLESS.fullmatch(bare(name))]
    suspect = [name for name in names if name not in harmless] or ["positive"]
    if is_report and len(harmless) == 1 and len(names) == 2 and not labels.given:
        setting = Setting("labels.constant", suspect[0], "every label means this class")
    else:
        question = (
            "Say which class every label means. If a field holds the class after all, set `class` "
            f"instead. The labels have {listed(fields)}."
        )
        setting = ask("labels.constant", suspect[-1], question)
    cause = "they have no class field"
    if labels.given:
        cause = f"`{config.class_.text}` holds none of the predicted classes"
    yield problem(
        "labels_without_class",
        f"Labels: {cause}, so each is taken to report one and the same class, as a chargeback "
        "does. If only some of them do, choose those with `labels.where`.",
        setting,
        *([] if config.class_.is_default else [remove("labels.class")]),
    )


def _predicted(predictions: Sample) -> list[str]:
    """The commonest first. A lone score stands for 0 and 1."""
    task, values = predictions.task, predictions.given
    if task.classes:
        return sorted(task.classes, key=lambda name: name == task.positive_class)
    counts: Counter[str] = Counter()
    for value in values:
        if isinstance(value, Mapping) and numbers_of(value):
            counts.update({str(name): round(100 * share) for name, share in value.items()})
        elif numbers := numbers_of(value):
            counts.update(map(str, range(len(numbers))))
        elif is_fraction(text := text_of(value)):
            return ["0", "1"]
        elif text and is_name(text):
            counts[text] += 1
    return [name for name, _ in counts.most_common()]


def _is_something_else(labels: Sample, predicted: list[str], is_report: bool) -> bool:
    """Whether the field that was taken for the class is a reason, a category or an amount."""
    task = labels.task
    if task.class_map or task.labels.class_map or names_a_label(task.labels.class_.text):
        return False
    if any(isinstance(value, list | Mapping) for value in labels.given):
        return False
    names = {bare(text_of(value)) for value in labels.given}
    known = set(map(bare, predicted))
    # Kinds of fraud, say, for a model that tells fraud from what is harmless.
    are_kinds = (
        words(task.labels.class_.text) == "category"
        and names.isdisjoint(known)
        and any(map(_HARMLESS.fullmatch, known))
        and all(name[:1].isalpha() and not re.fullmatch(_FINE, name) for name in names)
        and known.isdisjoint(re.sub(r"^no[tn]? ?", "", name) for name in names)
    )
    return (is_report or are_kinds) and len(names) > 1 and not names <= known


def one_class_labels(found: Survey) -> Iterator[Finding]:
    task, true, predicted = found.task, found.labels.classes, found.predictions.classes
    if task.join.implied_label is not None or task.is_multilabel or len(true) != 1:
        return
    (only,) = true
    coverage = found.cohort.coverage
    if task.labels.constant is None:
        # Where nearly every case is of one class, a sample's labels may all be so by chance.
        expected = true.total() * (1 - predicted[only] / max(1, predicted.total()))
        is_most = predicted[only] > predicted.total() / 2
        share = len(found.matched) / max(1, found.predictions.accepted)
        if expected < LEAST_MISSING * (0.5 + is_most) or (coverage or share) > HIGH_COVERAGE:
            return
    names = [*(name for name, _ in predicted.most_common()), *(task.classes or ())]
    others = [name for name in dict.fromkeys(names) if name not in (only, INVALID)]
    if len(others) == 1 and only in names:
        setting = Setting("join.implied_label", others[0], "the class of a case without a label")
    else:
        question = "Say which class a case is of if no label comes for it."
        setting = ask("join.implied_label", [*others, "negative"][0], question)
    yield problem(
        "labels_of_one_class",
        f"Labels: all are {quoted(only)}, so scores of the labelled cases alone would show no "
        "false alarm. A case without a label needs an implied one, and then enters the scores "
        "only after join.horizon.",
        setting,
    )


def blocked_cases(found: Survey) -> Iterator[Finding]:
    task, cases = found.task, found.cohort
    are_reports = len(found.labels.classes) == 1 and (cases.coverage or 1) <= HIGH_COVERAGE
    if task.is_multilabel or not (task.join.implied_label or are_reports):
        return
    if candidates := list(_never_labelled(cases)):
        is_sure, _, path, values, count = max(candidates)
        text = (
            f"Blocked cases: {percent(count / len(cases.cases))} of predictions have "
            f"{listed(values)} at `{path}`, and no label comes for them."
        )
        comment = (
            "Confirm that these cases can never get a label. The scores then say nothing of them."
        )
        if is_sure:
            text += " Others of their predicted class do get labels."
            comment = "these never get a label, so they are not scored"
        text += " Their truth is unknown, and an implied label would count them as false alarms."
        exclude = {p.text: list(own) for p, own in task.predictions.exclude.items()}
        exclude[path] = [*exclude.get(path, ()), *values]
        setting = Setting("predictions.exclude", exclude, comment, not is_sure)
        yield finding("critical" if is_sure else "warning", "blocked_cases", text, setting)
    elif above := _unlabelled_scores(task, cases):
        yield above
    elif not task.predictions.exclude:
        comment = "Cases that the model's action keeps from being labelled, if any:"
        yield note(
            "none_blocked",
            "Blocked cases: no field was found that marks any. If the model's action keeps some "
            "from ever being labelled, as with declined payments, they count as false alarms until "
            "`predictions.exclude` names them.",
            offer("predictions.exclude", {"FIELD": "VALUE"}, comment),
        )


def _unlabelled_scores(task: TaskConfig, cases: Cohort) -> Finding | None:
    """The model is surest of these cases, so they should get more labels than the rest."""
    paths = [task.predictions.class_] if task.threshold is not None else task.score_paths
    if len(paths) != 1:
        return None
    path, labelled = paths[0].text, {case.id for case in cases.labelled}
    scored = [
        (score, case.id in labelled)
        for case in cases.cases
        if case.name == task.positive_class
        and (score := number_of(case.fields.get(path))) is not None
    ]
    highest = max((score for score, has_label in scored if has_label), default=math.inf)
    rest = [has_label for score, has_label in scored if score <= highest]
    above = len(scored) - len(rest)
    if not above or above * sum(rest) / len(rest) < 2 * LEAST_MISSING:
        return None
    question = (
        "If those cases are blocked, have the producer mark them in a field, and name it here. "
        "`exclude` takes values, not a range of scores."
    )
    return warning(
        "blocked_scores",
        f"Blocked cases: no label comes for the {above:,} predictions with `{path}` above "
        f"{highest:g}, though {percent(sum(rest) / len(rest))} of the other flagged cases get one. "
        "If they are blocked, an implied label counts them as false alarms.",
        ask("predictions.exclude", {"FIELD": "VALUE"}, question),
    )


def _never_labelled(cases: Cohort) -> Iterator[tuple[bool, float, str, list[str], int]]:
    """For each field: whether it is certain, the labels missing, its path, values and cases."""
    by_class = cases.by_class()
    for path in paths_of(case.fields for case in cases.cases):
        totals, labelled = _by_value(cases.cases, path), _by_value(cases.labelled, path)
        stopped, missing, count = {}, 0.0, 0
        for value, counts in totals.items():
            got, says_so = labelled[value], _says_stopped(path, value)
            expected = sum(  # at the rate of the other cases of each predicted class
                n * (by_class[name][0] - got[name]) / max(1, by_class[name][1] - n)
                for name, n in counts.items()
            )
            is_telling = expected >= 2 * LEAST_MISSING and counts.total() >= LEAST_CASES
            if got.total() <= expected / 20 and (says_so or is_telling):
                stopped[value] = says_so
                missing, count = missing + expected, count + counts.total()
        if LEAST_CASES <= count < len(cases.cases):
            is_sure = all(stopped.values()) and missing >= LEAST_MISSING
            yield is_sure, missing, path, sorted(stopped), count


def _by_value(cases: list[Event], path: str) -> defaultdict[str, Counter[str]]:
    """The predicted classes of the cases with each value that could be an action."""
    groups = defaultdict[str, Counter[str]](Counter)
    for case in cases:
        text = as_text(value) if isinstance(value := case.fields.get(path), str | int) else None
        if text and len(text) <= MAX_VALUE_CHARS and _could_be_action(path, text):
            groups[text][case.name or ""] += 1
    return groups


@lru_cache(4096)
def _could_be_action(path: str, value: str) -> bool:
    is_named = re.fullmatch(_ACTION, words(path)) and not re.match(_PASSED, value, re.I)
    return bool(is_named) or _says_stopped(path, value)


def _says_stopped(path: str, value: str) -> bool:
    if value.lower() in ("true", "1", "yes"):
        return bool(re.search(rf"(^|_)({_STOPPED})[a-z]*$", words(path)))
    if value.lower() in ("false", "0", "no"):
        return bool(re.search(rf"(^|_)({_PASSED})[a-z]*$", words(path)))
    return bool(re.match(rf"([a-z]+[_ -])?(?<!not.)({_STOPPED})", value, re.I))

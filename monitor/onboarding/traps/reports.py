"""Labels that only report one class, such as chargebacks: that there is one is all that it says.

Counting just the labelled cases then hides every false alarm.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import PurePath

from monitor.config.task import TaskConfig
from monitor.decode.records import listed, quoted
from monitor.engine.events import INVALID
from monitor.findings.finding import Finding
from monitor.findings.spellings import bare
from monitor.onboarding.advice import Setting, problem
from monitor.onboarding.fields import names_a_label, numbers_of, text_of, words
from monitor.onboarding.samples import Sample, describe
from monitor.onboarding.shapes import OWN
from monitor.onboarding.survey import Survey
from monitor.syntax.text import is_fraction, is_name

_REPORT = re.compile(r"charge_?back|dispute|complaint", re.I)
_FINE = "ok|legit(imate)?|genuine|normal|good|clean|benign|ham|safe"
_HARMLESS = re.compile(rf"{_FINE}|no[tn] ?.+")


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
        setting = Setting("labels.constant", suspect[-1], question, True)
    cause = "they have no class field"
    if labels.given:
        cause = f"`{config.class_.text}` holds none of the predicted classes"
    yield problem(
        "labels_without_class",
        f"Labels: {cause}, so each is taken to report one and the same class, as a chargeback "
        "does. If only some of them do, choose those with `labels.where`.",
        [setting],
        [] if config.class_.is_default else ["labels.class"],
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


LEAST_LABELS = 5
HIGH_COVERAGE = 0.8


def one_class_labels(task: TaskConfig, found: Survey) -> Iterator[Finding]:
    true, predicted = found.labels.classes, found.predictions.classes
    if task.join.implied_label is not None or task.is_multilabel or len(true) != 1:
        return
    (only,) = true
    coverage = found.cohort.coverage
    if task.labels.constant is None:
        # Where nearly every case is of one class, a sample's labels may all be so by chance.
        expected = true.total() * (1 - predicted[only] / max(1, predicted.total()))
        is_most = predicted[only] > predicted.total() / 2
        share = len(found.matched) / max(1, found.predictions.accepted)
        if expected < LEAST_LABELS * (0.5 + is_most) or (coverage or share) > HIGH_COVERAGE:
            return
    names = [*(name for name, _ in predicted.most_common()), *(task.classes or ())]
    others = [name for name in dict.fromkeys(names) if name not in (only, INVALID)]
    if len(others) == 1 and only in names:
        setting = Setting("join.implied_label", others[0], "the class of a case without a label")
    else:
        question = "Say which class a case is of if no label comes for it."
        setting = Setting("join.implied_label", [*others, "negative"][0], question, True)
    yield problem(
        "labels_of_one_class",
        f"Labels: all are {quoted(only)}, so scores of the labelled cases alone would show no "
        "false alarm. A case without a label needs an implied one, and then enters the scores "
        "only after join.horizon.",
        [setting],
    )

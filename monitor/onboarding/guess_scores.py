"""Finds the probabilities beside a predicted class, and names those that are left unused.

- Fields for each class that add up to 1, a mapping or a ranked list become `scores`.
- So does a vector, with `classes` in the order that the predicted classes show.
- So does one number that a threshold splits into the two predicted classes, with `positive_class`.
- One number that is high whichever class is predicted becomes `confidence`, if its name fits.

Logits, percentages and a lone number beside only one predicted class fit none of these.
The labels play no part: choosing what agrees with them would hide a model that is wrong.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from monitor.decode.entries import Ranked
from monitor.decode.records import listed
from monitor.engine.columns import Floats
from monitor.engine.events import INVALID
from monitor.findings.spellings import bare
from monitor.findings.yaml_text import is_writable
from monitor.onboarding.advice import Advice, Cure, Setting, note
from monitor.onboarding.fields import (
    are_classes,
    are_scores,
    as_outputs,
    is_part_of_one,
    is_probabilities,
    names_a_prediction,
    numbers_of,
    words,
)
from monitor.onboarding.guess_paths import names_beside
from monitor.onboarding.samples import Sample, not_blank
from monitor.onboarding.score_evidence import (
    as_numbers,
    class_columns,
    could_be_probabilities,
    is_confidence,
    positions,
    rises_with,
)
from monitor.onboarding.shapes import OWN
from monitor.onboarding.traps.rates import names_a_rate
from monitor.syntax.paths import EventPath

_WORD = "probas?|probs?|probabilit(y|ies)|scores?|conf|confidences?|certainty|softmax|logits?"
_PROBABILITY = re.compile(rf"(^|_)(?<!log_)({_WORD})(_|[0-9]|$)")
# Not `quality_score`, which may be high for any class without being the model's confidence.
_CONFIDENCE = re.compile(
    rf"((y|pred|predicted|prediction|top_?1?|max|best|class|label|model|output)_)*({_WORD})"
    r"|(.*_)?(confidence|conf|certainty)(_score)?"
)
_OF_ANY_MODEL = re.compile(rf"{_WORD}|pred(s|ict|icted|ictions?)?|y|hat|class|label|name|value")
_NOT_THE_MODEL = "annotator", "reviewer", "rater", "human", "baseline", "challenger", "shadow"
# Classes whose names say that the second is the positive one.
YES_AND_NO = (["0", "1"], ["false", "true"], ["False", "True"], ["no", "yes"])
LEAST_VALUES = 20  # different ones, of a field whose name does not say that it is a probability
MAX_VALUES = 300  # looked at, to tell whether a field holds numbers


def guess_scores(
    predictions: Sample, labels: Sample, knows_names: bool, knows_model: bool
) -> Iterator[Advice]:
    """Unless it `knows_names` for the predicted classes, it uses only what names none of them.

    It `knows_model` unless there is a question on which field holds the predicted class.
    """
    task = predictions.task
    if task.is_multilabel or not predictions.given:
        return
    fields = _Fields(predictions, labels)
    is_class = (
        sum(isinstance(v, list | Mapping) for v in predictions.given) < len(predictions.given) / 2
    )
    settings: list[Setting] = []
    if is_class and task.threshold is None:
        settings = (fields.vector() or fields.by_class()) if knows_names else []
        settings = settings or fields.own_score(knows_names) or fields.lone(knows_names)
    if fields.of_others and not knows_model:
        question = (
            f"Give the probabilities of the model chosen for `class`. This line goes with "
            f"`{task.predictions.class_.text}`. The other models have {listed(fields.of_others)}."
        )
        settings = [
            Setting(own.key, own.value, question, True) if "." in own.key else own
            for own in settings
        ]
    yield Cure(settings)
    if unused := fields.unused(settings):
        places = listed(unused, 8) or "the model's output"
        text = f"Probabilities: {places} may hold some, which the config does not use."
        if is_class and task.threshold is None and not settings:
            text += (
                " For ROC AUC, log loss and calibration, set `predictions.scores` to the classes' "
                "probabilities from 0 to 1, or `predictions.confidence` to that of the predicted "
                "class."
            )
        yield note("probabilities_unused", text)


def number_fields(predictions: Sample) -> dict[str, list[object]]:
    """Each prediction's value at the paths that hold a score or a vector."""
    paths = []
    for path, values in predictions.columns.items():
        if path != OWN and not path.startswith("@") and not names_a_rate(path):
            some = as_outputs(values[:MAX_VALUES])
            if are_scores(some) or could_be_probabilities(some) or any(map(numbers_of, some)):
                paths.append(path)
    return {path: as_outputs(own) for path, own in predictions.values_at(paths).items()}


def lone_probabilities(fields: Mapping[str, list[object]]) -> dict[str, Floats]:
    return {path: as_numbers(own) for path, own in fields.items() if could_be_probabilities(own)}


def _is_named(path: str) -> bool:
    return any(_PROBABILITY.search(words(step)) for step in path.split(".")[-2:])


def _positive_class(name: str, knows_names: bool) -> Setting:
    if knows_names:
        return Setting("positive_class", name, "it is predicted when the score is high")
    question = "Say which class a high score means. This line goes with the `class_map` suggested."
    return Setting("positive_class", name, question, True)


def _model_words(path: str) -> set[str]:
    """What tells one model's fields from another's, as `lr` in `lr_pred` and `lr_proba`."""
    names = {word for step in path.split(".") for word in words(step).split("_")}
    return {name for name in names if not _OF_ANY_MODEL.fullmatch(name)}


class _Fields:
    """The fields of a sample that hold numbers. Each method tries one way to read them."""

    def __init__(self, predictions: Sample, labels: Sample) -> None:
        self._sample = predictions
        self._predicted = [None if name == INVALID else name for name in predictions.classes]
        seen = {name for name in (*self._predicted, *labels.classes) if name and is_writable(name)}
        self._listed = predictions.task.classes
        self._classes = sorted(self._listed or seen)
        fields = number_fields(predictions)
        fields.pop(predictions.config.class_.text, None)
        if predictions.source == labels.source:
            fields.pop(labels.config.class_.text, None)
        own = _model_words(predictions.config.class_.text)
        named = (item for item in predictions.columns.items() if names_a_prediction(item[0]))
        models = [_model_words(path) for path, values in named if are_classes(values)]
        models += ({word} for word in _NOT_THE_MODEL)
        others = [model for model in models if model and not model <= own]
        self.of_others = [p for p in fields if any(model <= _model_words(p) for model in others)]
        order = sorted(
            fields.keys() - self.of_others,
            key=lambda p: (not own <= _model_words(p), not _is_named(p), p != "scores", len(p), p),
        )
        self._fields = {path: fields[path] for path in order}
        self._lone = lone_probabilities(self._fields)

    def vector(self) -> list[Setting]:
        """A list or a mapping, in one field or in the model's own output."""
        for path, values in {OWN: as_outputs(self._sample.offered), **self._fields}.items():
            given = not_blank(values)
            if sum(map(is_part_of_one, given)) <= 0.9 * len(given):
                continue
            settings = []
            if path != OWN:
                settings = [Setting("predictions.scores", path, "the classes' probabilities")]
                paths: dict[str, EventPath | None] = {"scores": EventPath.parse(path)}
                if names := names_beside(path, self._sample.columns):
                    with_names = self._sample.reading(**paths, names=EventPath.parse(names))
                    are_ranked = self._order(values, False) and not self._tops(with_names.scores)
                    paths["names"] = None if are_ranked else EventPath.parse(names)
                    comment = "the class of each score, if not that in `classes`"
                    settings.append(
                        Setting("predictions.names", None if are_ranked else names, comment)
                    )
                values = self._sample.reading(**paths).scores
            named = [value for value in values if isinstance(value, Mapping)]
            if len(named) > len(given) / 2:
                keys = {bare(str(key)) for mapping in named for key in mapping}
                if {bare(name) for name in self._predicted if name} <= keys:
                    return [*settings, *self._positive()]
            elif classes := self._order(values, path == OWN or _is_named(path)):
                return [*settings, classes, *self._positive()]
        return []

    def _tops(self, scores: Sequence[Any]) -> bool:
        """Whether the predicted class mostly has the largest of its named scores."""
        tops = (max(own, key=own.__getitem__) if isinstance(own, Mapping) else "" for own in scores)
        agree = sum(top == name for top, name in zip(tops, self._predicted, strict=True))
        return agree >= 0.9 * len(scores)

    def _order(self, values: Sequence[object], is_named: bool) -> Setting | None:
        vectors = [numbers_of(value) or [] for value in values]
        whole = Counter(len(own) for own in vectors if own and is_probabilities(own))
        if whole.total() <= 0.9 * sum(map(bool, vectors)):
            return None
        width = whole.most_common(1)[0][0]
        matrix = np.array([own if len(own) == width else [np.nan] * width for own in vectors])
        found = positions(matrix, self._predicted)
        if len(self._classes) > width or not (found or (is_named and self._is_one_class())):
            return None
        names, is_sure = self._completed(found, list(map(str, range(width))))
        comment = "in the order of the probabilities, as the predicted classes show it"
        if not is_sure:
            comment = (
                f"The sample does not show which class each of the {width} probabilities is of. "
                "List the class names in the model's order."
            )
        return Setting("classes", names, comment, not is_sure)

    def _is_one_class(self) -> bool:
        return len(set(self._predicted) - {None}) == 1

    def _completed(self, found: Mapping[int, str], parts: list[str]) -> tuple[list[str], bool]:
        """Also the classes that are never predicted, and whether their places are certain."""
        if set(self._classes) <= set(parts) and all(parts[at] == n for at, n in found.items()):
            return parts, True
        others = [name for name in self._classes if name not in found.values()]
        is_sure = len(others) == len(parts) - len(found) <= 1
        spare = iter([*others, *(f"class{at}" for at in range(len(parts)))])
        return [found.get(at) or next(spare) for at in range(len(parts))], is_sure

    def by_class(self) -> list[Setting]:
        """A field for each class."""
        for group in class_columns(self._lone, self._classes):
            paths, names = list(group.values()), list(group)
            matrix = np.column_stack([self._lone[path] for path in paths])
            found = positions(matrix, self._predicted)
            is_sure = set(self._classes) <= set(names)
            if not found and not (is_sure and _is_named(paths[0])):
                continue
            if not is_sure:
                names, is_sure = self._completed(found, names)
            if len(names) >= len(self._classes) and set(names) <= set(self._listed or names):
                comment = "each class's probability"
                if not is_sure:
                    comment = "Say which class each of these fields gives the probability of."
                scores = dict(zip(names, paths, strict=True))
                setting = Setting("predictions.scores", scores, comment, not is_sure)
                return [setting, *self._positive()]
        return []

    def lone(self, knows_names: bool) -> list[Setting]:
        """The probability of one of two classes, or that of whichever class was predicted."""
        count = len(self._classes)
        for path, numbers in self._lone.items():
            is_varied = len(np.unique(numbers)) >= LEAST_VALUES
            if not are_scores(not_blank(self._fields[path])) or not (_is_named(path) or is_varied):
                continue
            positive = rises_with(numbers, self._predicted) if count == 2 else None
            is_own = is_confidence(numbers, self._predicted, count)
            is_own = is_own and bool(_CONFIDENCE.fullmatch(words(path)))
            if positive and is_own:
                question = (
                    "Confirm that this is the probability of whichever class was predicted. If it "
                    f"is always that of {positive!r}, write `scores` in place of `confidence`, "
                    "and make that class the task's `positive_class`."
                )
                return [Setting("predictions.confidence", path, question, True), *self._two()]
            if positive:
                return [
                    Setting("predictions.scores", path, "the positive class's probability"),
                    *self._two(),
                    _positive_class(positive, knows_names),
                ]
            if is_own:
                comment = "the probability of whichever class was predicted"
                return [Setting("predictions.confidence", path, comment), *self._two()]
        return []

    def own_score(self, knows_names: bool) -> list[Setting]:
        """The one score within the model's output is its label's, or the positive class's."""
        if self._sample.task.predictions.output not in (None, "label_with_score"):
            return []
        unlisted = replace(self._sample, task=structs.replace(self._sample.task, classes=None))
        entries = unlisted.reading(score_of="label").scores
        numbers = as_numbers(
            [
                next(iter(v.values())) if isinstance(v, Ranked) and len(v) == 1 else None
                for v in entries
            ]
        )
        if not could_be_probabilities(numbers.tolist()):
            return []
        key, count = "predictions.score_of", len(self._classes)
        positive = rises_with(numbers, self._predicted) if count == 2 else None
        is_own = count != 2 or is_confidence(numbers, self._predicted, 2)
        if not positive and (is_own or np.nanmin(numbers) >= 0.5):
            return [Setting(key, "label", "the score is that of the label beside it"), *self._two()]
        if not positive or is_own:
            question = (
                "Confirm that the score is that of the label beside it. If it is always that of "
                "one class, write `positive_class` here, and give the task that `positive_class`."
            )
            return [Setting(key, "label", question, True), *self._two()]
        comment = "the score is always that of `positive_class`, whatever the label"
        return [
            Setting(key, "positive_class", comment, not knows_names),
            *self._two(),
            _positive_class(positive, knows_names),
        ]

    def _two(self) -> list[Setting]:
        if len(self._classes) != 2:
            return []
        comment = "one's probability gives the other's; any third class is rejected"
        classes = [] if self._listed else [Setting("classes", self._classes, comment)]
        return [*classes, *self._positive()]

    def _positive(self) -> list[Setting]:
        """Where the names say which it is."""
        folded = [name.casefold() for name in self._classes]
        if folded not in (*YES_AND_NO, ["negative", "positive"]):
            return []
        return [Setting("positive_class", self._classes[1], "the class that is looked for")]

    def unused(self, settings: Sequence[Setting]) -> list[str]:
        task = self._sample.task
        used = {path.text for path in task.score_paths if not path.is_default}
        for setting in settings:
            if setting.key.startswith("predictions."):
                value = setting.value
                used |= set(map(str, value.values() if isinstance(value, Mapping) else [value]))
        inside = tuple(
            f"{path}{mark}" for path in (*used, task.predictions.class_.text) for mark in ".["
        )
        groups = class_columns(self._lone, self._classes)
        by_class = {
            path for own in groups if own.keys() >= {*self._classes} for path in own.values()
        }
        unused = [
            path
            for path, values in self._fields.items()
            if (path in by_class or _is_named(path))
            and path not in used
            and not path.startswith(inside)
            and (are_scores(not_blank(values)) or any(map(numbers_of, values)))
        ]
        is_offered = not settings and not unused and task.threshold is None
        if is_offered and not_blank(self._sample.offered) and not not_blank(self._sample.scores):
            return [OWN]
        return unused

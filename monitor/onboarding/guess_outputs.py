"""Tells how to read a model's output, and finds the probabilities beside a predicted class.

Where a shape has several readings, each is tried on the sample with the real decoder. Then:

- Fields for each class that add up to 1, a mapping or a ranked list become `scores`.
- So does a vector, with `classes` in the order that the predicted classes show.
- So does one number that a threshold splits into the two predicted classes, with `positive_class`.
- One number that is high whichever class is predicted becomes `confidence`, if its name fits.

Logits, percentages and a lone number beside only one predicted class fit none of these.
The labels play no part: choosing what agrees with them would hide a model that is wrong.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import mode

import numpy as np
from msgspec import structs

from monitor.config.values import Conflict
from monitor.decode.entries import SCORE_KEYS, Ranked, first_key
from monitor.decode.formats.message import at, keys_of
from monitor.decode.records import listed
from monitor.engine.events import INVALID
from monitor.findings.spellings import bare
from monitor.onboarding import fields
from monitor.onboarding import score_evidence as evidence
from monitor.onboarding.advice import Advice, Setting, ask, note
from monitor.onboarding.fields import OWN, are_scores, mostly, names_a_prediction, numbers_of, words
from monitor.onboarding.guess_paths import are_ranked, names_beside
from monitor.onboarding.samples import Sample, not_blank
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
_POSITIVE_LAST = *fields.YES_AND_NO, ["negative", "positive"]
_WHICH_POSITIVE = (
    "Say which class a high score means. This line goes with the `class_map` suggested."
)
_COMMENTS = {
    "scores": "the classes' probabilities",
    "names": "the class of each score, if not that in `classes`",
}
LEAST_VALUES = 20  # different ones, of a field whose name does not say that it is a probability
# By stream, the likelier first: what each `output` means, and the share of the sample that the
# default must misread. A form that gives up probabilities is no cure for a few bad events.
_FORMS = {
    "predictions": {
        "probabilities": ("a number for each class", 0.0),
        "ranking": ("the likeliest few classes", 0.1),
        "label_with_score": ("a class with one score", 0.0),
        "class": ("classes, and no scores", 0.0),
        "logits": ("scores that are no probabilities; the largest decides", 0.5),
    },
    "labels": {"flags": ("a 0 or 1 for each class", 0.0), "class": ("classes, not flags", 0.0)},
}


def form_by_shape(predictions: Sample, labels: Sample) -> Iterator[Setting]:
    """What must be known before the classes are: where a case ends, and which number is a class."""
    lists = (numbers_of(value) for value in predictions.given if isinstance(value, list))
    pairs = [own for own in lists if own and len(own) == 2 and not own[0] % 1]
    if len(pairs) > 0.9 * len(predictions.given) and mostly(lambda own: 0 < own[1] < 1, pairs):
        yield _setting(predictions, "label_with_score")
    elif predictions.config.is_from_server:
        # A batch's rows get ids of their own, which the labels of single cases do not have.
        known = set(labels.cases)
        forms = None, "probabilities", "ranking", "label_with_score"
        if form := max(
            forms, key=lambda own: len(known & {*predictions.reading(output=own).cases})
        ):
            yield _setting(predictions, form)


def form_by_trial(predictions: Sample, labels: Sample) -> Iterator[Setting]:
    for sample in predictions, labels:
        before = sample.misread_share
        for form, (_, least) in _FORMS[sample.stream].items() if before else ():
            try:
                tried = sample.reading(output=form)
            except Conflict:  # the task's other keys rule it out
                continue
            keeps_cases = set(sample.cases) <= set(tried.cases)
            if before >= least and tried.misread_share < before / 10 and keeps_cases:
                yield _setting(sample, form)
                break


def _setting(sample: Sample, form: str) -> Setting:
    """Numbers from 0 to 1 that decide the class may be logits only by name."""
    numbers = [number for output in sample.given for number in numbers_of(output) or ()]
    if form != "logits" or not numbers or min(numbers) < 0 or max(numbers) > 1:
        return Setting(f"{sample.stream}.output", form, _FORMS[sample.stream][form][0])
    question = (
        "The scores lie from 0 to 1, but do not add up to 1. Confirm that the largest decides. If "
        "each is a tag's, set `kind: multilabel` and `threshold` instead; if a case's, set `rows`."
    )
    return ask("predictions.output", "logits", question)


def largest_score(predictions: Sample, labels: Sample) -> Iterator[Setting]:
    """A probability for each class, each in a field of its own, and no predicted class."""
    true, chosen, given = labels.names, predictions.path, predictions.given
    is_class = not are_scores(given) and {*map(bare, true)} & {*map(bare, predictions.names)}
    if not true or is_class or any(isinstance(value, list | Mapping) for value in given):
        return
    for group in evidence.class_columns(evidence.lone_scores(predictions), true):
        is_sure = set(true) <= set(group)
        is_free = not given or chosen in group.values()
        if len(group) >= len(true) and (is_free or (is_sure and not names_a_prediction(chosen))):
            names = list(group) if is_sure else [*true, *list(group)[len(true) :]]
            yield Setting("predictions.class", "scores", "the class with the largest probability")
            yield _field_for_each(names, group, is_sure)
            return


def _field_for_each(names: list[str], group: dict[str, str], is_sure: bool) -> Setting:
    comment = "Say which class each of these fields gives the probability of."
    if is_sure:
        comment = "each class's probability"
    paths = dict(zip(names, group.values(), strict=True))
    return Setting("predictions.scores", paths, comment, not is_sure)


def guess_scores(
    predictions: Sample, labels: Sample, knows_names: bool, knows_model: bool
) -> Iterator[Advice]:
    """Unless it `knows_names` for the predicted classes, it uses only what names none of them.

    It `knows_model` unless there is a question on which field holds the predicted class.
    """
    task, settings = predictions.task, []
    if task.is_multilabel or not predictions.given:
        return
    numbers = _Numbers(predictions, labels)
    has_vectors = mostly(lambda value: isinstance(value, list | Mapping), predictions.given)
    if is_class := task.threshold is None and not has_vectors:
        settings = (numbers.vector() or numbers.by_class()) if knows_names else []
        settings = settings or numbers.lone(knows_names)
    for own in settings:
        question = (
            f"Give the probabilities of the model chosen for `class`. This line goes with "
            f"`{predictions.path}`. The other models have {listed(numbers.of_others)}."
        )
        is_open = numbers.of_others and not knows_model and "." in own.key
        yield ask(own.key, own.value, question) if is_open else own
    if unused := numbers.unused(settings):
        places = listed(filter(None, unused), 8) or "the model's output"
        text = f"Probabilities: {places} may hold some, which the config does not use."
        if is_class and not settings:
            text += (
                " For ROC AUC, log loss and calibration, set `predictions.scores` to the classes' "
                "probabilities from 0 to 1, or `predictions.confidence` to that of the predicted "
                "class."
            )
        yield note("probabilities_unused", text)


def _is_named(path: str) -> bool:
    return path == OWN or any(_PROBABILITY.search(words(step)) for step in path.split(".")[-2:])


def _model_words(path: str) -> set[str]:
    """What tells one model's fields from another's, as `lr` in `lr_pred` and `lr_proba`."""
    names = {word for step in path.split(".") for word in words(step).split("_")}
    return {name for name in names if not _OF_ANY_MODEL.fullmatch(name)}


class _Numbers:
    """The fields of a sample that hold numbers. Each method tries one way to read them."""

    def __init__(self, predictions: Sample, labels: Sample) -> None:
        self._sample = predictions
        self._predicted = [None if name == INVALID else name for name in predictions.classes]
        self._listed = predictions.task.classes
        self._classes = sorted(self._listed or fields.writable([*self._predicted, *labels.classes]))
        self._positive = []
        if [name.casefold() for name in self._classes] in _POSITIVE_LAST:
            self._positive = [
                Setting("positive_class", self._classes[1], "the class that is looked for")
            ]
        found = evidence.number_fields(predictions)
        taken = {side.path for side in (predictions, labels) if side.source == predictions.source}
        own = _model_words(predictions.path)
        named = (item for item in predictions.columns.items() if names_a_prediction(item[0]))
        models = [_model_words(path) for path, values in named if fields.are_classes(values)]
        models += ({word} for word in _NOT_THE_MODEL)
        others = [model for model in models if model and not model <= own]
        self.of_others = [p for p in found if any(model <= _model_words(p) for model in others)]
        order = sorted(
            found.keys() - self.of_others - taken,
            key=lambda p: (not own <= _model_words(p), not _is_named(p), p != "scores", len(p), p),
        )
        self._fields = {path: found[path] for path in order}
        self._lone = evidence.as_probabilities(self._fields)
        # The scores that come with each class, in its object or in another output.
        self._offered = [at(v, first_key(keys_of(v), SCORE_KEYS) or "") for v in predictions.sent]

    def vector(self) -> list[Setting]:
        """A list or a mapping, in one field or in the model's own output."""
        columns = self._sample.columns
        for path, values in {OWN: fields.as_outputs(self._offered), **self._fields}.items():
            if not mostly(fields.is_part_of_one, given := not_blank(values), 0.9):
                continue
            paths: dict[str, str | None] = {"scores": path} if path != OWN else {}
            if names := names_beside(path, columns):
                paths["names"] = None if are_ranked(columns[names], columns[path]) else names
            settings = [Setting(f"predictions.{k}", v, _COMMENTS[k]) for k, v in paths.items()]
            if paths:
                keys = {key: own and EventPath.parse(own) for key, own in paths.items()}
                values = self._sample.reading(**keys).scores
            named = [value for value in values if isinstance(value, Mapping)]
            if len(named) <= len(given) / 2:
                if order := self._order(values, _is_named(path)):
                    return [*settings, order, *self._positive]
            elif {bare(name) for name in self._predicted if name} <= {
                bare(str(key)) for mapping in named for key in mapping
            }:
                return [*settings, *self._positive]
        return []

    def _order(self, values: Sequence[object], is_named: bool) -> Setting | None:
        vectors = [numbers_of(value) or [] for value in values]
        if not mostly(fields.is_probabilities, given := list(filter(None, vectors)), 0.9):
            return None
        width = mode(map(len, given))
        matrix = np.array([own if len(own) == width else [np.nan] * width for own in vectors])
        found = evidence.positions(matrix, self._predicted)
        is_one_class = len(set(self._predicted) - {None}) == 1
        if len(self._classes) > width or not (found or (is_named and is_one_class)):
            return None
        names, is_sure = self._completed(found, list(map(str, range(width))))
        comment = "in the order of the probabilities, as the predicted classes show it"
        if not is_sure:
            comment = (
                f"The sample does not show which class each of the {width} probabilities is of. "
                "List the class names in the model's order."
            )
        return Setting("classes", names, comment, not is_sure)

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
        for group in evidence.class_columns(self._lone, self._classes):
            matrix = np.column_stack([self._lone[path] for path in group.values()])
            found = evidence.positions(matrix, self._predicted)
            is_spelled = set(self._classes) <= set(group)
            names, is_sure = self._completed({} if is_spelled else found, list(group))
            fits = len(names) >= len(self._classes) and set(names) <= set(self._listed or names)
            if fits and (found or (is_spelled and _is_named(min(group.values())))):
                return [_field_for_each(names, group, is_sure), *self._positive]
        return []

    def lone(self, knows_names: bool) -> list[Setting]:
        """The probability of one of two classes, or that of whichever class was predicted."""
        count, two = len(self._classes), self._positive
        if count == 2 and not self._listed:
            comment = "one's probability gives the other's; any third class is rejected"
            two = [Setting("classes", self._classes, comment), *two]
        for path, numbers in (evidence.as_probabilities({OWN: self._own()}) | self._lone).items():
            positive = evidence.rises_with(numbers, self._predicted) if count == 2 else None
            is_own = evidence.is_confidence(numbers, self._predicted, count)
            if path == OWN:  # the score within the model's output has to be one or the other
                is_own |= count != 2 or bool(not positive and np.nanmin(numbers) >= 0.5)
                as_own, as_positive = ("score_of", "label"), ("score_of", "positive_class")
            else:
                is_own &= bool(_CONFIDENCE.fullmatch(words(path)))
                as_own, as_positive = ("confidence", path), ("scores", path)
                is_likely = _is_named(path) or len(np.unique(numbers)) >= LEAST_VALUES
                if not ((positive or is_own) and is_likely and are_scores(self._given(path))):
                    continue
            if positive and not is_own:
                key, comment = f"predictions.{as_positive[0]}", "the positive class's probability"
                which = Setting(
                    "positive_class", positive, "it is predicted when the score is high"
                )
                if not knows_names:
                    which = ask(which.key, positive, _WHICH_POSITIVE)
                is_open = path == OWN and not knows_names
                return [Setting(key, as_positive[1], comment, is_open), *two, which]
            comment = "the probability of whichever class was predicted"
            if is_open := bool(positive) or not is_own:
                comment = (
                    f"Confirm that the score is {comment}. If it is always that of one class, "
                    f"write `{': '.join(as_positive)}` instead, and set `positive_class` to it."
                )
            return [Setting(f"predictions.{as_own[0]}", as_own[1], comment, is_open), *two]
        return []

    def _own(self) -> list[object]:
        """The one score within each of the model's outputs."""
        if self._sample.task.predictions.output not in (None, "label_with_score"):
            return []
        unlisted = replace(self._sample, task=structs.replace(self._sample.task, classes=None))
        return [
            next(iter(own.values())) if isinstance(own, Ranked) and len(own) == 1 else np.nan
            for own in unlisted.reading(score_of="label").scores
        ]

    def _given(self, path: str) -> list[object]:
        return not_blank(self._fields[path])

    def unused(self, settings: Sequence[Setting]) -> list[str]:
        task = self._sample.task
        used = {self._sample.path, *(path.text for path in task.score_paths if not path.is_default)}
        for value in (own.value for own in settings if own.key.startswith("predictions.")):
            used |= set(map(str, value.values() if isinstance(value, Mapping) else [value]))
        groups = evidence.class_columns(self._lone, self._classes)
        by_class = {p for own in groups if own.keys() >= {*self._classes} for p in own.values()}
        unused = [
            path
            for path, values in self._fields.items()
            if path in by_class or _is_named(path)
            if not f"{path}.".startswith(tuple(own + mark for own in used for mark in ".["))
            if are_scores(self._given(path)) or any(map(numbers_of, values))
        ]
        is_offered = not settings and task.threshold is None and not_blank(self._offered)
        return unused or ([OWN] if is_offered and not not_blank(self._sample.scores) else [])

"""Tells which form a model's output has, where its shape has several readings.

Each reading is tried on the sample with the real decoder, so its rules are not repeated here.
"""

from collections.abc import Iterator

from monitor.config.values import Conflict
from monitor.onboarding.advice import Setting, ask
from monitor.onboarding.fields import mostly, numbers_of
from monitor.onboarding.samples import Sample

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

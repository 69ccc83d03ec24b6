"""Questions on which of several fields is the truth and which the prediction.

Neither is chosen by how well the two agree: that would assume that the model is good.
"""

import re
from collections.abc import Iterator

from monitor.decode.records import field_name, listed
from monitor.findings.finding import Finding
from monitor.onboarding.advice import Setting, doubt
from monitor.onboarding.fields import (
    CLASS,
    LOOSELY_PREDICTED,
    are_classes,
    are_scores,
    names_a_prediction,
    names_the_truth,
    rank,
    text_of,
    words,
)
from monitor.onboarding.guess_scores import lone_probabilities, number_fields
from monitor.onboarding.samples import Sample, not_blank
from monitor.onboarding.score_evidence import as_numbers, is_confidence, rises_with
from monitor.onboarding.shapes import OWN

_PREDICTIONS = CLASS["predictions"][0], LOOSELY_PREDICTED, *CLASS["predictions"][1:]
_OUTPUT = re.compile(r"(.*_)?(output|completion|response|flagged|decision)|(model|llm)_.*")
_ANOTHER_LABEL = re.compile(r"(?!(orig(inal)?|old|prev(ious)?|raw|weak)_).*_label|label_?[0-9a-z]")


def swapped_roles(predictions: Sample, labels: Sample, knows_prediction: bool) -> Iterator[Finding]:
    """In one row, `label` may be the model's, as PyCaret and Hugging Face write it."""
    said, true = predictions.config.class_.text, labels.config.class_.text
    if predictions.source != labels.source or labels.config.where or not labels.given:
        return
    if names_the_truth(true) or not predictions.given:
        return
    columns = _class_columns(predictions, true)
    scores = lone_probabilities(number_fields(predictions))

    def goes_with_a_score(path: str) -> bool:
        return any(rises_with(numbers, columns[path]) for numbers in scores.values())

    if true not in columns or len(columns) < 2:
        return
    is_output = _OUTPUT.fullmatch(words(said)) and words(true) in ("label", "labels", "target")
    others = [path for path in columns if path != true]
    likeliest = next((path for path in others if rank(path, CLASS["labels"])), others[-1])
    if knows_prediction and not names_a_prediction(said):
        true = likeliest if said == true else true
    elif are_scores(predictions.given):
        numbers, count = as_numbers(predictions.values), len(set(columns[true]) - {None})
        is_own = words(true) == "label" and is_confidence(numbers, columns[true], count)
        if names_a_prediction(said) or not (is_own or rises_with(numbers, columns[true])):
            return
        said, true = true, likeliest
    elif said not in columns or names_a_prediction(said) or is_output:
        return
    else:  # a prediction follows from its score, and is usually added after the other columns
        order = list(columns)
        true, said = sorted((said, true), key=lambda p: (goes_with_a_score(p), order.index(p)))
    question = "Confirm that this is the {}, and not {}."
    yield doubt(
        "roles_unsure",
        f"Fields: {field_name(true)} and {field_name(said)} hold the same classes, and their names "
        "do not say which is the truth and which the prediction.",
        [
            Setting("predictions.class", said, question.format("prediction", repr(true)), True),
            Setting("labels.class", true, question.format("truth", repr(said)), True),
        ],
    )


def rival_fields(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    """Several models' predictions, or several people's labels, side by side."""
    for sample, other in (predictions, labels), (labels, predictions):
        chosen, is_label = sample.config.class_.text, sample is labels
        taken = other.config.class_.text if other.source == sample.source else None
        patterns = CLASS["labels"] if is_label else _PREDICTIONS
        if (own := rank(chosen, patterns)) is None:
            continue
        named = [
            path
            for path in sample.columns
            if path not in (chosen, taken)
            and not (is_label and names_a_prediction(path))
            and (
                rank(path, patterns) == own
                or (is_label and own > 0 and _ANOTHER_LABEL.fullmatch(words(path)))
            )
        ]
        columns = _class_columns(sample, chosen) if named else {}
        rivals = [
            path
            for path in named
            if path in columns
            and any(a and b and a != b for a, b in zip(columns[path], columns[chosen], strict=True))
        ]
        if not is_label and are_scores(sample.given) and re.search("[_.]", chosen):
            rivals = [path for path in lone_probabilities(number_fields(sample)) if path in named]
        if rivals:
            what = "truth" if is_label else "prediction"
            paths = listed([chosen, *rivals], show=field_name)
            question = f"Choose the field that holds the {what}: {paths}."
            yield doubt(
                "class_field_unsure",
                f"Fields: {paths} could each be the {what}, and they disagree.",
                [Setting(f"{sample.stream}.class", chosen, question, True)],
            )


def _class_columns(sample: Sample, path: str) -> dict[str, list[str | None]]:
    """The fields that mostly hold the classes at that path, in the events' order."""
    known = set(map(text_of, not_blank(sample.columns.get(path, ()))))
    paths = []
    for other, values in sample.columns.items():
        given = not_blank(values)
        fitting = [text for text in map(text_of, given) if text in known]
        if other != OWN and len(set(fitting)) > 1 and len(fitting) > 0.9 * len(given):
            paths.append(other)
    if path not in paths or not are_classes(not_blank(sample.columns[path])):
        return {}
    return {p: [text_of(v) or None for v in own] for p, own in sample.values_at(paths).items()}

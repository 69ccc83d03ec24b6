"""Finds the fields of the prediction and the truth by their values, where the names leave a doubt.

Neither is chosen by how well the two agree: that would assume that the model is good.
"""

import re
from collections.abc import Iterator, Sequence

from monitor.decode.records import field_name, listed
from monitor.findings.finding import Finding
from monitor.findings.spellings import bare
from monitor.onboarding import fields
from monitor.onboarding.advice import Setting, ask, doubt
from monitor.onboarding.fields import CLASS, OWN, are_scores, names_a_prediction, rank, words
from monitor.onboarding.samples import Sample, not_blank
from monitor.onboarding.score_evidence import as_numbers, is_confidence, lone_scores, rises_with

_PREDICTIONS = CLASS["predictions"][0], fields.LOOSELY_PREDICTED, *CLASS["predictions"][1:]
_OUTPUT = re.compile(r"(.*_)?(output|completion|response|flagged|decision)|(model|llm)_.*")
_ANOTHER_LABEL = re.compile(r"(?!(orig(inal)?|old|prev(ious)?|raw|weak)_).*_label|label_?[0-9a-z]")
MAX_VALUES = 500  # looked at, of each field

Names = list[set[str]]  # for each value that has any


def class_fields(predictions: Sample, labels: Sample) -> Iterator[Setting]:
    """The one field that holds the other side's class names, for a side that has none so far.

    A label's field is only suggested, since it may be a copy of the prediction.
    """
    said, true = (_names(side.unsplit.given) for side in (predictions, labels))
    of_labels, of_predictions = {} if labels.given else _fields(labels), {}
    if not predictions.given or (true and set().union(*true).isdisjoint(set().union(*said))):
        of_predictions = {
            path: names
            for path, names in _fields(predictions).items()
            if not fields.names_a_label(path) and _may_replace(path, predictions, true)
        }
    pairs = [
        (p, q)
        for q, given in (of_labels or {labels.path: true}).items()
        for p, guessed in (of_predictions or {predictions.path: said}).items()
        if p != q or predictions.source != labels.source
        # A model that writes free text gives few answers that are a class.
        if (_fits(guessed, given, 0.25) if of_predictions else _fits(given, guessed, 0.9))
    ]
    if len(pairs) == 1 and of_predictions:
        comment = "it holds the labels' class names"
        if of_labels:
            comment = "Confirm that this holds the predicted class."
        yield Setting("predictions.class", pairs[0][0], comment, bool(of_labels))
    if len(pairs) == 1 and of_labels:
        question = (
            "Confirm that this holds the true class. If instead every label means one class, set "
            "`constant` to it."
        )
        yield ask("labels.class", pairs[0][1], question)


def _may_replace(path: str, predictions: Sample, true: Names) -> bool:
    """Whether a field may be the prediction, in place of the one that was chosen by its name."""
    if not are_scores(predictions.given):
        is_within = path.startswith(f"{predictions.path}.")
        return not predictions.given or is_within or names_a_prediction(path)
    if len(set().union(*true)) > 2:  # one score cannot stand for three classes
        return True
    scores, names = as_numbers(predictions.values), _texts(predictions, [path])[path]
    return bool(rises_with(scores, names) or is_confidence(scores, names, 2))


def _fields(sample: Sample) -> dict[str, Names]:
    if sample.config.rows or sample.config.is_from_server:
        return {}
    return {
        path: names
        for path, values in sample.columns.items()
        if path != OWN and not fields.names_an_id(path)
        if (names := _names(fields.as_outputs(values[:MAX_VALUES])))
    }


def _fits(own: Names, other: Names, least_share: float) -> bool:
    known = set().union(*other)
    fitting = [names for names in own if names <= known]
    are_classes = 1 < len(set().union(*fitting)) <= max(2, len(other) / 3)
    return are_classes and len(fitting) >= least_share * len(own)


def _names(values: Sequence[object]) -> Names:
    """Numbers, yes and no are left out: any count or flag has them."""
    names = ({n for n in map(bare, fields.names_in(own)) if n[:1].isalpha()} for own in values)
    return [own for own in names if own]


def swapped_roles(predictions: Sample, labels: Sample, knows_prediction: bool) -> Iterator[Finding]:
    """In one row, `label` may be the model's, as PyCaret and Hugging Face write it."""
    said, true = predictions.path, labels.path
    is_one_row = predictions.source == labels.source and not labels.config.where
    if not (is_one_row and labels.given and predictions.given) or fields.names_the_truth(true):
        return
    if len(columns := _class_columns(predictions, true)) < 2:
        return
    is_output = _OUTPUT.fullmatch(words(said)) and words(true) in ("label", "labels", "target")
    others = [path for path in columns if path != true]
    likeliest = next((path for path in others if rank(path, CLASS["labels"])), others[-1])
    if names_a_prediction(said):
        return
    if knows_prediction:
        true = likeliest if said == true else true
    elif are_scores(predictions.given):
        numbers, count = as_numbers(predictions.values), len(set(columns[true]) - {None})
        is_own = words(true) == "label" and is_confidence(numbers, columns[true], count)
        if not (is_own or rises_with(numbers, columns[true])):
            return
        said, true = true, likeliest
    elif said not in columns or is_output:
        return
    else:  # a prediction follows from its score, and is usually added after the other columns
        scores, both = lone_scores(predictions).values(), (p for p in columns if p in (said, true))
        true, said = sorted(both, key=lambda p: any(rises_with(own, columns[p]) for own in scores))
    yield doubt(
        "roles_unsure",
        f"Fields: {field_name(true)} and {field_name(said)} hold the same classes, and their names "
        "do not say which is the truth and which the prediction.",
        ask("predictions.class", said, f"Confirm that this is the prediction, and not {true!r}."),
        ask("labels.class", true, f"Confirm that this is the truth, and not {said!r}."),
    )


def rival_fields(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    """Several models' predictions, or several people's labels, side by side."""
    for sample, other in (predictions, labels), (labels, predictions):
        chosen, is_label = sample.path, sample is labels
        patterns = CLASS["labels"] if is_label else _PREDICTIONS
        if (own := rank(chosen, patterns)) is None:
            continue
        if not is_label and are_scores(sample.given) and re.search("[_.]", chosen):
            differing = list(lone_scores(sample))
        else:
            columns = _class_columns(sample, chosen)
            differing = [p for p in columns if any(map(_disagree, columns[p], columns[chosen]))]
        rivals = [
            path
            for path in differing
            if path != chosen and (path, sample.source) != (other.path, other.source)
            if not (is_label and names_a_prediction(path))
            if rank(path, patterns) == own
            or (is_label and own > 0 and _ANOTHER_LABEL.fullmatch(words(path)))
        ]
        if rivals:
            what = "truth" if is_label else "prediction"
            paths = listed([chosen, *rivals], show=field_name)
            question = f"Choose the field that holds the {what}: {paths}."
            text = f"Fields: {paths} could each be the {what}, and they disagree."
            yield doubt("class_field_unsure", text, ask(f"{sample.stream}.class", chosen, question))


def _disagree(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)


def _texts(sample: Sample, paths: list[str]) -> dict[str, list[str | None]]:
    return {
        path: [fields.text_of(v) or None for v in own] for path, own in sample.at(paths).items()
    }


def _class_columns(sample: Sample, path: str) -> dict[str, list[str | None]]:
    """The fields that mostly hold the classes at that path, in the events' order."""
    given = not_blank(sample.columns.get(path, ()))
    known, paths = set(map(fields.text_of, given)), []
    for other, values in sample.columns.items() if fields.are_classes(given) else ():
        texts = list(map(fields.text_of, not_blank(values)))
        fitting = [text for text in texts if text in known]
        if other != OWN and len(set(fitting)) > 1 and len(fitting) > 0.9 * len(texts):
            paths.append(other)
    return _texts(sample, paths) if path in paths else {}

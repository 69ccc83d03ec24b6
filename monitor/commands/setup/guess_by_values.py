"""Finds a `class` path whose name says nothing, by the class names that both sides use.

Only the names are compared, and never whether a prediction and its label agree. A label's field
is only suggested, because it may be a copy of the prediction.
"""

from collections.abc import Iterator, Mapping, Sequence

from monitor.commands.setup.config_text import Setting
from monitor.commands.setup.guess_paths import names_a_label, names_an_id
from monitor.commands.setup.samples import Sample
from monitor.commands.setup.shapes import OWN
from monitor.commands.setup.traps.tags import names_in
from monitor.commands.spellings import bare
from monitor.syntax.text import as_text, is_fraction

# Of a field's values. A model that writes free text gives few that are a class.
_LEAST_SHARE = {"predictions": 0.25, "labels": 0.9}
MAX_VALUES = 500  # looked at, of each field

Names = list[set[str]]  # for each value that has any


def classes_by_values(predictions: Sample, labels: Sample) -> Iterator[Setting]:
    true = _names(labels.unsplit().given)
    scores = sum(is_fraction(as_text(value) or "") for value in predictions.given)
    # One score cannot stand for three classes, so it is only the confidence in one.
    is_confidence = len(set().union(*true)) > 2 and scores > len(predictions.given) / 2
    lacks_prediction, lacks_label = not predictions.given or is_confidence, not labels.given
    of_predictions, of_labels = _fields(predictions, lacks_prediction), _fields(labels, lacks_label)
    pairs = [
        (p, q)
        for q, given in of_labels.items()
        for p, guessed in of_predictions.items()
        if (p != q or predictions.source != labels.source)
        and not (lacks_prediction and names_a_label(p))
        and (
            _fits(guessed, given, _LEAST_SHARE["predictions"])
            if lacks_prediction
            else _fits(given, guessed, _LEAST_SHARE["labels"])
        )
    ]
    if len(pairs) != 1:
        return
    ((p, q),) = pairs
    if lacks_prediction and lacks_label:
        yield Setting("predictions.class", p, "Confirm that this holds the predicted class.", True)
    elif lacks_prediction:
        yield Setting("predictions.class", p, "it holds the labels' class names")
    if lacks_label:
        question = (
            "Confirm that this holds the true class. If instead every label means one class, set "
            "`constant` to it."
        )
        yield Setting("labels.class", q, question, True)


def _fields(sample: Sample, lacks_class: bool) -> dict[str, Names]:
    if not lacks_class:
        return {sample.config.class_.text: _names(sample.unsplit().given)}
    if sample.config.rows or sample.config.format not in ("json", "cloudevents", "debezium"):
        return {}
    columns = sample.columns.items()
    fields = {p: _names(v[:MAX_VALUES]) for p, v in columns if p != OWN and not names_an_id(p)}
    return {path: names for path, names in fields.items() if names}


def _fits(own: Names, other: Names, least_share: float) -> bool:
    known = set().union(*other)
    fitting = [names for names in own if names <= known]
    are_classes = 1 < len(set().union(*fitting)) <= max(2, len(other) / 3)
    return are_classes and len(fitting) >= least_share * len(own)


def _names(values: Sequence[object]) -> Names:
    """Numbers, yes and no are left out: any count or flag has them."""
    texts = (names_in(value) for value in values if isinstance(value, str | list | Mapping))
    names = ({name for name in map(bare, own) if name[:1].isalpha()} for own in texts)
    return [own for own in names if own]

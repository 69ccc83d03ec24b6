"""Finds a `class` path that its name does not reveal, and the settings that name the classes.

Only the class names are compared, and never whether a prediction and its label agree: that would
assume that the model is good. A label's field is only suggested, since it may be a copy of the
prediction.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from monitor.decode.entries import entry_of
from monitor.findings.spellings import bare, respellings
from monitor.findings.yaml_text import is_writable
from monitor.onboarding.advice import Advice, Cure, Setting, note
from monitor.onboarding.fields import (
    are_scores,
    are_top_few,
    as_outputs,
    names_a_label,
    names_a_prediction,
    names_an_id,
    number_of,
    numbers_of,
    text_of,
)
from monitor.onboarding.guess_scores import YES_AND_NO, lone_probabilities, number_fields
from monitor.onboarding.samples import Sample, not_blank
from monitor.onboarding.score_evidence import as_numbers, class_columns, is_confidence, rises_with
from monitor.onboarding.shapes import OWN
from monitor.onboarding.traps.tags import are_one_case_each, names_in
from monitor.syntax.text import is_name
from monitor.syntax.wrapped import unwrapped

# Of a field's values. A model that writes free text gives few that are a class.
_LEAST_SHARE = {"predictions": 0.25, "labels": 0.9}
MAX_VALUES = 500  # looked at, of each field

Names = list[set[str]]  # for each value that has any
LEAST_FOR_TOP_K = 5  # classes


def _class_fields(predictions: Sample, labels: Sample) -> Iterator[Advice]:
    """Fields that hold the other side's class names."""
    lacks_prediction, lacks_label = not predictions.given, not labels.given
    of_labels = _fields(labels) if lacks_label else _chosen(labels)
    of_predictions = _fields(predictions) if lacks_prediction else _chosen(predictions)
    if not lacks_prediction and (better := _better_fields(predictions, labels)):
        of_predictions, lacks_prediction = better, True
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
    if len(pairs) != 1 or not (lacks_prediction or lacks_label):
        return
    ((p, q),) = pairs
    settings = []
    if lacks_prediction:
        comment = "it holds the labels' class names"
        if lacks_label:
            comment = "Confirm that this holds the predicted class."
        settings.append(Setting("predictions.class", p, comment, lacks_label))
    if lacks_label:
        question = (
            "Confirm that this holds the true class. If instead every label means one class, set "
            "`constant` to it."
        )
        settings.append(Setting("labels.class", q, question, True))
    yield Cure(settings)


def _better_fields(predictions: Sample, labels: Sample) -> dict[str, Names]:
    """Those that may hold the class, if the field that was chosen by its name does not."""
    true = set().union(*_names(labels.unsplit().given))
    if not true or true & set().union(*_names(predictions.unsplit().given)):
        return {}
    fields, chosen = _fields(predictions), predictions.config.class_.text
    if not are_scores(predictions.given):
        return {
            p: own
            for p, own in fields.items()
            if p.startswith(f"{chosen}.") or names_a_prediction(p)
        }
    if len(true) > 2:  # one score cannot stand for three classes
        return fields
    scores = as_numbers(predictions.values)
    columns = {
        p: [text_of(v) or None for v in own] for p, own in predictions.values_at(fields).items()
    }
    return {
        path: fields[path]
        for path, names in columns.items()
        if rises_with(scores, names) or is_confidence(scores, names, 2)
    }


def _largest_score(predictions: Sample, labels: Sample) -> Iterator[Advice]:
    """A probability for each class, each in a field of its own, and no predicted class."""
    true = sorted({t for t in map(text_of, labels.given) if t and is_name(t) and is_writable(t)})
    chosen = predictions.config.class_.text
    is_score = are_scores(predictions.given)
    is_class = names_a_prediction(chosen) or set(map(bare, true)) & {
        bare(text_of(v)) for v in predictions.given
    }
    if not true or (predictions.given and not is_score and is_class):
        return
    if any(isinstance(value, list | Mapping) for value in predictions.given):
        return
    columns = lone_probabilities(number_fields(predictions))
    for group in class_columns(columns, true):
        is_sure = set(true) <= set(group)
        if len(group) < len(true) or not (
            is_sure or chosen in group.values() or not predictions.given
        ):
            continue
        if is_score and names_a_prediction(chosen) and chosen not in group.values():
            continue
        comment = "each class's probability"
        if not is_sure:
            comment = "Say which class each of these fields gives the probability of."
            group = dict(zip([*true, *list(group)[len(true) :]], group.values(), strict=False))
        settings = [
            Setting("predictions.class", "scores", "the class with the largest probability"),
            Setting("predictions.scores", group, comment, not is_sure),
        ]
        yield Cure(settings)
        return


def _first_of_ranked(predictions: Sample, labels: Sample) -> Iterator[Advice]:
    """Several classes without scores, for a case that has one label."""
    whole = predictions.unsplit()
    values = [unwrapped(v) if isinstance(v, str) else v for v in not_blank(whole.sent)]
    lists = [
        v
        for v in values
        if isinstance(v, list) and v and not entry_of(v) and names_in(v) == list(map(text_of, v))
    ]
    has_one_label = labels.given and all(
        len(names_in(v)) == 1 and "|" not in str(v) for v in labels.unsplit().given
    )
    if len(lists) < 0.9 * len(values) or not has_one_label or not are_one_case_each(whole, lists):
        return
    path, is_sure = f"{whole.config.class_.text}[0]", len(set(map(len, lists))) == 1
    comment = "the first of the ranked classes"
    if not is_sure:
        comment = "Confirm that each list is ranked. For sets of tags, see docs/recipes/tags.md."
    yield note(
        "ranked_classes",
        "Ranked classes: each prediction lists several, and the first is taken for the likeliest.",
        [Setting("predictions.class", path, comment, not is_sure)],
        ["predictions.rows"],
    )


# At most one applies: the first that finds anything.
BY_VALUES = (_class_fields, _largest_score, _first_of_ranked)


def _chosen(sample: Sample) -> dict[str, Names]:
    return {sample.config.class_.text: _names(sample.unsplit().given)}


def _fields(sample: Sample) -> dict[str, Names]:
    if sample.config.rows or sample.config.format not in ("json", "cloudevents", "debezium"):
        return {}
    columns = sample.columns.items()
    fields = {
        path: _names(as_outputs(values[:MAX_VALUES]))
        for path, values in columns
        if path != OWN and not names_an_id(path)
    }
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


def guess_classes(predictions: Sequence[object], labels: Sequence[object]) -> list[Setting]:
    """The arguments are the values that the two `class` paths lead to."""
    predicted, true = _distinct(predictions), _distinct(labels)
    vectors = [value for value in predictions if numbers_of(value)]
    one_hot = [value for value in labels if numbers_of(value)]
    if len(vectors) > len(predictions) / 2:
        return _for_vectors(vectors, true)
    if are_scores(predictions):
        return _for_scores(predictions, true)
    if len(one_hot) > len(labels) / 2:
        return _for_vectors(one_hot, predicted)
    has_signs = ["-1", "1"] in (predicted, true)  # then 1 need not mean `true`
    if (class_map := respellings(predicted, true)) and not has_signs:
        return [Setting("class_map", class_map, "these look like two spellings of one class")]
    if len(true) == 1 and len(predicted) == 2 and true[0] not in predicted:
        counts = Counter(text_of(value) for value in predictions)
        question = "The labels have one value, which no prediction has. Say which class it means."
        return [
            Setting("class_map", {true[0]: min(predicted, key=counts.__getitem__)}, question, True)
        ]
    return []


def _distinct(values: Sequence[object]) -> list[str]:
    texts = {text_of(value) for value in values}
    return sorted(text for text in texts if text and is_name(text) and is_writable(text))


def _for_vectors(vectors: Sequence[object], others: list[str]) -> list[Setting]:
    """`others` are the classes that the other side names."""
    if named := [vector for vector in vectors if isinstance(vector, Mapping)]:
        orders = Counter(tuple(vector) for vector in named)
        keys = dict.fromkeys(key for order, _ in orders.most_common() for key in order)
        names = list(dict.fromkeys(name for key in keys for name in _distinct([key])))
        if len(names) < 2:
            return []
        settings = []
        if not (are_some := are_top_few(named)):
            comment = "as the events name them; any other is rejected"
            settings.append(Setting("classes", names, comment))
        if are_some or len(names) >= LEAST_FOR_TOP_K:
            k = str(min(5, max(2, len(names) - 2), max(map(len, named))))
            comment = f"For how often the true class is among the likeliest {k}:"
            settings.append(Setting("top_k", [k], comment, is_optional=True))
        class_map = {k: v for k, v in respellings(others, names).items() if k not in names}
        if class_map:
            settings.append(Setting("class_map", class_map, "other spellings of those"))
        elif others and not set(others) & set(names):
            question = "The other side names its classes differently. Pair them correctly."
            pairs = dict(zip(others, names, strict=False))
            settings.append(Setting("class_map", pairs, question, True))
        return settings
    numbers = [found for vector in vectors if (found := numbers_of(vector))]
    width = Counter(map(len, numbers)).most_common(1)[0][0]
    positions = [str(position) for position in range(width)]
    if set(others) <= set(positions):
        comment = "the positions in each vector; the events give them no names"
        return [Setting("classes", positions, comment)]
    question = (
        f"The events hold vectors of {width} numbers, and do not say which class each position "
        "is. List the class names in the model's order."
    )
    return [Setting("classes", (others + [f"class{p}" for p in positions])[:width], question, True)]


def _for_scores(scores: Sequence[object], true: list[str]) -> list[Setting]:
    threshold = Setting(
        "threshold",
        "0.5",
        "Predictions are scores, and the events do not say from which threshold up the positive "
        "class is predicted. Give the one that your application uses.",
        True,
    )
    if len(scores) >= 20 and all(0.5 <= (number_of(score) or 0) <= 1 for score in scores):
        doubt = " None is under 0.5: if they are confidences, point `class` at the class instead."
        threshold = threshold._replace(comment=threshold.comment + doubt)
    for pair in YES_AND_NO:
        if set(true) <= set(pair):
            positive = Setting("positive_class", pair[1], "the class that a high score means")
            return [Setting("classes", pair), positive, threshold]
    if len(true) == 2:
        classes = Setting("classes", true)
    else:
        question = f"A score needs two classes, and the labels have {len(true)}. Name the two."
        suggested = ["negative", *true] if len(true) == 1 else [*true, "negative", "positive"][:2]
        classes = Setting("classes", suggested, question, True)
    question = "Say which class a high score means."
    return [classes, Setting("positive_class", classes.value[1], question, True), threshold]  # type: ignore[index]

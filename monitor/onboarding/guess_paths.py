"""Finds one stream's paths, by their names and by what their values could be."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from monitor.config.streams import NAME_KEYS
from monitor.decode.entries import CLASS_KEYS, SCORE_KEYS, as_ranked, entry_of, named_scores
from monitor.decode.formats.message import at
from monitor.decode.records import BadEvent
from monitor.engine.events import Stream
from monitor.onboarding import fields
from monitor.onboarding.advice import Setting, ask
from monitor.onboarding.fields import CLASS, OWN, as_outputs, best, mostly, numbers_of, parsed
from monitor.onboarding.samples import Sample
from monitor.onboarding.shapes import columns_of, flatten
from monitor.syntax.paths import EventPath
from monitor.syntax.text import as_text

Columns = Mapping[str, list[Any]]

_KIND = {
    "predictions": "predict|inference|response|scored",
    "labels": "label|truth|feedback|outcome|actual|charge_?back|dispute",
}
_TIME = {
    "predictions": "(predict|scored|inference).*_(at|time|ts|timestamp)",
    "labels": "(label|resolved|updated|audit|dispute|charge_?back).*_(at|time|ts|timestamp)",
}
_ANY_TIME = (
    "(event_)?(timestamp|time|ts)(_ms|_us|_utc)?",
    "created(_at)?|date(_?time)?",
    ".*_at",
    "(epoch_)?seconds?",  # within an object
)
_NO_ANSWER = "refus|filter|abstain|timeout|error|fail"


def guess_paths(sample: Sample, shared: bool) -> Iterator[Setting]:
    """By their keys within the stream. `shared` says that the other is read from the same place."""
    if any(message.outputs for message in sample.page.messages):
        yield from _output(sample)
    else:
        where = _kind_by_name(sample) if shared else {}
        own = _of_kind(sample, where)
        rows = next((p for p, v in own.columns.items() if _are_events(v, sample.stream)), None)
        if rows:
            own = own.reading(rows=EventPath.parse(rows))
        has_names = shared or sample.stream == "predictions"
        names = {names_beside(path, own.columns) for path in own.columns if has_names}
        columns = {path: values for path, values in own.columns.items() if path not in names}
        if shared and not where and sample.stream == "predictions":
            # Reading one field on both sides would give a perfect score.
            columns.pop(_class_path(columns, "labels") or OWN, None)
        path = _class_path(columns, sample.stream)
        if path and not where and not rows:
            where = _kind_that_has(path, sample, shared)
        if where:
            yield Setting("where", where, "other events are passed over")
        if rows:
            yield Setting("rows", rows, "each entry is one event")
        yield from _class(path, own)
        sample = _of_kind(own, where)
    yield from _time_and_model(sample)


def _of_kind(sample: Sample, where: dict[str, str]) -> Sample:
    return sample.reading(where={EventPath.parse(path): (kind,) for path, kind in where.items()})


def _kinds(sample: Sample) -> Iterator[tuple[str, set[str]]]:
    """The values of each field that nearly all events have, and that has few."""
    for path, values in sample.columns.items():
        if path != OWN and len(values) >= 0.9 * len(sample.events) and fields.are_few(values):
            yield path, set(fields.writable(map(as_text, values)))


def _kind_by_name(sample: Sample) -> dict[str, str]:
    """A field such as `type`, with one value that names this stream and one the other."""
    for path, kinds in _kinds(sample):
        labels = {kind for kind in kinds if re.search(_KIND["labels"], kind, re.I)}
        predictions = {k for k in kinds - labels if re.search(_KIND["predictions"], k, re.I)}
        if len(labels) == len(predictions) == 1:
            return {path: min(labels if sample.stream == "labels" else predictions)}
    return {}


def _kind_that_has(class_path: str, sample: Sample, shared: bool) -> dict[str, str]:
    """A field with one value in all the events that have a class, and in few of the others."""
    others = [event for event in sample.events if class_path not in event]
    for path, kinds in _kinds(sample) if shared or len(others) >= len(sample.events) / 20 else ():
        kind, *more = {as_text(event.get(path)) for event in sample.events if class_path in event}
        rest = Counter(as_text(event.get(path)) for event in others)
        # Events in which the model gave no answer are its predictions too.
        are_failures = any(re.search(_NO_ANSWER, own or "", re.I) for own in rest)
        is_own = are_failures and sample.stream == "predictions" and not shared
        if not (is_own or more) and kind in kinds and rest[kind] < 0.1 * len(others):
            return {path: kind}
    return {}


def _output(sample: Sample) -> Iterator[Setting]:
    """A question, if the format cannot tell which of a server's outputs is the class."""
    failed = []
    for message in sample.page.messages:
        try:
            if message.outputs:
                message.outputs()
        except BadEvent:
            failed.append(message)
    if len(failed) <= len(sample.page.messages) / 2:
        return
    tensors = at(failed[0].payload, "outputs")
    names = [str(at(t, "name")) for t in tensors] if isinstance(tensors, list) else []
    names = [name for name in names if re.fullmatch(r"[\w:./-]+", name)]
    if len(names) > 1:
        usual = next((n for n in names if fields.words(n) in CLASS_KEYS + SCORE_KEYS), names[0])
        question = f"Choose the output that holds the class or its scores: {', '.join(names)}."
        yield ask("class", f"outputs[name={usual}]", question)
    elif sample.config.format == "sagemaker":
        yield Setting("rows", "data", "the decoded output")
        yield ask(
            "class", "[0]", "Say which column or field of each row is the class or its score."
        )
    else:
        yield ask("class", "PATH", f"Say where the class is in the {sample.stream}.")


def _class(path: str | None, sample: Sample) -> Iterator[Setting]:
    columns, payloads = sample.columns, (message.payload for message in sample.page.messages)
    if path is None:
        names = ", ".join([path for path in columns if path != OWN][:30])
        question = f"Say where the class is in the {sample.stream}. Their fields are: {names}."
        if sample.stream == "labels":
            question += " If every label means one class, set `constant` to it instead."
        yield ask("class", "PATH", question)
        return
    are_cells = all(isinstance(p, Mapping) and {*map(type, p.values())} <= {str} for p in payloads)
    if not (sample.config.rows or are_cells) and _are_batches(columns[path], sample.stream):
        yield Setting("rows", path, "one class for each row of a batch")
        return
    yield Setting("class", path, "chosen by its name")
    if sample.stream == "predictions" and (beside := names_beside(path, columns)):
        question = (
            f"`{beside}` seems to be ranked, while the scores keep the order of `classes`. Confirm "
            "that. If it does name each score, give its path here."
        )
        if are_ranked(columns[beside], columns[path]):
            yield ask("names", None, question)
        else:
            yield Setting("names", beside, "the class of each score")


def _time_and_model(sample: Sample) -> Iterator[Setting]:
    """Unless the format gives them."""
    name, messages, columns = sample.config.format, sample.page.messages, sample.columns
    given = {key for own in messages for key, value in own.fields.items() if as_text(value)}
    dates = None if isinstance(sample.source, str) else sample.source.sources[0].options.dates
    own = {path: values for path, values in columns.items() if not path.startswith("@")}
    time = best(own, (_TIME[sample.stream], *_ANY_TIME), lambda v: fields.are_times(v, dates))
    # A row's own time often stays as it was when the label is corrected.
    is_wanted = sample.stream == "predictions" if name == "debezium" else "time" not in given
    if time and (is_wanted or name == "cloudevents"):
        time = time.removesuffix(".seconds")  # Protobuf's Timestamp is read whole
        yield Setting("time", time, "if absent, the Kafka record's time")
    if sample.stream == "labels":
        return
    # In a database's table, `version` is usually a counter for optimistic locking.
    own = {p: values for p, values in columns.items() if (p, name) != ("version", "debezium")}
    for key, nested, pattern in (
        ("model", "model.name", "model(_name|_id)?"),
        ("version", "model.version", "(model_)?version"),
    ):
        found = nested if nested in own else best(own, (pattern,), fields.are_few)
        if found and key not in given:
            yield Setting(key, found, "each is scored separately")
        elif key == "model" and any(path.startswith("model.") for path in own):
            yield Setting(key, None, "the field `model` is not a name")


def _class_path(columns: Columns, stream: Stream) -> str | None:
    """Of two fields with fitting names, one that holds classes comes before one of scores."""

    def are_tag_maps(values: list[Any]) -> bool:
        return mostly(lambda own: fields.is_tag_map(own) and not fields.is_part_of_one(own), values)

    def are_outputs(values: list[Any]) -> bool:
        outputs = (own for own in as_outputs(values) if own is not None)
        return any(not isinstance(at(v, 0), Mapping) for v in outputs) and not are_tag_maps(values)

    def are_no_scores(values: list[Any]) -> bool:
        return are_outputs(values) and not fields.are_scores(as_outputs(values))

    names = CLASS[stream]
    if stream == "labels":
        columns = {p: values for p, values in columns.items() if not fields.names_a_prediction(p)}
        found = best(columns, names, are_no_scores)
    else:
        loose = (p for p in columns if fields.rank(p, [fields.LOOSELY_PREDICTED]) == 0)
        varied = (p for p in loose if len(set(map(as_text, columns[p]))) > 1)
        found = (
            best(columns, names[:1], lambda own: fields.are_classes(as_outputs(own)))
            or best(columns, names[:1], are_no_scores)
            or next((path for path in varied if fields.are_classes(columns[path])), None)
        )
    found = found or best(columns, names, are_outputs) or best(columns, names, are_tag_maps)
    return found or ("@value" if "@value" in columns else None)


def _are_events(values: list[Any], stream: Stream) -> bool:
    """Whether lists hold an object for each case, and not for each of one case's best classes."""
    lists = [value for value in values if isinstance(value, list) and value]
    inner = columns_of([dict(flatten(row)) for rows in lists for row in rows[:5]])
    return best(inner, CLASS[stream]) is not None and (
        best(inner, fields.ID) is not None
        or mostly(lambda rows: entry_of(rows[0]) and as_ranked(rows) is None, lists, 0.05)
    )


def _are_batches(values: list[Any], stream: Stream) -> bool:
    """Whether lists hold one class for each row, and not one number for each class."""
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) <= len(values) / 2:
        return False
    has_entries = any(entry_of(value) or entry_of(at(value, 0)) for value in lists)
    if has_entries and not mostly(lambda own: isinstance(own, list), as_outputs(lists), 0.05):
        return False
    width = Counter(map(len, lists)).most_common(1)[0][0]
    vectors = [n for value in lists if len(value) == width and (n := numbers_of(value))]
    may_be_scores = stream == "predictions"
    fit = sum(fields.is_one_hot(n) or (may_be_scores and float in map(type, n)) for n in vectors)
    return fit < 0.9 * len(lists)


def names_beside(path: str, columns: Columns) -> str | None:
    """The list that says which class each of the scores at that path is of."""
    for other in map(EventPath.parse(path).beside, NAME_KEYS) if path != OWN else ():
        if other and other.text != path and (names := columns.get(other.text)):
            pairs = map(named_scores, map(parsed, names), map(parsed, columns[path]))
            named = [own for own in pairs if own and any(s % 1 for s in own.values())]  # type: ignore[operator]
            # A batch's classes repeat, and a case's tags vary in number.
            is_steady = len(set(map(len, named))) == 1 and len(named[0]) > 1
            if len(named) >= 0.9 * len(names) and (
                is_steady or mostly(fields.is_part_of_one, named)
            ):
                return other.text
    return None


def are_ranked(names: list[Any], scores: list[Any]) -> bool:
    """Whether the first name follows the largest score, so that the two lists differ in order."""
    pairs = zip(map(parsed, names), map(numbers_of, map(parsed, scores)), strict=False)
    winners = {(vector.index(max(vector)), str(at(own, 0))) for own, vector in pairs if vector}
    return 1 < len(winners) == len(dict(winners)) == len({first for _, first in winners})

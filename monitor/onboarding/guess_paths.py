"""Finds one stream's paths, by their names and by what their values could be."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from monitor.config.streams import NAME_KEYS, Format
from monitor.decode.entries import CLASS_KEYS, SCORE_KEYS, as_ranked, entry_of, named_scores
from monitor.decode.formats.message import Message, at
from monitor.decode.records import BadEvent, Record
from monitor.engine.events import Stream
from monitor.findings.yaml_text import is_writable
from monitor.onboarding import shapes
from monitor.onboarding.advice import Setting
from monitor.onboarding.fields import (
    CLASS,
    ID,
    LOOSELY_PREDICTED,
    are_classes,
    are_few,
    are_scores,
    are_times,
    as_outputs,
    best,
    is_one_hot,
    is_part_of_one,
    names_a_prediction,
    numbers_of,
    rank,
    words,
)
from monitor.onboarding.shapes import OWN, Fields, columns_of, flatten
from monitor.syntax.paths import EventPath
from monitor.syntax.text import as_text, is_name
from monitor.syntax.wrapped import unwrapped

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


class StreamGuess:
    def __init__(
        self,
        stream: Stream,
        name: Format,
        records: list[Record],
        shared: bool,
        dates: str | None = None,
    ) -> None:
        """`shared` says that the other stream is read from the same place."""
        self.stream = stream
        self.format = name
        self._dates = dates
        self.settings: list[Setting] = []
        self._rows: str | None = None
        self._where: dict[str, str] = {}
        messages = shapes.open_all(records, name, stream)
        events = list(map(shapes.fields_of, messages))
        self._may_be_table = all(
            isinstance(message.payload, Mapping)
            and all(isinstance(cell, str) for cell in message.payload.values())
            for message in messages
        )
        has_outputs = any(message.outputs for message in messages)
        if shared and not has_outputs:
            self._where = self._kind_by_name(events)
        if has_outputs:
            self._choose_output(messages)
        else:
            self._find_class(events, shared)
        if self._where:
            self.settings.insert(0, Setting("where", self._where, "other events are passed over"))
        columns = columns_of(self._events(events))
        self._find_time(columns, messages)
        if stream == "predictions":
            self._find_model(columns, messages)

    def events(self, records: Sequence[Record]) -> list[Fields]:
        messages = shapes.open_all(records, self.format, self.stream)
        return self._events(list(map(shapes.fields_of, messages)))

    def _events(self, events: list[Fields]) -> list[Fields]:
        """Those of this stream's kind, and one for each row if the rows have fields."""
        where = self._where.items()
        own = [event for event in events if all(as_text(event.get(p)) == v for p, v in where)]
        return own if self._rows is None else shapes.rows_of(own, self._rows)

    def _kind_by_name(self, events: list[Fields]) -> dict[str, str]:
        """A field such as `type`, with one value that names this stream and one the other."""
        for path, kinds in _kinds(events).items():
            labels = {kind for kind in kinds if re.search(_KIND["labels"], kind, re.I)}
            predictions = {k for k in kinds - labels if re.search(_KIND["predictions"], k, re.I)}
            if len(labels) == len(predictions) == 1:
                return {path: min(labels if self.stream == "labels" else predictions)}
        return {}

    def _choose_output(self, messages: list[Message]) -> None:
        failed = []
        for message in messages:
            try:
                if message.outputs:
                    message.outputs()
            except BadEvent:
                failed.append(message)
        if len(failed) <= len(messages) / 2:
            return
        tensors = at(failed[0].payload, "outputs")
        names = [str(at(t, "name")) for t in tensors] if isinstance(tensors, list) else []
        names = [name for name in names if re.fullmatch(r"[\w:./-]+", name)]
        if len(names) > 1:
            usual = next((n for n in names if words(n) in CLASS_KEYS + SCORE_KEYS), names[0])
            question = f"Choose the output that holds the class or its scores: {', '.join(names)}."
            self.settings.append(Setting("class", f"outputs[name={usual}]", question, True))
        elif self.format == "sagemaker":
            question = "Say which column or field of each row is the class or its score."
            self.settings.append(Setting("rows", "data", "the decoded output"))
            self.settings.append(Setting("class", "[0]", question, True))
        else:
            question = f"Say where the class is in the {self.stream}."
            self.settings.append(Setting("class", "PATH", question, True))

    def _find_class(self, events: list[Fields], shared: bool) -> None:
        columns = columns_of(self._events(events))
        for path, values in columns.items():
            if _are_events(values, self.stream):
                self._rows = path
                self.settings.append(Setting("rows", path, "each entry is one event"))
                columns = columns_of(self._events(events))
                break
        if shared and not self._where and self.stream == "predictions":
            # Reading one field on both sides would give a perfect score.
            columns.pop(_class_path(_without_names(columns), "labels") or OWN, None)
        has_names = shared or self.stream == "predictions"
        found = _class_path(_without_names(columns) if has_names else columns, self.stream)
        if found is None and "@value" in columns:
            found = "@value"
        if found is None:
            fields = ", ".join([path for path in columns if path != OWN][:30])
            question = f"Say where the class is in the {self.stream}. Their fields are: {fields}."
            if self.stream == "labels":
                question += " If every label means one class, set `constant` to it instead."
            self.settings.append(Setting("class", "PATH", question, True))
            return
        if (
            self._rows is None
            and not self._may_be_table
            and _are_batches(columns[found], self.stream)
        ):
            self.settings.append(Setting("rows", found, "one class for each row of a batch"))
        else:
            self.settings.append(Setting("class", found, "chosen by its name"))
            if self.stream == "predictions" and (names := names_beside(found, columns)):
                self.settings.append(_names_setting(names, columns[names], columns[found]))
        if not self._where and self._rows is None:
            self._where = _kind_that_has(found, events, shared, self.stream)

    def _find_time(self, columns: Mapping[str, list[Any]], messages: list[Message]) -> None:
        own = {path: values for path, values in columns.items() if not path.startswith("@")}
        found = best(own, (_TIME[self.stream], *_ANY_TIME), lambda v: are_times(v, self._dates))
        # A row's own time often stays as it was when the label is corrected.
        if self.format == "debezium" and self.stream == "labels":
            return
        if found and (self.format in ("debezium", "cloudevents") or not _has(messages, "time")):
            found = found.removesuffix(".seconds")  # Protobuf's Timestamp is read whole
            self.settings.append(Setting("time", found, "if absent, the Kafka record's time"))

    def _find_model(self, columns: Mapping[str, list[Any]], messages: list[Message]) -> None:
        own = dict(columns)
        if self.format == "debezium":
            own.pop("version", None)  # in a table, usually a counter for optimistic locking
        for key, pattern in (("model", "model(_name|_id)?"), ("version", "(model_)?version")):
            # `model.name` and `model.version` are named by their parent.
            nested = f"model.{'name' if key == 'model' else key}"
            found = nested if nested in own else best(own, (pattern,), are_few)
            if found and not _has(messages, key):
                self.settings.append(Setting(key, found, "each is scored separately"))
            elif key == "model" and any(path.startswith("model.") for path in own):
                self.settings.append(Setting(key, None, "the field `model` is not a name"))


def _class_path(columns: Mapping[str, list[Any]], stream: Stream) -> str | None:
    """Of two fields with fitting names, one that holds classes comes before one of scores."""
    patterns = CLASS[stream]

    def holds_classes(values: list[Any]) -> bool:
        return _could_be_classes(values) and not are_scores(as_outputs(values))

    if stream == "labels":
        columns = {path: own for path, own in columns.items() if not names_a_prediction(path)}
        found = best(columns, patterns, holds_classes)
    else:
        found = (
            best(columns, patterns[:1], lambda values: are_classes(as_outputs(values)))
            or best(columns, patterns[:1], holds_classes)
            or next(iter(_loosely_predicted(columns)), None)
        )
    return (
        found
        or best(columns, patterns, _could_be_classes)
        or best(columns, patterns, _are_tag_maps)
    )


def _loosely_predicted(columns: Mapping[str, list[Any]]) -> list[str]:
    return [
        path
        for path, values in columns.items()
        if rank(path, [CLASS["predictions"][0], LOOSELY_PREDICTED]) == 1
        and are_classes(values)
        and len(set(map(as_text, values))) > 1
    ]


def _are_events(values: list[Any], stream: Stream) -> bool:
    """Whether lists hold an object for each case, and not for each of one case's best classes."""
    lists = [value for value in values if isinstance(value, list) and value]
    inner = columns_of([dict(flatten(row)) for rows in lists for row in rows[:5]])
    if not best(inner, CLASS[stream]):
        return False
    repeats = sum(entry_of(rows[0]) is not None and as_ranked(rows) is None for rows in lists)
    return best(inner, ID) is not None or repeats > len(lists) / 20


def names_beside(path: str, columns: Mapping[str, list[Any]]) -> str | None:
    """The list that says which class each of the scores at that path is of."""
    others = map(EventPath.parse(path).beside, NAME_KEYS) if path != OWN and path in columns else ()
    paths = (other.text for other in others if other and other.text in columns.keys() - {path})
    return next((own for own in paths if _are_names_of(columns[own], columns[path])), None)


def _as_lists(values: list[Any]) -> list[Any]:
    return [unwrapped(value) if isinstance(value, str) else value for value in values]


def _names_setting(path: str, names: list[Any], scores: list[Any]) -> Setting:
    """Names that are ranked, beside scores that are not, do not give the scores' order."""
    pairs = zip(_as_lists(names), map(numbers_of, _as_lists(scores)), strict=False)
    winners = {(vector.index(max(vector)), str(at(own, 0))) for own, vector in pairs if vector}
    if not 1 < len(winners) == len(dict(winners)) == len({first for _, first in winners}):
        return Setting("names", path, "the class of each score")
    question = (
        f"`{path}` seems to be ranked, while the scores keep the order of `classes`. Confirm "
        "that. If it does name each score, give its path here."
    )
    return Setting("names", None, question, True)


def _without_names(columns: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    names = {names_beside(path, columns) for path in columns}
    return {path: values for path, values in columns.items() if path not in names}


def _are_names_of(names: list[Any], scores: list[Any]) -> bool:
    """A batch's classes repeat, and a case's tags vary in number."""
    lists = _as_lists(names), _as_lists(scores)
    named = [own for own in map(named_scores, *lists) if own and any(s % 1 for s in own.values())]  # type: ignore[operator]
    if not named or len(named) < 0.9 * len(names):
        return False
    widths = set(map(len, named))
    return (len(widths) == 1 and widths != {1}) or sum(map(is_part_of_one, named)) > len(named) / 2


def _has(messages: list[Message], key: str) -> bool:
    return any(as_text(message.fields.get(key)) for message in messages)


def _could_be_classes(values: list[Any]) -> bool:
    outputs = as_outputs(values)
    is_named = any(v is not None and not isinstance(at(v, 0), Mapping) for v in outputs)
    return is_named and not _are_tag_maps(values)


def _are_tag_maps(values: list[Any]) -> bool:
    maps = [value for value in values if shapes.is_tag_map(value)]
    return sum(not is_part_of_one(own) for own in maps) > len(values) / 2


def _are_batches(values: list[Any], stream: Stream) -> bool:
    """Whether lists hold one class for each row, and not one number for each class."""
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) <= len(values) / 2:
        return False
    has_entries = any(entry_of(value) or entry_of(at(value, 0)) for value in lists)
    if has_entries and sum(isinstance(v, list) for v in as_outputs(lists)) <= len(lists) / 20:
        return False
    width = Counter(map(len, lists)).most_common(1)[0][0]
    vectors = [n for value in lists if len(value) == width and (n := numbers_of(value))]
    fit = sum(
        is_one_hot(n) or (stream == "predictions" and any(type(x) is float for x in n))
        for n in vectors
    )
    return fit < 0.9 * len(lists)


def _kinds(events: list[Fields]) -> dict[str, set[str]]:
    """The values of each field that nearly all events have, and that has few."""
    kinds = {}
    for path, values in columns_of(events).items():
        texts = {text for value in values if (text := as_text(value))}
        is_fit = all(is_name(text) and is_writable(text) for text in texts)
        if path != OWN and is_fit and len(values) >= 0.9 * len(events) and are_few(values):
            kinds[path] = texts
    return kinds


def _kind_that_has(
    class_path: str, events: list[Fields], shared: bool, stream: Stream
) -> dict[str, str]:
    """A field with one value in all the events that have a class, and in few of the others."""
    with_class = [event for event in events if class_path in event]
    others = [event for event in events if class_path not in event]
    if not shared and len(others) < 0.05 * len(events):
        return {}
    for path, kinds in _kinds(events).items():
        own = {as_text(event.get(path)) for event in with_class}
        rest = Counter(as_text(event.get(path)) for event in others)
        # Events in which the model gave no answer are its predictions too.
        if (
            stream == "predictions"
            and not shared
            and any(re.search(_NO_ANSWER, kind or "", re.I) for kind in rest)
        ):
            continue
        if len(own) == 1 and (kind := own.pop()) in kinds and rest[kind] < 0.1 * len(others):
            return {path: str(kind)}
    return {}

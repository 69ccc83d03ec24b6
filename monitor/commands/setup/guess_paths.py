"""Finds a stream's paths: most by their names, and the ids by the values that both sides share."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from monitor.commands.setup import shapes
from monitor.commands.setup.config_text import Setting, is_writable
from monitor.commands.setup.shapes import OWN, Fields, columns_of, flatten, words
from monitor.config.streams import Format
from monitor.core.events import Stream
from monitor.decode.entries import CLASS_KEYS, SCORE_KEYS
from monitor.decode.formats.message import Message, at
from monitor.decode.formats.unpacker import ROW_MARK
from monitor.decode.records import BadEvent, Record
from monitor.decode.vectors import is_one_hot, is_probabilities, numbers_of
from monitor.syntax.dates import UnclearOrder
from monitor.syntax.text import as_text, is_fraction, is_name
from monitor.syntax.times import parse_time_us

# Patterns for the last step of a path, best first.
_EITHER = ("class(es)?|category|class_name", "result|output|value|y|decision")
_CLASS = {
    "predictions": (
        "predictions?|predicted(_(class|label|value|category|tag))?(e?s)?|(y_)?pred(_class|_label|_tags)?|y_hat",
        "labels?|class(es)?|category|class_name",
        ".*(proba?|probs|probabilit(y|ies)|scores?|logits)",
        *_EITHER,
        "(.*_)?(tags|answer|completion)|(is_)?flagged",
    ),
    "labels": (
        "(ground_)?truth|(true|actual|correct|gold)_(class|label|value|category|tag)(e?s)?|y_true|actuals?",
        "labels?",
        "target|outcome|.*_label|is_.*",
        *_EITHER,
        "(.*_)?tags",
    ),
}
_KIND = {
    "predictions": "predict|inference|response|scored",
    "labels": "label|truth|feedback|outcome|actual|charge_?back|dispute",
}
_TIME = {
    "predictions": "(predict|scored|inference).*_(at|time|ts|timestamp)",
    "labels": "(label|resolved|updated|audit|dispute|charge_?back).*_(at|time|ts|timestamp)",
}
_ANY_TIME = ("(event_)?(timestamp|time|ts)(_ms|_us|_utc)?", "created(_at)?|date(_?time)?", ".*_at")
_ID = ("(prediction|request|inference|correlation)_?id", "(.*_)?(id|uuid|puid|key|subject)s?")
_NO_ANSWER = "refus|filter|abstain|timeout|error|fail"
_YEAR_2000_US = 946_684_800 * 10**6
MAX_KINDS = 20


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

    def ids(self, records: Sequence[Record]) -> dict[str, set[str]]:
        """The values at each path that could be the id."""
        messages = shapes.open_all(records, self.format, self.stream)
        events = self._events(list(map(shapes.fields_of, messages)))
        columns, found = columns_of(events), {}
        for path, values in columns.items():
            flat = [v for value in values for v in (value if isinstance(value, list) else [value])]
            texts = {text for value in flat if (text := as_text(value)) and not is_fraction(text)}
            is_named = path == OWN or _rank(path, _ID) is not None
            is_varied = len(texts) > max(MAX_KINDS, len(flat) / 4) and not _are_times(values)
            if texts and (is_named or is_varied) and len(values) >= len(events) / 2:
                found[path] = {re.sub(f"{ROW_MARK}[0-9]+$", "", text) for text in texts}
        # The format's own id may come from one of several fields, none of which all events have.
        return {
            path: texts
            for path, texts in found.items()
            if not (texts < found.get(OWN, set()) and len(columns[path]) < len(columns[OWN]))
        }

    def _events(self, events: list[Fields]) -> list[Fields]:
        """Those of this stream's kind, and one for each row if the rows have fields."""
        where = self._where.items()
        own = [event for event in events if all(as_text(event.get(p)) == v for p, v in where)]
        if self._rows is None:
            return own
        lists = ((event, event.get(self._rows)) for event in own)
        return [
            e | dict(flatten(row)) for e, rows in lists if isinstance(rows, list) for row in rows
        ]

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
            best = next((n for n in names if words(n) in CLASS_KEYS + SCORE_KEYS), names[0])
            question = f"Choose the output that holds the class or its scores: {', '.join(names)}."
            self.settings.append(Setting("class", f"outputs[name={best}]", question, True))
        elif self.format == "sagemaker":
            question = "Say which column or field of each row is the class or its score."
            self.settings.append(Setting("rows", "data", "the decoded output"))
            self.settings.append(Setting("class", "[0]", question, True))
        else:
            question = f"Say where the class is in the {self.stream}."
            self.settings.append(Setting("class", "PATH", question, True))

    def _find_class(self, events: list[Fields], shared: bool) -> None:
        patterns = _CLASS[self.stream]
        columns = columns_of(self._events(events))
        for path, values in columns.items():
            rows = [row for value in values if isinstance(value, list) for row in value[:5]]
            inner = columns_of([dict(flatten(row)) for row in rows])
            # Objects without ids of their own may be one prediction's best few classes.
            if _best(inner, patterns) and _best(inner, _ID):
                self._rows = path
                self.settings.append(Setting("rows", path, "each entry is one event"))
                columns = columns_of(self._events(events))
                break
        if shared and not self._where and self.stream == "predictions":
            # Reading one field on both sides would give a perfect score.
            columns.pop(_best(columns, _CLASS["labels"], _could_be_classes) or OWN, None)
        found = _best(columns, patterns, _could_be_classes) or _best(
            columns, patterns, _are_tag_maps
        )
        if found is None and "@value" in columns:
            found = "@value"
        if found is None:
            fields = ", ".join([path for path in columns if path != OWN][:30])
            question = f"Say where the class is in the {self.stream}. Their fields are: {fields}."
            if self.stream == "labels":
                question += " If every label means one class, set `constant` to it instead."
            self.settings.append(Setting("class", "PATH", question, True))
            return
        if self._rows is None and _are_batches(columns[found], self.stream):
            self.settings.append(Setting("rows", found, "one class for each row of a batch"))
        else:
            self.settings.append(Setting("class", found, "chosen by its name"))
        if not self._where and self._rows is None:
            self._where = _kind_that_has(found, events, shared, self.stream)

    def _find_time(self, columns: Mapping[str, list[Any]], messages: list[Message]) -> None:
        own = {path: values for path, values in columns.items() if not path.startswith("@")}
        found = _best(own, (_TIME[self.stream], *_ANY_TIME), lambda v: _are_times(v, self._dates))
        # A row's own time often stays as it was when the label is corrected.
        if self.format == "debezium" and self.stream == "labels":
            return
        if found and (self.format in ("debezium", "cloudevents") or not _has(messages, "time")):
            self.settings.append(Setting("time", found, "if absent, the Kafka record's time"))

    def _find_model(self, columns: Mapping[str, list[Any]], messages: list[Message]) -> None:
        own = dict(columns)
        if self.format == "debezium":
            own.pop("version", None)  # in a table, usually a counter for optimistic locking
        for key, pattern in (("model", "model(_name|_id)?"), ("version", "(model_)?version")):
            # `model.name` and `model.version` are named by their parent.
            nested = f"model.{'name' if key == 'model' else key}"
            found = nested if nested in own else _best(own, (pattern,), _are_few)
            if found and not _has(messages, key):
                self.settings.append(Setting(key, found, "each is scored separately"))
            elif key == "model" and any(path.startswith("model.") for path in own):
                self.settings.append(Setting(key, None, "the field `model` is not a name"))


def choose_ids(
    predictions: Mapping[str, set[str]], labels: Mapping[str, set[str]]
) -> list[tuple[str, str, int]]:
    """Pairs of paths with the number of values that they share, best first."""
    pairs = [(p, q, len(a & b)) for p, a in predictions.items() for q, b in labels.items()]
    most = max((shared for _, _, shared in pairs), default=0)

    def merit(pair: tuple[str, str, int]) -> tuple[bool, int, int]:
        # Two tables' serial keys share values by accident, so names decide among the near-best.
        return pair[2] < 0.5 * most, _id_rank(pair[0]) + _id_rank(pair[1]), -pair[2]

    return sorted(pairs, key=merit)


def names_an_id(path: str) -> bool:
    return _rank(path, (*_ID, "(.*_)?(ref|reference|no|number)")) is not None


def names_a_label(path: str) -> bool:
    return _rank(path, _CLASS["labels"][:2]) is not None


def _id_rank(path: str) -> int:
    if path == OWN:
        return 1
    rank = _rank(path, _ID)
    return (10 if rank is None else 2 * rank) + 3 * path.startswith("@")


def _rank(path: str, patterns: Sequence[str]) -> int | None:
    name = words(path)
    return next((n for n, pattern in enumerate(patterns) if re.fullmatch(pattern, name)), None)


def _best(
    columns: Mapping[str, list[Any]],
    patterns: Sequence[str],
    fits: Callable[[list[Any]], bool] = bool,
) -> str | None:
    ranked = [
        (rank, path.startswith("@"), -len(values), len(path), path)
        for path, values in columns.items()
        if (rank := _rank(path, patterns)) is not None and fits(values)
    ]
    return min(ranked)[-1] if ranked else None


def _has(messages: list[Message], key: str) -> bool:
    return any(as_text(message.fields.get(key)) for message in messages)


def _could_be_classes(values: list[Any]) -> bool:
    is_named = any(v is not None and not isinstance(at(v, 0), Mapping) for v in values)
    return is_named and not _are_tag_maps(values)


def _are_tag_maps(values: list[Any]) -> bool:
    maps = [value for value in values if shapes.is_tag_map(value)]
    return sum(not is_probabilities(list(m.values())) for m in maps) > len(values) / 2


def _are_few(values: list[Any]) -> bool:
    return 0 < len({as_text(value) for value in values} - {None}) <= MAX_KINDS


def _are_times(values: list[Any], dates: str | None = None) -> bool:
    good = 0
    for value in values[:50]:
        try:
            good += _YEAR_2000_US < parse_time_us(value, dates) < 5 * _YEAR_2000_US
        except UnclearOrder:
            good += 1
        except ValueError:
            continue
    return good > len(values[:50]) / 2


def _are_batches(values: list[Any], stream: Stream) -> bool:
    """Whether lists hold one class for each row, and not one number for each class."""
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) <= len(values) / 2:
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
        if path != OWN and is_fit and len(values) >= 0.9 * len(events) and _are_few(values):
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

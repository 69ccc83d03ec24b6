"""Adds the shards' reports for one second into the snapshot that a lone instance would have."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache, reduce
from operator import or_
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import astuple

from monitor.drift.detectors import before_any_pair
from monitor.engine.batch import NO_NAME
from monitor.engine.classes import merged
from monitor.engine.counts.cells import LAYOUTS, NewCodes
from monitor.engine.events import INVALID
from monitor.engine.health import NOT_SUMMED
from monitor.engine.names import Dictionary
from monitor.engine.probabilities.coding import CHOSEN, REST
from monitor.engine.probabilities.layout import NO_NUMBER
from monitor.engine.probabilities.numbering import Numbering
from monitor.engine.rules import Rules
from monitor.engine.snapshot import ModelCounts, Snapshot, WindowStatus
from monitor.engine.sparse_counts import LazySum, SparseCounts, total
from monitor.engine.ticks.status import DriftReport
from monitor.engine.windows import ALL
from monitor.service.cluster.reports import (
    ModelParts,
    Part,
    Report,
    decode_dictionary,
    decode_drift,
    decode_models,
)

T = TypeVar("T")


class _Translation(NamedTuple):
    """From one shard's codes to those of the sum. Each shard gives codes as it meets the names."""

    key: Hashable  # equal for equal translations
    classes: Sequence[int]
    slice_values: Mapping[int, int]
    slice_values_in_all: Mapping[int, int]


class _Buckets(Mapping[int, LazySum]):
    """Translates a bucket when it is read. Late labels change many a second, and few are read."""

    def __init__(self) -> None:
        self.vectors: dict[int, list[Callable[[], SparseCounts]]] = {}

    def __getitem__(self, number: int) -> LazySum:
        return tuple(counts() for counts in self.vectors[number])

    def __iter__(self) -> Iterator[int]:
        return iter(self.vectors)

    def __len__(self) -> int:
        return len(self.vectors)


class Adder:
    """Keeps what it worked out last time, since most parts are the same a second later."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._learning = before_any_pair(rules)
        self._parts: Mapping[Part, bytes] = {}
        self._before: dict[Hashable, Any] = {}
        self._now: dict[Hashable, Any] = {}

    def add(self, time: int, reports: Sequence[Report], parts: Mapping[Part, bytes]) -> Snapshot:
        self._parts, self._before, self._now = parts, self._now, {}
        dictionaries = tuple(report.dictionary for report in reports)
        dictionary, translations = self._remembered(
            dictionaries, lambda: self._dictionary(dictionaries)
        )
        models = sorted({model for report in reports for model in report.in_use})
        shards = [
            (ChainMap(report.in_use, self._retired(report.retired)), translation)
            for report, translation in zip(reports, translations, strict=True)
        ]
        counts = {
            model: self._counts([(own[model], codes) for own, codes in shards if model in own])
            for model in models
        }
        return Snapshot(
            [self._window(time, reports, index) for index in range(len(reports[0].windows))],
            counts,
            dictionary,
            _combine([report.health for report in reports]),
            {model: self._drift(reports[0].drift.get(model)) for model in models},
            max(filter(None, (report.still_until for report in reports)), default=None),
            unconfirmed_us=max(report.unconfirmed_us for report in reports),
        )

    def _remembered(self, key: Hashable, work: Callable[[], T]) -> T:
        if key not in self._now:
            self._now[key] = self._before[key] if key in self._before else work()
        result: T = self._now[key]
        return result

    def _retired(self, part: Part) -> dict[str, ModelParts]:
        return self._remembered(("retired", part), lambda: decode_models(self._parts[part]))

    def _dictionary(self, parts: tuple[Part, ...]) -> tuple[Dictionary, list[_Translation]]:
        dictionaries = [decode_dictionary(self._parts[part]) for part in parts]
        classes = _codes(merged([(own.classes, own.labelled) for own in dictionaries], self._rules))
        values = _codes(name for own in dictionaries for name in own.slice_values.values())
        # A shard that has retired a value reports none of its `all`, and part of a sum is wrong.
        whole = set(values)
        for own in dictionaries:
            whole -= {v for v in whole if v[0] in own.thinned_slices} - {*own.slice_values.values()}
        translations = []
        for own in dictionaries:
            class_codes = [classes[name if name in classes else INVALID] for name in own.classes]
            value_codes = {code: values[name] for code, name in own.slice_values.items()}
            in_all = {
                code: values[name] for code, name in own.slice_values.items() if name in whole
            }
            key = msgspec.msgpack.encode((class_codes, value_codes, in_all))
            translations.append(_Translation(key, class_codes, value_codes, in_all))
        return Dictionary(tuple(classes), dict(enumerate(values))), translations

    def _window(self, time: int, reports: Sequence[Report], index: int) -> WindowStatus:
        own = [report.windows[index] for report in reports]
        start = time - self._rules.settle_us - self._rules.windows_us.get(own[0].name, 0)
        # A shard that had no prediction before the window began cannot tell, and has no say.
        votes = [
            window.complete
            for window, report in zip(own, reports, strict=True)
            if window.complete or (report.health.oldest_prediction or start + 1) <= start
        ]
        return msgspec.structs.replace(own[0], complete=bool(votes) and all(votes))

    def _drift(self, part: Part | None) -> DriftReport:
        if part is None:
            return self._learning
        return self._remembered(("drift", part), lambda: decode_drift(self._parts[part]))

    def _counts(self, shards: list[tuple[ModelParts, _Translation]]) -> ModelCounts:
        numberings = [own.numbering for own, _ in shards]
        names = dict.fromkeys(name for own in numberings for name in own.names)
        numbering = Numbering(
            tuple(sorted(names, key=lambda name: name not in (REST, CHOSEN)))[:NO_NUMBER],
            tuple(dict.fromkeys(name for own in numberings for name in own.scored)),
            reduce(or_, (own.forms for own in numberings), 0),
        )
        totals: defaultdict[str, LazySum] = defaultdict(tuple)
        buckets = {window: _Buckets() for window in self._rules.windows_us}
        history = defaultdict[int, _Buckets](_Buckets)
        for own, translation in shards:
            numbers = tuple(map(numbering.number, own.numbering.names))
            for window, parts in own.totals.items():
                totals[window] += tuple(
                    self._translated(p, translation, numbers, window == ALL)() for p in parts
                )
            for summed, by_bucket in [
                *((buckets[window], each) for window, each in own.buckets.items()),
                *((history[span], each) for span, each in own.history.items()),
            ]:
                for bucket, parts in by_bucket.items():
                    vectors = summed.vectors.setdefault(bucket, [])
                    vectors += (self._translated(part, translation, numbers) for part in parts)
        events = sum(own.events for own, _ in shards)
        return ModelCounts(dict(totals), buckets, numbering, dict(history), events)

    def _translated(
        self, part: Part, translation: _Translation, numbers: tuple[int, ...], is_all: bool = False
    ) -> Callable[[], SparseCounts]:
        """Any thread may call what it returns, at any later time."""
        stored = self._parts[part]

        def work() -> SparseCounts:
            counts = SparseCounts.load(stored)
            values = translation.slice_values_in_all if is_all else translation.slice_values
            new_codes: NewCodes = {
                "classes": translation.classes.__getitem__,
                "slice values": lambda code: values.get(code, NO_NAME),
                "scored classes": numbers.__getitem__,
            }
            return total([layout.recoded(counts, new_codes) for layout in LAYOUTS])

        return self._remembered((part, translation.key, numbers, is_all), lambda: cache(work))


def _codes(names: Iterable[T]) -> dict[T, int]:
    return {name: code for code, name in enumerate(dict.fromkeys(names))}


def _combine(values: list[Any], how: Callable[[Iterable[Any]], Any] = sum) -> Any:
    """The shards' `Health`, or a part of it: numbers, or lists, maps or structs of them."""
    if not (values := [value for value in values if value is not None]):
        return None
    if isinstance(values[0], msgspec.Struct):
        fields = zip(values[0].__struct_fields__, *map(astuple, values), strict=True)
        return type(values[0])(*(_combine(own, NOT_SUMMED.get(name, sum)) for name, *own in fields))
    if isinstance(values[0], dict):
        keys = dict.fromkeys(key for value in values for key in value)
        return {key: _combine([v[key] for v in values if key in v], how) for key in keys}
    if isinstance(values[0], list):
        return list(map(how, zip(*values, strict=True)))
    return how(values)

"""Reads the model's inputs. Whatever they hold, they reject no event."""

import contextlib
import math
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, islice, repeat

import numpy as np
from msgspec import UNSET, UnsetType

from monitor.config.inputs import holder
from monitor.config.streams import key_in
from monitor.config.task import TaskConfig
from monitor.decode.columns import Column, by_type, distinct_values, map_or, pick
from monitor.decode.rows import Rows
from monitor.engine import input_values as values
from monitor.engine.batch import Coded
from monitor.engine.columns import Floats, Integers
from monitor.engine.input_values import MAX_FIELDS, SHOWN_COUNT, SHOWN_VALUES, InputValues
from monitor.syntax.text import NO_VALUE, is_encodable, is_name
from monitor.syntax.wrapped import unwrapped

_NO_VALUES = values.text_cells(["", " ", "None", *NO_VALUE])
_MAX_COUNTED, _MAX_SHOWN_CHARS = 10_000, 60


class InputReader:
    def __init__(self, task: TaskConfig) -> None:
        named = set(task.inputs.values())
        self._sources = [
            (path.text, key_in("inputs" if path in named else "slices", path), holder(path) != path)
            for path in task.watched_inputs.values()
        ]
        self._seen = Counter[int]()  # so that a rare text never leaves this process

    def read(self, rows: Rows, predicted: Coded, kept: Integers) -> InputValues | None:
        if not self._sources:
            return None
        texts: dict[int, str] = {}
        fields = {values.PREDICTED: predicted.looked_up(values.text_cells(predicted.names))[kept]}
        for text, key, is_wildcard in self._sources:
            column = pick(rows.column(key), kept)
            for field, own in _members(text, column) if is_wildcard else [(text, column)]:
                fields[field] = self._cells(own, texts)
            if key.startswith("slices"):  # whose 3 and "3" are one value
                cells = fields[text]
                cells[cells & values.KIND_BITS == values.NUMERAL] += values.NUMBER - values.NUMERAL
        names = sorted(fields)
        return InputValues(names, np.array([fields[name] for name in names]).T.ravel(), texts)

    def _cells(self, column: Column, texts: dict[int, str]) -> Integers:
        with contextlib.suppress(TypeError, OverflowError):
            return _finite(np.frombuffer(array("d", column)), values.NUMBER)
        codes, distinct = distinct_values(column)
        cells = np.zeros(len(distinct), np.int64)
        for kind, at in by_type(distinct).items():
            own = pick(distinct, at)
            if kind in (int, float, bool):
                cells[at] = _finite(_floats(own), values.NUMBER)
            elif issubclass(kind, (list, Mapping)):
                cells[at] = values.cells_of(_floats(list(map(len, own))), values.NESTED)
            elif kind not in (type(None), UnsetType):
                own = own if kind is str else list(map(str, own))
                cells[at] = _texts(own)
                texts |= self._common(own, cells[at], np.bincount(codes)[at])
        return cells[codes]

    def _common(self, texts: list[str], cells: Integers, counts: Integers) -> dict[int, str]:
        if len(self._seen) > _MAX_COUNTED:
            self._seen.clear()
        shown = {}
        for at in np.argsort(-counts)[: 2 * SHOWN_VALUES].tolist():
            self._seen[cell := int(cells[at])] += int(counts[at])
            if self._seen[cell] >= SHOWN_COUNT and is_encodable(texts[at]):
                shown[cell] = texts[at][:_MAX_SHOWN_CHARS]
        return shown


def _texts(texts: list[str]) -> Integers:
    cells = values.text_cells(texts)
    at = np.flatnonzero([text[:1] in "0123456789+-. " for text in texts])
    numerals = _finite(_floats(pick(texts, at)), values.NUMERAL)
    cells[at] = np.where(numerals, numerals, cells[at])
    cells[np.isin(cells, _NO_VALUES)] = values.ABSENT
    return cells


def _floats(column: Column) -> Floats:
    return np.array(map_or(float, column, lambda _: math.nan), np.float64)


def _finite(numbers: Floats, kind: int) -> Integers:
    return values.cells_of(numbers, kind) * np.isfinite(numbers)


def _members(wildcard: str, column: Column) -> Iterator[tuple[str, Column]]:
    objects = [own if type(own) is dict else _as_object(own) for own in column]
    if len(keys := set().union(*objects)) > MAX_FIELDS:
        keys = set(values.most_filled(Counter(chain.from_iterable(objects))))
    for key in filter(is_name, keys):
        yield values.member(wildcard, key), list(map(dict.get, objects, repeat(key), repeat(UNSET)))


def _as_object(value: object) -> dict[str, object]:
    """The keys of a list are its positions."""
    value = unwrapped(value) if isinstance(value, str) else value
    if isinstance(value, list):
        return {str(place): own for place, own in enumerate(islice(value, MAX_FIELDS))}
    return dict(value) if isinstance(value, Mapping) else {}

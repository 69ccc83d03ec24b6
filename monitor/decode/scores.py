"""Reads a prediction's probabilities. Invalid ones are reported, and cost only themselves."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from monitor.config.schema import TaskConfig
from monitor.core.batch import Coded, Probabilities
from monitor.core.probabilities.coding import CODE, MAX_CLASSES, REST, TOO_MANY, Floats, encode
from monitor.decode.classes import ClassReader
from monitor.decode.columns import Column, Faults
from monitor.decode.records import BadEvent, Record, Row, quoted
from monitor.decode.vectors import is_probabilities, numbers_of
from monitor.syntax.paths import EventPath

SCORE_REASONS = ("not_probabilities", "unknown_classes", "too_many_classes")
MAX_OVERSHOOT = 1e-6  # single precision can round a probability to just over 1
MAX_CELL_CHARS = 10_000

# A mapping's keys, a vector's length, or None for one number.
_Shape = tuple[object, ...] | int | None


class _Plan(NamedTuple):
    classes: list[str]
    sources: list[int] | None  # for each value given, its class's place; None for one number


class _Group(NamedTuple):
    """Valid scores of the same classes."""

    positions: Any
    classes: list[str]
    codes: Any


class ScoreReader:
    def __init__(self, task: TaskConfig) -> None:
        self._task = task
        given = task.predictions.scores
        self._names = tuple(given) if isinstance(given, dict) else None
        self.paths = task.score_paths
        self._where = "`" + "`, `".join(path.text for path in self.paths[:3]) + "`"
        self._classes = ClassReader(task, task.predictions.class_)
        self._class_serves = bool(self.paths) and 0 < (task.threshold or 0) < 1
        self._plan = lru_cache(1024)(self._make_plan)

    def read(
        self, records: Sequence[Record], columns: list[Column], raw_classes: Column, faults: Faults
    ) -> Probabilities | None:
        """`columns` has the values at `paths`. None if no record has scores."""
        if not columns or not records:
            return None
        column = self._gather(records, columns)
        if self._class_serves or not {dict, list}.isdisjoint(map(type, raw_classes)):
            column = [
                own if _is_absent(raw) and (self._class_serves or _is_distribution(own)) else raw
                for raw, own in zip(column, raw_classes, strict=True)
            ]
        kinds = set(map(type, column))
        if kinds <= {UnsetType, type(None)}:
            return None
        groups = []
        if str in kinds:
            column = [_parse(raw) if isinstance(raw, str) else raw for raw in column]
        for shape, positions in _by_shape(column, kinds).items():
            try:
                groups.append(self._read_alike(shape, positions, column, faults))
            except BadEvent as fault:
                faults.update(dict.fromkeys(positions, fault))
        return _merged(groups, len(column))

    def _gather(self, records: Sequence[Record], columns: list[Column]) -> Column:
        if self._names is not None:
            return [
                {n: v for n, v in zip(self._names, values, strict=True) if not _is_absent(v)}
                or UNSET
                for values in zip(*columns, strict=True)
            ]
        if not isinstance(records[0].value, Row) and not isinstance(records[-1].value, Row):
            return columns[0]
        return [
            _table_scores(record.value, self.paths[0]) if raw is UNSET else raw
            for record, raw in zip(records, columns[0], strict=True)
        ]

    def _read_alike(
        self, shape: _Shape, positions: Sequence[int], column: Column, faults: Faults
    ) -> _Group:
        plan = self._plan(shape)
        if isinstance(plan, BadEvent):
            raise plan.with_traceback(None)
        is_whole = len(positions) == len(column)
        raws = column if is_whole else [column[position] for position in positions]
        if shape is None:
            values = raws
        else:
            values = list(
                chain.from_iterable(raws if type(shape) is int else map(dict.values, raws))
            )
        given = _numbers(values).reshape(len(raws), -1)
        in_range = np.asarray(((given >= 0) & (given <= 1 + MAX_OVERSHOOT)).all(axis=1))
        given[~in_range] = 0
        if plan.sources is None:
            probabilities = np.hstack([given, 1 - given])
        else:
            probabilities = np.zeros((len(raws), max(plan.sources) + 1))
            for source, place in enumerate(plan.sources):
                probabilities[:, place] += given[:, source]
        # Each value may have been rounded to two decimals.
        sums, slack = probabilities.sum(axis=1), max(0.02, 0.005 * given.shape[1]) + 1e-9
        is_valid = in_range & (np.abs(sums - 1) <= slack)
        codes = encode(probabilities.clip(0, 1))
        for row in np.flatnonzero(~is_valid).tolist():
            total = float(sums[row]) if in_range[row] else None
            faults[positions[row]] = self._improbable(raws[row], total)
        return _Group(np.array(positions)[is_valid], plan.classes, codes[is_valid])

    def _improbable(self, raw: object, total: float | None) -> BadEvent:
        problem = (
            f"must be numbers from 0 to 1, which {quoted(raw)} does not give"
            if total is None
            else f"add up to {total:.3g}, not 1"
        )
        return BadEvent(
            "not_probabilities",
            f"the scores {problem}: send every class's probability at {self._where}, or set "
            "`predictions.scores` to another path or to null",
        )

    def _make_plan(self, shape: _Shape) -> _Plan | BadEvent:
        task = self._task
        try:
            names = self._class_names(shape)
        except BadEvent as fault:
            return BadEvent("unknown_classes", f"in the scores at {self._where}, {fault.detail}")
        if names == [task.positive_class]:
            others = [name for name in task.classes or () if name != task.positive_class]
            return _Plan([*names, others[0] if len(others) == 1 else REST], None)
        classes = sorted(set(names))
        if len(classes) > MAX_CLASSES:
            return BadEvent("too_many_classes", TOO_MANY)
        return _Plan(classes, [classes.index(name) for name in names])

    def _class_names(self, shape: _Shape) -> list[str]:
        task = self._task
        if isinstance(shape, tuple):
            if any(not str(key).strip() for key in shape):
                raise BadEvent("", "a class has no name: give it one")
            return [self._classes.name(key) for key in shape]
        if shape in (None, 1):
            if task.positive_class is None:
                raise BadEvent("", "a single value needs `positive_class`: set it")
            return [task.positive_class]
        if task.classes is None or len(task.classes) != shape:
            raise BadEvent("", f"a list of {shape} needs as many `classes`: list them in its order")
        return list(task.classes)


def _merged(groups: list[_Group], count: int) -> Probabilities:
    sizes = np.zeros(count, np.int64)
    for group in groups:
        sizes[group.positions] = len(group.classes)
    starts, total = sizes.cumsum() - sizes, int(sizes.sum())
    classes, codes = np.empty(total, np.int64), np.empty(total, CODE)
    code_of: dict[str, int] = {}
    for group in groups:
        entries = starts[group.positions, None] + np.arange(len(group.classes))
        classes[entries] = [code_of.setdefault(name, len(code_of)) for name in group.classes]
        codes[entries] = group.codes
    return Probabilities(sizes, Coded(classes, list(code_of)), codes)


def _is_absent(raw: object) -> bool:
    return raw is UNSET or raw is None


def _is_distribution(raw: object) -> bool:
    """A class may also be given as logits, or as a 1 among 0s. Neither is a probability."""
    numbers = numbers_of(raw)
    return bool(numbers and is_probabilities(numbers) and float in map(type, numbers))


def _by_shape(column: Column, kinds: set[type]) -> dict[_Shape, Sequence[int]]:
    """The positions of the values that are not empty."""
    shapes: list[_Shape]
    if kinds == {float}:
        return {None: range(len(column))}
    if kinds in ({dict}, {list}):
        shapes = list(map(tuple, column)) if kinds == {dict} else list(map(len, column))
    else:
        shapes = list(map(_shape, column))
    if shapes[0] and shapes.count(shapes[0]) == len(shapes):
        return {shapes[0]: range(len(column))}
    positions: defaultdict[_Shape, list[int]] = defaultdict(list)
    for position, shape in enumerate(shapes):
        if shape or shape is None:
            positions[shape].append(position)
    return dict(positions)


def _shape(raw: object) -> _Shape:
    if isinstance(raw, dict):
        return tuple(raw)
    return len(raw) if isinstance(raw, list) else 0 if _is_absent(raw) else None


def _numbers(values: list[Any]) -> Floats:
    """NaN for whatever is not a number."""
    if set(map(type, values)) <= {float, int}:
        with contextlib.suppress(OverflowError):
            return np.array(values, np.float64)
    return np.array(list(map(_number, values)), np.float64)


def _number(value: Any) -> float:
    try:
        return math.nan if isinstance(value, bool | bytes) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _parse(text: str) -> object:
    """A table's cell or a header can hold a list or a mapping as JSON."""
    text = text.strip()
    if text.startswith(("[", "{")) and len(text) <= MAX_CELL_CHARS:
        with contextlib.suppress(ValueError, RecursionError):
            return msgspec.json.decode(text)
    return text or UNSET


def _table_scores(row: object, path: EventPath) -> object:
    """From the columns named PATH.CLASS."""
    prefix = path.text + "."
    cells = row.items() if isinstance(row, Row) else ()
    return {n.removeprefix(prefix): v for n, v in cells if n.startswith(prefix) and v} or UNSET

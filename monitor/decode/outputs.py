"""The one reader of a model's output, for plain JSON, tables and every preset.

It rewrites the `class` and `scores` columns into the few forms that the rest of the decoder knows:
a class, a score, a list of numbers, or a mapping from classes to numbers. A value that contradicts
its reading becomes a BadEvent. One that is not understood stays as it is, and is rejected later.
"""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import compress, repeat
from typing import Any

import numpy as np
from msgspec import UNSET, UnsetType

from monitor.config.streams import key_in
from monitor.config.task import TaskConfig
from monitor.decode.class_names import ClassNames
from monitor.decode.columns import Column, Faults, attempts, pick, put
from monitor.decode.entries import Ranked, entry_of
from monitor.decode.output_forms import OUTPUT_KEYS, Output, OutputForms
from monitor.decode.records import BadEvent, quoted
from monitor.decode.rows import Rows
from monitor.decode.vectors import ABSENT, Values, every
from monitor.engine.events import Stream
from monitor.syntax.text import as_text
from monitor.syntax.wrapped import is_wrapped, unwrapped


class OutputReader:
    def __init__(self, task: TaskConfig, stream: Stream) -> None:
        self._task = task
        self._config = task.stream(stream)
        self._is_label = stream == "labels"
        self._forms = OutputForms(task, stream)
        self._names = ClassNames(task, stream)
        self._paths = task.fields(stream)
        pattern = None if self._is_label else task.predictions.class_pattern
        self._pattern = re.compile(pattern, re.DOTALL) if pattern else None

    def read(self, rows: Rows) -> None:
        if "class" not in self._paths:
            return
        has_scores = "scores" in self._paths and not self._task.is_multilabel
        if has_scores:
            values = rows.values("scores")
            _rewrite(rows, "scores", _each(self._forms.scores, values.column, _unusual(values)))
            self._add_names(rows, "scores")
        if not self._is_label and (columns := rows.by_class(self._task.predictions.scores)):
            self._gather(rows, columns)
        beside = self._read_classes(rows)
        if self._is_label:
            return
        self._add_names(rows, "class")
        if "confidence" in self._paths:
            given = rows.values("confidence")
            cases = zip(rows.column("class"), given.floats.tolist(), given.column, strict=True)
            rows.columns["scores"] = [
                raw if math.isnan(score) else self._forms.own(name, score)
                for name, score, raw in cases
            ]
        elif has_scores:
            self._offer_as_scores(rows, beside)

    def _read_classes(self, rows: Rows) -> dict[int, object]:
        """Gives the scores that stand beside them, by row."""
        if self._pattern:
            rows.columns["class"] = list(map(partial(_answer, self._pattern), rows.column("class")))
        if missing := self._config.missing_class:
            is_score = not (
                self._is_label or self._task.is_multilabel or self._task.threshold is None
            )
            absent = np.flatnonzero(rows.values("class").are(UnsetType)).tolist()
            _rewrite(rows, "class", dict.fromkeys(absent, 0 if is_score else missing))
        values = rows.values("class")
        if self._task.is_multilabel:
            odd = [row for row, raw in enumerate(values.column) if not _lists_tags(raw)]
        else:
            odd = _unusual(values, self._config.output in ("ranking", "label_with_score"))
        read = _each(self._forms.read, values.column, odd)
        outputs = {
            row: out if isinstance(out, Output) else Output(out) for row, out in read.items()
        }
        _rewrite(rows, "class", {row: output.decision for row, output in outputs.items()})
        return {row: out.scores for row, out in outputs.items() if out.scores is not UNSET}

    def _add_names(self, rows: Rows, key: str) -> None:
        """To lists of numbers. Without `names`, a field that seems to hold them is a fault."""
        if (lists := rows.values(key).kinds.get(list)) is None:
            return
        readers: dict[str, Callable[[Any], object]] = {
            key_in("names", path): partial(self._in_order, path.text)
            for path in self._task.names_beside(self._paths[key])
        }
        for own, read in ({"names": self._named} if "names" in self._paths else readers).items():
            names = rows.column(own)
            if own == "names" or names.count(UNSET) < len(names):
                pairs = list(zip(names, rows.column(key), strict=True))
                _rewrite(rows, key, _each(read, pairs, lists.tolist()))

    def _named(self, pair: tuple[object, object]) -> object:
        return self._forms.named(*pair) or BadEvent(
            "bad_class",
            f"`{self._paths['names'].text}` is not a list with one name for each score: correct "
            "`predictions.names`",
        )

    def _in_order(self, path: str, pair: tuple[object, object]) -> object:
        names, scores = unwrapped(pair[0]) if isinstance(pair[0], str) else pair[0], pair[1]
        if isinstance(names, list) and isinstance(scores, list) and len(names) == len(scores):
            known = tuple(self._names.known(as_text(name)) for name in names)
            if any(known) and known != self._task.classes:
                raise BadEvent(
                    "bad_class",
                    f"`{path}` lists classes in another order than `classes`: set "
                    "`predictions.names` to it if the scores follow it, and to null if not",
                )
        return scores

    def _gather(self, rows: Rows, columns: dict[str, Column]) -> None:
        """Makes a mapping of a field for each class. To give the class, it must have them all."""
        values = [Values(column) for column in columns.values()]
        numbers = np.column_stack([own.floats for own in values])
        is_given = ~np.column_stack([own.are(*ABSENT) for own in values])
        found = list(map(dict, map(zip, repeat(columns), numbers.tolist())))
        for row in np.flatnonzero(~every(is_given)).tolist():
            found[row] = dict(compress(found[row].items(), is_given[row]))
        at = np.flatnonzero(rows.values("scores").are(*ABSENT) & ~every(~is_given)).tolist()
        _rewrite(rows, "scores", {row: found[row] for row in at})
        if self._task.predictions.is_class_in_scores:
            is_whole = rows.values("class").are(UnsetType) & every(~np.isnan(numbers))
            at = np.flatnonzero(is_whole).tolist()
            _rewrite(rows, "class", {row: Ranked(found[row]) for row in at})

    def _offer_as_scores(self, rows: Rows, beside: dict[int, object]) -> None:
        """An output's own scores serve where `scores` has none, or first if it is all the event."""
        outputs = rows.values("class")
        serves = np.zeros(len(rows), bool)
        serves[list(beside)] = True
        for vectors in outputs.vectors:
            serves[vectors.rows] = True
        if 0 < (self._task.threshold or 0) < 1:  # any other is not one of probabilities
            serves |= ~np.isnan(outputs.floats)
        is_whole = self._config.is_from_server or not self._config.class_.steps
        if serves.any() and not (is_whole and self._paths["scores"].is_default):
            serves &= rows.values("scores").are(*ABSENT)
        if serves.all() and not beside:
            rows.columns["scores"] = outputs.column
        else:
            at = np.flatnonzero(serves).tolist()
            _rewrite(rows, "scores", {row: beside.get(row, outputs.column[row]) for row in at})


def _answer(pattern: re.Pattern[str], raw: object) -> object:
    if not (text := as_text(raw)):
        return raw
    if (match := pattern.search(text)) and match[1]:
        return match[1]
    detail = f"`predictions.class_pattern` finds no answer in {quoted(text)}: correct it, or to "
    detail += "count such answers as mistakes set `unknown_predictions: wrong`"
    return BadEvent("no_class", detail)


def _lists_tags(raw: object) -> bool:
    return type(raw) is list and (not raw or (type(raw[0]) is str and ":" not in raw[0]))


def _unusual(values: Values, with_lists: bool = False) -> list[int]:
    """The rows that may need rewriting."""
    found: list[int] = []
    if (texts := values.kinds.get(str)) is not None:
        own = pick(values.column, texts)
        joined = "".join(own)
        if any(mark in joined for mark in "[{(:"):
            odd = {text for text in set(own) if is_wrapped(text) or entry_of(text)}
            found += [row for row, text in zip(texts.tolist(), own, strict=True) if text in odd]
    for vectors in values.vectors:
        if vectors.width == 1 or not vectors.holds_only_numbers or with_lists:
            found += vectors.rows.tolist()
        elif vectors.is_named:
            codes, keys = vectors.keys
            is_class = np.array([key not in OUTPUT_KEYS for key in keys])
            found += vectors.rows[~every(is_class[codes])].tolist()
    return found


def _each(read: Callable[[Any], object], column: Column, rows: list[int]) -> dict[int, object]:
    """A fault takes the place of the value."""
    found = attempts(read, column, rows, faults := Faults(), None)
    return dict(zip(rows, found, strict=True)) | faults


def _rewrite(rows: Rows, key: str, changes: Mapping[int, object]) -> None:
    """A copy, since one column may serve two keys."""
    if changes:
        rows.columns[key] = rows.column(key).copy()
        put(rows.columns[key], changes, changes.values())

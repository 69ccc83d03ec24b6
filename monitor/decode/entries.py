"""The ways in which models write a class together with its score."""

import contextlib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from monitor.syntax.text import as_text
from monitor.syntax.wrapped import unwrapped

# The usual names of a model's outputs, and of an object's fields, best first.
CLASS_KEYS = (
    *("predicted_label", "predict", "prediction", "predictions", "label", "labels"),
    *("class", "classes", "output_label", "predicted_class", "class_name"),
)
SCORE_KEYS = (
    *("predict_proba", "probabilities", "probability", "proba", "probs", "scores", "score"),
    *("output_probability", "prob", "confidence", "confidences", "Score", "Confidence"),
)
# Beside one of these, a lone score is that class's own.
OWN_CLASS_KEYS = (
    *("label", "class", "class_name", "name", "className", "displayName", "category"),
    *("Label", "Name"),
)

# Triton's score:index:name. Without a name it has six decimals, unlike the class 1.85:1.
_INDEXED = re.compile(
    r"(?P<score>-?[0-9]+(?:\.(?P<decimals>[0-9]+))?(?:e-?[0-9]+)?)"
    r":(?P<index>[0-9]+)(?::(?P<name>.+))?"
)


class Ranked(dict[object, object]):
    """A list of classes with their scores, as a mapping. It may hold only the top few."""


def is_number(value: object) -> bool:
    return type(value) in (int, float) and -1e300 < value < 1e300  # type: ignore[operator]


def first_key(keys: Mapping[Any, object], wanted: Iterable[str]) -> str | None:
    return next(filter(keys.__contains__, wanted), None)


def entry_of(item: object) -> tuple[str, Any] | None:
    """From {"label": "cat", "score": 0.9}, that as text, ["cat", 0.9] or "0.9:2:cat"."""
    if isinstance(item, str):
        if ":" not in item:
            return None
        if match := _INDEXED.fullmatch(item.strip()):
            has_name = re.search(r"[^0-9:. ]", match["name"] or "") and match["decimals"]
            is_clear = has_name or len(match["decimals"] or "") > 3
            return (match["name"] or match["index"], float(match["score"])) if is_clear else None
        item = unwrapped(item)
    if isinstance(item, list):
        is_pair = len(item) == 2 and type(item[0]) is str and is_number(item[1])
        return (item[0].strip(), item[1]) if is_pair else None
    if not isinstance(item, Mapping):
        return None
    label, score = first_key(item, OWN_CLASS_KEYS), first_key(item, SCORE_KEYS)
    if label is None or score is None or (name := as_text(item[label])) is None:
        return None
    return name, unquoted(item[score])


def as_ranked(items: Sequence[object]) -> Ranked | None:
    """None unless each item is another class with its score."""
    if not items or entry_of(items[0]) is None:
        return None
    return _ranked([entry for item in items if (entry := entry_of(item))], len(items))


def named_scores(names: object, scores: object) -> Ranked | None:
    if not isinstance(names, list) or not isinstance(scores, list) or len(names) != len(scores):
        return None
    pairs = zip(map(as_text, names), map(unquoted, scores), strict=True)
    return _ranked([(name, s) for name, s in pairs if name and is_number(s)], len(names))


def unquoted(score: object) -> Any:
    if isinstance(score, str):
        with contextlib.suppress(ValueError):
            return float(score)
    return score


def _ranked(entries: list[tuple[str, Any]], count: int) -> Ranked | None:
    """In the order of the names, so that fewer shapes differ. But of a tie, the first must win."""
    numbers = [score for _, score in entries if is_number(score)]
    if numbers.count(max(numbers, default=0)) < 2:
        entries = sorted(entries, key=lambda entry: entry[0])
    ranked = Ranked(entries)
    return ranked if len(ranked) == count > 0 else None

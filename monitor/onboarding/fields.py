"""What a field's name suggests, and what its values could be: classes, scores or times.

Patterns are for the last step of a path, best first.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import UNSET
from scipy.special import chdtrc

from monitor.config.task import TaskConfig
from monitor.decode.entries import as_ranked
from monitor.decode.outputs import OutputReader
from monitor.decode.rows import Rows
from monitor.decode.vectors import SUM_TOLERANCE
from monitor.findings.yaml_text import is_writable
from monitor.syntax.dates import UnclearOrder
from monitor.syntax.text import as_text, is_fraction, is_name, without_zero_fraction
from monitor.syntax.times import parse_time_us
from monitor.syntax.wrapped import unwrapped

OWN = ""  # in place of a path: what the format finds by itself
_EITHER = ("class(es)?|category|class_name", "result|output|value|y|decision")
_PREDICTED = (
    "predictions?|predict|y_hat|(y_)?pred(icted|iction)?"
    "(_(class|label|value|category|tag)(_name)?)?(e?s)?"
)
# Names such as `predicted_intent`, which count only if the values are classes.
LOOSELY_PREDICTED = "pred(icted)?_.*|.*_(pred|predicted|prediction)|top_?1?_(class|label)"
CLASS = {
    "predictions": (
        _PREDICTED,
        "labels?|class(es)?|category|class_name",
        ".*(proba?|probs|probabilit(y|ies)|scores?|logits)",
        *_EITHER,
        "(.*_)?(tags|answer|completion)|(is_)?flagged",
    ),
    "labels": (
        "(ground_)?truth|(true|actual|correct|gold)_(class|label|value|category|tag)(e?s)?|y_true"
        "|actuals?|gold|gt|expected(_(class|label))?",
        "labels?",
        "target|outcome|.*_label|is_.*",
        *_EITHER,
        "(.*_)?tags",
    ),
}
# Classes whose names say that the second is the positive one.
YES_AND_NO = (["0", "1"], ["false", "true"], ["False", "True"], ["no", "yes"])
ID = ("(prediction|request|inference|correlation)_?id", "(.*_)?(id|uuid|puid|key|subject)s?")


@lru_cache(4096)
def words(path: str) -> str:
    """The last step of a path in one spelling: `data.predictedClass` is `predicted_class`."""
    last = re.split(r"[.\[]", path)[-1]
    return "_".join(re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", last).lower()))


def rank(path: str, patterns: Sequence[str]) -> int | None:
    name = words(path)
    return next((n for n, pattern in enumerate(patterns) if re.fullmatch(pattern, name)), None)


def best(
    columns: Mapping[str, list[Any]],
    patterns: Sequence[str],
    fits: Callable[[list[Any]], bool] = bool,
) -> str | None:
    ranked = [
        (own, path.startswith("@"), -len(values), len(path), path)
        for path, values in columns.items()
        if (own := rank(path, patterns)) is not None and fits(values)
    ]
    return min(ranked)[-1] if ranked else None


def names_an_id(path: str) -> bool:
    return rank(path, (*ID, "(.*_)?(ref|reference|no|number)")) is not None


def names_a_label(path: str) -> bool:
    return rank(path, CLASS["labels"][:2]) is not None


def names_a_prediction(path: str) -> bool:
    """Also by its parent, as in `prediction.label`, unless it has the truth's own name."""
    parents = path.split(".")[:-1] if rank(path, CLASS["labels"][:1]) is None else []
    is_within = any(rank(step, [_PREDICTED, "model"]) is not None for step in parents)
    return rank(path, (_PREDICTED, LOOSELY_PREDICTED)) is not None or (
        is_within and rank(path, CLASS["predictions"][:2]) is not None
    )


def names_the_truth(path: str) -> bool:
    return any(rank(step, CLASS["labels"][:1]) is not None for step in path.split("."))


MAX_KINDS = 20
_YEAR_2000_US = 946_684_800 * 10**6


def as_outputs(values: Sequence[object]) -> list[object]:
    """What the decoder would make of them, if `predictions.class` led to them."""
    places = np.zeros(len(values), np.int64)
    rows = Rows(places, places, {"class": list(values)})
    OutputReader(TaskConfig(), "predictions").read(rows)
    return rows.column("class")


def text_of(value: object) -> str:
    """A table's 1.0 is the class 1, as JSON's is. What is no scalar has no text."""
    return without_zero_fraction(as_text(value) or "")


def number_of(value: object) -> float | None:
    try:
        number = float(value) if type(value) in (str, int, float) else math.nan  # type: ignore[arg-type]
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def are_scores(values: Sequence[object]) -> bool:
    """Whether each is a lone score. Those of a sure model are mostly 0 or 1."""
    texts = [text_of(value) for value in values]
    fractions = list(filter(is_fraction, texts))
    others = set(texts) - set(fractions) - {""}
    return len(fractions) > len(texts) / 10 or (len(set(fractions)) > 2 and others <= {"0", "1"})


def are_classes(values: Sequence[object]) -> bool:
    """Whether they are names or whole numbers that repeat."""
    texts = list(filter(None, map(text_of, values)))
    repeat = len(texts) > len(values) / 2 and len(set(texts)) <= max(2, len(texts) / 2)
    return repeat and not are_scores(values) and not are_times(values)


def numbers_of(raw: object) -> list[float] | None:
    """The numbers of a list or an object that holds two or more, all finite, and nothing else."""
    if isinstance(raw, list):
        values = raw
    elif isinstance(raw, Mapping):
        values = list(raw.values())
    else:
        return None
    if len(values) > 1 and all(type(v) in (int, float) and -1e300 < v < 1e300 for v in values):
        return values
    return None


def is_probabilities(numbers: list[float]) -> bool:
    return min(numbers) >= 0 and max(numbers) <= 1 and abs(sum(numbers) - 1) <= SUM_TOLERANCE


def is_one_hot(numbers: list[float]) -> bool:
    return numbers.count(1) == 1 and numbers.count(0) == len(numbers) - 1


def is_part_of_one(value: object) -> bool:
    """Whether a list or a mapping could hold probabilities: all of them, or the top few."""
    numbers = numbers_of(value)
    return numbers is not None and min(numbers) >= 0 and sum(numbers) <= 1 + SUM_TOLERANCE


def is_tag_map(value: object) -> bool:
    """Whether an object could give each of several tags a flag or a score of its own."""
    if not isinstance(value, Mapping) or len(value) < 2:
        return False
    return all(isinstance(each, int | float) and 0 <= each <= 1 for each in value.values())


def is_vector(value: object) -> bool:
    """Whether a list holds scores or flags, and not classes that are numbers."""
    if not isinstance(value, list) or len(value) < 2:
        return False
    are_numbers = all(isinstance(item, int | float) for item in value)
    return are_numbers and (set(value) <= {0, 1} or any(type(item) is float for item in value))


def parsed(value: object) -> object:
    """A table's cell holds a list as text. A list of classes with scores becomes a mapping."""
    if isinstance(value, str) and (inner := unwrapped(value)) is not UNSET:
        value = inner
    return (as_ranked(value) or value) if isinstance(value, list) else value


def names_in(value: object) -> list[str]:
    """The classes or tags that a value names. A vector names none."""
    if is_vector(value := parsed(value)):
        return []
    items = value if isinstance(value, list | Mapping) else [value]
    return [text for item in items if (text := as_text(item))]


def writable(names: Iterable[str | None]) -> list[str]:
    """The different ones that a config can list as classes, in their order."""
    return [name for name in dict.fromkeys(names) if name and is_name(name) and is_writable(name)]


def mostly(test: Callable[[Any], object], values: Sequence[object], share: float = 0.5) -> bool:
    return sum(bool(test(value)) for value in values) > share * len(values)


def chance_if_even(groups: Sequence[tuple[int, int]]) -> float:
    """That groups with one true share differ so much. Each is its hits and its size."""
    share = sum(hits for hits, _ in groups) / sum(size for _, size in groups)
    spread = sum((hits - share * size) ** 2 / size for hits, size in groups)
    return float(chdtrc(len(groups) - 1, spread / share / (1 - share))) if 0 < share < 1 else 1


def are_few(values: Sequence[object]) -> bool:
    return 0 < len({as_text(value) for value in values} - {None}) <= MAX_KINDS


def are_times(values: Sequence[object], dates: str | None = None) -> bool:
    def is_time(value: object) -> bool:
        try:
            return _YEAR_2000_US < parse_time_us(value, dates) < 5 * _YEAR_2000_US
        except ValueError as error:
            return isinstance(error, UnclearOrder)

    return mostly(is_time, values[:50])

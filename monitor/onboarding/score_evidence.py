"""What a sample's numbers say of themselves: whether they are probabilities, and of which class."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations, compress

import numpy as np

from monitor.decode.vectors import MAX_OVERSHOOT, SUM_TOLERANCE
from monitor.engine.columns import Floats, Mask
from monitor.findings.spellings import bare
from monitor.onboarding.fields import OWN, are_scores, as_outputs, number_of, numbers_of
from monitor.onboarding.samples import Sample, not_blank
from monitor.onboarding.traps.rates import names_a_rate

MAX_NAME_CHARS = 100  # of a path that is searched for a class's name
MAX_VALUES = 300  # looked at, to tell whether a field holds numbers
_STRAYS = 0.02  # the share of a class's values that may break a rule
_BOUNDARY = re.compile(r"\b|(?<=_)|(?=_)|(?<=[a-z])(?=[A-Z0-9])|(?<=[0-9])(?=[A-Za-z])|^|$")

Predicted = Sequence[str | None]  # the class of each event


def as_numbers(values: Sequence[object]) -> Floats:
    """NaN where there is none."""
    return np.array([number_of(value) for value in values], np.float64)


def number_fields(predictions: Sample) -> dict[str, list[object]]:
    """Each prediction's value at the paths that hold a score or a vector."""
    paths = []
    for path, values in predictions.columns.items():
        if path != OWN and not path.startswith("@") and not names_a_rate(path):
            some = as_outputs(values[:MAX_VALUES])
            if are_scores(some) or _could_be_probabilities(some) or any(map(numbers_of, some)):
                paths.append(path)
    return {path: as_outputs(own) for path, own in predictions.at(paths).items()}


def as_probabilities(fields: Mapping[str, list[object]]) -> dict[str, Floats]:
    """The fields that could hold one probability each."""
    return {path: as_numbers(own) for path, own in fields.items() if _could_be_probabilities(own)}


def lone_scores(predictions: Sample) -> dict[str, Floats]:
    return as_probabilities(number_fields(predictions))


def _could_be_probabilities(values: Sequence[object]) -> bool:
    numbers = as_numbers(not_blank(values))
    known = numbers[~np.isnan(numbers)]
    return bool(len(known) > len(numbers) / 2 and np.mean(_are_in_range(known)) > 0.95)


def _are_in_range(numbers: Floats) -> Mask:
    return (numbers >= -MAX_OVERSHOOT) & (numbers <= 1 + MAX_OVERSHOOT)


def _by_class(numbers: Floats, predicted: Predicted) -> dict[str, Floats]:
    groups = defaultdict(list)
    for number, name in compress(zip(numbers, predicted, strict=True), _are_in_range(numbers)):
        if name is not None:
            groups[name].append(number)
    return {name: np.array(own) for name, own in groups.items()}


def _least(numbers: Floats) -> float:
    return float(np.quantile(numbers, _STRAYS, method="lower"))


def rises_with(numbers: Floats, predicted: Predicted) -> str | None:
    """Of two classes, the one that is predicted when the number is over some threshold."""
    groups = _by_class(numbers, predicted)
    if len(groups) != 2:
        return None
    low, high = sorted(groups, key=lambda name: float(groups[name].mean()))
    is_split = _least(groups[high]) >= -_least(-groups[low])
    return high if is_split and groups[high].mean() > groups[low].mean() else None


def is_confidence(numbers: Floats, predicted: Predicted, classes: int) -> bool:
    """The likeliest of k classes has at least 1/k. With a threshold t, two have t and 1 - t."""
    least = [_least(own) for own in _by_class(numbers, predicted).values()]
    if len(least) < 2:
        return False
    return sum(least) >= 0.99 if classes == 2 else min(least) >= 1 / classes - 0.01


def positions(matrix: Floats, predicted: Predicted) -> dict[int, str]:
    """The class that each column stands for, where one is predicted. Empty if they do not fit."""
    is_known = ~np.isnan(matrix).any(axis=1) & np.array([name is not None for name in predicted])
    names, matrix = np.array(predicted, object)[is_known], matrix[is_known]
    if matrix.shape[1] == 2 and (second := rises_with(matrix[:, 1], names.tolist())):
        return {0: names[names != second][0], 1: second}
    largest = matrix.argmax(axis=1)
    found = {int(np.bincount(largest[names == n]).argmax()): n for n in dict.fromkeys(names)}
    agree = sum(found.get(at) == name for at, name in zip(largest.tolist(), names, strict=True))
    return found if len(found) == len(set(names)) > 1 and agree >= 0.8 * len(names) else {}


def class_columns(
    columns: Mapping[str, Floats], classes: Collection[str]
) -> Iterator[dict[str, str]]:
    """Sets of paths that differ in one part and add up to 1, by that part. The likeliest is first.

    A part that is one of the `classes` is given in the spelling of that class.
    """
    spelled = {bare(name): name for name in classes}
    alike = defaultdict[tuple[str, str], dict[str, str]](dict)
    for path in columns:
        plain = path.replace('["', "").replace('"]', "")
        cuts = sorted({match.start() for match in _BOUNDARY.finditer(plain[:MAX_NAME_CHARS])})
        for start, end in combinations(cuts, 2):
            part = plain[start:end]
            alike[plain[:start], plain[end:]][spelled.get(bare(part), part)] = path
    named = [{n: path for n, path in own.items() if n in classes} for own in alike.values()]
    groups = [group for group in (*named, *alike.values()) if len(group) > 1]
    groups.sort(key=lambda own: (-sum(n in classes for n in own), len("".join(own)) / len(own)))
    seen = set()
    for group in groups:
        if (paths := frozenset(group.values())) not in seen:
            seen.add(paths)
            matrix = np.column_stack([columns[path] for path in group.values()])
            slack = max(SUM_TOLERANCE, 0.005 * len(group)) + 1e-9
            sums = matrix.sum(axis=1)
            is_whole = np.sum(np.abs(sums - 1) <= slack) > 0.9 * np.sum(~np.isnan(sums))
            if is_whole and are_scores(matrix[~np.isnan(sums)][:200].ravel().tolist()):
                yield group

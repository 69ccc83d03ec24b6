"""One number for each class: probabilities, logits or a one-hot label."""

from collections.abc import Mapping

Vector = list[float]

SUM_TOLERANCE = 0.02  # producers round


def numbers_of(raw: object) -> Vector | None:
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


def is_probabilities(numbers: Vector) -> bool:
    return min(numbers) >= 0 and max(numbers) <= 1 and abs(sum(numbers) - 1) <= SUM_TOLERANCE


def is_one_hot(numbers: Vector) -> bool:
    return numbers.count(1) == 1 and numbers.count(0) == len(numbers) - 1

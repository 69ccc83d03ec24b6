"""A score of many classes in one pass, without calls. Large scrapes spend their time here."""

from collections.abc import Iterable

from monitor.engine.confusion import Confusion


def fbetas(matrix: Confusion, names: Iterable[str], beta: float) -> list[float | None]:
    weight, correct, true, predicted = beta * beta, matrix.correct, matrix.true, matrix.predicted
    # The denominator is (1 + b²)·TP + b²·FN + FP, regrouped.
    return [
        (1 + weight) * correct[n] / size if (size := weight * true[n] + predicted[n]) else None
        for n in names
    ]


def recalls(matrix: Confusion) -> list[float]:
    """Of the classes that are true."""
    correct, true = matrix.correct, matrix.true
    return [correct[name] / size for name in matrix.classes if (size := true[name])]

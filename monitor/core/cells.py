"""What the windows count.

A cell is a tuple that starts with its kind and its model. Cells are stored as they are.

    (PAIR, model, true class, predicted class)              by pair time
    (SLICE, model, true class, predicted class, slice)      by pair time
    (DELAY, model, delay bin)                               by pair time
    (PREDICTED, model, predicted class)                     by prediction time
    (LABELLED, model)                                       by prediction time
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

PAIR, SLICE, DELAY, PREDICTED, LABELLED = range(5)

Cell = tuple[Any, ...]
Counts = dict[Cell, int]


class Movements:
    """What one step adds to the windows, or takes from them: the times of each kind of thing.

    An epoch in a key says which windows existed when the thing was first counted.
    """

    def __init__(self) -> None:
        # (epoch, model, predicted class): times
        self.predictions: defaultdict[tuple[int, str, str], list[int]] = defaultdict(list)
        # (the prediction's epoch, the pair's, model, true class, predicted class, slices, whether
        # this revises an earlier pair): [(pair time, prediction time, delay bin)]
        self.pairs: defaultdict[Cell, list[tuple[int, int, int | None]]] = defaultdict(list)

    def by_cell(self) -> Iterator[tuple[int, Cell, list[int]]]:
        """Yield (epoch, cell, sorted times)."""
        merged: defaultdict[Cell, list[int]] = defaultdict(list)
        for (epoch, model, predicted), times in self.predictions.items():
            merged[epoch, PREDICTED, model, predicted] += times
        for (first_epoch, epoch, model, truth, predicted, slices, _), pairs in self.pairs.items():
            pair_times, prediction_times, _ = zip(*pairs, strict=True)
            merged[first_epoch, LABELLED, model] += prediction_times
            merged[epoch, PAIR, model, truth, predicted] += pair_times
            for value in slices:
                merged[epoch, SLICE, model, truth, predicted, value] += pair_times
            by_delay = defaultdict(list)
            for time, _, delay_bin in pairs:
                by_delay[delay_bin].append(time)
            for delay_bin, times in by_delay.items():
                if delay_bin is not None:
                    merged[epoch, DELAY, model, delay_bin] += times
        for key, times in merged.items():
            times.sort()
            yield key[0], key[1:], times


def count_by_bucket(
    times: list[int], span_us: int, parts: int, start: int = 0
) -> Iterator[tuple[int, int]]:
    """Yield (bucket, count) for sorted `times[start:]`, in buckets span_us / parts wide."""
    while start < len(times):
        bucket = times[start] * parts // span_us
        end = bisect_left(times, bucket_start(bucket + 1, span_us, parts), start)
        yield bucket, end - start
        start = end


def bucket_start(bucket: int, span_us: int, parts: int) -> int:
    return -(-bucket * span_us // parts)

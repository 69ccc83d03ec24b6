"""Operations on numpy columns that numpy has no single call for."""

from typing import Any

import numpy as np

Integers = np.ndarray[Any, np.dtype[np.int64]]
Mask = np.ndarray[Any, np.dtype[np.bool]]


def no_integers() -> Integers:
    return np.empty(0, np.int64)


def runs(starts: Integers, sizes: Integers, step: int = 1) -> Integers:
    """For each start, `sizes` numbers from it on, `step` apart: all in one column."""
    firsts = sizes.cumsum() - sizes
    return (starts - firsts * step).repeat(sizes) + np.arange(0, int(sizes.sum()) * step, step)

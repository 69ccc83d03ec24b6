"""What a task stores: each key is the task's prefix, one of these letters, and then the rest.

Capital letters are left to whoever owns the prefix.
"""

from typing import Final

STATE: Final = b"s"  # `state.State`
CASES: Final = b"c"  # + id: the case, as `join.codec` writes it
TIMERS: Final = b"t"  # + second, serial: the keys of the cases for which something is due then
ENDINGS: Final = TIMERS + b"\xff"  # + minute, list, serial: the keys of finished cases
FINGERPRINTS: Final = b"f"  # + minute, perhaps a serial: a block of `join.fingerprints`
CLASSES: Final = b"l"  # the list of classes, whose positions are their codes
LABELLED_CLASSES: Final = b"lt"  # the codes of those that labels have had
MODELS: Final = b"m"  # + the keys of a `NameCodes`
SLICE_VALUES: Final = b"v"  # + the keys of a `NameCodes`
SCORED_CLASSES: Final = b"q"  # + model: how its probabilities number the classes
WINDOWS: Final = b"w"  # + a window engine's keys, for pairs and settled predictions
ARRIVAL_WINDOWS: Final = b"a"  # + the same, for predictions as they arrive
CALIBRATION: Final = b"g"  # + model, and the same: recent pairs, by the time of their prediction
SET_ASIDE: Final = b"y"  # + a removed baseline's epoch, and the same: its comparisons
PARKED: Final = b"x"  # + slice value, model: its counts in `all`, while it is not in use
WATCH: Final = b"e"  # `drift.watch.WatchState`
TICKS: Final = b"b"  # + tick, serial: counts that wait for the drift detectors
SAMPLES: Final = b"j"  # + tick, serial: inputs that wait likewise
INPUTS: Final = b"o"  # + a letter of `drift.inputs.watcher.PARTS`, model name
DETECTORS: Final = b"d"  # + model name
DUE_LABELS: Final = b"h"  # `drift.due.DueLabels`
PAST: Final = b"u"  # + model name: the record of its past scores
DAYS: Final = b"z"  # + the keys of `days`: the history
MISTAKES: Final = b"i"  # + serial: some of the recent mistakes, with their ids

# These grow with the events, and are deleted as the watermark passes.
EXPIRING: Final = (CASES, TIMERS, TICKS, SAMPLES, FINGERPRINTS)

# Format 1 had these, which `upgrade` replaces.
OLD_NAMES: Final = b"r"
OLD_COUNTS: Final = b"n"
OLD_PROBABILITIES: Final = b"p"
OLD_TICKS: Final = b"k"

# A task has one of these once it has counted a probability.
PROBABILITIES: Final = (SCORED_CLASSES, OLD_PROBABILITIES)


def packed(code: int) -> bytes:
    """A model's or a slice value's code, as a part of a key."""
    return code.to_bytes(4)

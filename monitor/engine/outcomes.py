"""The cells of a confusion matrix that a pair falls in: one, or for tags one for each and one more.

    (tag, tag)       It is true, and predicted
    (tag, NO_TAG)    It is true, and was missed
    (NO_TAG, tag)    It is predicted, and not true
    (CASE, wrong(n)) The case as a whole, with n tags missed or not true

So slices, weights, windows and a cluster's sums treat tags as they do classes.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from monitor.engine.batch import Coded
from monitor.engine.classes import CLASS_BITS
from monitor.engine.columns import Integers, is_first, is_last, mapped, owners
from monitor.engine.confusion import CASE, NO_TAG, wrong
from monitor.engine.events import SEPARATOR
from monitor.engine.names import Names
from monitor.engine.rows import NO_CLASS, NO_DELAY, EventRows, Extra, SignedRows

# The codes of an event's tags. Its class is then only a digest of them.
TAGS = Extra(4, np.dtype("<i4"))


class Outcomes(NamedTuple):
    rows: Integers
    truths: Integers
    predicted: Integers


def of_pairs(pairs: SignedRows, names: Names) -> Outcomes:
    rows, truths = np.arange(len(pairs.signs)), pairs.column("truth")
    if not names.is_multilabel:
        return Outcomes(rows, truths, pairs.column("predicted"))
    implied = np.flatnonzero(pairs.column("delay_bin") == NO_DELAY)
    true = implied << CLASS_BITS | truths[implied]
    if pairs.labels:
        true = np.concatenate([true, _row_and_tag(pairs.labels)])
    # One sort brings a row's mentions of a tag together, the label's before the prediction's.
    mentions = np.sort(np.concatenate([true << 1, _row_and_tag(pairs.predictions) << 1 | 1]))
    firsts, lasts = (mentions.compress(is_end(mentions >> 1)) for is_end in (is_first, is_last))
    is_true, is_said, no_tag = firsts & 1 == 0, lasts & 1 == 1, names.class_code(NO_TAG)
    owner, tags = firsts >> CLASS_BITS + 1, firsts >> 1 & (1 << CLASS_BITS) - 1
    mistakes = np.bincount(owner[is_true != is_said], minlength=len(rows))
    return Outcomes(
        np.concatenate([owner, rows]),
        np.concatenate(
            [np.where(is_true, tags, no_tag), np.full(len(rows), names.class_code(CASE))]
        ),
        np.concatenate(
            [
                np.where(is_said, tags, no_tag),
                mapped(lambda n: names.class_code(wrong(n)), mistakes),
            ]
        ),
    )


def of_predictions(signed: SignedRows, names: Names) -> Outcomes:
    """Labelled or not, so the true class is NO_CLASS. Tags come with one CASE for each row."""
    rows, predicted = np.arange(len(signed.signs)), signed.column("predicted")
    if names.is_multilabel:
        _, sizes, tags = signed.predictions.extra(TAGS)
        predicted = np.concatenate([tags, np.full(len(rows), names.class_code(CASE))])
        rows = np.concatenate([owners(sizes), rows])
    return Outcomes(rows, np.full(len(rows), NO_CLASS), predicted)


def wrong_rows(pairs: SignedRows, names: Names) -> Integers:
    rows, truths, predicted = of_pairs(pairs, names)
    is_whole = truths == names.class_code(CASE) if names.is_multilabel else True
    return rows.compress((truths != predicted) & is_whole)


def named(pairs: SignedRows, names: Names) -> tuple[Coded, Coded]:
    """The true and the predicted class of each, as `class_names` gives them."""
    if not names.is_multilabel:
        truths = class_names(pairs.predictions, "truth", names)
    else:
        stated = _tag_names(pairs.labels, names) if pairs.labels else [""] * len(pairs.signs)
        columns = stated, pairs.column("truth").tolist(), pairs.column("delay_bin").tolist()
        truths = Coded.of(
            [
                None if truth == NO_CLASS else names.classes[truth] if delay == NO_DELAY else tags
                for tags, truth, delay in zip(*columns, strict=True)
            ]
        )
    return truths, class_names(pairs.predictions, "predicted", names)


def class_names(events: EventRows, field: str, names: Names) -> Coded:
    """None for NO_CLASS. Tags are sorted, and joined by SEPARATOR."""
    codes = events.rows[field].astype(np.int64)
    if not names.is_multilabel:
        return Coded.naming(codes, names.classes.__getitem__)
    named = zip(_tag_names(events, names), codes.tolist(), strict=True)
    return Coded.of([None if code == NO_CLASS else tags for tags, code in named])


def _tag_names(events: EventRows, names: Names) -> list[str]:
    _, sizes, codes = events.extra(TAGS)
    tags = map(names.classes.__getitem__, codes.tolist())
    return [SEPARATOR.join(sorted(islice(tags, size))) for size in sizes.tolist()]


def _row_and_tag(events: EventRows) -> Integers:
    _, sizes, tags = events.extra(TAGS)
    packed: Integers = owners(sizes) << CLASS_BITS | tags
    return packed

"""`join.sample`: which ids are joined. Of the others' events only the arrival is counted."""

from collections.abc import Sequence
from itertools import compress, repeat

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from monitor.engine.batch import NO_NAME, UNSAMPLED, Batch, Coded, Probabilities
from monitor.engine.columns import Mask
from monitor.engine.events import LONG_AGO, SECOND

# Part of the state format. It sets the sample apart from fingerprints, which hash with no seed.
_SEED = 0x73616D706C65
_OF_ARRIVAL = {"excluded", "sent_ms"}  # the numbers that the counters of events need


def in_sample(ids: Sequence[bytes], share: float) -> Mask:
    hashes = np.fromiter(map(xxh3_64_intdigest, ids, repeat(_SEED)), np.uint64, len(ids))
    return hashes >> np.uint64(11) < share * 2**53


def split(batch: Batch, share: float) -> tuple[Batch, Batch]:
    """The sample, which shares the batch's lists of rejections, and the rest."""
    if share == 1:
        return batch, Batch()
    is_kept = in_sample(batch.ids, share) & (batch.number(UNSAMPLED) == 0)
    rest = ~is_kept
    return batch.where(is_kept), Batch(
        ids=list(compress(batch.ids, rest.tobytes())),
        times=batch.times[rest],
        read_times=batch.read_times[rest],
        numbers={key: batch.numbers[key][rest] for key in batch.numbers.keys() & _OF_ARRIVAL},
    )


def blanked(batch: Batch, share: float) -> Batch:
    """For a cluster's topic. An event outside the sample keeps only its offset and its second."""
    if share == 1:
        return batch
    is_kept = in_sample(batch.ids, share)

    def blank(column: Coded) -> Coded:
        return Coded(np.where(is_kept, column.codes, NO_NAME), column.names).take(rows)

    rows, numbers = np.arange(len(batch)), {k: own * is_kept for k, own in batch.numbers.items()}
    numbers |= {key: batch.numbers[key] for key in batch.numbers.keys() & _OF_ARRIVAL}
    numbers["sent_ms"] = (sent := batch.number("sent_ms")) - sent % 1000 * ~is_kept
    if scores := batch.probabilities:
        kept = scores.take(is_kept.nonzero()[0])
        scores = Probabilities(scores.sizes * is_kept, kept.classes, kept.codes, kept.forms)
    inputs = batch.inputs
    return replace(
        batch,
        ids=[id_ if keeps else b"" for id_, keeps in zip(batch.ids, is_kept.tolist(), strict=True)],
        times=(batch.times - batch.times % SECOND * ~is_kept).clip(LONG_AGO),
        classes=blank(batch.classes),
        numbers=numbers | {UNSAMPLED: 1.0 - is_kept},
        ranked=list(map(blank, batch.ranked)),
        models=batch.models and blank(batch.models),
        slices={path: blank(column) for path, column in batch.slices.items()},
        probabilities=scores,
        inputs=inputs and replace(inputs, cells=(inputs.table * is_kept[:, None]).ravel()),
    )

"""What a task's config makes of a sample.

Labels come late, so the newest labels and the newest predictions may have no id in common. The
labels are therefore the sample, and the predictions are searched for their ids, newest first. The
share found is exact if the search ends by itself, and a lower bound if its time runs out.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from monitor.commands.setup.sampling import Effort, Search, Source, decoded
from monitor.config.schema import Config, TaskConfig
from monitor.core.batch import Batch
from monitor.core.events import LONG_AGO, Rejection, Stream


@dataclass
class Tally:
    source: Source
    accepted: int = 0
    passed_over: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    first_rejections: dict[str, Rejection] = field(default_factory=dict)
    invalid_scores: int = 0
    first_invalid_scores: Rejection | None = None
    classes: Counter[str] = field(default_factory=Counter)
    example_id: str = ""
    is_whole: bool = False  # the source was read to its end


@dataclass
class Survey:
    predictions: Tally
    labels: Tally
    labelled_ids: int
    matched_ids: int
    delays_us: list[int]  # sorted; negative if the label came first
    prediction_times: list[int]  # sorted; one for each id of the sample


def survey(
    config: Config, task: TaskConfig, sources: Mapping[Stream, Source], effort: Effort
) -> Survey:
    labels, predictions = Tally(sources["labels"]), Tally(sources["predictions"])
    label_times: dict[bytes, int] = {}
    for batch in _batches(config, task, "labels", labels, effort):
        for id_, truth, time in _events(batch):
            if truth is not None:
                labels.classes[truth] += 1
                label_times[id_] = min(time, label_times.get(id_, time))
        if _is_enough(labels, effort):
            break
    found: dict[bytes, int] = {}
    sampled: dict[bytes, int] = {}
    is_sampled = False
    for batch in _batches(config, task, "predictions", predictions, effort):
        for id_, predicted, time in _events(batch):
            if predicted is not None and not is_sampled:
                predictions.classes[predicted] += 1
                sampled[id_] = time
            if id_ in label_times:
                found[id_] = max(time, found.get(id_, LONG_AGO))
        is_sampled = _is_enough(predictions, effort)
        if is_sampled and len(found) == len(label_times):
            break
    pairs = ((label_times[id_], time) for id_, time in found.items())
    return Survey(
        predictions,
        labels,
        len(label_times),
        len(found),
        sorted(
            label - prediction for label, prediction in pairs if min(label, prediction) > LONG_AGO
        ),
        sorted(time for time in sampled.values() if time > LONG_AGO),
    )


def _events(batch: Batch) -> Iterator[tuple[bytes, str | None, int]]:
    return zip(batch.ids, batch.classes.tolist(), batch.times.tolist(), strict=True)


def _is_enough(tally: Tally, effort: Effort) -> bool:
    """On a shared topic, one page may hold few events of this stream."""
    return tally.accepted + tally.rejected.total() >= effort.records / 2


def _batches(
    config: Config, task: TaskConfig, stream: Stream, tally: Tally, effort: Effort
) -> Iterator[Batch]:
    search = Search(decoded(config, tally.source, effort.records, stream, task), effort)
    for batch in search:
        tally.accepted += len(batch)
        tally.passed_over += batch.passed_over
        tally.example_id = tally.example_id or next(iter(batch.ids), b"").decode()
        for rejection in batch.rejections:
            tally.rejected[rejection.reason] += 1
            tally.first_rejections.setdefault(rejection.reason, rejection)
        tally.invalid_scores += len(batch.invalid_scores)
        if batch.invalid_scores and not tally.first_invalid_scores:
            tally.first_invalid_scores = batch.invalid_scores[0]
        yield batch
    tally.is_whole = search.is_whole

"""Single cases as JSON: the recent mistakes, and what is held for one id."""

from collections.abc import Iterator, Mapping
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import asdict

from monitor.config.task import TaskConfig
from monitor.engine.batch import Coded
from monitor.engine.columns import Mask
from monitor.engine.events import LONG_AGO, SEPARATOR, Stream, split_model
from monitor.engine.lookup import CountsAs, HeldEvent, HeldPrediction
from monitor.engine.mistakes import NOWHERE, Mistakes, standing
from monitor.engine.sample import in_sample
from monitor.findings.view import Elsewhere, Ids, TaskView
from monitor.outputs.bounds import paced
from monitor.outputs.report import heading
from monitor.outputs.schema import ErrorJson, HeadingJson, OfVersionJson, Time, Why, about
from monitor.syntax.times import format_time

IDS_ARE_HIDDEN = "Ids are not shown. To show them, set `http.show_ids: true` in the config."
Answer = Annotated[str | list[str] | None, about("A class, a list of tags, or null for none")]


class PlaceJson(Struct, kw_only=True):
    """An event's own time, and where it is in Kafka."""

    time: Time | None
    topic: str | UnsetType = UNSET
    partition: int | UnsetType = UNSET
    offset: int | UnsetType = UNSET


class MistakeJson(OfVersionJson):
    id: str
    true_class: Answer
    predicted_class: Answer
    implied: Annotated[bool, about("Whether the true class is the implied label")]
    slices: dict[str, str | None]
    prediction: PlaceJson
    label: PlaceJson | None


class MistakesJson(HeadingJson):
    note: Annotated[str | None, about("In a cluster: which share of the ids this worker has")]
    mistakes: Annotated[list[MistakeJson], about("Newest first")]


class PredictionJson(PlaceJson):
    model: str
    model_version: str
    predicted_class: Answer
    true_class: Answer
    implied: Annotated[bool, about("Whether the true class is the implied label")]
    counts_as: CountsAs
    why: Why
    weight: Annotated[float, about("What its pair weighs")]
    slices: dict[str, str | None]


class LabelJson(PlaceJson):
    """One without a class withdraws a label."""

    class_name: Answer = field(name="class")


class UnmatchedJson(Struct):
    """Why a case's label does not count."""

    reason: Annotated[str, about("A key of the report's `unmatched_labels`")]
    why: Why


class CaseJson(HeadingJson):
    id: str
    predictions: Annotated[list[PredictionJson], about("The last of each model version")]
    labels: Annotated[list[LabelJson], about("Oldest first")]
    unmatched: UnmatchedJson | None


class Refusal(Exception):
    """Becomes an answer with this status. The message names the cause and the remedy."""

    def __init__(self, status: int, message: str, elsewhere: Elsewhere | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.answer = ErrorJson(message)
        if elsewhere and elsewhere.worker:
            self.answer.shard, self.answer.worker = elsewhere.shard, elsewhere.worker


class Wanted(NamedTuple):
    """Which mistakes. What is not given does not narrow them."""

    model: str | None = None
    model_version: str | None = None
    class_name: str | None = None  # on either side. With tags: one that is missed, or not true
    true_class: str | None = None
    predicted_class: str | None = None
    slices: Mapping[str, str] = {}  # by the name of the slice, which the config must have


def slices_of(config: TaskConfig, name: str, value: str) -> list[dict[str, str]]:
    """What the labels `slice` and `slice_value` can mean. Nothing, if they name no slices."""
    if name in config.slices:
        return [{name: value}]
    names = [(a, b) for a in config.slices for b in config.slices if f"{a}+{b}" == name and a != b]
    cuts = [at for at, char in enumerate(value) if char == "+"]
    return [{a: value[:at], b: value[at + 1 :]} for a, b in names for at in cuts]


def recent_mistakes(task: TaskView, most: int, *wanted: Wanted) -> list[MistakeJson]:
    """Those that any of `wanted` fits, newest first."""
    if not (parts := task.ids.mistakes() if task.ids else ()):
        return []
    kept = standing(parts)
    fits = np.any([_fits(kept, task.config, each) for each in wanted or [Wanted()]], axis=0)
    return list(
        described(kept.take(np.flatnonzero(fits)[:most]), task.config, task.reading is not None)
    )


def described(mistakes: Mistakes, config: TaskConfig, in_kafka: bool) -> Iterator[MistakeJson]:
    numbers = {name: column.tolist() for name, column in mistakes.numbers.items()}
    models, truths, predicted = (
        c.tolist() for c in (mistakes.models, mistakes.truths, mistakes.predicted)
    )
    values = {path: column.tolist() for path, column in mistakes.values.items()}
    for row, id_ in enumerate(paced(mistakes.ids)):
        made, told = (
            HeldEvent(
                None, *(numbers[f"{side}{name}"][row] for name in ("time", "partition", "offset"))
            )
            for side in ("", "label_")
        )
        yield MistakeJson(
            *split_model(models[row] or ""),
            id=id_.decode(),
            true_class=_class(truths[row], config),
            predicted_class=_class(predicted[row], config),
            implied=bool(numbers["is_implied"][row]),
            slices=_slices({path: own[row] for path, own in values.items()}, config),
            prediction=_place(made, config, "predictions", in_kafka),
            label=None if told.time == NOWHERE else _place(told, config, "labels", in_kafka),
        )


def ids_of(task: TaskView) -> Ids:
    if task.ids:
        return task.ids
    if task.serving.withheld:  # a worker that has not joined has none, whatever its config
        raise Refusal(503, task.serving.withheld)
    raise Refusal(403, IDS_ARE_HIDDEN)


def case_report(task: TaskView, id_: str) -> CaseJson:
    """Raises Refusal."""
    config, case = task.config, ids_of(task).look_up(id_.encode())
    if not in_sample([id_.encode()], share := config.join.sample)[0]:
        kept = f"the {100 * share:g}% that `join.sample` keeps"
        raise Refusal(404, f"This id is not among {kept}, so it is not held.")
    if isinstance(case, Elsewhere):
        raise (
            Refusal(421, case.why, case) if case.worker else Refusal(503, f"{case.why} Try again.")
        )
    if case is None:
        behind = "" if task.is_caught_up else " The task is not caught up, so it may yet come."
        raise Refusal(
            404,
            "No event with this id is held. It has not been read, or was rejected, or its case is "
            f"older than {config.join.horizon.text} (`join.horizon`) and has been dropped.{behind}",
        )
    unmatched = {
        "no_prediction": "No prediction has this id, so its label counts for nothing yet.",
        "outside_horizon": (
            f"Its label is more than {config.join.horizon.text} (`join.horizon`) from its "
            "prediction, so it does not count."
        ),
    }
    reason = case.unmatched
    return CaseJson(
        *heading(task),
        id=id_,
        predictions=[_prediction(held, config) for held in case.predictions],
        labels=[
            LabelJson(_class(label.class_name, config), **asdict(_place(label, config, "labels")))
            for label in case.labels
        ],
        unmatched=UnmatchedJson(reason, unmatched[reason]) if reason else None,
    )


def _prediction(held: HeldPrediction, config: TaskConfig) -> PredictionJson:
    return PredictionJson(
        *split_model(held.model),
        predicted_class=_class(held.event.class_name, config),
        true_class=_class(held.truth, config),
        implied=held.is_implied,
        counts_as=held.counts_as,
        why=_why(held, config),
        weight=held.weight,
        slices=_slices(held.slices, config),
        **asdict(_place(held.event, config, "predictions")),
    )


def _why(held: HeldPrediction, config: TaskConfig) -> str:
    horizon = f"{config.join.horizon.text} (`join.horizon`)"
    label = "The last label within the horizon"
    if held.is_implied:
        label = f"No label came within {horizon}, and the implied one"
    return {
        "right": f"{label} agrees with the prediction.",
        "wrong": f"{label} differs from the prediction.",
        "unsettled": f"It has a label, and will count {config.settle.text} after it was made.",
        "pending": f"It has no label, or that was withdrawn. It waits up to {horizon} for one.",
        "expired": f"No label came within {horizon}, so it is in no score.",
        "excluded": "It matches `predictions.exclude`, so it is in no score.",
        "replayed": "It was sent again after its case had ended, and counts as it did then.",
    }[held.counts_as]


def _place(
    event: HeldEvent, config: TaskConfig, stream: Stream, in_kafka: bool = True
) -> PlaceJson:
    time, topic = (
        format_time(event.time) if event.time > LONG_AGO // 2 else None,
        config.topics[stream],
    )
    if not in_kafka:
        return PlaceJson(time=time)
    return PlaceJson(time=time, topic=topic, partition=event.partition, offset=event.offset)


def _class(name: str | None, config: TaskConfig) -> str | list[str] | None:
    return _tags(name) if name is not None and config.is_multilabel else name


def _tags(name: str) -> list[str]:
    return name.split(SEPARATOR) if name else []


def _slices(values: Mapping[str, str | None], config: TaskConfig) -> dict[str, str | None]:
    return {name: values.get(own.text) for name, own in config.slices.items()}


def _fits(mistakes: Mistakes, config: TaskConfig, wanted: Wanted) -> Mask:
    def having(column: Coded, name: str) -> Mask:
        return column.looked_up(name in _tags(own) for own in column.names) > 0

    fits = np.ones(len(mistakes), np.bool)
    for position, name in enumerate((wanted.model, wanted.model_version)):
        models = mistakes.models
        fits &= models.looked_up(name in (None, split_model(m)[position]) for m in models.names) > 0
    if (name := wanted.class_name) is not None:
        fits &= having(mistakes.truths, name) != having(mistakes.predicted, name)
    if wanted.true_class is not None:
        fits &= having(mistakes.truths, wanted.true_class)
    if wanted.predicted_class is not None:
        fits &= having(mistakes.predicted, wanted.predicted_class)
    for name, value in wanted.slices.items():
        column = mistakes.values.get(config.slices[name].text)
        fits &= having(column, value) if column else False
    return fits

"""The workload's cases as other producers would write them."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.workload import (
    ACCURACY,
    CLASSES,
    MODEL,
    MODEL_VERSION,
    Draw,
    Numbers,
    Record,
    Workload,
    differences,
    fill,
    iso_times,
    pick,
    records,
)
from tests.support.exposition import Metrics

VECTORS = 4096  # of probabilities, for each predicted class. Printing each anew is too slow
SCORE_MAPPING = "{" + ",".join(f'"{name}":%.6g' for name in CLASSES) + "}"
SCORE_LIST = ",".join(["%.6g"] * len(CLASSES))


@dataclass(frozen=True)
class Scored(Workload):
    """Each prediction also maps all five classes to probabilities."""

    def mistakes(self, metrics: Metrics) -> list[str]:
        counted = {"scored pairs": metrics.total("scored_pairs", window="all")}
        expected = {"scored pairs": sum(self.expected_confusion().values())}
        return super().mistakes(metrics) + differences(counted, expected)

    def _prediction_records(self, numbers: Numbers) -> Iterable[Record]:
        plain, scores = super()._prediction_records(numbers), self._scores(numbers, SCORE_MAPPING)
        for (key, value, *rest), own in zip(plain, scores, strict=True):
            yield key, b'%b,"scores":%b}' % (value[:-1], own), *rest

    def _scores(self, numbers: Numbers, template: str) -> list[bytes]:
        """The predicted class has over a half."""
        rng = np.random.default_rng(self.seed)
        doubts = 0.49 * rng.random(VECTORS) ** (0.5 / (1 - ACCURACY) - 1)
        others = doubts[:, None] * rng.dirichlet(np.ones(len(CLASSES) - 1), VECTORS)
        vectors = np.vstack([np.insert(others, n, 1 - doubts, 1) for n in range(len(CLASSES))])
        drawn = self._below(numbers, Draw.SCORES, VECTORS)
        used, positions = np.unique(
            self._predicted_classes(numbers) * VECTORS + drawn, return_inverse=True
        )
        return pick((template % tuple(vector) for vector in vectors[used].tolist()), positions)


COUNTRIES = ("US", "BR", "IN", "DE", "GB", "FR", "JP", "MX", "ID", "NG", "ES", "PL")
CHANNELS = ("app", "web", "api")
FAULTS = ("undecodable", "no_id", "no_class", "unknown_class", "bad_time")
_NESTED_PREDICTION = (
    '{"meta":{"id":"%b","at":"%b","region":"eu-west-1","host":"moderator-7d9f-x2k"},'
    f'"model":{{"name":"{MODEL}","version":"{MODEL_VERSION}"}},'
    '"input":{"country":"%b","channel":"%b","length":%d,"account":{"verified":true,"tier":"free"}},'
    '"output":{"class":"%b","scores":%b}}'
).encode()
_NESTED_LABEL = (
    b'{"meta":{"id":"%b","at":"%b","region":"eu-west-1","host":"reviews-5c4b-q8m"},'
    b'"review":{"class":"%b","queue":"trust-and-safety","seconds":%d,"policy":{"name":"community",'
    b'"revision":14},"note":"Read the whole thread and the earlier reports on this account.",'
    b'"reviewer":{"team":"vendor-2","languages":["en","pt","es"],"senior":false}},"appeal":null}'
)


@dataclass(frozen=True)
class Realistic(Scored):
    """Nested events of about 400 bytes, with ISO times and two slices. 1 % of them are bad."""

    @property
    def task(self) -> dict[str, Any]:
        task, shared = super().task, {"id": "meta.id", "time": "meta.at"}
        task["predictions"] |= shared | {"class": "output.class", "scores": "output.scores"}
        task["predictions"] |= {"model": "model.name", "version": "model.version"}
        task["labels"] |= shared | {"class": "review.class"}
        slices = {"country": "input.country", "channel": "input.channel"}
        return task | {"classes": CLASSES, "unknown_predictions": "reject", "slices": slices}

    def mistakes(self, metrics: Metrics) -> list[str]:
        countries, channels, _ = self._features(self._paired(self._numbers(None)))
        expected = Counter(("country", value.decode()) for value in countries)
        expected.update(("channel", value.decode()) for value in channels)
        return super().mistakes(metrics) + differences(slice_pairs(metrics), expected)

    def _prediction_records(self, numbers: Numbers) -> Iterable[Record]:
        ids, times = self._ids(numbers), self._prediction_times_ms(numbers)
        output = (
            pick(CLASSES, self._predicted_classes(numbers)),
            self._scores(numbers, SCORE_MAPPING),
        )
        values = fill(_NESTED_PREDICTION, ids, iso_times(times), *self._features(numbers), *output)
        _spoil(values, self._faults(numbers, Draw.PREDICTION_FAULT))
        return records(ids, values, times.tolist())

    def _label_records(self, numbers: Numbers) -> Iterable[Record]:
        ids, times = self._ids(numbers), self._label_times_ms(numbers)
        review = pick(CLASSES, self._true_classes(numbers)), (numbers % 300).tolist()
        values = fill(_NESTED_LABEL, ids, iso_times(times), *review)
        _spoil(values, self._faults(numbers, Draw.LABEL_FAULT))
        return records(ids, values, times.tolist())

    def _features(self, numbers: Numbers) -> tuple[list[bytes], list[bytes], list[int]]:
        drawn, country = np.divmod(self._below(numbers, Draw.FEATURES, 100_000), len(COUNTRIES))
        length, channel = np.divmod(drawn, len(CHANNELS))
        return pick(COUNTRIES, country), pick(CHANNELS, channel), length.tolist()

    def _faults(self, numbers: Numbers, draw: Draw) -> Numbers:
        """A position in FAULTS, or past its end for a good event."""
        return self._below(numbers, draw, 100 * len(FAULTS))

    def _paired(self, numbers: Numbers) -> Numbers:
        for draw in (Draw.PREDICTION_FAULT, Draw.LABEL_FAULT):
            numbers = numbers[self._faults(numbers, draw) >= len(FAULTS)]
        return self._labelled(numbers)

    def _expected_rejections(self) -> Mapping[tuple[str, str], int]:
        numbers = self._numbers(None)
        faults = {
            "predictions": self._faults(numbers, Draw.PREDICTION_FAULT),
            "labels": self._faults(self._labelled(numbers), Draw.LABEL_FAULT),
        }
        return {
            (stream, reason): int((own == position).sum())
            for stream, own in faults.items()
            for position, reason in enumerate(FAULTS)
        }


def _spoil(values: list[bytes], faults: Numbers) -> None:
    for row in np.flatnonzero(faults < len(FAULTS)):
        value = values[row]
        values[row] = {
            "undecodable": value[: len(value) // 2],
            "no_id": value.replace(b'"id":', b'"ref":'),
            "no_class": value.replace(b'"class":', b'"kind":'),
            "unknown_class": value.replace(b'"class":"', b'"class":"not-'),
            "bad_time": value.replace(b'"at":"', b'"at":"about '),
        }[FAULTS[faults[row]]]


def slice_pairs(metrics: Metrics) -> dict[tuple[str, str], float]:
    """Those that are exported, by slice and value."""
    samples = metrics.select("slice_pairs", window="all")
    return {(each.labels["slice"], each.labels["slice_value"]): each.value for each in samples}


NAMES = tuple(f"name-{number}" for number in range(1000))


@dataclass(frozen=True)
class ManyClasses(Workload):
    """Each case has one of 1,000 classes, which are all as common."""

    def mistakes(self, metrics: Metrics) -> list[str]:
        """Only some classes are exported, so the scores stand for the matrix."""
        numbers = self._paired(self._numbers(None))
        true, said = (np.sort(self._names(numbers, are_true)) for are_true in (True, False))
        counted = {name: metrics.total(name, window="all") for name in ("pairs", "accuracy")}
        counted["accuracy"] = round(counted["accuracy"] * len(numbers))
        expected = {"pairs": len(numbers), "accuracy": int((true == said).all(axis=1).sum())}
        return differences(counted, expected)

    def _names(self, numbers: Numbers, are_true: bool) -> Numbers:
        """A row of positions in NAMES for each case. -1 fills it up."""
        true = self._below(numbers, Draw.TRUE_CLASS, len(NAMES))
        is_wrong = self._fractions(numbers, Draw.IS_RIGHT) >= (1 if are_true else ACCURACY)
        shift = 1 + self._below(numbers, Draw.MISTAKE, len(NAMES) - 1)
        return ((true + shift * is_wrong) % len(NAMES))[:, None]

    def _answers(self, numbers: Numbers, are_true: bool) -> list[bytes]:
        return pick((f'"{name}"' for name in NAMES), self._names(numbers, are_true)[:, 0])

    def _prediction_records(self, numbers: Numbers) -> Iterable[Record]:
        return _answering(super()._prediction_records(numbers), self._answers(numbers, False))

    def _label_records(self, numbers: Numbers) -> Iterable[Record]:
        return _answering(super()._label_records(numbers), self._answers(numbers, True))


@dataclass(frozen=True)
class ManyTags(ManyClasses):
    """Each case has 5 to 10 of 1,000 tags, so hardly two are alike. A tenth of them are wrong."""

    @property
    def task(self) -> dict[str, Any]:
        return super().task | {"kind": "multilabel"}

    def _names(self, numbers: Numbers, are_true: bool) -> Numbers:
        places = np.arange(10)
        slots = numbers[:, None] * len(places) + places
        # Each place has a hundred names of its own, so that no tag comes twice.
        true = super()._names(slots.ravel(), are_true).reshape(slots.shape) % 100 * 10 + places
        return np.where(places < 5 + self._below(numbers, Draw.FEATURES, 6)[:, None], true, -1)

    def _answers(self, numbers: Numbers, are_true: bool) -> list[bytes]:
        rows = self._names(numbers, are_true).tolist()
        return [json.dumps([NAMES[tag] for tag in row if tag >= 0]).encode() for row in rows]


def _answering(plain: Iterable[Record], answers: list[bytes]) -> Iterable[Record]:
    """The class is the second field of a plain event."""
    for (key, value, *rest), answer in zip(plain, answers, strict=True):
        id_, field, others = value.split(b",", 2)
        yield key, b"%b,%b:%b,%b" % (id_, field.partition(b":")[0], answer, others), *rest


PRESETS = ("oip", "kserve", "seldon", "sagemaker")
_OIP = (
    f'{{"model_name":"{MODEL}","model_version":"{MODEL_VERSION}","id":"%b","outputs":[{{"name":'
    f'"predict_proba","datatype":"FP32","shape":[%d,{len(CLASSES)}],"data":[%b]}}]}}'
).encode()
_SELDON = b'{"data":{"names":["%b"],"ndarray":[[%%b]]},"meta":{}}' % '","'.join(CLASSES).encode()
_SAGEMAKER = (
    b'{"captureData":{"endpointOutput":{"observedContentType":"text/csv","mode":"OUTPUT",'
    b'"data":"%b","encoding":"CSV"}},"eventMetadata":{"eventId":"%b","inferenceTime":"%b"},'
    b'"eventVersion":"0"}'
)


@dataclass(frozen=True)
class Served(Scored):
    """A model server logs the probabilities, `rows` cases in a message. Labels are plain JSON."""

    preset: str = "oip"
    rows: int = 1

    def __post_init__(self) -> None:
        if self.cases % self.rows:
            raise ValueError(f"{self.cases:,} cases do not fill messages of {self.rows:,} rows")

    @property
    def task(self) -> dict[str, Any]:
        task = super().task
        task["predictions"]["format"] = self.preset
        return task | {"classes": CLASSES, "unknown_predictions": "reject"}

    def _prediction_records(self, numbers: Numbers) -> Iterable[Record]:
        scores, firsts = self._scores(numbers, SCORE_LIST), numbers[:: self.rows]
        ids, times = super()._ids(firsts), self._prediction_times_ms(firsts)
        for n, (id_, iso, ms) in enumerate(zip(ids, iso_times(times), times.tolist(), strict=True)):
            value, headers = self._message(id_, iso, scores[n * self.rows : (n + 1) * self.rows])
            yield id_, value, ms, list(headers.items())

    def _message(
        self, id_: bytes, time: bytes, rows: list[bytes]
    ) -> tuple[bytes, dict[str, bytes]]:
        if self.preset == "oip":
            return _OIP % (id_, len(rows), b",".join(rows)), {}
        if self.preset == "sagemaker":
            return _SAGEMAKER % (b"\\n".join(rows), id_, time), {}
        headers = {"ce_specversion": b"1.0", "ce_id": id_, "ce_time": time}
        if self.preset == "kserve":
            headers["ce_type"] = b"org.kubeflow.serving.inference.response"
            headers["ce_inferenceservicename"] = MODEL.encode()
            return b'{"predictions":[[%b]]}' % b"],[".join(rows), headers
        headers["ce_type"] = b"io.seldon.serving.inference.response"
        headers |= {"ce_requestid": id_, "ce_modelid": MODEL.encode()}
        return _SELDON % b"],[".join(rows), headers

    def _ids(self, numbers: Numbers) -> list[bytes]:
        places = numbers % self.rows
        ids = super()._ids(numbers - places)
        return ids if self.rows == 1 else fill(b"%b#%d", ids, places.tolist())

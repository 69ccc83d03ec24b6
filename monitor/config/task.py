"""A task's keys, with their defaults, what changing them does, and the checks between them."""

import json
import math
from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Struct
from msgspec.structs import replace

from monitor.config import values
from monitor.config.alerting import AlertsConfig, CompareConfig, DriftConfig
from monitor.config.changes import (
    AT_ONCE,
    NEEDS_RECOUNT,
    READS_PROBABILITIES,
    REFUSED,
    REFUSED_ONCE_SET,
    STARTS_EMPTY,
    refused_unless,
    stored_values,
)
from monitor.config.inputs import Slice, check_inputs, holder, watched
from monitor.config.sections import EstimatesConfig, ExportCaps, HistoryConfig, JoinConfig, Limits
from monitor.config.streams import (
    MAP_REFUSED,
    NAME_KEYS,
    ClassMap,
    LabelsConfig,
    PredictionsConfig,
    key_in,
)
from monitor.config.values import ClassName, Conflict, Duration, Name
from monitor.engine.events import INVALID, SECOND, STREAMS, Stream
from monitor.engine.rules import Rules, TimeBasis
from monitor.engine.windows import ALL
from monitor.scores.costs import ABSENT
from monitor.scores.scores import headlines
from monitor.syntax.paths import EventPath

Beta = Annotated[float, values.between(0.001, 1000, example=2)]
TopK = Annotated[int, values.between(1, 20)]
# The loader strips values, so nothing is left of white space.
Separator = Annotated[str, lambda text: text or " "]


def _parse_window(text: str) -> Duration:
    if text == ALL:
        raise ValueError("is always there. Leave it out")
    if (window := Duration.parse(text)).us < SECOND:
        raise ValueError("is too short. The least is 1s")
    return window


class TaskConfig(Struct, frozen=True):
    predictions: PredictionsConfig = PredictionsConfig()
    labels: LabelsConfig = LabelsConfig()
    kind: Annotated[Literal["single", "multilabel"], refused_unless("single"), NEEDS_RECOUNT] = (
        "single"
    )
    classes: Annotated[tuple[ClassName, ...] | None, READS_PROBABILITIES] = None
    class_map: Annotated[ClassMap, MAP_REFUSED] = {}
    tag_separator: Annotated[Separator | None, REFUSED_ONCE_SET] = None
    ignore_case: Annotated[bool, refused_unless(False)] = False
    unknown_predictions: Annotated[Literal["reject", "wrong"] | None, refused_unless("reject")] = (
        None
    )
    positive_class: Annotated[
        ClassName | None,
        READS_PROBABILITIES,
        REFUSED.stored_as(lambda task, name: None if task.threshold is None else name),
    ] = None
    threshold: Annotated[float | None, REFUSED] = None
    join: JoinConfig = JoinConfig()
    time_basis: Annotated[
        TimeBasis | None, REFUSED.stored_as(lambda task, _: task.basis), NEEDS_RECOUNT
    ] = None
    windows: Annotated[tuple[Annotated[Duration, _parse_window], ...], STARTS_EMPTY] = tuple(
        map(Duration.parse, ("5m", "1h", "24h"))
    )
    betas: Annotated[tuple[Beta, ...], AT_ONCE] = (0.5, 2.0)
    top_k: Annotated[tuple[TopK, ...], STARTS_EMPTY] = ()
    slices: Annotated[dict[Name, Slice], STARTS_EMPTY] = {}
    inputs: Annotated[dict[Name, EventPath], STARTS_EMPTY] = {}
    fairness: Annotated[tuple[Name, ...], AT_ONCE] = ()
    costs: Annotated[dict[ClassName, dict[ClassName, values.Cost]], AT_ONCE] = {}
    compare: CompareConfig = CompareConfig()
    drift: DriftConfig = DriftConfig()
    history: Annotated[HistoryConfig, AT_ONCE] = HistoryConfig()
    estimates: Annotated[EstimatesConfig, AT_ONCE] = EstimatesConfig()
    alerts: Annotated[AlertsConfig, AT_ONCE] = AlertsConfig()
    limits: Annotated[Limits, AT_ONCE] = Limits()
    export: Annotated[ExportCaps, AT_ONCE] = ExportCaps()

    def __post_init__(self) -> None:
        self._check_windows()
        self._check_objectives()
        self._check_audit()
        check_inputs(self.inputs)
        self._check_scores()
        self._check_fairness()
        self._check_classes()
        if self.is_multilabel:
            self._check_multilabel()
        else:
            self._check_threshold()
            self._check_reading()

    def _check_windows(self) -> None:
        if len({window.us for window in self.windows}) < len(self.windows):
            raise Conflict("windows", "has two of the same length. Remove one")
        if self.join.settle is not None and self.basis == "label":
            raise Conflict(
                "join.settle", "applies only with `time_basis: prediction`. Set that, or remove it"
            )
        if self.alert_window not in self.window_names:
            raise Conflict(
                "alerts.window", f"is not a window. Use one of {', '.join(self.window_names)}"
            )

    def _check_objectives(self) -> None:
        for key in ("objectives", "slice_objectives"):
            for score in getattr(self.alerts, key):
                if headlines()[score].takes_beta and not self.betas:
                    raise Conflict(f"alerts.{key}.{score}", "needs `betas`. List one, such as [2]")
        if self.alerts.slice_objectives and not self.slices:
            raise Conflict("alerts.slice_objectives", "needs `slices`. Name one, or remove it")

    def _check_audit(self) -> None:
        if self.labels.sample_rate and self.join.implied_label is not None:
            raise Conflict(
                "labels.sample_rate",
                "says that cases without a label were not audited, and join.implied_label that "
                "they are of one class. Remove one",
            )
        audits = self.labels.sample_rate
        if (
            isinstance(audits, dict)
            and self.unknown_predictions == "wrong"
            and INVALID not in audits
        ):
            raise Conflict(
                "labels.sample_rate",
                f"has no rate for answers that are no class. Add one, like `{INVALID}: 0.1`",
            )

    def _check_scores(self) -> None:
        if self.top_k and (self.predictions.confidence or not self.score_paths):
            raise Conflict("top_k", "needs `predictions.scores`. Set that, or remove it")
        if self.predictions.confidence and (self.threshold is not None or self.is_multilabel):
            raise Conflict(
                "predictions.confidence",
                "is that of the one class which the event names. Remove it, or remove "
                + ("`kind`" if self.is_multilabel else "`threshold`"),
            )

    def _check_fairness(self) -> None:
        if unknown := [name for name in self.fairness if name not in self.slices]:
            raise Conflict("fairness", f"has {unknown[0]!r}, which is no slice. Add it to `slices`")
        if self.fairness and self.positive_class is None:
            raise Conflict("fairness", "needs `positive_class`. Name the class to compare")

    def _check_threshold(self) -> None:
        if self.threshold is not None and (len(self.classes or ()) != 2 or not self.positive_class):
            raise Conflict(
                "threshold",
                "needs two `classes` and a `positive_class`, such as "
                "`classes: [ok, fraud]` and `positive_class: fraud`",
            )

    def _check_reading(self) -> None:
        own = self.predictions
        if self.tag_separator:
            raise Conflict("tag_separator", "needs `kind: multilabel`. Set that, or remove it")
        if own.score_of == "positive_class" and not self.positive_class:
            raise Conflict("predictions.score_of", "needs `positive_class`. Name that class")
        if own.output == ("score" if self.threshold is None else "class"):
            remedy = "needs `threshold`" if self.threshold is None else "rules out `threshold`"
            raise Conflict("predictions.output", f"is {own.output}, which {remedy}")
        if self.threshold is None or not own.missing_class:
            return
        if (own.missing_class == self.positive_class) != (self.threshold <= 0):
            raise Conflict(
                "predictions.missing_class", "stands for the score 0, which means the other class"
            )

    def _check_multilabel(self) -> None:
        for key, is_set in {
            "top_k": self.top_k,
            "positive_class": self.positive_class and not self.fairness,
            "predictions.sample_rate": isinstance(self.predictions.sample_rate, dict),
            "labels.sample_rate": isinstance(self.labels.sample_rate, dict),
        }.items():
            if is_set:
                remedy = "Give the path of a field" if "." in key else "Remove it"
                raise Conflict(key, f"needs one class for each case, not a set of tags. {remedy}")
        cells = [(truth, name) for truth, row in self.costs.items() for name in row]
        if any((t == ABSENT) == (p == ABSENT) and (t != p or t == ABSENT) for t, p in cells):
            raise Conflict("costs", f"must set each tag against {ABSENT}, or against itself")

    def _check_classes(self) -> None:
        if self.classes is not None and not 2 <= len(self.classes) <= self.limits.classes:
            raise Conflict(
                "classes", f"must list from 2 to {self.limits.classes} classes (limits.classes)"
            )
        fold, spellings = self.fold, dict[str, str]()
        listed = set(self.classes or ())
        renamed = {fold(spelling): name for spelling, name in self.class_map.items()}
        for key, name in self.named_classes().items():
            if renamed.get(fold(name), name) != name and not key.startswith("classes."):
                new = renamed[fold(name)]
                remedy = f"renames. Use {new!r}" if new else "makes no class. Remove one"
                raise Conflict(key, f"is {name!r}, which class_map {remedy}")
            if listed and name not in listed:
                raise Conflict(key, f"is {name!r}, which is not in `classes`. Add it there")
            if (first := spellings.setdefault(fold(name), name)) != name:
                raise Conflict("ignore_case", f"makes {first!r} and {name!r} one class. Keep one")

    def named_classes(self) -> dict[str, str]:
        """Every class that the config names, by the key that does."""
        named = {f"classes.{name}": name for name in self.classes or ()} | {
            "positive_class": self.positive_class,
            "join.implied_label": self.join.implied_label,
            "labels.constant": self.labels.constant,
        }
        named |= {f"class_map.{spelling}": name for spelling, name in self.class_map.items()}
        renamed = set(map(self.fold, self.class_map))
        by_class: dict[str, object] = {
            "drift.baseline_recall": self.drift.baseline_recall,
            "drift.baseline_support": self.drift.baseline_support,
            "drift.baseline_shares": self.drift.baseline_shares,
            "alerts.class_objectives": self.alerts.class_objectives,
            "predictions.scores": self.predictions.scores,
        }
        for stream in STREAMS:
            by_class[f"{stream}.sample_rate"] = self.stream(stream).sample_rate
            if self.stream(stream).missing_class != "[]":  # which is no tag
                named[f"{stream}.missing_class"] = self.stream(stream).missing_class
            for spelling, name in self.stream(stream).class_map.items():
                if name and self.fold(name) not in renamed:
                    named[f"{stream}.class_map.{spelling}"] = name
        for key, setting in by_class.items():
            if isinstance(setting, dict):
                has_invalid = key.endswith("sample_rate") and self.counts_invalid
                named |= {f"{key}.{n}": n for n in setting if not (has_invalid and n == INVALID)}
        for truth, row in self.costs.items():
            own = {f"costs.{truth}": truth} | {f"costs.{truth}.{name}": name for name in row}
            reserved = (INVALID, ABSENT) if self.is_multilabel else (INVALID,)
            named |= {key: name for key, name in own.items() if name not in reserved}
        return {key: name for key, name in named.items() if name is not None}

    def fold(self, name: str) -> str:
        """What two spellings of one class have in common."""
        return name.casefold() if self.ignore_case else name

    @property
    def is_multilabel(self) -> bool:
        return self.kind == "multilabel"

    @property
    def counts_invalid(self) -> bool:
        """Whether the config makes a mistake of an answer that is no class."""
        if self.unknown_predictions is None:
            return self.classes is not None and (self.threshold is None or self.is_multilabel)
        return self.unknown_predictions == "wrong"

    @property
    def is_weighted(self) -> bool:
        return any(own.sample_rate or own.weight for own in (self.predictions, self.labels))

    @property
    def basis(self) -> TimeBasis:
        return self.time_basis or ("label" if self.join.implied_label is None else "prediction")

    @property
    def settle(self) -> Duration:
        return self.join.settle or self.join.horizon

    @property
    def window_names(self) -> list[str]:
        return [*(window.text for window in self.windows), ALL]

    @property
    def alert_window(self) -> str:
        """By default the window nearest to an hour."""
        nearest = min(self.windows, key=lambda w: abs(math.log(w.us / 3600e6)), default=None)
        return self.alerts.window or (nearest.text if nearest else ALL)

    @property
    def slice_paths(self) -> list[EventPath]:
        return list(dict.fromkeys(own.path for own in self.slices.values()))

    @property
    def watched_inputs(self) -> dict[str, EventPath]:
        return watched(self.inputs, self.slices)

    @property
    def only_slices(self) -> tuple[str, ...]:
        """The paths of the watched inputs that the model may not be given."""
        return tuple(p.text for p in self.watched_inputs.values() if p not in self.inputs.values())

    @property
    def score_paths(self) -> list[EventPath]:
        scores = self.predictions.confidence or self.predictions.scores
        return list(scores.values()) if isinstance(scores, dict) else [scores] if scores else []

    @property
    def reads_headers(self) -> bool:
        formats = {self.predictions.format, self.labels.format}
        return bool(formats & {"kserve", "seldon", "cloudevents", "debezium"}) or any(
            path.origin == "header" for stream in STREAMS for path in self.paths(stream)
        )

    def fields(self, stream: Stream) -> dict[str, EventPath]:
        """The paths that are read from each event, by config key. For several, see `key_in`."""
        own = self.stream(stream).fields()
        if stream == "labels":
            return own
        lists = [own[key] for key in ("class", "scores") if key in own]
        names = {key_in("names", p): p for path in lists for p in self.names_beside(path)}
        inputs = {key_in("inputs", path): holder(path) for path in self.inputs.values()}
        return inputs | own | names | {key_in("slices", path): path for path in self.slice_paths}

    def names_beside(self, path: EventPath) -> list[EventPath]:
        """Where an event may name the classes of the list of numbers at that path.

        They are read only to reject an event whose names contradict the order of `classes`.
        """
        own = self.predictions
        is_settled = not self.classes or own.names is None or own.has_names
        if is_settled or (path.is_default and own.is_from_server):
            return []
        others = filter(None, map(path.beside, NAME_KEYS))
        return [other for other in others if other not in (path, self.labels.class_)]

    def paths(self, stream: Stream) -> list[EventPath]:
        """Those of the fields, and of the conditions."""
        return [*self.fields(stream).values(), *self.stream(stream).where]

    @property
    def topics(self) -> dict[Stream, str]:
        return {stream: self.stream(stream).topic for stream in STREAMS}

    def stream(self, name: Stream) -> PredictionsConfig | LabelsConfig:
        return self.predictions if name == "predictions" else self.labels

    def reading_slices(self, texts: Iterable[str]) -> "TaskConfig":
        """For a decoder that must also read these, which may have been removed."""
        texts = [*texts, *(own.text for own in self.slices.values())]
        return replace(self, slices={text: Slice.of_text(text) for text in texts})

    def rules(self) -> Rules:
        return Rules(
            horizon_us=self.join.horizon.us,
            grace_us=self.join.grace.us,
            settle_us=self.settle.us if self.basis == "prediction" else 0,
            time_basis=self.basis,
            implied_label=self.join.implied_label,
            windows_us={window.text: window.us for window in self.windows},
            betas=self.betas,
            slice_paths=tuple(dict.fromkeys(own.text for own in self.slices.values())),
            drift=self.drift.settings(),
            accept_at=self.drift.accept_at,
            max_classes=self.limits.classes,
            max_models=self.limits.models,
            max_slice_values=self.limits.slice_values,
            positive_class=self.positive_class,
            scores_source=self._scores_source(),
            classes=self.classes or (),
            is_multilabel=self.is_multilabel,
            is_weighted=self.is_weighted,
            baseline=self.compare.baseline,
            history_days=self.history.days,
            midnight=self.history.timezone,
            input_paths=tuple(path.text for path in self.watched_inputs.values()),
            only_slices=self.only_slices,
            sample=self.join.sample,
        )

    def _scores_source(self) -> str:
        stored = stored_values(self, READS_PROBABILITIES)
        if self.predictions.confidence is None:
            del stored["predictions.confidence"]  # released state has no place for it
        return json.dumps(list(stored.values()))

    def meaning(self) -> dict[str, object]:
        """The settings that give stored counts their meaning, leaving out those that are unset."""
        stored = stored_values(self, REFUSED)
        return {key: value for key, value in stored.items() if value is not None}

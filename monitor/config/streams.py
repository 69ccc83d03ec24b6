"""The config keys of a task's two streams: where each field is, and which events count."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Struct, field

from monitor.config import values
from monitor.config.changes import (
    NEEDS_RECOUNT,
    READS_PROBABILITIES,
    REFUSED,
    REFUSED_ONCE_SET,
    STARTS_EMPTY,
    refused_unless,
)
from monitor.config.values import ClassName, Conflict, Topic
from monitor.syntax.paths import EventPath

Format = Literal["json", "oip", "kserve", "seldon", "sagemaker", "cloudevents", "debezium"]
OutputForm = Literal["class", "score", "probabilities", "logits", "ranking", "label_with_score"]
Conditions = dict[EventPath, Annotated[tuple[str, ...], values.OR_ONE]]
ClassMap = dict[ClassName, ClassName | None]  # None is no class
Rates = dict[ClassName, values.Rate]  # by predicted class

ASSUMED_RATE = 0.01  # where each event gives its own, which the config cannot know
# A list under one of these names may say which class each of the scores beside it is of.
NAME_KEYS = (
    *("labels", "classes", "names", "class_names", "all_classes", "displayNames"),
    *("indices", "class_ids", "top_classes"),
)


def _stored_path(stream: "StreamConfig", path: EventPath | None) -> str | None:
    if path is None:
        return None
    return "the format's own" if path.is_default and stream.format != "json" else path.text


def _stored_conditions(_: object, conditions: Conditions) -> dict[str, object] | None:
    return {p.text: sorted(own) if own[1:] else own[0] for p, own in conditions.items()} or None


def _stored_rate(stream: "StreamConfig", rate: EventPath | Rates | None) -> str | None:
    """The numbers may change, as the sampling does. Each event keeps the rate it was read with."""
    return "by predicted class" if isinstance(rate, dict) else _stored_path(stream, rate)


def _stored_scores(
    _: object, scores: EventPath | dict[str, EventPath] | None
) -> list[tuple[str, str]]:
    paths = scores if isinstance(scores, dict) else {"": scores} if scores else {}
    return sorted((name, path.text) for name, path in paths.items())


def _stored_names(_: object, path: EventPath | None) -> str | None:
    if path is None:
        return "null"
    return None if path.is_default else path.text


def key_in(setting: str, path: EventPath) -> str:
    """The key of one of a setting's several paths, such as those of `slices`."""
    return f"{setting} {path.text}"


_PATH_REFUSED = REFUSED.stored_as(_stored_path)
_CONDITIONS_REFUSED = REFUSED.stored_as(_stored_conditions)
# Released state has the text `null` where a spelling is mapped to no class.
MAP_REFUSED = REFUSED.stored_as(lambda _, own: {k: v or "null" for k, v in own.items()} or None)


class StreamConfig(Struct, frozen=True):
    """The keys that both streams have, with the defaults for labels."""

    topic: Annotated[Topic, REFUSED, NEEDS_RECOUNT] = "labels"
    format: Annotated[Format, refused_unless("json")] = "json"
    rows: Annotated[EventPath | None, _PATH_REFUSED] = None
    where: Annotated[Conditions, _CONDITIONS_REFUSED] = {}
    id: Annotated[EventPath, _PATH_REFUSED] = EventPath.default("id")
    class_: Annotated[EventPath, _PATH_REFUSED] = field(
        default=EventPath.default("label"), name="class"
    )
    time: Annotated[EventPath | None, _PATH_REFUSED] = EventPath.default("timestamp")
    class_map: Annotated[ClassMap, MAP_REFUSED] = {}
    missing_class: Annotated[ClassName | None, REFUSED_ONCE_SET] = None
    exclude: Annotated[Conditions, _CONDITIONS_REFUSED] = {}
    sample_rate: Annotated[EventPath | Rates | None, REFUSED.stored_as(_stored_rate)] = None
    weight: Annotated[EventPath | None, _PATH_REFUSED] = None

    def __post_init__(self) -> None:
        for key in ("sample_rate", "weight"):
            path = getattr(self, key)
            if isinstance(path, EventPath) and values.is_number(path.text):
                raise Conflict(
                    key,
                    "is one number for all events, which changes no score. Give the path of a "
                    "field" + ", or rates by predicted class, like {ok: 0.1}" * (key != "weight"),
                )

    @property
    def is_from_server(self) -> bool:
        """Whether the format finds a model's outputs by itself."""
        return self.format in ("oip", "kserve", "seldon", "sagemaker")

    @property
    def least_rate(self) -> float:
        """For the limits that must allow for sampling."""
        if isinstance(self.sample_rate, dict):
            return min(self.sample_rate.values(), default=1)
        return ASSUMED_RATE if self.sample_rate else 1

    @property
    def weight_spread(self) -> float:
        """How many times as much one event can weigh as another."""
        return 1 / min(self.least_rate, ASSUMED_RATE if self.weight else 1)

    def place_of(self, path: EventPath) -> str:
        """For a message, which must not name a path that neither the user nor the events have."""
        if path.is_default and self.is_from_server:
            return f"in the {self.format} message"
        if path.is_default and self.rows and path == self.class_:
            return f"in the rows at `{self.rows.text}`"
        return f"at `{path.text}`"

    def fields(self) -> dict[str, EventPath]:
        """The paths that are read from each event, by config key. For several, see `key_in`."""
        paths = {}
        settings = msgspec.structs.astuple(self)  # `fields` would work out every type again
        for key, setting in zip(self.__struct_encode_fields__, settings, strict=True):
            if isinstance(setting, EventPath):
                paths[key] = setting
            elif isinstance(setting, Mapping) and key != "where":
                own = setting if key == "exclude" else setting.values()
                paths |= {key_in(key, p): p for p in own if isinstance(p, EventPath)}
        paths.pop("rows", None)
        return paths


class LabelsConfig(StreamConfig, frozen=True):
    constant: Annotated[ClassName | None, REFUSED] = None
    output: Annotated[Literal["class", "flags"] | None, REFUSED_ONCE_SET] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.constant is not None and not self.class_.is_default:
            raise Conflict("constant", "gives every label its class. Remove it, or remove `class`")

    def fields(self) -> dict[str, EventPath]:
        is_read = self.constant is None
        return {key: path for key, path in super().fields().items() if is_read or key != "class"}


class PredictionsConfig(StreamConfig, frozen=True):
    topic: Annotated[Topic, REFUSED, NEEDS_RECOUNT] = "predictions"
    class_: Annotated[EventPath, _PATH_REFUSED] = field(
        default=EventPath.default("prediction"), name="class"
    )
    model: Annotated[EventPath | None, _PATH_REFUSED] = EventPath.default("model")
    version: Annotated[EventPath | None, _PATH_REFUSED] = EventPath.default("model_version")
    scores: Annotated[
        EventPath | dict[ClassName, EventPath] | None,
        READS_PROBABILITIES.stored_as(_stored_scores),
    ] = EventPath.default("scores")
    confidence: Annotated[EventPath | None, READS_PROBABILITIES.stored_as(_stored_path)] = None
    value: Annotated[EventPath | None, STARTS_EMPTY] = None
    output: Annotated[OutputForm | None, REFUSED_ONCE_SET] = None
    score_of: Annotated[Literal["label", "positive_class"] | None, REFUSED_ONCE_SET] = None
    # The default is not read. It differs from null, which says that no field names the scores.
    names: Annotated[EventPath | None, REFUSED_ONCE_SET.stored_as(_stored_names)] = (
        EventPath.default("names")
    )
    class_pattern: Annotated[Annotated[str, values.parse_pattern] | None, REFUSED_ONCE_SET] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        is_unset = self.scores is None or getattr(self.scores, "is_default", False)
        if self.confidence and not is_unset:
            raise Conflict("confidence", "takes the place of `scores`. Remove one")
        if self.score_of and self.output not in (None, "label_with_score"):
            raise Conflict("score_of", "applies only to `output: label_with_score`. Remove one")

    def fields(self) -> dict[str, EventPath]:
        return {k: path for k, path in super().fields().items() if k != "names" or self.has_names}

    @property
    def has_names(self) -> bool:
        return self.names is not None and not self.names.is_default

    @property
    def is_class_in_scores(self) -> bool:
        """Whether the class is that of the largest score, even where each class has a field."""
        return self.class_.text in ("scores", getattr(self.scores, "text", None))

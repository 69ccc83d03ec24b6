"""A finding: one thing that is wrong with a task or a model version, or worth knowing."""

from collections.abc import Mapping
from string import Formatter
from typing import Literal, NamedTuple

from monitor.findings.wording import model_title, printable
from monitor.findings.yaml_text import Value, flow

Severity = Literal["critical", "warning", "info"]  # worst first
State = Literal["alarm", "warning", "unknown", "healthy", "idle", "ignored"]  # likewise
# What a finding means for the scores, beside its severity: they may be wrong; they are too old to
# judge by; they are too few; they leave open whether the model works at all; or the version is no
# longer in use. All but `no_evidence` hold up a release, which counts its own pairs.
Effect = Literal["doubt", "stale", "no_evidence", "unproven", "idle"]
# The labels of a finding that its series and its alert have. Any other may hold free text.
SUBJECT_LABELS = ("class", "slice", "slice_value", "input", "stream", "window", "score", "beta")


class Name(str):
    """Text from an event, such as a class. An output may set it apart from our own words."""


class Sentence(tuple[str, ...]):
    """Its parts in order, some of which are a `Name`. Keys of the config stand in backticks."""

    def __str__(self) -> str:
        return printable("".join(self))


def say(template: str, *names: str, **texts: object) -> Sentence:
    """Each `{}` takes a name from an event. Each `{key}` takes our own text, or a `Sentence`."""
    parts, left = list[str](), iter(names)
    for literal, key, spec, _ in Formatter().parse(template):
        parts.append(literal)
        if key == "":
            parts.append(Name(next(left)))
        elif key is not None:
            own = texts[key]
            parts += own if isinstance(own, Sentence) else [format(own, spec or "")]
    return Sentence(filter(None, parts))


def plain(text: str) -> Sentence:
    return Sentence([text])


class Found(NamedTuple):
    """What a check's function says of one subject. Its declaration gives the rest."""

    summary: Sentence
    # What it is about within the task or version, and what else tells it from the check's other
    # findings: `class`, `slice` and `slice_value`, `stream`, `window`, `score`, and so on.
    labels: Mapping[str, str] = {}
    since: int | None = None
    # As they are now. An alert prints each after its name, such as `recall` or `rejected_share`.
    figures: Mapping[str, float | None] = {}
    remedy: str | None = None  # in place of the check's
    settings: Mapping[str, Value] = {}  # that would mend it, by their keys within the task
    # The detector's `Change` or the missed `Objective` that it tells of, if any. The API lists
    # those as `alarms` and `missed_objectives`.
    grounds: object = None
    # No model and no ordinary traffic would give it, so `monitor check` fails the config for it.
    is_certain: bool = False


class Finding(NamedTuple):
    code: str
    severity: Severity
    effect: Effect | None
    model: str | None  # with its version. None for the task as a whole
    labels: Mapping[str, str]
    since: int | None
    figures: Mapping[str, float | None]
    summary: Sentence
    remedy: str
    settings: Mapping[str, Value]
    grounds: object = None
    is_certain: bool = False

    @property
    def setting_lines(self) -> list[str]:
        return [f"{key}: {flow(value)}" for key, value in self.settings.items()]

    @property
    def advice(self) -> str:
        """The remedy, with its settings."""
        settings = " and ".join(f"`{line}`" for line in self.setting_lines)
        return printable(f"{self.remedy} Set {settings}." if settings else self.remedy).strip()

    @property
    def in_full(self) -> str:
        """For a reader who has no heading to tell which version it is about."""
        whose = "" if self.model is None else f"Model {model_title(self.model)}: "
        return f"{whose}{self.summary} {self.advice}".strip()

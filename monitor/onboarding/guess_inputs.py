"""Proposes the fields that may be the model's inputs. Any that could name a person is left out."""

import re
from collections import Counter
from collections.abc import Iterator

from monitor.config.inputs import WILDCARD
from monitor.engine.events import STREAMS
from monitor.engine.input_values import MAX_INPUTS
from monitor.onboarding import fields, shapes
from monitor.onboarding.advice import Setting, offer
from monitor.onboarding.survey import Survey
from monitor.sources.files.table import folded

_HOLDERS = ("features?|inputs?",)
_NO_INPUTS = (
    "(.*_)?(timestamp|ts|date|datetime|at|year|month|week|day)|time|unnamed.*|index",
    "(.*_)?(model|version|host|latency|proba?|probs|probabilit(y|ies)|confidence|logits?)(_.*)?",
    "scores?|target|outcome|y|y_.*",
)
_PERSONAL_NAME = re.compile(
    r"(^|_)((first|last|full|sur|user|nick)?name|user|e?mail|(tele)?phone|mobile|address|street|ip"
    r"|zip(code)?|post(al_?)?code|ssn|passport|iban|card|account|dob|birth[a-z]*|lat(itude)?|lon"
    r"|lng|longitude|password|secret|token|cookie|session|sex|gender|race|ethnicity|religion"
    r"|postal|plz|nationality|[a-z]*holder)(_|$)"
    r"|(^|_)(customer|client|patient|person|member|owner|author|sender|recipient|pay(ee|er))$"
)
_PERSONAL_VALUE = re.compile(
    r"\S+@\S+\.\w+|\+[0-9 ()-]{8,}|\(?[0-9]{3}[ )-]+[0-9]{2,4}[ -][0-9]{4}"
    r"|[0-9]{1,3}(\.[0-9]{1,3}){3}|([0-9]{4}[ -]?){3}[0-9]{4}"
    r"|([0-9a-fA-F]{0,4}:){3,7}[0-9a-fA-F]{1,4}|[A-Z]{2}[0-9]{2}[A-Z0-9 ]{11,}"  # IPv6, an IBAN
    r"|(?=.*[a-fA-F])[0-9a-fA-F-]{16,}"  # a hash or a UUID, as of a device
)
_LEAST_EVENTS, _MOST_EVENTS = 20, 2000


def guess_inputs(found: Survey, may_hold_truth: bool) -> Iterator[Setting]:
    """With `may_hold_truth`, it is still a question which field the truth is."""
    task, events = found.task, found.samples[0].events[:_MOST_EVENTS]
    columns = shapes.columns_of(events)
    if task.predictions.is_from_server:
        if any(path.startswith("captureData.endpointInput") for path in columns):
            comment = "To watch the request's fields, if none is personal:"
            yield offer("inputs", {"input": "input.*"}, comment)
        return
    used = {folded(path.text) for stream in STREAMS for path in task.paths(stream)}
    # Such as is_fraud or fraud_score, which hold the truth or the answer.
    classes = {
        fields.words(fields.text_of(own)) for own in columns.get(task.predictions.class_.text, ())
    }
    of_class = f"((is|was|p)_)?({'|'.join(classes)})(_(score|flag))?"
    common = _usual_in_a_version(found)
    paths = [
        path
        for path, values in columns.items()
        if used.isdisjoint(map(folded, _with_parents(path)))
        if len(values) >= _LEAST_EVENTS
        if len(values) >= len(events) / 2 or path in common
        if _is_named_like_one(path) and fields.rank(path, [of_class]) is None
        if _are_inputs(values) or _is_vector(path, values)
        if not _tells_the_truth(found, path, may_hold_truth)
    ]
    held = [p for p in paths if any(fields.rank(o, _HOLDERS) == 0 for o in _with_parents(p)[:-1])]
    names: dict[str, str] = {}
    for path in (held or paths)[:MAX_INPUTS]:
        name = fields.words(path)
        if not name[:1].isalpha() or name in names:
            name = f"input_{len(names) + 1}"
        names[name] = path + WILDCARD * _is_vector(path, columns[path])
    for number, (name, path) in enumerate(names.items()):
        comment = "" if number else "watched for breakage; remove any that the model is not given"
        yield Setting(f"inputs.{name}", path, comment)


def _usual_in_a_version(found: Survey) -> set[str]:
    """The paths in half of some version's predictions, since versions may differ in inputs."""
    events = found.predictions.events[:_MOST_EVENTS]
    sizes = Counter(event.model for event in events)
    counts = Counter((event.model, path) for event in events for path in event.fields)
    return {path for (own, path), n in counts.items() if n >= max(_LEAST_EVENTS, sizes[own] / 2)}


def _tells_the_truth(found: Survey, path: str, may_hold_truth: bool) -> bool:
    """Whatever its name: it could be the truth, or its few values give each label away."""
    events, truths = found.predictions.events[:_MOST_EVENTS], found.truths
    texts = [fields.text_of(event.fields.get(path)) for event in events]
    kinds, classes = len(set(texts) - {""}), len(found.predictions.classes)
    if may_hold_truth and (kinds == classes or set(texts) <= {"", *found.predictions.classes}):
        return True
    pairs = [(t, truths[e.id]) for t, e in zip(texts, events, strict=True) if t and e.id in truths]
    labels = Counter(truth for _, truth in pairs)
    commonest = {text: count for (text, _), count in reversed(Counter(pairs).most_common())}
    missed, by_chance = (
        len(pairs) - n for n in (sum(commonest.values()), max([0, *labels.values()]))
    )
    return kinds <= 2 * len(labels) and missed < by_chance / 20


def amount_field(found: Survey) -> Iterator[Setting]:
    events = [event.fields for event in found.predictions.counted]
    for path in shapes.paths_of(events[:1]):
        if re.fullmatch(r"(.*_)?(amount|amt|price)(_.*)?", fields.words(path)):
            numbers = (fields.number_of(event.get(path)) for event in events)
            if all(number is not None and number >= 0 for number in numbers):
                yield offer(
                    "predictions.value", path, "For precision and recall by amount as well:"
                )
                return


def _with_parents(path: str) -> list[str]:
    steps = path.split(".")
    return [".".join(steps[: count + 1]) for count in range(len(steps))]


def _is_named_like_one(path: str) -> bool:
    tests = fields.names_an_id, fields.names_a_label, fields.names_a_prediction
    return not (
        path.startswith("@")
        or path == fields.OWN
        or any(test(path) for test in (*tests, fields.names_the_truth))
        or fields.rank(path, _NO_INPUTS) is not None
        or _PERSONAL_NAME.search(fields.words(path))
    )


def _is_vector(path: str, values: list[object]) -> bool:
    first = values[0] if fields.rank(path, _HOLDERS) == 0 else None
    return isinstance(first, list) and {*map(type, first)} <= {int, float, bool}


def _are_inputs(values: list[object]) -> bool:
    """Scalars that vary, and are no times, no ids and nobody's details."""
    texts = list(filter(None, map(fields.text_of, values)))
    are_tokens = all(re.fullmatch(r"[\w-]+", text) for text in texts if not text.startswith("-"))
    are_ids = are_tokens and len(set(texts)) > 0.98 * len(texts)
    is_personal = sum(bool(_PERSONAL_VALUE.fullmatch(text)) for text in texts) > len(texts) / 20
    are_objects = any(text.startswith("{") for text in texts)
    is_odd = are_ids or is_personal or are_objects or fields.are_times(texts)
    return len(set(texts)) > 1 and not is_odd

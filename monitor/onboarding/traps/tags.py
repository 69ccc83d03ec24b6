"""Sets of tags, which would be taken for batches of rows, or for one class each."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

from msgspec import UNSET

from monitor.decode.entries import as_ranked
from monitor.findings.finding import Finding, Severity
from monitor.findings.spellings import respellings
from monitor.findings.wording import percent
from monitor.findings.yaml_text import is_writable
from monitor.onboarding.advice import Cure, Setting, finding, note, warning
from monitor.onboarding.fields import is_one_hot, names_an_id, numbers_of, words
from monitor.onboarding.samples import Sample, not_blank
from monitor.syntax.text import as_text, is_name
from monitor.syntax.wrapped import unwrapped

_USUAL = {",", ";", "|"}  # between tags. The decoder knows these, if `classes` lists the tags
_IN_NAMES = set(" _-./&+:")  # these may as well stand within a class's name
_MARKS = r"(?<=[^\W_])[\W_]+(?=[^\W_])"  # between two words
_TAG_NAME = r"(.*_)?(tags?|topics|genres|multi_?hot|multi_?labels?)(_.*)?"
LEAST_MISSING_REPEATS = 3

Verdict = Literal["tags", "rows"] | None


def tag_lists(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    if labels.task.is_multilabel:
        return
    sides = predictions.unsplit(), labels.unsplit()
    sent = [not_blank(side.sent) for side in sides]
    found = [_separator(own) for own in sent]
    has_tags = found[1] or any(isinstance(_parsed(v), list) for v in sent[1])
    separators = set(filter(None, found if has_tags else ()))
    predicted, true = ([_parsed(v, separators) for v in own] for own in sent)
    if not true or sum(isinstance(value, list | Mapping) for value in true) <= len(true) / 2:
        return
    verdicts = {_verdict(sides[0], predicted), _verdict(sides[1], true)}
    are_named = any(re.fullmatch(_TAG_NAME, words(side.config.class_.text)) for side in sides)
    has_several = any(len(names_in(value)) > 1 for value in true)
    is_no_batch = has_several and not any(isinstance(value, list) for value in sent[1])
    has_score_for_each = _are_scores(predicted) and 0 < _width(true) == _width(predicted)
    is_likely = are_named or is_no_batch or (has_score_for_each and not predictions.is_split)
    if "rows" in verdicts or _are_one_hot(true) or not ("tags" in verdicts or is_likely):
        return
    text = "Tags: each case has a set of tags, not one class or a batch of rows."
    settings = [Setting("kind", "multilabel", "each case has a set of tags, in any order")]
    if len(separators) == 1:
        (mark,) = separators
        settings.append(Setting("tag_separator", mark, "what stands between two tags"))
        texts = {value for own in sent for value in own if isinstance(value, str)}
        is_reordered = len({frozenset(_parts(text, separators)) for text in texts}) < len(texts)
        if mark not in _USUAL and (mark in _IN_NAMES or not is_reordered):
            question = f"Confirm that {mark!r} separates tags, and is no part of a class's name."
            settings = [
                Setting("kind", "multilabel", "Confirm that a case can have several tags.", True),
                Setting("tag_separator", mark, question, True),
            ]
    settings += _class_settings(labels, predicted, true, lists_all=len(separators) > 1)
    for side in sides:
        if blank := side.sent.count("") + side.sent.count(UNSET):
            share = percent(blank / len(side.sent))
            text += f" {share} of the {side.stream} are empty, and are in no score."
            question = f"Confirm that an empty value in the {side.stream} means no tags."
            settings.append(Setting(f"{side.stream}.missing_class", "[]", question, True))
    severity: Severity = "warning" if settings[0].is_open else "critical"
    yield finding(severity, "tags", text, *_without_rows(settings, predictions, labels))


def flags_or_rows(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    """Lists of 0 and 1 that are all of one length. Only `init` asks: a config is the answer."""
    if not (predictions.is_split and labels.is_split):
        return
    sides = predictions.unsplit(), labels.unsplit()
    predicted, true = (not_blank(side.sent) for side in sides)
    if not 0 < _width(predicted) == _width(true) or _are_scores(predicted):
        return
    if "rows" in (_verdict(sides[0], predicted), _verdict(sides[1], true)):
        return
    text = f"Lists: each event has {_width(true)} flags, which could be cases or tags."
    if words(sides[0].config.class_.text).endswith("s"):
        text += (
            " By the field's name they are taken for a batch of cases. If they are one case's "
            "tags, write `class` in place of each `rows`, and set `kind: multilabel` and `classes`."
        )
        yield note("flags", text)
        return
    question = (
        "Confirm that each list holds a flag for each tag of one case. If it is a batch of cases "
        "instead, write `rows` in place of each `class`, and remove `classes`."
    )
    kind = Setting("kind", "multilabel", question, True)
    settings = [kind, *_class_settings(labels, predicted, true, lists_all=False)]
    yield warning("flags", text, *_without_rows(settings, predictions, labels))


def _without_rows(settings: list[Setting], *samples: Sample) -> Cure:
    split = {s.stream: s.config.rows.text for s in samples if s.is_split and s.config.rows}
    paths = [Setting(f"{stream}.class", path) for stream, path in split.items()]
    return Cure([*paths, *settings], [f"{stream}.rows" for stream in split])


def are_one_case_each(sample: Sample, lists: Sequence[object]) -> bool:
    """As against batches of rows."""
    return _verdict(sample, list(lists)) == "tags"


def names_in(value: object) -> list[str]:
    """The classes or tags that a value names. A vector of scores or flags names none."""
    value = _parsed(value)
    if _is_vector(value):
        return []
    items = value if isinstance(value, list | Mapping) else [value]
    return [text for item in items if (text := as_text(item))]


def _parsed(value: object, separators: Collection[str] = ()) -> object:
    """A table's cell holds a list as text."""
    if isinstance(value, str) and (inner := unwrapped(value)) is not UNSET:
        value = inner
    elif isinstance(value, str) and separators:
        return _parts(value, separators)
    return (as_ranked(value) or value) if isinstance(value, list) else value


def _parts(text: str, separators: Collection[str]) -> list[str]:
    parts = re.split("|".join(map(re.escape, separators)), text)
    return [part.strip() for part in parts if part.strip()]


def _separator(values: Sequence[object]) -> str | None:
    """In `a|b`, tags stand alone and change places. The parts of one class's name keep theirs."""
    texts = [v for v in values if isinstance(v, str) and v[:1] not in "[({"]
    marks = Counter(m.strip() or " " for text in texts for m in re.findall(_MARKS, text))
    for mark in sorted(dict(marks.most_common(5)), key=_IN_NAMES.__contains__):
        lists = [parts for text in texts if (parts := _parts(text, [mark]))]
        several = [tuple(parts) for parts in lists if len(parts) > 1]
        firsts, later = {parts[0] for parts in lists}, {p for own in several for p in own[1:]}
        least = 0.02 * len(values) if mark in _USUAL | _IN_NAMES else 1
        if len(several) <= least or len(later & firsts) <= len(later) / 2:
            continue
        alone = {parts[0] for parts in lists if len(parts) == 1}
        free = alone | (later & firsts)
        used = [part in free and own.count(part) == 1 for own in several for part in own]
        vary = len(set(several)) > (mark in _IN_NAMES) and not alone.isdisjoint(later)
        if mark in _USUAL or (vary and sum(used) >= 0.8 * len(used) and is_writable(mark)):
            return mark
    return None


def _is_vector(value: object) -> bool:
    if not isinstance(value, list) or len(value) < 2:
        return False
    are_numbers = all(isinstance(item, int | float) for item in value)
    return are_numbers and (set(value) <= {0, 1} or any(type(item) is float for item in value))


def _width(values: Sequence[Any]) -> int:
    """Of vectors that all have the same, else 0."""
    widths = Counter(len(value) if _is_vector(value) else 0 for value in values)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return width if count >= 0.95 * len(values) else 0


def _are_one_hot(values: Sequence[object]) -> bool:
    return sum(is_one_hot(numbers_of(value) or []) for value in values) >= 0.9 * len(values)


def _are_scores(values: Sequence[object]) -> bool:
    scored = sum(any(n % 1 for n in numbers_of(value) or []) for value in values)
    return scored > len(values) / 2


def _verdict(sample: Sample, values: list[object]) -> Verdict:
    """Rows repeat a class, come with ids, and are alike in every position. Tags do not."""
    lists = [value for value in values if isinstance(value, list)]
    if not lists or _are_scores(values) or _are_one_hot(values):
        return None
    for path, column in sample.columns.items():
        if names_an_id(path) and path != sample.config.class_.text:
            lengths = [len(value) for value in column if isinstance(value, list)]
            if lengths == list(map(len, lists)):
                return "rows"
    if _width(values):
        return "tags" if _differ_by_position([v for v in lists if _is_vector(v)]) else None
    names = [[as_text(item) or "" for item in value] for value in lists]
    counts = Counter(name for own in names for name in own)
    chance = sum(n * n for n in counts.values()) / max(1, counts.total()) ** 2
    expected = sum(1 - (1 - chance) ** (len(own) * (len(own) - 1) // 2) for own in names)
    repeats = sum(len(set(own)) < len(own) for own in names)
    if repeats > expected / 5:
        return "rows"
    has_empty = any(not own for own in names) and any(len(own) > 1 for own in names)
    return "tags" if expected >= LEAST_MISSING_REPEATS or has_empty else None


def _differ_by_position(vectors: list[list[Any]]) -> bool:
    """A chi-squared test, four standard deviations out."""
    counts = [sum(map(bool, column)) for column in zip(*vectors, strict=False)]
    mean, freedom = sum(counts) / len(counts), len(counts) - 1
    spread = sum((count - mean) ** 2 for count in counts)
    return bool(
        spread > mean * (1 - mean / len(vectors)) * (freedom + 4 * (2 * freedom) ** 0.5 + 6)
    )


def _class_settings(
    labels: Sample, predicted: list[object], true: list[object], lists_all: bool
) -> Iterator[Setting]:
    task = labels.task
    guessed, given = (
        sorted({n for v in side for n in names_in(v) if is_name(n) and is_writable(n)})
        for side in (predicted, true)
    )
    class_map = respellings(guessed, given)
    names = sorted({*guessed, *given} - class_map.keys())
    positions = [str(position) for position in range(_width(predicted) or _width(true))]
    if task.classes is None:
        if positions and set(names) <= set(positions):
            comment = "the positions in each vector; the events give them no names"
            yield Setting("classes", positions, comment)
        elif positions:
            question = (
                f"The events hold vectors of {len(positions)} numbers, and do not say which tag "
                "each position is. List the tags in the model's order."
            )
            suggested = (names + [f"tag{position}" for position in positions])[: len(positions)]
            yield Setting("classes", suggested, question, True)
        elif lists_all:
            yield Setting("classes", names, "needed to split the text; add any that are missing")
    if class_map and not task.class_map:
        yield Setting("class_map", class_map, "these look like two spellings of one tag")
    if _are_scores(predicted) and task.threshold is None:
        question = (
            "Predictions hold a score for each tag, and the events do not say from which "
            "threshold up a tag is given. Give the one that your application uses."
        )
        yield Setting("threshold", "0.5", question, True)

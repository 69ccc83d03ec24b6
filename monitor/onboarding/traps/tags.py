"""Lists of classes, which may be a set of tags, a ranking or a batch of rows."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

from msgspec import UNSET

from monitor.decode.entries import entry_of
from monitor.findings.finding import Finding
from monitor.findings.spellings import respellings
from monitor.findings.wording import percent
from monitor.findings.yaml_text import is_writable
from monitor.onboarding import fields
from monitor.onboarding.advice import Setting, ask, finding, note, remove, warning
from monitor.onboarding.fields import (
    is_vector,
    mostly,
    names_in,
    numbers_of,
    parsed,
    text_of,
    words,
)
from monitor.onboarding.guess_classes import by_position
from monitor.onboarding.samples import Sample, not_blank

_USUAL = {",", ";", "|"}  # between tags. The decoder knows these, if `classes` lists the tags
_IN_NAMES = set(" _-./&+:")  # these may as well stand within a class's name
_MARKS = r"(?<=[^\W_])[\W_]+(?=[^\W_])"  # between two words
_TAG_NAME = r"(.*_)?(tags?|topics|genres|multi_?hot|multi_?labels?)(_.*)?"
LEAST_MISSING_REPEATS = 3


def first_of_ranked(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    """Several classes without scores, for a case that has one label."""
    whole, true = predictions.unsplit, labels.unsplit.given
    values = list(map(parsed, not_blank(whole.sent)))
    lists = [v for v in values if isinstance(v, list) and v and not entry_of(v)]
    lists = [own for own in lists if names_in(own) == list(map(text_of, own))]
    has_one_label = true and all(len(names_in(v)) == 1 and "|" not in str(v) for v in true)
    if len(lists) >= 0.9 * len(values) and has_one_label and _verdict(whole, lists) == "tags":
        comment = "the first of the ranked classes"
        if vary := len(set(map(len, lists))) > 1:
            comment = (
                "Confirm that each list is ranked. For sets of tags, see docs/recipes/tags.md."
            )
        yield note(
            "ranked_classes",
            "Ranked classes: each prediction lists several. The first is taken for the likeliest.",
            Setting("predictions.class", f"{whole.path}[0]", comment, vary),
            remove("predictions.rows"),
        )


def tag_lists(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    if labels.task.is_multilabel:
        return
    sides = predictions.unsplit, labels.unsplit
    sent = [not_blank(side.sent) for side in sides]
    found = [_separator(own) for own in sent]
    has_tags = found[1] or any(isinstance(parsed(v), list) for v in sent[1])
    separators = set(filter(None, found if has_tags else ()))
    predicted, true = ([_parts(v, separators) for v in own] for own in sent)
    if not mostly(lambda value: isinstance(value, list | Mapping), true):
        return
    verdicts = {_verdict(sides[0], predicted), _verdict(sides[1], true)}
    are_named = any(re.fullmatch(_TAG_NAME, words(side.path)) for side in sides)
    is_no_batch = any(len(names_in(v)) > 1 for v in true) and list not in map(type, sent[1])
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
        is_reordered = len({frozenset(_split(text, [mark])) for text in texts}) < len(texts)
        if mark not in _USUAL and (mark in _IN_NAMES or not is_reordered):
            question = f"Confirm that {mark!r} separates tags, and is no part of a class's name."
            settings = [
                ask("kind", "multilabel", "Confirm that a case can have several tags."),
                ask("tag_separator", mark, question),
            ]
    settings += _as_tags([predictions, labels], predicted, true, lists_all=len(separators) > 1)
    for side in sides:
        if blank := side.sent.count("") + side.sent.count(UNSET):
            share = percent(blank / len(side.sent))
            text += f" {share} of the {side.stream} are empty, and are in no score."
            question = f"Confirm that an empty value in the {side.stream} means no tags."
            settings.append(ask(f"{side.stream}.missing_class", "[]", question))
    yield finding("warning" if settings[0].is_open else "critical", "tags", text, *settings)


def flags_or_rows(predictions: Sample, labels: Sample) -> Iterator[Finding]:
    """Lists of 0 and 1 that are all of one length. Only `init` asks: a config is the answer."""
    sides = predictions.unsplit, labels.unsplit
    predicted, true = values = [not_blank(side.sent) for side in sides]
    are_flags = 0 < _width(predicted) == _width(true) and not _are_scores(predicted)
    if not (predictions.is_split and labels.is_split and are_flags):
        return
    if "rows" in map(_verdict, sides, values):
        return
    text = f"Lists: each event has {_width(true)} flags, which could be cases or tags."
    if words(sides[0].path).endswith("s"):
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
    settings = _as_tags([predictions, labels], predicted, true, lists_all=False)
    yield warning("flags", text, ask("kind", "multilabel", question), *settings)


def _as_tags(
    samples: Sequence[Sample], predicted: list[Any], true: list[Any], lists_all: bool
) -> Iterator[Setting]:
    """What else it takes to read those values as tags."""
    for sample in (own for own in samples if own.is_split):
        yield Setting(f"{sample.stream}.class", sample.unsplit.path)
        yield remove(f"{sample.stream}.rows")
    guessed, given = (
        fields.writable(n for v in own for n in names_in(v)) for own in (predicted, true)
    )
    task, class_map = samples[0].task, respellings(guessed, given)
    names = sorted({*guessed, *given} - class_map.keys())
    if not task.classes and (width := _width(predicted) or _width(true)):
        yield by_position(width, names, "tag")
    elif not task.classes and lists_all:
        yield Setting("classes", names, "needed to split the text; add any that are missing")
    if class_map and not task.class_map:
        yield Setting("class_map", class_map, "these look like two spellings of one tag")
    if _are_scores(predicted) and task.threshold is None:
        question = (
            "Predictions hold a score for each tag, and the events do not say from which "
            "threshold up a tag is given. Give the one that your application uses."
        )
        yield ask("threshold", "0.5", question)


def _parts(value: object, separators: Collection[str]) -> object:
    value = parsed(value)
    return _split(value, separators) if isinstance(value, str) and separators else value


def _split(text: str, separators: Collection[str]) -> list[str]:
    parts = re.split("|".join(map(re.escape, separators)), text)
    return [part.strip() for part in parts if part.strip()]


def _separator(values: Sequence[object]) -> str | None:
    """In `a|b`, tags stand alone and change places. The parts of one class's name keep theirs."""
    texts = [v for v in values if isinstance(v, str) and v[:1] not in "[({"]
    marks = Counter(m.strip() or " " for text in texts for m in re.findall(_MARKS, text))
    for mark in sorted(dict(marks.most_common(5)), key=_IN_NAMES.__contains__):
        lists = [parts for text in texts if (parts := _split(text, [mark]))]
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


def _width(values: Sequence[Any]) -> int:
    """Of vectors that all have the same, else 0."""
    widths = Counter(len(value) if is_vector(value) else 0 for value in values)
    return next((width for width, count in widths.items() if count >= 0.95 * len(values)), 0)


def _are_one_hot(values: Sequence[object]) -> bool:
    return mostly(lambda value: fields.is_one_hot(numbers_of(value) or []), values, 0.9)


def _are_scores(values: Sequence[object]) -> bool:
    return mostly(lambda value: any(number % 1 for number in numbers_of(value) or ()), values)


def _verdict(sample: Sample, values: Sequence[object]) -> Literal["tags", "rows"] | None:
    """Rows repeat a class, come with ids, and are alike in every position. Tags do not."""
    lists = [value for value in values if isinstance(value, list)]
    if not lists or _are_scores(values) or _are_one_hot(values):
        return None
    ids = (own for p, own in sample.columns.items() if fields.names_an_id(p) and p != sample.path)
    if [*map(len, lists)] in ([len(v) for v in own if isinstance(v, list)] for own in ids):
        return "rows"
    if _width(values):
        flags = [
            (sum(map(bool, own)), len(own)) for own in zip(*filter(is_vector, lists), strict=False)
        ]
        return "tags" if fields.chance_if_even(flags) < 3e-4 else None
    names = [list(map(text_of, value)) for value in lists]
    counts = Counter(name for own in names for name in own)
    chance = sum(n * n for n in counts.values()) / max(1, counts.total()) ** 2
    expected = sum(1 - (1 - chance) ** (len(own) * (len(own) - 1) // 2) for own in names)
    if sum(len(set(own)) < len(own) for own in names) > expected / 5:
        return "rows"
    has_empty = any(not own for own in names) and any(len(own) > 1 for own in names)
    return "tags" if expected >= LEAST_MISSING_REPEATS or has_empty else None

"""Says why labels find no prediction, and which ids are used again."""

import os
import re
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from monitor.config.schema import Config
from monitor.config.task import TaskConfig
from monitor.decode.formats.unpacker import ROW_MARK
from monitor.decode.records import quoted
from monitor.engine.events import STREAMS, Stream
from monitor.findings.finding import Finding
from monitor.onboarding.advice import Cure, Setting, finding, note, warning
from monitor.onboarding.fields import names_an_id, text_of, words
from monitor.onboarding.joins import LEAST_SHARED, possible_ids, possible_joins, without_row
from monitor.onboarding.samples import Effort, OpenSource, Sample
from monitor.onboarding.shapes import OWN, is_path
from monitor.onboarding.survey import Event, Survey, survey
from monitor.syntax.text import as_text, without_zero_fraction

ENOUGH_IDS = 20  # that a cause explains, if the two samples cover different periods
_FOR_FILES = Effort(records=10_000, search_s=0, file_s=2)
_AS_TEXT = "Ids are compared as text, so have both sides write them alike."


class _Cause(NamedTuple):
    explained: int  # labelled ids
    text: str
    cure: Cure = Cure()


def why_unmatched(found: Survey) -> _Cause:
    """Why labels find no prediction. Each cause is tried on the sample, and only one is named."""
    predicted, labelled = _sampled_ids(found)
    lone, spare = {id_.decode() for id_ in found.labelled.keys() - found.matched.keys()}, predicted
    least = min(len(lone), len(predicted) or len(lone)) / 2
    if found.one_in > 1:  # by a hash of the id, which seldom keeps both of its spellings
        spare = spare | set(map(text_of, found.samples[0].ids))
        least *= len(found.predictions.records) / found.predictions.accepted
    causes = [
        *_rejected(found, lone),
        *_other_paths(found.samples, len(predicted & labelled)),
        *_spellings(found.task, spare - labelled, lone),
    ]
    if not found.matched:
        least = min(least, ENOUGH_IDS)
    cause = max(causes, key=lambda cause: cause.explained, default=None)
    if cause and cause.explained >= max(1, least):
        return cause
    if found.matched:
        return _Cause(
            0,
            "No other field or spelling matches the rest, so their predictions were probably not "
            "logged, or are older than those that are kept.",
        )
    examples = ""
    if predicted and labelled:
        examples = (
            f" The predictions have ids such as {quoted(min(predicted))}, and the labels such as "
            f"{quoted(min(labelled))}."
        )
    return _Cause(
        0,
        f"No field of the sampled labels matches one of the predictions.{examples} Check that "
        "both cover the same cases, and that each label carries its prediction's id.",
    )


def unmatched(found: Survey) -> Iterator[Finding]:
    """No label has a prediction, or some messages were taken for batches and others not."""
    predicted, labelled = _sampled_ids(found)
    lost = (labelled - predicted) & set(map(without_row, predicted))
    if found.labelled and not found.matched:
        _, text, cure = why_unmatched(found)
        yield note("ids_differ", f"No label has the id of a prediction. {text}", *cure)
    elif lost and not found.task.predictions.rows:
        text = (
            f"{len(lost):,} labels are in no score, because their predictions were read as "
            f"batches, such as {quoted(min(lost) + ROW_MARK + '0')}. If each is one case's ranked "
            "classes, point `predictions.class` at the first label, like `data[0].label`."
        )
        yield warning("cases_split", text)._replace(effect="doubt")


def unmatched_in(task: TaskConfig, files: Mapping[Stream, OpenSource]) -> Iterator[Finding]:
    """For `evaluate`, with its open files."""
    return unmatched(survey(Config(), task, files, _FOR_FILES))


def _sampled_ids(found: Survey) -> list[set[str]]:
    return [{event.id.decode() for event in found.side(s).events} for s in STREAMS]


def _rejected(found: Survey, lone: set[str]) -> Iterator[_Cause]:
    rejected = found.predictions.rejected
    for reason, _ in rejected.most_common(1):
        count = len(lone & set(map(text_of, found.samples[0].ids)))
        detail = found.predictions.examples[reason].detail
        text = f"The predictions of {count:,} labels are there, but were rejected: {detail}."
        yield _Cause(count, text)


def _other_paths(samples: Sequence[Sample], matched: int) -> Iterator[_Cause]:
    """Those that `init` would choose, if they differ from the config's."""
    sides = [_unique(sample) for sample in samples]
    for *paths, shared in possible_joins(*sides):
        new = {s.stream: str(p) for s, p in zip(samples, paths, strict=True) if p != _in_force(s)}
        ids = sides[0][str(paths[0])] & sides[1][str(paths[1])]
        # Any count or amount shares some values with serial ids.
        is_named = all(path == OWN or names_an_id(path) for path in new.values())
        if new and shared > matched and (is_named or not all(map(str.isdigit, ids))):
            of_predictions, of_labels = (f"`{p}`" if p != OWN else "usual id" for p in paths)
            text = (
                f"The predictions' {of_predictions} and the labels' {of_labels} share {shared:,} "
                f"values, such as {quoted(min(ids))}."
            )
            settings = [Setting(f"{s}.id", path) for s, path in new.items() if path != OWN]
            removes = [f"{s}.id" for s, path in new.items() if path == OWN]
            yield _Cause(shared - matched, text, Cure(settings, removes))
            return


def _in_force(sample: Sample) -> str:
    return OWN if sample.config.id.is_default and OWN in sample.columns else sample.config.id.text


def _unique(sample: Sample) -> dict[str, set[str]]:
    """Not a customer's id, which both sides may share without it naming a case."""
    columns, own = sample.columns, sample.columns.get(_in_force(sample))
    return {
        path: ids
        for path, ids in possible_ids(columns, len(sample.events)).items()
        if len(ids) >= 0.4 * len(columns[path]) and columns[path] != own
    } | {_in_force(sample): set(sample.cases)}


def _spellings(task: TaskConfig, predicted: set[str], labelled: set[str]) -> Iterator[_Cause]:
    starts = (os.path.commonprefix([*ids]) for ids in (predicted, labelled))  # noqa: RUF071
    longest = sorted((start.rstrip(string.digits) for start in starts), key=len, reverse=True)

    def without_prefix(id_: str) -> str:
        return next((id_.removeprefix(start) for start in longest if id_.startswith(start)), id_)

    in_batches = (
        "A message of several rows gives each the id ID#0, ID#1 and so on, so both sides must "
        "hold the same rows, or send an id for each."
    )
    if task.predictions.rows or task.labels.rows:
        in_batches += (
            " If the list at `rows` is one case, write `class` in place of `rows`, with [0] for "
            "the first of ranked classes."
        )
    ways: list[tuple[str, Callable[[str], str], str]] = [
        ("the row's number in a batch", without_row, in_batches),
        ("leading zeros", lambda id_: re.sub(r"(?<![0-9])0+(?=[0-9])", "", id_), _AS_TEXT),
        ("a decimal point", without_zero_fraction, _AS_TEXT),
        ("letter case", str.casefold, _AS_TEXT),
        ("a prefix", without_prefix, _AS_TEXT),
    ]
    for difference, plain, remedy in ways:
        known = {plain(id_): id_ for id_ in sorted(predicted, reverse=True)}
        if pairs := [(known[plain(id_)], id_) for id_ in labelled if plain(id_) in known]:
            prediction, label = map(quoted, min(pairs))
            text = (
                f"The ids differ only by {difference}: a prediction has {prediction} where a label "
                f"has {label}. {remedy}"
            )
            yield _Cause(len(pairs), text)


def reused_ids(found: Survey) -> Iterator[Finding]:
    """The service's finding, with the paths of ids that are unique, if the sample has any."""
    for doubt in (own for own in found.doubts if own.code == "ids_reused"):
        shared, *paths = max(_unique_ids(found), default=(0, "", ""))
        comment = "unique to each case"
        if is_open := shared < LEAST_SHARED:
            comment = (
                f"Ids at `{found.task.predictions.id.text}` are used again. Name a field that is "
                "unique to each case, or keep that one if the repeats are corrections."
            )
        settings = [
            Setting(f"{stream}.id", path or "PATH", comment, is_open)
            for stream, path in zip(STREAMS, paths, strict=True)
        ]
        events = found.predictions.events
        is_sure = not is_open or _replaced(events, [e.id for e in events]) > len(events) / 2
        text = f"{doubt.summary} {doubt.remedy}"
        yield finding("critical" if is_sure else "warning", doubt.code, text, settings)


def _replaced(events: Sequence[Event], ids: Sequence[object]) -> int:
    """A redelivery replaces nothing, and nor does another model version's prediction."""
    different = {(id_, e.model, e.time, e.name) for id_, e in zip(ids, events, strict=True)}
    return len(different) - len({each[:2] for each in different})


def _unique_ids(found: Survey) -> Iterator[tuple[int, str, str]]:
    """Paths in the predictions and in the labels, after the number of values that they share."""
    predictions, labels = found.predictions.events, found.labels.events
    of_labels = _candidates(labels)
    for path, ids in _candidates(predictions).items():
        if _replaced(predictions, ids) > found.task.alerts.max_replaced_share * len(predictions):
            continue
        old_ids = {id_: event.id for id_, event in zip(ids, predictions, strict=True) if id_}
        for other, values in of_labels.items():
            pairs = zip(values, labels, strict=True)
            agree = [old_ids[value] == label.id for value, label in pairs if value in old_ids]
            # Two tables' serial keys share values too, but then the old ids differ.
            if sum(agree) >= 0.9 * len(agree) and (agree or words(path) == words(other)):
                yield len(agree), path, other


def _candidates(events: Sequence[Event]) -> dict[str, list[str | None]]:
    paths = [p for p in (events[0].fields if events else ()) if p != OWN and is_path(p)]
    columns = {path: [as_text(event.fields.get(path)) for event in events] for path in paths}
    return {
        path: values
        for path, values in columns.items()
        if names_an_id(path) and values.count(None) <= len(values) / 100
    }

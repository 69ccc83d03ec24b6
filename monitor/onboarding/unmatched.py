"""Says why labels find no prediction. Each cause is tried on the sample, and only one is named."""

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
from monitor.onboarding.advice import Setting, doubt, note
from monitor.onboarding.fields import OWN, names_an_id, text_of
from monitor.onboarding.ids import ENOUGH_SHARED, keys_of, possible_joins, without_row
from monitor.onboarding.samples import Effort, OpenSource, Sample
from monitor.onboarding.survey import Survey, survey
from monitor.syntax.text import without_zero_fraction

_FOR_FILES = Effort(records=10_000, search_s=0, file_s=2)
_AS_TEXT = "Ids are compared as text, so have both sides write them alike."


class _Cause(NamedTuple):
    explained: int  # labelled ids
    text: str
    settings: Sequence[Setting] = ()


def why_unmatched(found: Survey) -> _Cause:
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
        least = min(least, ENOUGH_SHARED)  # the two samples may cover different periods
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
        _, text, settings = why_unmatched(found)
        yield note("ids_differ", f"No label has the id of a prediction. {text}", *settings)
    elif lost and not found.task.predictions.rows:
        text = (
            f"{len(lost):,} labels are in no score, because their predictions were read as "
            f"batches, such as {quoted(min(lost) + ROW_MARK + '0')}. If each is one case's ranked "
            "classes, point `predictions.class` at the first label, like `data[0].label`."
        )
        yield doubt("cases_split", text)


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
    """Those that `init` would choose, if they match more than the config's."""
    now = [
        OWN if s.config.id.is_default and OWN in s.columns else s.config.id.text for s in samples
    ]
    joins = possible_joins(*(keys_of(sample.events) for sample in samples))
    matched = max([matched, *(join.shared for join in joins if [*join.paths] == now)])
    for join in (join for join in joins if join.shared > matched):
        new = {
            s: key for s, key, old in zip(STREAMS, join[:2], now, strict=True) if key.path != old
        }
        ids = join.predictions.values & join.labels.values
        # Both sides may have a customer's id, and any amount shares some values with serial ids.
        are_unique = all(len(key.values) >= 0.4 * len(key.given) for key in new.values())
        are_named = all(key.path == OWN or names_an_id(key.path) for key in new.values())
        if are_unique and (are_named or not all(map(str.isdigit, ids))):
            of_predictions, of_labels = (f"`{p}`" if p != OWN else "usual id" for p in join.paths)
            text = (
                f"The predictions' {of_predictions} and the labels' {of_labels} share "
                f"{join.shared:,} values, such as {quoted(min(ids))}."
            )
            settings = [
                Setting(f"{s}.id", k.path, is_removal=k.path == OWN) for s, k in new.items()
            ]
            yield _Cause(join.shared - matched, text, settings)
            return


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

"""Drafts a task from a sample of its events. `init` writes it, and `evaluate` tells its doubts."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from monitor.config.schema import Config
from monitor.config.sections import JoinConfig
from monitor.config.task import TaskConfig
from monitor.engine.events import STREAMS, Stream
from monitor.errors import MonitorError, UsageError
from monitor.findings.finding import Finding
from monitor.findings.wording import percent, printable
from monitor.logs import may_quote
from monitor.onboarding import guess_classes, guess_outputs, ids, roles, shapes, traps
from monitor.onboarding.advice import Advice, Setting, ask, doubt, remove, settings_of, warning
from monitor.onboarding.draft import Answers, Draft
from monitor.onboarding.fields import text_of
from monitor.onboarding.guess_inputs import amount_field
from monitor.onboarding.guess_paths import guess_paths
from monitor.onboarding.samples import (
    Effort,
    OpenSource,
    Sample,
    Search,
    assumptions,
    describe,
    sample,
)
from monitor.onboarding.survey import Survey, survey
from monitor.onboarding.traps import labels as label_traps
from monitor.onboarding.traps.free_text import wrapped_answers
from monitor.onboarding.traps.rates import uneven_audit
from monitor.onboarding.traps.tags import first_of_ranked, flags_or_rows
from monitor.onboarding.unmatched import unmatched
from monitor.sources.files.source import Unclear
from monitor.sources.files.table import folded

Sources = Mapping[Stream, OpenSource]

MOST_REJECTED = 0.1  # of the sample. Fewer are more likely bad events than a wrong setting
_KEY_OF_REASON = {
    **dict.fromkeys(("no_id", "bad_id"), "id"),
    **dict.fromkeys(("no_class", "bad_class", "unknown_class"), "class"),
    **dict.fromkeys(("bad_time", "future_time"), "time"),
    "bad_model": "model",
}
_FOR_EVALUATE = Effort(records=2000, search_s=0, file_s=0)
# `evaluate` finds these in all the events, or they bear on alerts alone.
_NOT_FOR_EVALUATE = "ids_reused", "coverage_limit", "sample_rejected"
# The start of a sorted file would give these.
_NEED_WHOLE_FILES = "labels_of_one_class", "audit_uneven", "blocked_cases", "blocked_scores"
# Without these keys the defaults give other scores, and not just fewer.
_DECIDING = "class", "rows", "where", "class_map", "kind", "score_of"


class Drafted(NamedTuple):
    draft: Draft
    found: Survey | None  # the last
    read: list[str]  # a line on what was read of each stream


def drafted(
    name: str, config: Config, sources: Sources, effort: Effort, answers: Answers | None = None
) -> Drafted:
    draft, read = Draft(name, answers), []
    shared = sources["predictions"] == sources["labels"]
    sides = [_first_sample(config, sources[stream], stream, effort, shared) for stream in STREAMS]

    def samples() -> tuple[Sample, Sample]:
        """As the draft now reads them."""
        if (task := draft.suggested_task()) != sides[0].task:
            sides[:] = (replace(side, task=task) for side in sides)
        return sides[0], sides[1]

    for side in sides:
        form, source = side.page.format, side.source
        draft.add([Setting("topic", source)] if isinstance(source, str) else [], side.stream)
        comment = "" if form == "json" else "finds the fields that are not given here"
        draft.add([Setting("format", form, comment), *guess_paths(side, shared)], side.stream)
        what = side.stream if form == "json" else f"{side.stream} as {form}"
        read.append(
            f"Read {len(side.page.records):,} records from {printable(describe(source))}: {what}."
        )
    predictions, labels = samples()
    draft.fields = {side.stream: set().union(*side.events) for side in sides}
    if shared and _has_both_in_each_row(predictions, labels):
        draft.follow(ids.id_of_rows(predictions))
    else:
        search = Search(sample(config, predictions.source, effort.records, "predictions"), effort)
        pages = (
            replace(predictions, page=replace(predictions.page, records=own)) for own in search
        )
        draft.follow(ids.id_of_streams(predictions, labels, pages))
    _add_classes(draft, samples)
    horizon = JoinConfig().horizon.text
    windows = [window.text for window in TaskConfig().windows]
    draft.add([Setting("windows", windows, "`all` is always there too")])
    draft.add([Setting("join.horizon", horizon, "the longest that a label may take")])
    found = _add_from_cases(draft, config, sources, effort)
    draft.follow(assumptions(sources.values()))
    return Drafted(draft, found, read)


def doubts(files: Sources, predicted: Counter[str], true: Counter[str]) -> Iterator[Finding]:
    """Where `init` would ask, or would read the files otherwise than the defaults do.

    It reads only their start. The counts are of the classes in all their pairs.
    """
    try:
        draft, sampled, _ = drafted("default", Config(), files, _FOR_EVALUATE)
    except MonitorError:
        return  # the files' own findings say why
    draft.follow(label_traps.no_label_marks(draft.suggested_task(), predicted, true))
    is_whole = sampled and sampled.predictions.is_whole and sampled.labels.is_whole
    found = [own for own in draft.findings if own.severity != "info" and own.settings]
    told = {key for own in found for key in own.settings}
    defaults = {f"{s}.class": TaskConfig().stream(s).class_.text for s in STREAMS}
    defaults["predictions.score_of"] = "label"
    for key, setting in draft.settings.items():
        field = re.split(r"[.\[]", folded(str(setting.value)))[0]
        is_same = field in (defaults.get(key), "scores")
        is_deciding = key.rpartition(".")[2] in _DECIDING and key not in told
        if is_deciding and not setting.is_optional and (setting.is_open or not is_same):
            text = f"Without a config, `{key}` has its default, which may misread these events."
            found.append(doubt("default_unsure", text, setting))
    for own in found:
        if own.code not in _NOT_FOR_EVALUATE and (is_whole or own.code not in _NEED_WHOLE_FILES):
            yield _as_doubt(own)


def _as_doubt(own: Finding) -> Finding:
    """The values of a condition may be personal, as a reviewer's name is."""
    hidden = [key for key in own.settings if key.endswith(("where", "exclude")) and not may_quote()]
    remedy = [
        *dict.fromkeys(each.comment for each in settings_of(own) if each.is_open),
        *(f"The key is `{key}`." for key in hidden),
        "`monitor init` writes a config.",
    ]
    settings = {key: value for key, value in own.settings.items() if key not in hidden}
    return own._replace(
        severity="warning", effect="doubt", remedy=" ".join(remedy), settings=settings, grounds=None
    )


def _has_both_in_each_row(predictions: Sample, labels: Sample) -> bool:
    """As against a shared topic, a copy of one, or a file with each side in rows of its own."""
    config, rows = predictions.config, predictions.events
    has = [[row.get(s.path) not in (None, "") for s in (predictions, labels)] for row in rows]
    is_apart = [True, False] in has and [False, True] in has and [True, True] not in has
    is_plain = config.format == "json" and not config.rows and not isinstance(labels.source, str)
    return is_plain and rows == labels.events and not is_apart


def _first_sample(
    config: Config, source: OpenSource, stream: Stream, effort: Effort, shared: bool
) -> Sample:
    """The first page. On a shared topic it may lack this stream, so read on until one has it."""
    first, count = None, 0
    for records in Search(sample(config, source, effort.records, stream), effort):
        count += len(records)
        if name := shapes.recognise(records, stream):
            page = shapes.Page(records, stream, name)
            found = Sample(TaskConfig(), source, page).reading(format=name)
            first = first or found
            if not shared or not any(own.is_placeholder for own in guess_paths(found, shared)):
                return found
        if not shared:
            break
    if first:
        return first
    if not count:
        raise MonitorError(
            f"There are no {stream} in {describe(source)} to learn from. Run this again once there "
            "are some."
        )
    raise MonitorError(
        f"None of {count:,} records from {describe(source)} holds {stream} in JSON or a known "
        "format. Check the name, and see docs/reference/formats.md."
    )


def _add_classes(draft: Draft, samples: Callable[[], tuple[Sample, Sample]]) -> None:
    """Each step sees the samples as the steps before it have them read."""

    def first_of(*steps: Callable[[Sample, Sample], Iterator[Advice]]) -> bool:
        return any(draft.follow(step(*samples())) for step in steps)

    first_of(guess_outputs.form_by_shape)
    first_of(roles.class_fields, guess_outputs.largest_score, first_of_ranked)
    answer = draft.answers.get("predictions.class")
    swapped = partial(roles.swapped_roles, knows_prediction=bool(answer and not answer.is_open))
    first_of(swapped, roles.rival_fields)
    predicted, true = (Counter(map(text_of, side.given)) for side in samples())
    draft.follow(label_traps.no_label_marks(draft.suggested_task(), predicted, true))
    for question in guess_classes.decimal_codes, guess_classes.omitted_class, wrapped_answers:
        first_of(question)
    predictions, labels = samples()
    is_settled = first_of(*traps.IN_VALUES, flags_or_rows) or predictions.task.classes
    if (
        has_constant := "labels.constant" in draft.settings
    ) and predictions.source != labels.source:
        draft.add([remove("labels.where")])  # it chose the events that have a class
    if has_constant or not (is_settled or draft.is_open("predictions.scores")):
        first_of(guess_classes.guess_classes)
    if not draft.is_open("class_map"):
        first_of(guess_classes.different_names)
    # The probabilities go by the classes' names, which an answer may yet change.
    is_mapped = draft.is_open("class_map", "predictions.class_map")
    knows_names = not is_mapped or samples()[0].classes == predictions.classes
    draft.follow(
        guess_outputs.guess_scores(*samples(), knows_names, not draft.is_open("predictions.class"))
    )
    first_of(guess_outputs.form_by_trial)


def _add_from_cases(
    draft: Draft, config: Config, sources: Sources, effort: Effort
) -> Survey | None:
    """What shows only once the events are decoded and joined."""
    if draft.is_open("predictions.id") and isinstance(sources["predictions"], str):
        effort = Effort(effort.records, 0)  # the search for ids may have failed once
    found = _survey(draft, config, sources, effort)
    if found:  # two are asked again, since a value may occur only at the end of a file
        classes = found.predictions.classes, found.labels.classes
        unrelated = set(label_traps.unrelated_labels(found))
        marks = label_traps.no_label_marks(found.task, *classes, unrelated)
        doubts = ids.reused_ids(found), marks, guess_classes.decimal_codes(*found.samples)
        if sum(map(draft.follow, doubts)):
            found = _survey(draft, config, sources, effort)
    if found is None:
        return None
    if found.predictions.accepted:
        if found.predictions.is_whole and not found.matched:
            # The best paths have been chosen already, or asked for.
            draft.follow(own for own in unmatched(found) if not settings_of(own))
        for trap in (*traps.IN_CASES, amount_field):
            found.task = draft.suggested_task()
            # It would name classes by a pairing that is only a suggestion.
            if not (trap is uneven_audit and draft.is_open("class_map")):
                draft.follow(trap(found))
        if draft.follow(label_traps.label_status(found)):
            found = _survey(draft, config, sources, effort) or found
        if all(own.code != "ids_reused" for own in draft.findings):
            draft.follow(label_traps.several_opinions(found))
    draft.follow(_rejections(draft, found))
    implied = draft.settings.get("join.implied_label")
    if implied and draft.is_open("labels.constant", "classes", "class_map"):
        question = "Say which class a case is of if no label comes for it."
        draft.add([ask(implied.key, implied.value, question)])
    return found


def _survey(draft: Draft, config: Config, sources: Sources, effort: Effort) -> Survey | None:
    """None if the files cannot be read until a question is answered. `check` then says why."""
    try:
        return survey(config, draft.suggested_task(), sources, effort)
    except UsageError as error:
        if isinstance(error, Unclear):
            raise  # no answer in the config would help
        if draft.questions:
            return None
        # A column may be named like a time and hold none. Any other fault is raised again.
        question = "No field was found to hold times. Give the one that does, or null for none."
        for key in {f"{stream}.time" for stream in STREAMS} - draft.settings.keys():
            draft.add([ask(key, None, question)])
        return survey(config, draft.suggested_task(), sources, effort)


def _rejections(draft: Draft, found: Survey) -> Iterator[Finding]:
    """The guard on every guess: what the decoder rejects of the sample, under the draft."""
    has_gaps = any(question.is_placeholder for question in draft.questions)
    for stream in STREAMS:
        side = found.side(stream)
        total = side.accepted + side.rejected.total()
        for reason, count in (side.rejected + side.spoiled).items():
            is_spoiled = reason not in side.rejected
            name = "scores" if is_spoiled else _KEY_OF_REASON.get(reason)
            detail, key = side.examples[reason].detail, f"{stream}.{name}"
            fate = "lose their probabilities" if is_spoiled else f"are rejected as {reason}"
            text = f"Events: {percent(count / total)} of the {stream} {fate}. In one, {detail}."
            if draft.is_open(key, "classes" if name != "time" else key) or has_gaps:
                continue
            if name is None and not side.accepted:
                raise UsageError(f"{text} No config would read {describe(side.source)}.")
            is_blank = reason == "no_class" and side.accepted  # the others show the path is right
            if name is None or is_blank or count < MOST_REJECTED * total:
                yield warning("sample_rejected", text)
                continue
            path = found.task.fields(stream).get(name)
            value = path.text if path and name in ("id", "class") else None
            remedy = "Correct this path" if value else "Give the right path, or null to do without"
            question = f"{percent(count / total)} {fate}: {detail}. {remedy}, or mend the events."
            yield warning("sample_rejected", text, ask(key, value, question))

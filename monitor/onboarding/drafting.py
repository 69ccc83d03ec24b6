"""Drafts a task from a sample of its events. `init` writes it, and `evaluate` tells its doubts."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from monitor.config.schema import Config
from monitor.config.sections import JoinConfig
from monitor.config.task import TaskConfig
from monitor.decode.records import Record
from monitor.engine.events import STREAMS, Stream
from monitor.errors import MonitorError, UsageError
from monitor.findings.finding import Finding
from monitor.findings.wording import percent, printable
from monitor.logs import may_quote
from monitor.onboarding import delays, shapes, traps
from monitor.onboarding.advice import Cure, Setting, cure_of, doubt, warning
from monitor.onboarding.class_names import decimal_codes, different_names, omitted_class
from monitor.onboarding.draft import Answers, Draft
from monitor.onboarding.fields import text_of
from monitor.onboarding.guess_classes import BY_VALUES, guess_classes
from monitor.onboarding.guess_outputs import form_by_shape, form_by_trial
from monitor.onboarding.guess_paths import StreamGuess
from monitor.onboarding.guess_scores import guess_scores
from monitor.onboarding.ids import reused_ids, unmatched
from monitor.onboarding.joins import id_of_rows, id_of_streams
from monitor.onboarding.roles import rival_fields, swapped_roles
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
from monitor.onboarding.traps.audit import uneven_audit
from monitor.onboarding.traps.free_text import wrapped_answers
from monitor.onboarding.traps.labels import (
    label_status,
    no_label_marks,
    several_opinions,
    unrelated_labels,
)
from monitor.onboarding.traps.rates import amount_field
from monitor.onboarding.traps.tags import flags_or_rows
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
    records = {stream: _first_records(config, sources, stream, effort) for stream in STREAMS}
    guesses = {stream: _guess(stream, sources, records[stream]) for stream in STREAMS}
    for stream, guess in guesses.items():
        draft.add([*_origin(sources[stream], guess), *guess.settings], stream)
        where = printable(describe(sources[stream]))
        form = "" if guess.format == "json" else f" as {guess.format}"
        read.append(f"Read {len(records[stream]):,} records from {where}: {stream}{form}.")
    predictions, labels = (guesses[stream].events(records[stream]) for stream in STREAMS)
    draft.fields = {"predictions": set().union(*predictions), "labels": set().union(*labels)}
    if _has_both_in_each_row(draft, sources, predictions, labels):
        draft.follow(id_of_rows(predictions, draft.suggested_task().predictions))
    else:
        pages = Search(
            sample(config, sources["predictions"], effort.records, "predictions"), effort
        )
        draft.follow(id_of_streams(predictions, labels, map(guesses["predictions"].events, pages)))
    _add_classes(draft, sources, records)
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
    draft.follow(no_label_marks(draft.suggested_task(), predicted, true))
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
            found.append(doubt("default_unsure", text, [setting]))
    for own in found:
        if own.code not in _NOT_FOR_EVALUATE and (is_whole or own.code not in _NEED_WHOLE_FILES):
            yield _as_doubt(own)


def _as_doubt(own: Finding) -> Finding:
    """The values of a condition may be personal, as a reviewer's name is."""
    hidden = [key for key in own.settings if key.endswith(("where", "exclude")) and not may_quote()]
    remedy = [
        *dict.fromkeys(each.comment for each in cure_of(own).settings if each.is_open),
        *(f"The key is `{key}`." for key in hidden),
        "`monitor init` writes a config.",
    ]
    settings = {key: value for key, value in own.settings.items() if key not in hidden}
    return own._replace(
        severity="warning", effect="doubt", remedy=" ".join(remedy), settings=settings, grounds=None
    )


def _has_both_in_each_row(
    draft: Draft, sources: Sources, predictions: list[shapes.Fields], labels: list[shapes.Fields]
) -> bool:
    """As against a copy of a shared topic, or a file with each side in rows of its own."""
    if isinstance(sources["labels"], str) or sources["labels"] != sources["predictions"]:
        return False
    task = draft.suggested_task()
    paths = [task.stream(stream).class_.text for stream in STREAMS]
    has = [[row.get(path) not in (None, "") for path in paths] for row in predictions]
    is_apart = [True, False] in has and [False, True] in has and [True, True] not in has
    is_plain = task.predictions.format == "json" and not task.predictions.rows
    return is_plain and predictions == labels and not is_apart


def _first_records(
    config: Config, sources: Sources, stream: Stream, effort: Effort
) -> list[Record]:
    """The first page. On a shared topic it may lack this stream, so read on until one has it."""
    first: list[Record] = []
    for page in Search(sample(config, sources[stream], effort.records, stream), effort):
        first = first or page
        if sources["predictions"] != sources["labels"]:
            break
        if name := shapes.recognise(page, stream):
            settings = StreamGuess(stream, name, page, shared=True).settings
            if not any(setting.value == "PATH" for setting in settings):
                return page
    if not first:
        raise MonitorError(
            f"There are no {stream} in {describe(sources[stream])} to learn from. Run this again "
            "once there are some."
        )
    return first


def _guess(stream: Stream, sources: Sources, records: list[Record]) -> StreamGuess:
    name = shapes.recognise(records, stream)
    if name is None:
        raise MonitorError(
            f"None of {len(records):,} records from {describe(sources[stream])} holds {stream} in "
            "JSON or a known format. Check the name, and see docs/reference/formats.md."
        )
    source, shared = sources[stream], sources["predictions"] == sources["labels"]
    dates = None if isinstance(source, str) else source.sources[0].options.dates
    return StreamGuess(stream, name, records, shared, dates)


def _origin(source: OpenSource, guess: StreamGuess) -> Iterator[Setting]:
    if isinstance(source, str):
        yield Setting("topic", source)
    comment = "" if guess.format == "json" else "finds the fields that are not given here"
    yield Setting("format", guess.format, comment)


def _add_from_cases(
    draft: Draft, config: Config, sources: Sources, effort: Effort
) -> Survey | None:
    """What shows only once the events are decoded and joined."""
    if draft.is_open("predictions.id") and isinstance(sources["predictions"], str):
        effort = Effort(effort.records, 0)  # the search for ids may have failed once
    found = _survey(draft, config, sources, effort)
    if found:  # two are asked again, since a value may occur only at the end of a file
        classes = found.predictions.classes, found.labels.classes
        marks = no_label_marks(found.task, *classes, set(unrelated_labels(found)))
        if draft.follow([*reused_ids(found), *marks, *decimal_codes(*found.samples)]):
            found = _survey(draft, config, sources, effort)
    if found is None:
        return None
    if found.predictions.accepted:
        if found.predictions.is_whole and not found.matched:
            # The best paths have been chosen already, or asked for.
            draft.follow(own for own in unmatched(found) if not any(cure_of(own)))
        for trap in (*traps.IN_CASES, amount_field, delays.by_outcome, delays.horizon):
            if trap is uneven_audit and draft.is_open("class_map"):
                continue  # it would name classes by a pairing that is only a suggestion
            draft.follow(trap(draft.suggested_task(), found))
        if draft.follow(label_status(found.task, found)):
            found = _survey(draft, config, sources, effort) or found
        if all(own.code != "ids_reused" for own in draft.findings):
            draft.follow(several_opinions(found.task, found))
    draft.follow(_rejections(draft, found))
    implied = draft.settings.get("join.implied_label")
    if implied and draft.is_open("labels.constant", "classes", "class_map"):
        question = "Say which class a case is of if no label comes for it."
        draft.add([Setting(implied.key, implied.value, question, True)])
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
            draft.add([Setting(key, None, question, True)])
        return survey(config, draft.suggested_task(), sources, effort)


def _rejections(draft: Draft, found: Survey) -> Iterator[Finding]:
    """The guard on every guess: what the decoder rejects of the sample, under the draft."""
    for stream in STREAMS:
        side = found.side(stream)
        total = side.accepted + side.rejected.total()
        for reason, count in (side.rejected + side.spoiled).items():
            is_spoiled = reason not in side.rejected
            name = "scores" if is_spoiled else _KEY_OF_REASON.get(reason)
            detail, key = side.examples[reason].detail, f"{stream}.{name}"
            fate = "lose their probabilities" if is_spoiled else f"are rejected as {reason}"
            text = f"Events: {percent(count / total)} of the {stream} {fate}. In one, {detail}."
            if draft.is_open(key, "classes" if name != "time" else key) or draft.has_gaps:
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
            yield warning("sample_rejected", text, [Setting(key, value, question, True)])


def _add_classes(draft: Draft, sources: Sources, records: Mapping[Stream, list[Record]]) -> None:
    read: dict[str, tuple[Sample, Sample]] = {}

    def samples() -> tuple[Sample, Sample]:
        """As the draft now reads them."""
        if (text := draft.text()) not in read:
            task = draft.suggested_task()
            predictions, labels = (Sample(task, s, sources[s], records[s]) for s in STREAMS)
            read.clear()
            read[text] = predictions, labels
        return read[text]

    draft.follow(form_by_shape(*samples()))
    sides = samples()
    any(draft.follow(guess(*sides)) for guess in BY_VALUES)
    answer = draft.answers.get("predictions.class")
    if not draft.follow(swapped_roles(*samples(), bool(answer and not answer.is_open))):
        draft.follow(rival_fields(*samples()))
    predicted, true = (Counter(map(text_of, side.given)) for side in samples())
    draft.follow(no_label_marks(draft.suggested_task(), predicted, true))
    for question in decimal_codes, omitted_class, wrapped_answers:
        draft.follow(question(*samples()))
    predictions, labels = samples()
    is_settled = any(
        draft.follow(trap(predictions, labels)) for trap in (*traps.IN_VALUES, flags_or_rows)
    )
    if constant := draft.settings.get("labels.constant"):
        draft.settings.pop("labels.class", None)
        if sources["predictions"] != sources["labels"]:
            draft.settings.pop("labels.where", None)  # it chose the events that have that field
        draft.follow([Cure(guess_classes(predictions.given, [constant.value]))])
    elif not (is_settled or predictions.task.classes or draft.is_open("predictions.scores")):
        draft.follow([Cure(guess_classes(predictions.given, labels.given))])
    if not draft.is_open("class_map"):
        draft.follow(different_names(*samples()))
    # The probabilities go by the classes' names, which an answer may yet change.
    renamed = samples()
    is_mapped = draft.is_open("class_map", "predictions.class_map")
    knows_names = not is_mapped or renamed[0].classes == predictions.classes
    draft.follow(guess_scores(*renamed, knows_names, not draft.is_open("predictions.class")))
    draft.follow(form_by_trial(*samples()))

"""`monitor check`: what a config would make of the events and the state, and what to change."""

import difflib
import math
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.filesize import decimal as size

from monitor.config.schema import Config, choose_task
from monitor.config.streams import key_in
from monitor.decode.class_names import ClassNames
from monitor.decode.records import field_name, listed
from monitor.engine.events import BAD_VALUE, INVALID, LONG_AGO, SECOND, SEPARATOR, STREAMS, Stream
from monitor.engine.weights import LEAST_RATE
from monitor.errors import MonitorError
from monitor.findings.finding import Finding, Severity
from monitor.findings.wording import counted, model_title, percent, printable
from monitor.onboarding import traps
from monitor.onboarding.advice import Setting, finding, note, problem, settings_of, warning
from monitor.onboarding.draft import unanswered
from monitor.onboarding.fields import OWN
from monitor.onboarding.guess_classes import LEAST_MISSED, missed
from monitor.onboarding.history import count_events, long_history, objective_findings, proposal
from monitor.onboarding.ids import reused_ids
from monitor.onboarding.samples import Effort, assumptions, describe, opened
from monitor.onboarding.stored import state_findings, stored_history
from monitor.onboarding.survey import SideSurvey, Survey, survey
from monitor.onboarding.traps.delays import label_delays
from monitor.onboarding.traps.rates import LOW_MATCH_SHARE
from monitor.onboarding.unmatched import unmatched, why_unmatched
from monitor.sources.files.parts import Inputs
from monitor.sources.files.table import folded
from monitor.syntax.text import as_text

DISK_BYTES_PER_ID = 300  # with room to compact
_OPTIONAL = "time", "model", "version", "confidence"  # no event is rejected for lacking these
_WORDS: dict[Severity, str] = {"critical": "problem", "warning": "warning", "info": "ok"}


def check(
    config: Config,
    only: str | None,
    files: Inputs | None,
    effort: Effort,
    config_file: Path | None = None,
) -> None:
    names = list(config.tasks) if only is None and not files else [choose_task(config, only)]
    severities = Counter[Severity]()
    for name in names:
        task = config.tasks[name]
        with opened(files or task.topics) as sources:
            found = survey(config, task, sources, effort)
            histories = [] if files else stored_history(config, name)
            if task.alerts.has_objectives:
                _, sampled = count_events(config, task, sources, effort)
                on_history = list(objective_findings(task, [sampled, *histories]))
            else:
                if files and found.matched:
                    histories = [long_history(config, task, found, effort)]
                on_history = [proposal(task, own) for own in histories]
        on_state = [] if files else list(state_findings(config, name))
        print(f"Task {printable(name)}")
        on_events = _findings(found, Path(config.state.dir).expanduser())
        for own in *unanswered(config_file, name), *on_events, *on_history, *on_state:
            severities[own.severity] += 1
            _print(own)
        print(flush=True)
    if severities["critical"]:
        print(f"The check found {counted(severities['critical'], 'problem')}.", flush=True)
        raise MonitorError("Correct the config or the events as described above, and check again.")
    if warnings := severities["warning"]:
        print(f"The check gave {counted(warnings, 'warning')}.")
    else:
        print("No problems found.")


def _print(own: Finding) -> None:
    who = f"Model {model_title(own.model)}: " if own.model else ""
    code = "" if own.severity == "info" else f"[{own.code}]"
    text = " ".join(filter(None, [f"{who}{own.summary}", own.remedy, code]))
    lines = textwrap.wrap(printable(text), 88, break_on_hyphens=False)
    questions = {each.key: each.comment for each in settings_of(own) if each.is_open}
    for key, line in zip(own.settings, own.setting_lines, strict=True):
        lines.append(printable(f"Set `{line}`"))
        lines += (f"  {part}" for part in textwrap.wrap(printable(questions.get(key, "")), 86))
    print(f"  {_WORDS[own.severity]:<9}" + f"\n{'':11}".join(lines))


def _findings(found: Survey, state_dir: Path) -> Iterator[Finding]:
    for stream in STREAMS:
        yield from _parsing(stream, found.side(stream))
    if found.one_in > 1:
        yield note("sample", f"The sample is one id in {found.one_in:,}, from all that was read.")
    yield from assumptions([found.predictions.source, found.labels.source])
    yield from _absent_fields(found)
    yield from _invalid_answers(found)
    in_values = next(filter(None, (list(trap(*found.samples)) for trap in traps.IN_VALUES)), [])
    yield from in_values
    on_ids = list(reused_ids(found))  # these take the place of the service's, and say more
    if found.predictions.accepted and found.labelled:
        on_ids += [_matching(found), *(unmatched(found) if found.matched else ())]
    yield from on_ids
    if found.predictions.accepted and found.labelled:
        yield from label_delays(found)
        if not in_values:  # otherwise the classes are not yet what they should be
            yield _classes(found)
            advice = (own for trap in traps.IN_CASES for own in trap(found))
            yield from (own for own in advice if isinstance(own, Finding))
    for doubt in found.doubts:
        if not (in_values and doubt.model) and all(doubt.code != own.code for own in on_ids):
            yield doubt._replace(severity="critical") if doubt.is_certain else doubt
    if found.predictions.accepted:
        yield _disk(found, state_dir)


def _parsing(stream: Stream, side: SideSurvey) -> Iterator[Finding]:
    title, total = stream.capitalize(), side.accepted + side.rejected.total()
    where = describe(side.source)
    if not total:
        cause = "it is empty. Check again once it has some"
        if side.passed_over:
            cause = f"all {side.passed_over:,} were passed over. Check `format` and `where`"
        yield problem("no_events", f"{title}: no events from {where}: {cause}.")
        return
    text = f"{title}: {percent(side.accepted / total)} of {total:,} events from {where} parsed."
    if side.passed_over:
        text += f" {side.passed_over:,} of other kinds were passed over."
    if side.excluded:
        text += f" {percent(side.excluded / total)} are excluded."
    for reason, count in side.rejected.most_common():
        example = side.examples[reason]
        place = f"partition {example.partition}, offset {example.offset}"
        if not isinstance(side.source, str):
            place = side.source.place(example)
        text += f" {count:,} rejected as {reason}, such as {place}: {example.detail}."
    if not side.accepted:
        yield problem("no_events", text)
    else:
        yield warning("bad_events", text) if side.rejected else note("parsed", text)
    for reason, count in side.spoiled.items():
        yield warning(
            "bad_values",
            f"{'Amounts' if reason == BAD_VALUE else 'Scores'}: {count:,} predictions would count "
            f"without them. In one, {side.examples[reason].detail}.",
        )
    if side.accepted and side.excluded == side.accepted:
        yield problem("no_events", f"{title}: every one is excluded. Check `exclude`.")
    elif side.accepted and not side.classes:
        text = f"{title}: every one is null or deleted. Check the `class` path."
        yield problem("no_events", text)


def _absent_fields(found: Survey) -> Iterator[Finding]:
    """Only of paths that the config gives: few events have all the default ones."""
    for sample in found.samples:
        fields = found.task.fields(sample.stream)
        keys = {key: f"{sample.stream}.{key}" for key in _OPTIONAL}
        keys |= {key_in("slices", own.path): f"slices.{n}" for n, own in found.task.slices.items()}
        keys |= {key_in("inputs", path): f"inputs.{n}" for n, path in found.task.inputs.items()}
        for field, key in keys.items():
            path = fields.get(field)
            if not path or path.is_default or not sample.sent or sample.has(field):
                continue
            names = {folded(name): name for name in sample.columns if name != OWN}
            is_spread = any(name.startswith(f"{folded(path.text)}.") for name in names)
            if sample.is_table and (folded(path.text) in names or is_spread):
                continue  # a table's columns are found in any spelling
            text = f"Paths: none of the sampled {sample.stream} has `{path.text}`."
            for name in difflib.get_close_matches(folded(path.text), names, n=1, cutoff=0):
                text += f" The nearest field is {field_name(names[name])}."
            yield warning("path_absent", f"{text} Correct `{key}`.")


def _invalid_answers(found: Survey) -> Iterator[Finding]:
    task, classes = found.task, found.predictions.classes
    invalid = sum(n for name, n in classes.items() if INVALID in name.split(SEPARATOR))
    if not invalid and not (classes and task.unknown_predictions == "wrong"):
        return
    share = invalid / classes.total()
    text = f"Invalid answers: {percent(share)} are no class, and count as mistakes."
    names = ClassNames(task, "predictions")
    answers = Counter(filter(None, map(as_text, found.samples[0].values)))
    unlisted = [own for own, _ in answers.most_common() if not names.is_named(own)]
    if unlisted and task.classes and task.threshold is None and not task.is_multilabel:
        text += f" The commonest: {listed(unlisted, 3)}."
    if task.unknown_predictions == "wrong":
        yield note("invalid_answers", text)
    else:
        remedy = "If one is a class, add it to `classes`, or map it in `class_map`."
        yield warning("invalid_answers", f"{text} {remedy}")


def _matching(found: Survey) -> Finding:
    """The service judges the share. Only the sample can show why it is low."""
    share = len(found.matched) / len(found.labelled)
    text = f"{percent(share)} of {len(found.labelled):,} labelled ids have a prediction."
    if not found.predictions.is_whole and share < 1:
        text = (
            f"at least {text} The search stopped after {found.predictions.accepted:,} predictions, "
            "and the others may lie beyond: raise --search."
        )
    is_judged = any(own.code == "labels_unmatched" for own in found.doubts)
    if share >= LOW_MATCH_SHARE and not is_judged:
        return note("ids", f"Ids: {text}")
    if share == 1:  # so the ids are not to blame
        why = next(own.summary for own in found.doubts if own.code == "labels_unmatched")
        return warning("labels_unmatched", f"Ids: {text} Yet not all make pairs. {why}")
    explained, cause, cure = why_unmatched(found)
    if share and not is_judged and not explained:
        return note("ids", f"Ids: {text} {cause}")
    severity: Severity = "warning" if share else "critical"
    return finding(severity, "labels_unmatched", f"Ids: {text} {cause}", *cure)


def _classes(found: Survey) -> Finding:
    """A class of one side only may be a poor model's, so the service finds nothing in it."""
    predicted, true = Counter[str](), Counter[str]()
    for counts, side in (predicted, found.predictions), (true, found.labels):
        for name, count in side.classes.items():
            counts.update(dict.fromkeys(set(name.split(SEPARATOR)) - {"", INVALID}, count))
    both = predicted.keys() & {*true, found.task.join.implied_label}
    text, most = f"Classes: both sides have {listed(sorted(both), most=8) or 'none'}.", 0.0
    for who, own, other in ("predictions", predicted, true), ("labels", true, predicted):
        if only := {name: due for name, due in missed(own, other).items() if name not in both}:
            text += f" Only {who} have {listed(sorted(only), most=8)}."
            most = max(most, *only.values())
    if most < LEAST_MISSED or len(true) < 2:
        return note("classes", text)
    return warning("classes_one_sided", f"{text} Check `class_map`, unless the model is to blame.")


def _disk(found: Survey, state_dir: Path) -> Finding:
    task, first = found.task, found.predictions.first
    by_id = dict(zip(first.ids, first.times.tolist(), strict=True))
    times = sorted(time for time in by_id.values() if time > LONG_AGO)
    # The middle of the sample, so that a few old or misdated events do not stretch its span.
    middle = times[len(times) // 10 : len(times) - len(times) // 10]
    if not middle or middle[-1] - middle[0] < SECOND / 10:
        return note(
            "disk",
            f"Disk: the sample spans too little time to give a rate. Allow {DISK_BYTES_PER_ID} "
            f"bytes for each id predicted in {task.join.horizon.text}.",
        )
    per_second = (len(middle) - 1) * SECOND / (middle[-1] - middle[0])
    ids = per_second * (task.join.horizon.us + task.join.grace.us) / SECOND
    held = round(ids * task.join.sample)
    held = round(held, 2 - len(str(held)))  # a sample's rate is good for two digits at most
    text = (
        f"Disk: about {size(held * DISK_BYTES_PER_ID)} for the {held:,} ids of "
        f"{task.join.horizon.text}, at the sample's {per_second * 60:,.1f} a minute."
    )
    if task.join.sample < 1:
        text += f" That is the {100 * task.join.sample:g}% that join.sample keeps."
    try:
        place = next(p for p in (state_dir, *state_dir.absolute().parents) if p.exists())
        free = shutil.disk_usage(place).free
    except OSError:
        return note("disk", text)
    if held * DISK_BYTES_PER_ID > free:
        # Half of what is free, since traffic grows.
        fits = max(LEAST_RATE, free / 2 / (ids * DISK_BYTES_PER_ID))
        unit = 10 ** math.floor(math.log10(fits))
        return warning(
            "disk",
            f"{text} Only {size(free)} is free: move state.dir, lower join.horizon, or join only "
            "a sample of the ids.",
            Setting("join.sample", f"{math.floor(fits / unit) * unit:g}"),
        )
    return note("disk", f"{text} {size(free)} is free.")

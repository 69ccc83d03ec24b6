"""`monitor check`: what a config would make of the events, and what to change."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from rich.filesize import decimal as size

from monitor.commands.setup.config_text import flow
from monitor.commands.setup.sampling import Effort, Source, describe
from monitor.commands.setup.survey import Survey, Tally, survey
from monitor.commands.spellings import respellings
from monitor.commands.tasks import choose_task
from monitor.config.schema import Config, TaskConfig
from monitor.core.events import SECOND, Stream
from monitor.decode.records import listed, quoted
from monitor.errors import MonitorError
from monitor.publish.wording import duration, percent, printable

DISK_BYTES_PER_ID = 150
MAX_LOST_SHARE = 0.01  # of events that are rejected, or of labels that come too late
LOW_MATCH_SHARE = 0.9

Level = Literal["ok", "warning", "problem"]


class Finding(NamedTuple):
    level: Level
    text: str


def check(
    config: Config, only: str | None, files: Mapping[Stream, Path] | None, effort: Effort
) -> None:
    names = list(config.tasks) if only is None and not files else [choose_task(config, only)]
    problems = 0
    for name in names:
        task = config.tasks[name]
        sources: Mapping[Stream, Source] = files or task.topics
        found = survey(config, task, sources, effort)
        print(f"Task {printable(name)}")
        for level, text in findings(task, found, Path(config.state.dir).expanduser()):
            problems += level == "problem"
            lines = textwrap.wrap(printable(text), 88, break_on_hyphens=False)
            print(f"  {level:<9}" + f"\n{'':11}".join(lines))
        print(flush=True)
    if problems:
        raise MonitorError(
            f"The check found {problems} problem{'s' * (problems > 1)}. Correct the config as "
            "described above, and check again."
        )
    print("No problems found.")


def findings(task: TaskConfig, found: Survey, state_dir: Path) -> Iterator[Finding]:
    yield from _parsing("Predictions", found.predictions)
    yield from _parsing("Labels", found.labels)
    if found.predictions.accepted and found.labelled_ids:
        yield _matching(found)
        yield from _delays(task, found.delays_us)
        yield _classes(task, found)
    if found.predictions.accepted:
        yield _disk(task, found.prediction_times, state_dir)


def _parsing(title: str, tally: Tally) -> Iterator[Finding]:
    total, where = tally.accepted + tally.rejected.total(), describe(tally.source)
    if not total:
        remedy = (
            "Check `format` and `where`" if tally.passed_over else "Check again once it has some"
        )
        cause = (
            f"all {tally.passed_over:,} were passed over" if tally.passed_over else "it is empty"
        )
        yield Finding("problem", f"{title}: no events from {where}: {cause}. {remedy}.")
        return
    level = _by_loss(tally.rejected.total() / total)
    text = f"{title}: {percent(tally.accepted / total)} of {total:,} events from {where} parsed."
    if tally.passed_over:
        text += f" {tally.passed_over:,} of other kinds were passed over."
    for reason, count in tally.rejected.most_common():
        example = tally.first_rejections[reason]
        place = f"partition {example.partition}, offset {example.offset}"
        if isinstance(tally.source, Path):
            place = f"line {example.offset}"
        text += f" {count:,} rejected as {reason}, such as {place}: {example.detail}."
    yield Finding(level, text)
    if invalid := tally.first_invalid_scores:
        yield Finding(
            "warning",
            f"Scores: {tally.invalid_scores:,} predictions would count without them. In one, "
            f"{invalid.detail}.",
        )
    if tally.accepted and not tally.classes:
        yield Finding("problem", f"{title}: every one is null or deleted. Check the `class` path.")


def _by_loss(share: float) -> Level:
    return "problem" if share > MAX_LOST_SHARE else "warning" if share else "ok"


def _matching(found: Survey) -> Finding:
    share = found.matched_ids / found.labelled_ids
    is_exact = found.predictions.is_whole or share == 1
    text = (
        f"Ids: {'' if is_exact else 'at least '}{percent(share)} of {found.labelled_ids:,} "
        "labelled ids have a prediction."
    )
    if not is_exact:
        text += (
            f" The search stopped after {found.predictions.accepted:,} predictions, and the others "
            "may lie beyond: raise --search."
        )
    if share >= LOW_MATCH_SHARE:
        return Finding("ok", text)
    text += (
        f" A prediction's id looks like {quoted(found.predictions.example_id)} and a label's like "
        f"{quoted(found.labels.example_id)}. Check both `id` paths, unless only some predictions "
        "are logged or kept."
    )
    return Finding("warning" if share else "problem", text)


def _delays(task: TaskConfig, delays: list[int]) -> Iterator[Finding]:
    if not delays:
        return
    horizon = task.join.horizon
    median, high, longest = (
        duration(max(0, delays[round(rank * (len(delays) - 1))]) / SECOND)
        for rank in (0.5, 0.95, 1)
    )
    text = f"Label delay: median {median}, 95% within {high}, longest {longest}."
    late = sum(delay > horizon.us for delay in delays) / len(delays)
    early = sum(-delay > horizon.us for delay in delays) / len(delays)
    if late:
        text += (
            f" {percent(late)} come after join.horizon ({horizon.text}) and do not count: raise it."
        )
    if early:
        text += (
            f" {percent(early)} are dated over {horizon.text} before their prediction and do not "
            "count: check both `time` paths."
        )
    if not late and not early:
        text += f" All are within join.horizon ({horizon.text})."
    yield Finding(_by_loss(late + early), text)
    if task.basis == "prediction":
        unsettled = sum(task.settle.us < delay <= horizon.us for delay in delays) / len(delays)
        if unsettled:
            yield Finding(
                "warning",
                f"Windows: {percent(unsettled)} of labels come after join.settle "
                f"({task.settle.text}), so the newest cases are scored without them. Raise it.",
            )
    elif short := [w.text for w in task.windows if w.us < delays[len(delays) // 2]]:
        yield Finding(
            "warning",
            f"Windows: most labels take longer than {', '.join(short)}. Such a window scores the "
            "labels that came in it, whose predictions are older. Its label coverage stays low.",
        )
    else:
        yield Finding("ok", "Windows: none is shorter than the median delay.")


def _classes(task: TaskConfig, found: Survey) -> Finding:
    predicted, true = set(found.predictions.classes), set(found.labels.classes)
    if task.join.implied_label is not None:
        true.add(task.join.implied_label)
    if class_map := respellings(predicted, true):
        return Finding(
            "problem",
            "Classes: some are spelled in two ways, and would count as mistakes. Add "
            f"`class_map: {flow(class_map)}`.",
        )
    if predicted == true:
        return Finding("ok", f"Classes: both sides have {_some(true)}.")
    text = "Classes:"
    if only := predicted - true:
        text += f" Only predictions have {_some(only)}."
    if only := true - predicted:
        text += f" Only labels have {_some(only)}."
    text += " If some are the same class, join them with `class_map`."
    return Finding("warning" if predicted & true else "problem", text)


def _some(names: Iterable[str]) -> str:
    return listed(sorted(names), most=8)


def _disk(task: TaskConfig, times: list[int], state_dir: Path) -> Finding:
    # The middle of the sample, so that a few old or misdated events do not stretch its span.
    middle = times[len(times) // 10 : len(times) - len(times) // 10]
    if not middle or middle[-1] - middle[0] < SECOND / 10:
        return Finding(
            "warning",
            f"Disk: the sample spans too little time to give a rate. Allow {DISK_BYTES_PER_ID} "
            f"bytes for each id predicted in {task.join.horizon.text}.",
        )
    per_second = (len(middle) - 1) * SECOND / (middle[-1] - middle[0])
    held = round(per_second * (task.join.horizon.us + task.join.grace.us) / SECOND)
    text = (
        f"Disk: about {size(held * DISK_BYTES_PER_ID)} for the {held:,} ids of "
        f"{task.join.horizon.text}, at the sample's {per_second * 60:,.1f} a minute."
    )
    try:
        place = next(p for p in (state_dir, *state_dir.absolute().parents) if p.exists())
        free = shutil.disk_usage(place).free
    except OSError:
        return Finding("ok", text)
    if held * DISK_BYTES_PER_ID > free:
        return Finding(
            "warning", f"{text} Only {size(free)} is free: move state.dir, or lower join.horizon."
        )
    return Finding("ok", f"{text} {size(free)} is free.")

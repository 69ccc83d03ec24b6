"""The findings that only the files can give. The checks judge all that the counts can show."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

from monitor.cli.evaluate.replay import Replay
from monitor.config.alerting import MATERIAL_SHARE
from monitor.config.schema import UNCONFIGURED
from monitor.decode.records import field_name, listed
from monitor.engine.events import SECOND
from monitor.engine.windows import ALL
from monitor.errors import UsageError
from monitor.findings.finding import Finding, plain
from monitor.findings.view import TaskView
from monitor.findings.wording import spoiled_part
from monitor.onboarding.draft import unanswered
from monitor.sources.files.dates import YEAR_1980_US
from monitor.syntax.times import format_time


def with_file_findings(replay: Replay, view: TaskView) -> TaskView:
    """Raises if no event of a stream can be used."""
    looks = _rejections, _on_files, _unsettled, _on_ids, _questions
    found = [f for look in looks for f in look(replay, view)]
    findings = list({each.summary: each for each in found}.values())  # one file may be both streams
    health = view.snapshot.health
    for stream, side in replay.sides.items():
        rejected = sum(health.rejected[stream].values())
        if 0 < rejected == health.events[stream] + replay.ignored[stream]:
            problem = f"None of the {stream} in {side.source.name} can be used."
            hint = ["`monitor init` can write a config."] if replay.config is UNCONFIGURED else []
            raise UsageError("\n".join([problem, *(each.in_full for each in findings), *hint]))
    return dataclasses.replace(view, source_findings=findings)


def _questions(replay: Replay, view: TaskView) -> Iterator[Finding]:
    """Those that `init` would ask, or has asked in the config."""
    if replay.config is UNCONFIGURED:
        from monitor.onboarding.drafting import doubts  # it brings the slow Kafka clients with it

        predicted, true = Counter[str](), Counter[str]()
        for summary in view.windows[ALL].values():
            predicted += Counter(summary.confusion.predicted_pairs)
            true += Counter(summary.confusion.support)
        yield from doubts({s: side.source for s, side in replay.sides.items()}, predicted, true)
    yield from unanswered(replay.job.config_file, replay.name)


def _note(code: str, summary: str, remedy: str, count: int | None = None, **labels: str) -> Finding:
    figures = {} if count is None else {"events": count}
    return Finding(code, "info", None, None, labels, None, figures, plain(summary), remedy, {})


def _rejections(replay: Replay, view: TaskView) -> Iterator[Finding]:
    health, remedy = view.snapshot.health, "If they should count, mend them or the config."
    for (stream, reason), first in replay.faults.rejections.items():
        source, count = replay.sides[stream].source, health.rejected[stream][reason]
        text = (
            f"{source.name}: {count:,} rejected as {reason}, the first on {source.place(first)}: "
            f"{first.detail}."
        )
        yield _note("rows_rejected", text, remedy, count, file=source.name, reason=reason)
    source = replay.sides["predictions"].source
    for reason, first in replay.faults.invalid_scores.items():
        count = health.invalid_scores.get(reason, health.invalid_values)
        text = (
            f"{source.name}: {count:,} counted without {spoiled_part(reason)} ({reason}), the "
            f"first on {source.place(first)}: {first.detail}."
        )
        yield _note("rows_partly_read", text, remedy, count, file=source.name, reason=reason)


def _on_files(replay: Replay, view: TaskView) -> Iterator[Finding]:
    health = view.snapshot.health
    for stream, side in replay.sides.items():
        name = side.source.name
        for note in side.source.notes.values():
            yield _note("file_assumption", note.summary, note.remedy, file=note.file)
        if not health.events[stream] and not replay.ignored[stream]:
            text = f"{name}: there are no {stream} in it."
            yield _note("file_unused", text, "Check that it is the right file.", file=name)
        if side.keys_seen and health.events[stream] == sum(health.rejected[stream].values()):
            keys = listed(side.keys_seen, show=field_name)
            text = f"{name}: its first events have the keys {keys}."
            yield _note("file_unused", text, "Point the config's paths at those.", file=name)
        if 0 <= side.newest < YEAR_1980_US:
            text = f"{name}: its times end at {format_time(side.newest)}."
            remedy = (
                "If they are not seconds since 1970, give --dates excel for day numbers, or a "
                "pattern such as --dates %Y%m%d."
            )
            yield _note("file_assumption", text, remedy, file=name)


def _unsettled(replay: Replay, view: TaskView) -> Iterator[Finding]:
    read, config = view.snapshot.health.events["predictions"], view.config
    if replay.unsettled < max(1, MATERIAL_SHARE * read):
        return
    key = "join.settle" if config.join.settle else "join.horizon"
    wait_us = max(config.settle.us, config.join.horizon.us * bool(config.join.implied_label))
    enough = replay.sides["predictions"].newest + wait_us + SECOND
    yield _note(
        "predictions_unsettled",
        f"{replay.unsettled:,} of {read:,} predictions are in no score, because one counts only "
        f"once it is {config.settle.text} old ({key}).",
        f"If no more labels will come for them, give --at {format_time(enough)}.",
        replay.unsettled,
    )


def _on_ids(replay: Replay, view: TaskView) -> Iterator[Finding]:
    health = view.snapshot.health
    unmatched = health.matching_nothing()["no_prediction"]
    files = {stream: side.source for stream, side in replay.sides.items()}
    if not unmatched or not view.snapshot.models:
        return
    # Imported here, since it brings the Kafka clients with it, which take long to load.
    from monitor.onboarding.unmatched import unmatched_in

    has_pairs = any(health.delay_counts)
    if not has_pairs or view.config.predictions.is_from_server:
        yield from (found := list(unmatched_in(view.config, files)))
        if not found and not has_pairs:
            text = "No label has the id of a prediction."
            yield _note("ids_differ", text, "Check `--at`, and both `id` paths.")

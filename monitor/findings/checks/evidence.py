"""Checks of what the scores rest on: whether there are recent pairs, and what they leave out."""

from collections.abc import Iterator

from monitor.config.alerting import MATERIAL_SHARE
from monitor.engine.events import STREAMS
from monitor.engine.windows import ALL
from monitor.findings.check import JudgedVersion, task_check, version_check
from monitor.findings.checks.events import (
    LEAST_READ,
    commonest_rejection,
    rejections,
    surely_unmatched,
)
from monitor.findings.finding import Found, plain, say
from monitor.findings.streams import JudgedTask
from monitor.findings.view import TaskView
from monitor.findings.wording import counted, percent
from monitor.syntax.times import format_time

SAMPLED = "sampled"  # the code of a finding that qualifies every report
_TRY = "If that is not as expected, try the config with `monitor check`."


def _missing_stream(view: TaskView) -> str | None:
    health, config = view.snapshot.health, view.config
    for stream in STREAMS:
        if health.unsampled[stream] and not health.joined_share(stream):
            return f"None of the {stream} so far has an id that `join.sample` keeps."
        if stream in health.newest_event or (stream == "labels" and config.join.implied_label):
            continue
        source = f"topic {config.stream(stream).topic}" if view.reading else "the input"
        if health.rejected[stream]:
            reason = commonest_rejection(view, stream)
            return f"All the {stream} in {source} were rejected, most as {reason}."
        if health.passed_over[stream]:
            return f"No {stream} yet: everything in {source} was passed over by its filter."
        return f"No {stream} yet: {source} has delivered none."
    return None


@task_check("no_versions", "info", _TRY, "no_evidence")
def _(task: JudgedTask) -> Iterator[Found]:
    if task.read_until and not task.view.snapshot.models:
        retired = "No model is in use: none has predicted for longer than the longest window."
        yield Found(plain(_missing_stream(task.view) or retired))


def _why_never_a_pair(version: JudgedVersion) -> str:
    view, config, health = version.view, version.view.config, version.view.snapshot.health
    unmatched = health.matching_nothing()
    if missing := _missing_stream(view):
        return missing
    if not any(health.delay_counts) and unmatched["outside_horizon"]:
        return (
            "The ids match, but the labels are further from their predictions than `join.horizon` "
            f"({config.join.horizon.text})."
        )
    if not any(health.delay_counts) and unmatched["no_prediction"]:
        labels = counted(unmatched["no_prediction"], "label")
        return f"Of {labels} read, none has the id of a prediction."
    if view.windows[ALL][version.model].excluded_share == 1:
        return "Every prediction of this model version is excluded by `predictions.exclude`."
    if config.basis == "prediction":
        oldest = min(health.oldest_prediction or view.time, health.newest_event["predictions"])
        if view.reading and config.join.implied_label and oldest < view.time - config.settle.us:
            return (
                "Nothing has settled yet: even an old prediction waits for its label for "
                f"`join.grace` ({config.join.grace.text}) after it is read."
            )
        return f"Nothing has settled yet: a prediction counts once it is {config.settle.text} old."
    return "No labels yet for this model version."


def _has_had_pairs(version: JudgedVersion) -> bool:
    return bool(version.view.windows[ALL][version.model].cells)


def _has_paused(version: JudgedVersion) -> bool:
    task = version.task
    if not task.read_until or not task.is_dated or not _has_had_pairs(version):
        return False
    return task.has_paused(version.model) and not task.ends_in_stragglers


def _is_idle(version: JudgedVersion) -> bool:
    return _has_paused(version) and version.task.is_idle(version.model)


def _is_stale(version: JudgedVersion) -> bool:
    """Files are not expected to be up to the minute, but only to reach into some window."""
    view, task = version.view, version.task
    is_excused = view.reading is None and (not view.timed_windows or task.last_pair(version.model))
    return _has_paused(version) and not is_excused


def _last_pair(version: JudgedVersion) -> Found:
    view, last = version.view, version.task.last_pair(version.model)
    label = view.snapshot.health.newest_event.get("labels", 0)
    if last and label > 0 and view.config.join.implied_label is None:
        last = min(last, label)  # it is known only to the end of its bucket
    text = f"It has had no pair since {view.when(last)}." if last else "It has no recent pair."
    if label > 0:
        text += f" The task's newest label is from {view.when(label)}."
    return Found(plain(text), since=last)


@version_check("idle", "info", "Do nothing, if it is out of service.", "idle")
def _(version: JudgedVersion) -> Iterator[Found]:
    if _is_idle(version):
        last = version.task.last_prediction(version.model)
        since = f"since {version.view.when(last)}" if last else "in any window"
        yield Found(plain(f"It has made no prediction {since}."), since=last)


@version_check(
    "pairs_stale",
    "info",
    "Check that both streams still arrive, and that this version's ids are those of the labels.",
    "stale",
)
def _(version: JudgedVersion) -> Iterator[Found]:
    if _is_stale(version) and not _is_idle(version):
        in_files = "Check that the labels reach as far as its predictions, and `--at` no further."
        yield _last_pair(version)._replace(remedy=None if version.view.reading else in_files)


def _lacks_recent_pairs(version: JudgedVersion) -> bool:
    """In files, a pause is no lack if the predictions end there too."""
    task, model = version.task, version.model
    if not version.summary.cells:
        return not task.ends_in_stragglers
    if not _has_paused(version):
        return False
    has_ended = (task.last_prediction(model) or 0) <= (task.last_pair(model) or 0)
    return version.view.reading is not None or not has_ended


@version_check("no_pairs", "info", _TRY, "no_evidence")
def _(version: JudgedVersion) -> Iterator[Found]:
    if not version.task.read_until or _is_stale(version) or _is_idle(version):
        return
    if not _has_had_pairs(version):
        yield Found(plain(_why_never_a_pair(version)))
    elif _lacks_recent_pairs(version):
        remedy = (
            "If labels are few or come in batches, add a longer window and make it `alerts.window`."
        )
        if version.view.reading and version.view.config.basis == "label":
            remedy += " If they are dated by their case, set `labels.time` to null."
        yield _last_pair(version)._replace(remedy=remedy)


@task_check("window_too_short", "info", "Give the alerts a longer one.")
def _(task: JudgedTask) -> Iterator[Found]:
    wanted, window = task.view.config.alert_window, task.window
    is_filled = any(own.cells for own in task.view.windows[wanted].values())
    if window not in (wanted, ALL) and (task.view.reading or not is_filled):
        text = f"Labels come too seldom or too late to keep the window {wanted} filled."
        yield Found(plain(text), settings={"alerts.window": window})


@task_check("settings_changed", "info", "To count those again, start with `--recount`.")
def _(task: JudgedTask) -> Iterator[Found]:
    if task.view.reading and (time := task.view.reading.changed_at):
        text = (
            f"The task's settings were changed at {format_time(time)}. Events that were read "
            "earlier still count as they did under the old settings."
        )
        yield Found(plain(text), since=time)


@task_check(SAMPLED, "info", "For narrower intervals, raise it and count again.")
def _(task: JudgedTask) -> Iterator[Found]:
    if (share := task.view.config.join.sample) < 1:
        text = (
            f"Only {100 * share:g}% of the ids are joined (`join.sample`). Scores, intervals, "
            "amounts and numbers of cases are those of that sample."
        )
        yield Found(plain(text), figures={"sample": share})


@task_check("events_left_out", "info", "Check that the cases which count are like the others.")
def _(task: JudgedTask) -> Iterator[Found]:
    """Other than those that a warning tells of, or that the sampling of predictions explains."""
    health = task.view.snapshot.health
    for stream in STREAMS:
        rejected = 0 if rejections(task, stream) else sum(health.rejected[stream].values())
        counts: dict[str, float] = {"were rejected": rejected}
        if stream == "labels":
            counts["are excluded"] = health.excluded[stream]
            if not task.view.config.predictions.sample_rate and not surely_unmatched(task):
                unmatched = sum(health.matching_nothing().values())
                counts["match no prediction"] = unmatched / (health.joined_share(stream) or 1)
        parts = [
            f"{percent(count / health.events[stream])} {fate}"
            for fate, count in counts.items()
            if count and count >= MATERIAL_SHARE * health.events[stream]
        ]
        if parts and task.read_until:
            text = f"Of all the task's {stream}, {' and '.join(parts)}. The scores leave those out."
            yield Found(plain(text), {"stream": stream})


@task_check("nothing_excluded", "info", "If some should be, check its paths and values.")
def _(task: JudgedTask) -> Iterator[Found]:
    health = task.view.snapshot.health
    for stream in STREAMS:
        is_unused = health.events[stream] >= LEAST_READ and not health.excluded[stream]
        if task.view.config.stream(stream).exclude and is_unused:
            text = f"`{stream}.exclude` has matched none of the task's {stream}."
            yield Found(plain(text), {"stream": stream})


@task_check("class_never_seen", "info", "Check its spelling, or list the task's `classes`.")
def _(task: JudgedTask) -> Iterator[Found]:
    """A misspelled class would make mistakes free, or every gap zero."""
    config, matrices = task.view.config, [own.plain for own in task.view.windows[ALL].values()]
    seen = {name for matrix in matrices for name in matrix.classes}
    keys = ("costs", "positive_class") if config.fairness else "costs"
    named = {name: key for key, name in config.named_classes().items() if key.startswith(keys)}
    for name in sorted(named.keys() - seen) if seen and not config.classes else ():
        key = named[name].partition(".")[0]
        yield Found(say("`{key}` names {}, which is in no pair.", name, key=key), {"class": name})


@version_check("scores_qualified", "info", "Bear that in mind when you quote its scores.")
def _(version: JudgedVersion) -> Iterator[Found]:
    view, config, window = version.view, version.view.config, version.shown_window
    summary, k = view.windows[window][version.model], max(config.top_k or [0])
    shares = {
        "of the predictions are excluded, and in no score": summary.excluded_share,
        "of the pairs have no label of their own, but the implied one": summary.implied_share,
        "of the answers are no class, and count as mistakes": summary.invalid_share,
        f"of the pairs miss their label in a list of fewer than {k} classes, so top-{k} accuracy "
        "may be too low": summary.cut_short_share if k else None,
    }
    texts = [
        f"In {window}, {percent(share)} {words}."
        for words, share in shares.items()
        if share and share >= MATERIAL_SHARE
    ]
    if config.is_weighted and summary.cells:
        texts.append("The scores are weighted. The numbers of pairs are not.")
    if texts:
        yield Found(plain(" ".join(texts)), {"window": window})

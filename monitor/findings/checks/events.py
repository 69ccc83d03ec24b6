"""Checks for events that are faulty or make no pair. An excluded event is one that never came."""

from collections.abc import Iterator
from math import sqrt

from monitor.config.alerting import MATERIAL_SHARE
from monitor.decode.records import REASONS
from monitor.engine.activity import HOUR_US, KEPT_LAG_SLOTS, LAG_STEP_US, SLOT_US
from monitor.engine.events import SECOND, STREAMS, Stream
from monitor.findings.check import AlertSpec, task_check
from monitor.findings.finding import Found, plain
from monitor.findings.streams import LEAST_LABELS, JudgedTask, recent, total
from monitor.findings.view import TaskView
from monitor.findings.wording import duration, percent

LEAST_FAULTY = 10  # fewer rejected or replaced events raise nothing, whatever their share
LEAST_READ = 100  # a slow stream is judged on as long a time as it takes to bring so many


def commonest_rejection(view: TaskView, stream: Stream) -> str:
    rejected = view.snapshot.health.rejected[stream]
    reason = max(rejected, key=rejected.__getitem__)
    return f"{reason}: {REASONS.get(reason, reason)}"


def _of_what(view: TaskView, events: str) -> str:
    return f"the latest {events}" if view.reading else f"the {events}"


def rejections(task: JudgedTask, stream: Stream) -> Found | None:
    view, activity = task.view, task.activity
    slots = recent(activity.read.get(stream, {}), LEAST_READ)
    read, rejected = (
        total(own.get(stream, {}), slots) for own in (activity.read, activity.rejected)
    )
    if rejected < LEAST_FAULTY or rejected <= view.config.alerts.max_rejected_share * read:
        return None
    text = (
        f"{percent(rejected / read)} of {_of_what(view, f'{read:,} {stream}')} were "
        f"rejected, most as {commonest_rejection(view, stream)}."
    )
    remedy = None if view.reading else "Mend those events, or the config that reads them."
    figures = {"rejected_share": rejected / read}
    return Found(plain(text), {"stream": stream}, figures=figures, remedy=remedy, is_certain=True)


@task_check(
    "events_rejected",
    "warning",
    "The log gives the remedy for each reason.",
    "doubt",
    AlertSpec("EventsRejected", "Many events are being rejected.", "5m"),
)
def _(task: JudgedTask) -> Iterator[Found]:
    yield from filter(None, (rejections(task, stream) for stream in STREAMS))


@task_check(
    "ids_reused",
    "warning",
    "If they are new cases, the scores are wrong: set `predictions.id` and `labels.id` to a field "
    "that is unique to each case. If they are corrections, raise `alerts.max_replaced_share`.",
    "doubt",
    AlertSpec("IdsReused", "Many predictions repeat an id, so the scores may be wrong.", "15m"),
)
def _(task: JudgedTask) -> Iterator[Found]:
    view, series = task.view, task.activity.read.get("predictions", {})
    slots = recent(series, LEAST_READ / view.config.join.sample, HOUR_US)
    read = view.snapshot.health.in_sample("predictions", total(series, slots))
    # An excluded prediction may replace one too.
    replaced = min(total(task.activity.replaced, slots), read)
    if replaced >= LEAST_FAULTY and replaced > view.config.alerts.max_replaced_share * read:
        text = (
            f"{replaced:,} of {_of_what(view, f'{read:,} predictions')} repeat an id with another "
            "time or class, and only the last for each id counts."
        )
        yield Found(plain(text), figures={"replaced_share": replaced / read})


@task_check(
    "times_behind",
    "warning",
    "Give the times their zone, or send them in UTC. To use the time of each Kafka record instead, "
    "set `predictions.time` and `labels.time` to null.",
    "doubt",
    AlertSpec("TimesBehind", "The predictions' times are far behind, so the windows miss them."),
)
def _(task: JudgedTask) -> Iterator[Found]:
    """A steady lag. In a backlog the records are old too, and in a replay the lag varies."""
    view, activity, now = task.view, task.activity, task.read_until
    slots = sorted(activity.prediction_lags)[-KEPT_LAG_SLOTS:]
    if now is None or not slots or not view.timed_windows:
        return
    lags = [activity.prediction_lags[slot] for slot in slots]
    step = max(lags[-1], key=lambda step: sum(own.get(step, 0) for own in lags))
    if view.reading:
        is_steady = len(slots) == KEPT_LAG_SLOTS and now - slots[0] * SLOT_US < 2 * HOUR_US
    else:  # a sample may span only seconds, and in files there is no lag
        health = view.snapshot.health
        arriving_us = activity.last_arrival["predictions"] - activity.first_arrival["predictions"]
        made_us = health.newest_event["predictions"] - (health.oldest_prediction or 0)
        is_steady = made_us <= 2 * arriving_us + 5 * SECOND
    is_steady &= all(own.get(step, 0) >= 0.4 * sum(own.values()) for own in lags)
    lag_us, spans = step * LAG_STEP_US, view.rules.windows_us
    span_us = spans.get(view.config.alert_window, max(spans.values()))
    if is_steady and lag_us - view.rules.settle_us >= span_us / 2:
        text = (
            f"The predictions' times are steadily {duration(lag_us / SECOND)} before they reach "
            "Kafka, as with local time that names no zone. So the windows miss them."
        )
        yield Found(plain(text), figures={"lag_seconds": lag_us / SECOND})


def _unmatched(task: JudgedTask, start: int | None, of_all: bool = False) -> Found | None:
    """Of the latest labels, or of all, leaving out those whose own time is before `start`.

    Where predictions are sampled, the limits are of the labels that should find one.
    """
    config, health, activity = task.view.config, task.view.snapshot.health, task.activity
    rate, reasons = config.predictions.least_rate, health.matching_nothing()
    if of_all:
        unmatched, width_us = sum(reasons.values()), HOUR_US
        joined = health.joined_share("labels")
        series = {hour: n * joined for hour, n in activity.arrived.get("labels", {}).items()}
    else:
        series = {n: activity.labels[n] for n in recent(activity.labels, LEAST_READ / rate)}
        unmatched, width_us = total(activity.unmatched, series), SLOT_US
    labels = round(sum(series.values()))
    for slot, count in series.items() if start else ():
        begins, ends = slot * width_us, min((slot + 1) * width_us, health.newest_event["labels"])
        early = round(count * min(1, max(0, (start or 0) - begins) / max(1, ends - begins)))
        unmatched, labels = unmatched - early, labels - early
    by_chance = 2 * sqrt(labels * rate * (1 - rate))
    most = labels * (1 - rate * (1 - config.alerts.max_unmatched_share)) + by_chance
    if labels < LEAST_LABELS / rate or min(unmatched, labels) <= most:
        return None
    share, remedy = min(1, unmatched / labels), None
    text = f"{percent(share)} of the {'' if of_all else 'latest '}{labels:,} labels "
    if reasons["outside_horizon"] > reasons["no_prediction"]:
        text += f"are further from their predictions than {config.join.horizon.text}"
        remedy = "Check both streams' time fields. If they are right, raise `join.horizon`."
    else:
        text += "have the id of no prediction"
        rejected = sum(health.rejected["predictions"].values())
        if 2 * rejected > share * health.events["predictions"]:
            remedy = "Mend the rejected predictions first: these may be their labels."
    if rate < 1:
        text += ", which is more than the sampling of predictions explains"
    return Found(plain(f"{text}."), figures={"unmatched_share": share}, remedy=remedy)


def surely_unmatched(task: JudgedTask) -> Found | None:
    start = task.early_labels_end
    whole = _unmatched(task, start, of_all=True) if task.view.reading is None else None
    return whole or _unmatched(task, start)


@task_check(
    "labels_unmatched",
    "warning",
    "Check both streams' `id` paths, and how the ids are spelled.",
    "doubt",
    AlertSpec("LabelsUnmatched", "Many labels match no prediction.", "15m"),
)
def _(task: JudgedTask) -> Iterator[Found]:
    if task.read_until and (found := surely_unmatched(task)):
        yield found


@task_check(
    "early_labels_unmatched",
    "info",
    "If they are for cases from before the first prediction that was read, this will pass. "
    "`monitor check` tells if the two streams spell their ids differently.",
    "doubt",
)
def _(task: JudgedTask) -> Iterator[Found]:
    found = _unmatched(task, None) if task.read_until else None
    if found and not surely_unmatched(task):
        yield found


@task_check(
    "labels_outside_horizon",
    "info",
    "Check both streams' time fields. If they are right, raise `join.horizon`.",
)
def _(task: JudgedTask) -> Iterator[Found]:
    """A running service drops most such predictions first, so it sees only a part of these."""
    health, horizon = task.view.snapshot.health, task.view.config.join.horizon.text
    lost = health.matching_nothing()["outside_horizon"]
    labels = max(lost, health.in_sample("labels", health.events["labels"]))
    if lost > MATERIAL_SHARE * labels:
        text = (
            f"{percent(lost / labels)} of {labels:,} labels are further from their predictions "
            f"than {horizon}, and are in no score."
        )
        yield Found(plain(text), figures={"outside_share": lost / labels}, is_certain=True)

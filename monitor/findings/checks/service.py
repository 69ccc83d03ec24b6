"""Checks of whether the monitor itself is up to date. Their alerts must work while it is down."""

from collections.abc import Iterator

from monitor.engine.events import SECOND
from monitor.findings.check import task_check
from monitor.findings.finding import Found, plain
from monitor.findings.streams import JudgedTask
from monitor.findings.view import TaskView
from monitor.findings.wording import counted, duration
from monitor.syntax.times import format_time

GAP_LASTS_S = 3600  # for so long, a loss of events is a finding


def _cannot_read(view: TaskView) -> bool:
    reading = view.reading
    return bool(reading and not reading.caught_up and (reading.problem or not reading.broker_up))


@task_check("cannot_read", "warning", "The log gives the cause and the remedy.", "stale")
def _(task: JudgedTask) -> Iterator[Found]:
    view = task.view
    if not view.reading or not _cannot_read(view):
        return
    if problem := view.reading.problem:
        yield Found(
            plain(f"{problem} {view.serving.withheld or 'The numbers are not being updated.'}")
        )
    else:
        text = view.serving.withheld or "Kafka has not answered yet, so nothing is being read."
        remedy = "If this lasts, start the broker or correct `kafka.bootstrap_servers`."
        yield Found(plain(text), remedy=remedy)


@task_check("stale_sum", "info", "Do not take them for the present scores.", "stale")
def _(task: JudgedTask) -> Iterator[Found]:
    if not (last := task.view.serving.last_sum):
        return
    now = task.view.time
    age_s, left_s = (now - last.time) / SECOND, None
    text = f"These figures are stale: they are the last whole sum, {duration(age_s)} old."
    if last.rebuilt_at and last.rebuilt_at > now:
        left_s = (last.rebuilt_at - now) / SECOND
        text += f" Shards are being rebuilt for about {duration(left_s)} more, and then catch up."
    yield Found(
        plain(text), since=last.time, figures={"age_seconds": age_s, "seconds_left": left_s}
    )


@task_check("behind", "info", "Wait until the monitor has caught up.", "stale")
def _(task: JudgedTask) -> Iterator[Found]:
    view = task.view
    if _cannot_read(view) or (view.is_caught_up and not view.serving.withheld):
        return
    text = view.serving.withheld or "Still catching up, so the numbers are partial."
    if view.reading and (backlog := sum(view.reading.lag.values())):
        text += f" About {counted(backlog, 'event')} to go."
    yield Found(plain(text))


@task_check("recounting", "info", "The log says when the new counts take over.")
def _(task: JudgedTask) -> Iterator[Found]:
    if text := task.view.serving.recount:
        yield Found(plain(text))


@task_check("windows_paused", "info", "They keep their counts, and move on by themselves.")
def _(task: JudgedTask) -> Iterator[Found]:
    if until := task.view.snapshot.still_until:
        text = (
            "Cases now take longer to settle, so the windows stand still until "
            f"{format_time(until)}, and take no new predictions."
        )
        yield Found(plain(text))


@task_check("events_lost", "warning", "Send them again, and raise the topic's retention.", "doubt")
def _(task: JudgedTask) -> Iterator[Found]:
    time = task.view.reading.last_gap_time if task.view.reading else None
    if time and task.view.time - time < GAP_LASTS_S * SECOND:
        yield Found(plain("Events were deleted from Kafka before they were read."), since=time)


@task_check(
    "clock_unconfirmed",
    "info",
    "If the clock is wrong, correct it, and the windows will be whole again. If it is right, "
    "cases expire and settle that much later until a newer record comes.",
)
def _(task: JudgedTask) -> Iterator[Found]:
    if task.view.is_caught_up and (ahead_s := task.view.snapshot.unconfirmed_us / SECOND):
        text = (
            f"This machine's clock is {duration(ahead_s)} ahead of what the timestamps in Kafka "
            "confirm. That is usual after a stop during which nothing was written."
        )
        yield Found(plain(text), figures={"ahead_seconds": ahead_s})

"""What the demo shows: a live table in a terminal, and a line at a time anywhere else."""

from rich.console import Group, RenderableType
from rich.text import Text

from monitor.commands.demo.model import BROKEN_FEATURES
from monitor.core.scores import headline_scores
from monitor.publish import tables
from monitor.publish.view import TaskView
from monitor.publish.wording import decimal, percent, score_title

FAULT = f"The fault is on: features {', '.join(BROKEN_FEATURES)} are stuck at their means."


def live_screen(task: TaskView | None, fault_in_s: float) -> RenderableType:
    if fault_in_s > 0:
        story = Text(f"The model is healthy. A fault starts in {fault_in_s:.0f} s.", style="green")
    else:
        story = Text(f"{FAULT}\nAccuracy hardly moves. Watch the other scores.", style="red")
    if task is None or not task.models:
        return Group(story, "", Text("Waiting for the first events."))
    trouble = Text(task.reading.trouble or "" if task.reading else "", style="red")
    scores = tables.score_table(task, task.models[0], list(task.windows), full=False)
    return Group(story, trouble, scores)


def log_line(task: TaskView | None, elapsed_s: float) -> str | None:
    if task is None or not task.models:
        return None
    window = task.config.windows[0].text
    summary = task.windows[window][task.models[0]]
    if not summary.confusion.pairs:
        return None
    scores = "  ".join(
        f"{score_title(score)} {decimal(score.value)}"
        for score in headline_scores(summary.confusion, ())
    )
    return (
        f"{elapsed_s:4.0f} s  {scores}  (last {window}: {summary.confusion.pairs:,} pairs, "
        f"coverage {percent(summary.coverage)})"
    )

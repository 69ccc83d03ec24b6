"""What the demo shows: a live screen in a terminal, and a line at a time anywhere else."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from monitor.cli.demo.model import VERSIONS
from monitor.cli.demo.traffic import MODEL
from monitor.engine.events import SEPARATOR
from monitor.engine.windows import ALL
from monitor.findings import verdicts
from monitor.findings.finding import Finding
from monitor.findings.judgement import judgement_of, state_of
from monitor.findings.view import TaskView
from monitor.findings.wording import decimal, score_title
from monitor.outputs import cases, tables
from monitor.scores.scores import headline_scores

FAULT = "The fault is on: in one corner of the traffic, a feature is no longer sent."
LIVE, SHADOW = (MODEL + SEPARATOR + version for version in VERSIONS)
EXAMPLES = 3


def live_screen(task: TaskView | None, fault_in_s: float) -> RenderableType:
    if fault_in_s > 0:
        story = Text(f"The model is healthy. A fault starts in {fault_in_s:.0f} s.", style="green")
    else:
        story = Text(f"{FAULT}\nThe monitor has not been told where.", style="red")
    if task is None or LIVE not in task.models:
        return Group(story, "", Text("Waiting for the first events."))
    problem = Text(task.reading.problem or "" if task.reading else "", style="red")
    scores = tables.score_table(task, LIVE, list(task.windows), full=False)
    return Group(story, problem, scores, *(Text(f"\n{text}") for _, text in findings(task)))


def findings(task: TaskView | None) -> Iterator[tuple[object, str]]:
    """Each is what makes it news, and its text."""
    if task is None or not {LIVE, SHADOW} <= set(task.models):
        return
    judged = judgement_of(task)
    for each in (*judged.of_task, *judged.of_version(LIVE).findings):
        if (state := state_of(each)) in ("alarm", "warning"):
            text = f"{state.upper()}. {each.summary}{_examples(task, each)}"
            yield (each.code, *each.labels.values()), text
    if found := task.comparison(SHADOW, ALL):
        score = next(each.score for each in found.differences if each.score.name == "macro_f1")
        verdict, why = verdicts.standing(task, found, score)
        if found.judged_pairs >= task.config.alerts.min_pairs:
            yield verdict, f"Version {VERSIONS[1]}, a shadow with one feature less: {why}"


def _examples(task: TaskView, finding: Finding) -> str:
    """Of the mistakes in its segment, if it has one."""
    segment = (finding.labels.get(name, "") for name in ("slice", "slice_value"))
    lines = [
        f"\n  {each.id}: {each.true_class}, predicted as {each.predicted_class}"
        for slices in cases.slices_of(task.config, *segment)
        for each in cases.recent_mistakes(
            task, EXAMPLES, cases.Wanted(MODEL, VERSIONS[0], slices=slices)
        )
    ]
    return " For example:" + "".join(lines) if lines else ""


def log_line(task: TaskView | None, elapsed_s: float) -> str | None:
    if task is None or LIVE not in task.models:
        return None
    window = task.config.windows[0].text
    summary = task.windows[window][LIVE]
    if not summary.confusion.pairs:
        return None
    scores = "  ".join(
        f"{score_title(score)} {decimal(score.value)}"
        for score in headline_scores(summary.confusion, ())
    )
    return f"{elapsed_s:4.0f} s  {scores}  (last {window}: {summary.confusion.pairs:,} pairs)"

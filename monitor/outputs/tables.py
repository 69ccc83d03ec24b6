"""A task's scores as tables for a terminal. Cells are `Text`, so no name is read as markup."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from monitor.engine.confusion import Confusion
from monitor.engine.events import INVALID, STREAMS
from monitor.engine.probabilities.layout import TENTHS
from monitor.findings import segments, verdicts
from monitor.findings.finding import Finding
from monitor.findings.judgement import judgement_of
from monitor.findings.view import TaskView
from monitor.findings.wording import (
    KIND_TITLES,
    VERDICT_TITLES,
    amount,
    decimal,
    detector_state,
    duration,
    model_title,
    percent,
    printable,
    score_title,
    signed,
)
from monitor.outputs.gauges import plain_scores, scores_by_amount
from monitor.outputs.rows import (
    claim_title,
    cost_notes,
    cost_rows,
    estimate_rows,
    gap_title,
    gap_verdict,
    measure_rows,
    span,
    why_no_estimates,
)
from monitor.scores.fairness import TITLES
from monitor.scores.scores import (
    Score,
    bounded_class_scores,
    bounded_headline_scores,
    headline_scores,
    secondary_scores,
)
from monitor.syntax.times import format_time

MAX_MATRIX_CLASSES = 10
MAX_ROWS = 50
SENTENCE_WIDTH = 54
_INTERVAL = "  95 % interval"
_LATE_ROWS = "  before correcting for delay", "  projected", "    95 % interval"
STYLES = {"alarm": "red", "critical": "red", "warning": "yellow", "healthy": "green"}
_UNMATCHED = {
    "no_prediction": "unmatched: no prediction has the id",
    "outside_horizon": "unmatched: further than join.horizon from the prediction",
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> Table:
    """The first `names` columns hold text, and the others numbers."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, title in enumerate(header):
        result.add_column(
            Text(printable(title)), justify="left" if position < names else "right", overflow="fold"
        )
    if names == len(header):  # the last holds sentences
        result.columns[-1].max_width = SENTENCE_WIDTH
    for row in rows:
        result.add_row(*(Text(printable(cell)) for cell in row))
    return result


def judgement(task: TaskView) -> Iterator[Text]:
    """The task's findings, then each version's state with its own."""
    judged = judgement_of(task)
    if judged.of_task:
        yield Text("\n").join([Text("The task as a whole"), *_findings(judged.of_task)])
    for model in task.snapshot.models:
        state, reason, findings = judged.of_version(model)
        title = Text.assemble(f"Model {model_title(model)}: ", (state, STYLES.get(state, "")), ".")
        if reason not in (finding.summary for finding in findings):
            title.append(f" {reason}")
        yield Text("\n").join([title, *_findings(findings)])


def _findings(findings: Sequence[Finding]) -> Iterator[Text]:
    for each in findings[:MAX_ROWS]:
        severity = each.severity.capitalize(), STYLES.get(each.severity, "")
        yield Text.assemble("  ", severity, f" ({each.code}): {each.summary}")
        if each.advice:
            yield Text(f"    {each.advice}")
    yield from _left_out(len(findings), "  {:,} more")


def _left_out(rows: int, what: str = "{:,} more") -> Iterator[Text]:
    if rows > MAX_ROWS:
        yield Text(f"{what.format(rows - MAX_ROWS)} are in --format json.")


def score_table(task: TaskView, model: str, windows: Sequence[str], *, full: bool = True) -> Table:
    """Scores down, windows across. The full table has the intervals and the lesser scores too."""
    columns = []
    for name in windows:
        summary, betas = task.windows[name][model], task.config.betas
        column = []
        for score in bounded_headline_scores(summary.confusion, betas):
            column.append((score_title(score), decimal(score.value)))
            if full:
                column.append((_INTERVAL, _ends(score)))
            column += _late_rows(task, model, name, score)
        for score in secondary_scores(summary.confusion, betas) if full else ():
            column.append((score_title(score), decimal(score.value)))
        for k in task.config.top_k:
            column.append((f"Top-{k} accuracy", decimal(summary.top_k_accuracy(k))))
        column += [
            ("Pairs", f"{summary.confusion.pairs:,}"),
            ("Label coverage", percent(summary.coverage)),
            *((title, percent(share)) for title, share in task.shares(summary)),
            ("Median label delay", duration(summary.delay_s(0.5))),
        ]
        columns.append(column)
    return by_window("Window", windows, columns)


def _late_rows(task: TaskView, model: str, window: str, score: Score) -> list[tuple[str, str]]:
    found = task.projection(model, window)
    plain = plain_scores(task.windows[window][model].confusion, task.config.betas)
    before, ahead = (
        next((own for own in row if own[:2] == score[:2] and own.value is not None), None)
        for row in (plain, found.scores if found else ())
    )
    return [
        (_LATE_ROWS[0], decimal(before.value) if before else ""),
        (_LATE_ROWS[1], decimal(ahead.value) if ahead else ""),
        (_LATE_ROWS[2], _ends(ahead) if ahead else ""),
    ]


def by_window(title: str, windows: Sequence[str], columns: list[list[tuple[str, str]]]) -> Table:
    """Each column has the same titles, each with its text. A row without any is left out."""
    rows = ([row[0][0], *(text for _, text in row)] for row in zip(*columns, strict=True))
    return table([title, *windows], (row for row in rows if any(row[1:])))


def drift_tables(task: TaskView, model: str) -> Iterator[RenderableType]:
    report = task.snapshot.drift[model]
    kinds = report.status.kinds.items()
    yield table(
        ["Drift", "State"], ([KIND_TITLES[k], detector_state(d)] for k, d in kinds), names=2
    )
    if report.history:
        rows = (
            [
                *map(format_time, (own.began_us, task.found_at(own))),
                segments.change_title(task, own),
            ]
            for own in report.history
        )
        yield table(["Change began", "Found", "What"], rows, names=3)


def verdict_tables(task: TaskView, model: str, window: str) -> Iterator[RenderableType]:
    if judged := verdicts.objectives(task, model, window):
        order = {"missed": 0, "undecided": 1, "met": 2}
        judged.sort(key=lambda each: (each.slice is not None, order[each.verdict]))
        rows = (
            [
                *(each.title, VERDICT_TITLES[each.verdict], f"{each.objective:g}"),
                *(decimal(each.score.value), _ends(each.score), f"{each.pairs:,}"),
            ]
            for each in judged[:MAX_ROWS]
        )
        header = ["Verdict", "At least", "Is", _INTERVAL.strip(), "Pairs"]
        yield table([f"Objective, in {window}", *header], rows, names=2)
        yield from _left_out(len(judged))
    if reason := verdicts.why_not_compared(task, model):
        yield Text(printable(reason))
    if found := task.comparison(model, window):
        lines = []
        for score, own, baseline in found.differences:
            verdict = VERDICT_TITLES[verdicts.standing(task, found, score)[0]]
            ends = map(signed, (score.value, *(score.bounds or (None, None))))
            lines.append([score_title(score), verdict, decimal(own), decimal(baseline), *ends])
        title = f"Against {model_title(found.baseline)}, in {window}"
        yield table([title, "Verdict", "This", "Baseline", "Difference", "From", "To"], lines, 2)
        yield Text(printable(verdicts.basis(task, found)))


def detail_tables(task: TaskView, model: str, window: str) -> Iterator[RenderableType]:
    summary = task.windows[window][model]
    present = set(summary.confusion.classes)
    classes = [name for name in task.classes(model) if name in present]
    if not classes:
        return
    yield _class_table(task, summary.confusion, classes[:MAX_ROWS], window)
    if task.config.predictions.value:
        yield _amount_table(summary.amounts, classes[:MAX_ROWS])
    yield from _left_out(len(classes), "{:,} smaller classes")
    if not task.config.is_multilabel:
        yield _matrix(summary.plain, classes, task.config.is_weighted)
    for name, path in task.config.slices.items():
        parts = summary.slices(path.text, MAX_ROWS)
        titles = [score_title(score) for score in headline_scores(summary.confusion, ())]
        rows = (
            [value, *(decimal(s.value) for s in headline_scores(part, ())), f"{part.pairs:,}"]
            for value, part in parts.items()
        )
        yield table([f"Slice {name}", *titles, "Pairs"], rows)
        yield from _left_out(summary.slice_values(path.text), "{:,} smaller values")


def cost_and_gap_tables(
    task: TaskView, model: str, windows: Sequence[str], window: str
) -> Iterator[RenderableType]:
    if task.config.costs:
        yield by_window("Costs", windows, [cost_rows(task, model, name) for name in windows])
        yield from map(Text, cost_notes(task, model, window))
    rows = [
        [
            f"{TITLES[gap.measure]}, by {name}",
            gap_verdict(gap),
            decimal(gap.value),
            span(gap.bounds),
        ]
        for name, own in task.gaps(model, window).items()
        for gap in own
    ]
    if rows:
        yield table([gap_title(task, model, window), "What is sure", "Gap", "95 % bounds"], rows, 2)


def event_table(task: TaskView, ignored: dict[str, int]) -> Table:
    """What became of the events. Rows of zeros are left out, but for the first three."""
    health = task.snapshot.health
    unmatched = health.matching_nothing()
    always: dict[str, Mapping[str, int]] = {
        "read": health.events,
        "rejected": {stream: sum(health.rejected[stream].values()) for stream in STREAMS},
        "unmatched": {
            "predictions": health.pending + health.expired,
            "labels": sum(unmatched.values()),
        },
    }
    others: dict[str, Mapping[str, int]] = {
        "unmatched: no label yet": {"predictions": health.pending},
        "unmatched: no label within join.horizon": {"predictions": health.expired},
        **{_UNMATCHED[reason]: {"labels": count} for reason, count in unmatched.items()},
        "given the implied label": {"predictions": health.implied},
        "counted without their invalid scores": {
            "predictions": sum(health.invalid_scores.values())
        },
        "counted without their invalid amount": {"predictions": health.invalid_values},
        "excluded": health.excluded,
        "not in join.sample": health.unsampled,
        "repeats": health.duplicates,
        "corrections and withdrawals": health.corrections,
        "passed over by `where`": health.passed_over,
        "later than --at": ignored,
    }
    rows = (
        [title, *(f"{counts[stream]:,}" if stream in counts else "" for stream in STREAMS)]
        for title, counts in (always | others).items()
        if title in always or any(counts.values())
    )
    return table(["Events", *STREAMS], rows)


def _class_table(task: TaskView, matrix: Confusion, classes: Sequence[str], window: str) -> Table:
    """With weights, a few heavy pairs may decide a score, so support alone would mislead."""
    config, rows = task.config, []
    for name in classes:
        own = bounded_class_scores(matrix, name, config.betas)
        title = f"{name} (positive)" if name == config.positive_class else name
        rows.append([title, *(decimal(s.value) for s in own), f"{matrix.support[name]:,}"])
        if config.is_weighted:
            ends = (_ends(s) if s.name in ("precision", "recall") else "" for s in own)
            rows.append([_INTERVAL, *ends, ""])
    what = "Tag" if config.is_multilabel else "Class"
    return table([f"{what}, in {window}", *map(score_title, own), "Support"], rows)


def _amount_table(amounts: Confusion, classes: Sequence[str]) -> Table:
    rows = []
    for name in classes:
        own = scores_by_amount(amounts, name)
        rows.append([name, *(decimal(score.value) for score in own)])
    return table(["By amount", *map(score_title, own)], rows)


def _ends(score: Score) -> str:
    return "-".join(map(decimal, score.bounds or ()))


def _matrix(matrix: Confusion, classes: Sequence[str], is_weighted: bool) -> Table:
    """Of too many classes, only its largest mistakes."""
    if len(classes) > MAX_MATRIX_CLASSES:
        mistakes = sorted((-n, cell) for cell, n in matrix.weights.items() if cell[0] != cell[1])
        rows = [[*cell, amount(-weight)] for weight, cell in mistakes[:MAX_MATRIX_CLASSES]]
        title = "Weight" if is_weighted else "Pairs"
        return table(["Most confused: true", "predicted", title], rows, names=2)
    columns = [*classes, INVALID] if matrix.invalid else classes
    rows = [[t, *(amount(matrix.weights.get((t, p), 0)) for p in columns)] for t in classes]
    title = "True \\ predicted, weighted" if is_weighted else "True \\ predicted"
    return table([title, *columns], rows)


def probability_tables(
    task: TaskView, model: str, windows: Sequence[str], window: str
) -> Iterator[RenderableType]:
    """Scores in all the `windows`, and the reliability curve in one."""
    if (assessment := task.assessment(model)) is None:
        return
    columns = []
    for name in windows:
        own = assessment.windows[name]
        column = measure_rows(own, task.config.betas if assessment.positive_class else ())
        for row in estimate_rows(task, model, name) if assessment.is_calibrated else ():
            column += [
                (f"{row.title}, estimated", decimal(row.estimated)),
                ("  actual", decimal(row.actual)),
                ("  recent error", decimal(row.error)),
            ]
        column += [
            ("Scored predictions", f"{own.predictions:,}"),
            ("Scored pairs", f"{own.pairs:,}"),
        ]
        columns.append(column)
    yield by_window("From probabilities", windows, columns)
    if reason := why_no_estimates(task, assessment):
        yield Text(reason)
    if curve := assessment.windows[window].reliability:
        rows = []
        for point in curve:
            tenth = f"{point.tenth / TENTHS:.1f} to {(point.tenth + 1) / TENTHS:.1f}"
            rows.append(
                [tenth, decimal(point.claimed), decimal(point.observed), f"{point.pairs:,}"]
            )
        yield table([f"{claim_title(assessment)}, in {window}", "Mean", "Came true", "Pairs"], rows)

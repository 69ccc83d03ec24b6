"""Checks of what the delay of the labels does to the scores."""

from collections.abc import Iterator

from monitor.engine.confusion import Confusion
from monitor.engine.windows import ALL
from monitor.findings.check import JudgedVersion, version_check
from monitor.findings.finding import Found, plain
from monitor.findings.wording import decimal, duration, percent
from monitor.scores.late_labels import LATE_S

_MATERIAL_SHARE = 0.25  # of the labels. Fewer that are unseen only widen the intervals
_MOST_ASSUMED = 0.15  # of the successes, which would hide as large a rise in the mistakes


def why_corrected(matrix: Confusion, window: str) -> str:
    accuracy, before = (decimal(own.right / own.total) for own in (matrix, matrix.plain))
    return (
        f"Some outcomes get their labels sooner than others, so the scores in {window} are "
        f"corrected for that. Accuracy is {accuracy}, where the plain pairs give {before}."
    )


@version_check("delay_corrected", "info", "Quote the corrected scores.")
def _(version: JudgedVersion) -> Iterator[Found]:
    matrix = version.pairs_in(window := version.shown_window)
    if matrix.uncorrected:
        figures = {"plain_accuracy": matrix.plain.right / matrix.plain.total}
        yield Found(plain(why_corrected(matrix, window)), {"window": window}, figures=figures)


@version_check(
    "labels_unseen",
    "info",
    "Wait for them. If no more will come, shorten `join.horizon` or set `labels.sample_rate`.",
    "no_evidence",
)
def _(version: JudgedVersion) -> Iterator[Found]:
    late, unseen = version.view.late, version.pairs_in(window := version.shown_window).unseen
    if unseen < _MATERIAL_SHARE or not version.is_current or not version.is_in_use:
        return
    why, remedy = f"Of the labels that were due in {window}, {percent(unseen)} have not come.", None
    if late.unseen:
        why = (
            f"It is not yet known how late labels come: {percent(unseen)} of the predictions get "
            f"none within the {duration(late.profile.age_s)} seen so far."
        )
    else:
        remedy = "Wait for the labels, or find out what holds them up."
    text = f"{why} The intervals span what those labels could do."
    yield Found(plain(text), {"window": window}, figures={"unseen_share": unseen}, remedy=remedy)


@version_check("labels_overdue", "info", "Find out what holds up the labels.", "no_evidence")
def _(version: JudgedVersion) -> Iterator[Found]:
    share = version.view.snapshot.drift[version.model].assumed_share
    is_judged = version.is_current and version.is_in_use and not version.drift.quality.active
    if share > _MOST_ASSUMED and is_judged:
        text = (
            f"Of the successes that were due in the last day, {percent(share)} have no label. The "
            "drift test assumes that they are only late, so it can miss a fault."
        )
        yield Found(plain(text), figures={"overdue_share": share})


@version_check("delay_learning", "info", "Wait, or start with `--recount`.")
def _(version: JudgedVersion) -> Iterator[Found]:
    view, late = version.view, version.view.late
    start = view.start_of(version.window)
    is_late = (view.windows[ALL][version.model].delay_s(0.9) or 0) > LATE_S
    is_relevant = view.reading and version.is_current and late.corrects and is_late
    if is_relevant and start and late.is_learning(version.model, start):
        text = (
            "How late its labels come has been counted only since the upgrade, so its scores are "
            "not yet corrected for that."
        )
        yield Found(plain(text))


@version_check(
    "delay_changed", "info", "Ask whoever makes the labels. It is not the model's doing."
)
def _(version: JudgedVersion) -> Iterator[Found]:
    change = version.view.late.change(version.model) if version.is_current else None
    if change and change.ratio:
        text = f"The last week's labels took {change.ratio:.2g} times as long as usual."
        yield Found(plain(text), figures={"delay_ratio": change.ratio})
    elif change:
        text = (
            f"Labels have fallen behind: of those that usually come by now for its recent "
            f"predictions, {percent(change.arrived_share)} have."
        )
        yield Found(plain(text), figures={"arrived_share": change.arrived_share})


@version_check("projection_withheld", "info", "Go by the window's own scores.")
def _(version: JudgedVersion) -> Iterator[Found]:
    view, window = version.view, version.view.config.alert_window
    found = view.projection(version.model, window) if version.is_current else None
    if found and found.withheld == "no better":
        text = (
            f"There is no projection for {window}: in past windows its accuracy was off by "
            f"{decimal(found.error)}, and the window's own by {decimal(found.plain_error)}. "
            "That is no sure gain."
        )
        figures = {"error": found.error, "plain_error": found.plain_error}
        yield Found(plain(text), {"window": window}, figures=figures)

"""Checks of a version's scores: against its objectives, its classes and the baseline version."""

from collections.abc import Iterator
from heapq import nlargest

from monitor.config.values import shortest
from monitor.engine.confusion import Confusion
from monitor.engine.windows import ALL
from monitor.findings import inputs, verdicts
from monitor.findings.check import AlertSpec, JudgedVersion, version_check
from monitor.findings.checks.drift import taken_for
from monitor.findings.finding import Found, Sentence, plain, say
from monitor.findings.verdicts import Objective
from monitor.findings.wording import decimal, interval, percent, score_title, segment_title
from monitor.scores.intervals import surprise
from monitor.scores.scores import Score, by_chance

DECIDING_SCORE = "macro_f1"  # of a comparison, unless `monitor gate` is given another
# Beyond the alerts' window, the long tail of many classes is not judged.
NOTABLE_SHARE, LARGEST_CLASSES = 0.005, 10
# There a recall must surely be under the limit plus NEAR, and a few hits of late end the alarm.
NEAR, SURE, FOUND_AGAIN = 0.15, 6, 4  # the last two are surprises
MOSTLY = 0.5  # a class with a lower recall may go unfound for days in an ordinary season
FEW_CASES, LIKELY = 10, 2.5  # the cases and the surprise at which a class holds up a release
_FIND_THE_CAUSE = "Compare classes, slices and versions to find the cause."


def _score_labels(window: str, score: Score) -> dict[str, str]:
    beta = {} if score.beta is None else {"beta": shortest(score.beta)}
    return {"window": window, "score": score.name, **beta}


def against(objective: Objective, window: str, side: str) -> Found:
    score, whose = objective.score, Sentence()
    labels = _score_labels(window, score)
    if objective.slice is not None and objective.slice_value is not None:
        labels |= {"slice": objective.slice, "slice_value": objective.slice_value}
        whose = say(" for {}", segment_title(objective.slice, objective.slice_value))
    elif objective.class_name:
        labels["class"], whose = objective.class_name, say(" of {}", objective.class_name)
    text = say(
        "{title}{whose} is {value} in {window} (95 %: {bounds}), {side} its objective of {least}.",
        title=score_title(score),
        whose=whose,
        value=decimal(score.value),
        window=window,
        bounds=interval(score),
        side=side,
        least=objective.objective,
    )
    figures = {"value": score.value, "objective": objective.objective}
    return Found(text, labels, figures=figures, grounds=objective)


def _missed(version: JudgedVersion, in_alert_window: bool) -> Iterator[Found]:
    own = version.view.config.alert_window if version.task.is_dated else ALL
    for window, each in version.objectives if version.is_current else ():
        if each.verdict == "missed" and (window == own) == in_alert_window:
            yield against(each, window, "under")


@version_check("objective_missed", "critical", _FIND_THE_CAUSE)
def _(version: JudgedVersion) -> Iterator[Found]:
    """It is true exactly when one of the thresholds in PromQL is."""
    return _missed(version, in_alert_window=True)


@version_check(
    "objective_missed_over_time",
    "critical",
    _FIND_THE_CAUSE,
    alert=AlertSpec("ObjectiveMissedOverTime", "A model misses an objective over time.", None),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    """For an objective that has too few pairs in the alerts' window."""
    if version.is_in_use:
        yield from _missed(version, in_alert_window=False)


@version_check(
    "class_collapsed",
    "critical",
    "Look for a broken feature, a changed threshold or a second spelling of the class.",
    alert=AlertSpec("ClassCollapsed", "A model has all but stopped finding a class.", None),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    for name, window, is_sure in lost_classes(version):
        if is_sure:
            yield _collapse(version.pairs_in(window), name, window)


def lost_classes(version: JudgedVersion) -> Iterator[tuple[str, str, bool]]:
    """Each class that is all but never found, the period that shows it, and whether that is sure.

    A class that is rare in the alerts' window is judged on as long a period as it needs.
    """
    if not version.is_current or not version.is_in_use:
        return
    config, ever = version.view.config, version.pairs_in(ALL)
    limits, most = config.alerts, config.alerts.min_class_recall
    spread = config.predictions.weight_spread * config.labels.weight_spread
    largest = nlargest(LARGEST_CLASSES, ever.classes, key=ever.true.__getitem__)
    notable = {config.positive_class, *limits.class_objectives}
    notable |= {name for name in ever.classes if ever.true[name] >= NOTABLE_SHARE * ever.total}
    undecided, suspects = set(ever.classes), dict[str, str]()
    for window, matrix in version.periods.items():
        for name in sorted(undecided):
            if not matrix.true.get(name):
                if verdicts.has_gone(version.view, ever.support[name] / ever.pairs, matrix):
                    undecided.remove(name)
                continue
            size, recall = matrix.support[name], matrix.correct[name] / matrix.true[name]
            # One heavy miss can sink a weighted recall. This many pairs hold as many misses as
            # would be needed without weights, even if every miss is of the heaviest kind.
            worth = size / (1 + (spread - 1) * recall)
            is_enough = worth >= limits.min_class_support
            if name in notable and worth >= FEW_CASES and _looks_lost(name, matrix, ever, most):
                suspects[name] = window
            if recall > most and (is_enough or surprise(recall * size, size, most) >= FOUND_AGAIN):
                undecided.remove(name)
            elif recall <= most and is_enough:
                usual = ever.correct[name] / ever.true[name]
                if most < usual < MOSTLY and _may_vary_so(version, name):
                    suspects.setdefault(name, window)
                elif window == config.alert_window or _is_beyond_doubt(recall, size, usual, most):
                    undecided.remove(name)
                    suspects.pop(name, None)
                    yield name, window, True
        undecided &= {*notable, *largest}
    yield from ((name, window, False) for name, window in suspects.items())


def _may_vary_so(version: JudgedVersion, name: str) -> bool:
    """Whether the drift test, which knows this model's bad days, sees no fault in the class."""
    return name in version.drift.watched_classes and name not in version.drift.class_alarms


def _looks_lost(name: str, lately: Confusion, ever: Confusion, most: float) -> bool:
    """Its recall is likely near the limit or under it, or is that low and far under what it was."""
    size, recall = lately.support[name], lately.correct[name] / lately.true[name]
    misses, earlier = (1 - recall) * size, ever.support[name] - size
    if recall <= most and surprise(misses, size, 1 - most - NEAR) >= LIKELY:
        return True
    if recall > most + NEAR or earlier < FEW_CASES or ever.true[name] <= lately.true[name]:
        return False
    usual = (ever.correct[name] - lately.correct[name]) / (ever.true[name] - lately.true[name])
    return surprise(misses, size, 1 - usual * earlier / (earlier + 2)) >= 2 * SURE


def _is_beyond_doubt(recall: float, size: int, usual: float, most: float) -> bool:
    """A class that was always near the limit has its bad days, so it must not be found at all."""
    if most < usual < most + NEAR:
        return not recall and surprise(size, size, 1 - usual) >= SURE
    return surprise((1 - recall) * size, size, 1 - most - NEAR) >= SURE


def _collapse(matrix: Confusion, name: str, window: str) -> Found:
    recall, taken = matrix.correct[name] / matrix.true[name], taken_for(matrix, name)
    text = "It finds {share} of {} in {window}{taken}."
    summary = say(text, name, share=percent(recall), window=window, taken=taken)
    return Found(summary, {"window": window, "class": name}, figures={"recall": recall})


@version_check(
    "guessing",
    "critical",
    "Check that the model gets its inputs, and that each id joins the right label.",
    alert=AlertSpec("NoBetterThanGuessing", "A model's answers say nothing of the truth.", None),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    """One that has become so is told of by `quality_drift`."""
    if version.is_current and version.is_in_use and version.skill == "missed":
        matrix = version.pairs_in(ALL)
        accuracy, chance = matrix.right / matrix.total, by_chance(matrix) / matrix.total**2
        text = (
            f"It is no better than guessing: its accuracy is {decimal(accuracy)} on "
            f"{matrix.pairs:,} pairs, and its answers in random order would get {decimal(chance)}."
        )
        yield Found(plain(text), figures={"accuracy": accuracy, "accuracy_by_chance": chance})


@version_check("estimate_low", "warning", "Have a sample of the newest cases labelled now.")
def _(version: JudgedVersion) -> Iterator[Found]:
    limits, window = version.view.config.alerts, version.view.config.alert_window
    is_judged = limits.objectives and version.is_current and not version.view.config.is_multilabel
    assessment = version.view.assessment(version.model, window) if is_judged else None
    if not assessment or assessment.windows[window].predictions < limits.min_pairs:
        return
    for score in assessment.windows[window].estimates:
        if score.value is not None and score.value < (
            least := limits.objectives.get(score.name, 0)
        ):
            text = (
                f"{score_title(score)} is estimated from its probabilities at "
                f"{decimal(score.value)} in {window}, under its objective of {least}."
            )
            figures = {"value": score.value, "objective": least}
            summary = Sentence(plain(text) + inputs.misleading(version.view, version.model))
            yield Found(summary, _score_labels(window, score), figures=figures)


@version_check(
    "comparison_failed",
    "warning",
    "Do not promote it.",
    alert=AlertSpec("ComparisonFailed", "A version fails the comparison with the baseline.", None),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    """It goes by `all`, where the bounds hold however often they are read."""
    comparison = version.view.comparison(version.model, ALL) if version.is_current else None
    for score in (each.score for each in comparison.differences) if comparison else ():
        if comparison and score.name == DECIDING_SCORE:
            standing, why = verdicts.standing(version.view, comparison, score)
            if verdicts.SIGNS[standing] == -1:
                yield Found(plain(why), figures={f"{score.name}_difference": score.value})

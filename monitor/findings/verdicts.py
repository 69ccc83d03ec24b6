"""Whether a model version meets its objectives, and how it stands against the baseline.

Nothing is met or missed until its whole interval is on one side, so there is a third answer.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from monitor.config.alerting import AlertsConfig, CompareConfig
from monitor.config.task import TaskConfig
from monitor.engine.confusion import Confusion
from monitor.engine.events import split_model
from monitor.findings.view import TaskView
from monitor.findings.wording import decimal, interval, model_title, percent, score_title, signed
from monitor.scores.comparison import Comparison
from monitor.scores.scores import (
    Score,
    bounded_class_scores,
    bounded_headline_scores,
    by_chance,
    headlines,
)
from monitor.scores.summary import Summary

Verdict = Literal["met", "missed", "undecided"]
# `not_worse` is within the margin. `incomplete` has skipped too many of the baseline's ids.
Standing = Literal["better", "not_worse", "worse", "incomplete", "undecided"]


# For a release: 1 passes, -1 fails, and 0 is too early to say.
SIGNS = {
    "met": 1,
    "better": 1,
    "not_worse": 1,
    "undecided": 0,
    "missed": -1,
    "worse": -1,
    "incomplete": -1,
}
# Without `compare.max_missing_share`, a shadow may skip the smaller of these: a share of the
# baseline's ids, and so many for each of its mistakes.
USUAL_MISSING_SHARE, MISSING_FOR_A_MISTAKE = 0.01, 0.2
SKILL_ERRORS = 3.5  # standard errors by which a model must beat chance
NO_SKILL = 0.1  # of the way from chance to perfect, that a guesser surely has not come
LEAST_TO_GUESS = 100  # pairs
GONE = 10  # cases that were to be expected, before their absence means anything
# The surprise at which a lost class or slice value holds up a release, and at which it fails one.
LIKELY_LOST, SURELY_LOST = 3, 7
_WHY_UNPAIRED = {
    "own ids": "The two share few or no ids, so each is judged on its own pairs. That is fair only "
    "if traffic is split at random.",
    "own samples": "The two are sampled or weighted differently, so each is judged on its own "
    "pairs, and ids that it skips go unnoticed.",
    "too new": "Comparing began when `compare.baseline` was last set, and has too few pairs yet.",
    "other periods": "The two share few or no ids, and their pairs in this window are from "
    "different periods. Use a window that both have filled.",
}


class Objective(NamedTuple):
    score: Score
    objective: float
    pairs: int  # that the score rests on
    least_pairs: int
    class_name: str | None = None
    slice: str | None = None
    slice_value: str | None = None  # None, with a slice, if none of its values has enough pairs

    @property
    def verdict(self) -> Verdict:
        if self.pairs < self.least_pairs or self.score.bounds is None:
            return "undecided"
        if self.score.is_under(self.objective):
            return "missed"
        return "met" if self.score.bounds[0] >= self.objective else "undecided"

    @property
    def title(self) -> str:
        if self.slice is not None:
            where = (
                f"each {self.slice}"
                if self.slice_value is None
                else f"{self.slice} = {self.slice_value}"
            )
            return f"{score_title(self.score)} for {where}"
        return score_title(self.score) + (f" of {self.class_name}" if self.class_name else "")

    @property
    def why(self) -> str:
        if self.pairs < self.least_pairs or self.score.bounds is None:
            return (
                f"{self.title} has {self.pairs:,} of the {self.least_pairs:,} pairs that it needs."
            )
        side = {"met": "above", "missed": "under", "undecided": "too close to"}[self.verdict]
        return (
            f"{self.title} is {decimal(self.score.value)} ({interval(self.score)}), {side} its "
            f"objective of {self.objective:g}."
        )


def objectives(task: TaskView, model: str, window: str) -> list[Objective]:
    return objectives_of(task.config, task.windows[window][model])


def objectives_of(config: TaskConfig, summary: Summary) -> list[Objective]:
    """Every one that is configured. A slice's values are judged once they have enough pairs."""
    alerts, betas = config.alerts, config.betas
    matrix, found = summary.confusion, list[Objective]()
    if alerts.objectives:
        scores = bounded_headline_scores(matrix, betas)
        found += _judged(scores, alerts.objectives.items(), matrix.pairs, alerts.min_pairs)
    found += class_objectives(alerts, matrix)
    for name, own in config.slices.items() if alerts.slice_objectives else ():
        parts, wanted_of_each = summary.slices(own.text), alerts.slice_objectives.items()
        large = {v: part for v, part in parts.items() if part.pairs >= alerts.min_pairs}
        for value, part in large.items():
            scores = bounded_headline_scores(part, betas)
            judged = _judged(scores, wanted_of_each, part.pairs, alerts.min_pairs)
            found += [each._replace(slice=name, slice_value=value) for each in judged]
        if not large:
            scores = [
                s._replace(value=None, bounds=None) for s in bounded_headline_scores(matrix, betas)
            ]
            most = max((part.pairs for part in parts.values()), default=0)
            judged = _judged(scores, wanted_of_each, most, alerts.min_pairs)
            found += [each._replace(slice=name) for each in judged]
    return found


def class_objectives(alerts: AlertsConfig, matrix: Confusion) -> Iterator[Objective]:
    for name, wanted in alerts.class_objectives.items():
        for each in _judged(
            bounded_class_scores(matrix, name, ()), wanted.items(), 0, alerts.min_class_support
        ):
            true, predicted = matrix.support[name], matrix.predicted_pairs[name]
            pairs = {"recall": true, "precision": predicted}.get(
                each.score.name, max(true, predicted)
            )
            yield each._replace(pairs=pairs, class_name=name)


def _judged(
    scores: list[Score], wanted: Iterable[tuple[str, float]], pairs: int, least: int
) -> Iterator[Objective]:
    return (
        Objective(s, goal, pairs, least) for name, goal in wanted for s in scores if s.name == name
    )


def on_enough_pairs(task: TaskView, model: str, windows: list[str]) -> list[tuple[str, Objective]]:
    """Each objective in the first of the windows that has enough pairs for it.

    A miss that the shorter windows show to be over is left undecided.
    """
    summaries, alerts = [task.windows[window][model] for window in windows], task.config.alerts
    found: dict[str, tuple[str, Objective]] = {}
    for number, window in enumerate(windows):
        if summaries[number].confusion.pairs < alerts.min_pairs:
            continue
        own = objectives(task, model, window)
        for each in own:
            if each.title not in found and each.pairs >= each.least_pairs:
                shorter = summaries[:number] if each.verdict == "missed" else ()
                is_over = any(_is_over(task, each, summaries[number], s) for s in shorter)
                score = each.score._replace(bounds=None) if is_over else each.score
                found[each.title] = window, each._replace(score=score)
        if len(found) == len(own) and not alerts.slice_objectives:
            break
    return list(found.values())


def _is_over(task: TaskView, missed: Objective, whole: Summary, lately: Summary) -> bool:
    """Whether the score is now good and surely better, or its class or slice value has gone."""
    matrix, old = lately.confusion, missed.score
    if missed.slice is not None:
        parts = lately.slices(task.config.slices[missed.slice].text)
        matrix = parts.get(missed.slice_value or "", Confusion({}))
    scores, pairs = bounded_headline_scores(matrix, task.config.betas), matrix.pairs
    if name := missed.class_name:
        scores = bounded_class_scores(matrix, name, ())
        pairs = matrix.support[name] + matrix.predicted_pairs[name]
    if not pairs:
        return has_gone(task, missed.pairs / whole.confusion.pairs, lately.confusion)
    (new,) = (each for each in scores if (each.name, each.beta) == (old.name, old.beta))
    is_better = new.bounds is not None and new.bounds[0] > (old.value or 0)
    return is_better and (new.value or 0) >= missed.objective


def has_gone(task: TaskView, usual_share: float, lately: Confusion) -> bool:
    """For a class or a slice value that is absent from those pairs. A file is judged whole."""
    return task.reading is not None and usual_share * lately.pairs > GONE


def skill(periods: Sequence[Confusion], is_final: bool) -> Verdict:
    """Whether a version beats guessing in any period. The last holds all of its pairs.

    Whatever ignores its input has a kappa of 0, and a mean recall of one over the classes. Both
    must be that low, since a rare class hides skill from the one, and a long tail from the other.
    """
    if not periods:
        return "undecided"
    ever = periods[-1]
    classes = sum(map(bool, ever.true.values()))
    if ever.is_multilabel or classes < 2:
        return "met"  # there is nothing to tell apart
    if any(_errors_above_chance(matrix) >= SKILL_ERRORS for matrix in periods):
        return "met"
    if ever.pairs < LEAST_TO_GUESS or len(ever.predicted_pairs) < 2:
        return "undecided"  # with one answer, it has a collapsed class
    # A file will get no more pairs, so the last word on it needs fewer.
    reach, most = (
        (2, 2 * NO_SKILL) if is_final and _errors_above_chance(ever) < 2 else (3, NO_SKILL)
    )
    chances = {"accuracy": by_chance(ever) / ever.total**2, "balanced_accuracy": 1 / classes}
    for name, chance in chances.items():
        score = headlines()[name]
        at_most = (score.formula(ever, 1) or 0) + reach * score.standard_error(ever, 1)
        if at_most >= chance + most * (1 - chance):
            return "undecided"
    return "missed"


def _errors_above_chance(matrix: Confusion) -> float:
    """Cohen's test of kappa. Plain counts serve, as sampling by class adds no skill."""
    if matrix.uncorrected:  # but delay can hide it
        beyond = (matrix.right - by_chance(matrix) / matrix.total) / matrix.total
        return beyond / headlines()["accuracy"].standard_error(matrix, 1)
    size = matrix.pairs
    shares = [(n / size, matrix.predicted_pairs[name] / size) for name, n in matrix.support.items()]
    chance = sum(a * b for a, b in shares)
    variance = size * (chance + chance**2 - sum(a * b * (a + b) for a, b in shares))
    right = sum(matrix.cells.get((name, name), 0) for name in matrix.support)
    return (right - size * chance - 0.5) / math.sqrt(max(variance, 0.1))


def standing(task: TaskView, comparison: Comparison, score: Score) -> tuple[Standing, str]:
    """For one of the comparison's differences, with the reason."""
    config, least = task.config.compare, task.config.alerts.min_pairs
    baseline = f"the baseline ({model_title(comparison.baseline)})"
    if comparison.basis == "other periods":
        return "undecided", basis(task, comparison)
    if comparison.judged_pairs < least or score.value is None or score.bounds is None:
        return "undecided", (
            f"The comparison with {baseline} has {comparison.judged_pairs:,} of the {least:,} "
            "pairs that it needs."
        )
    on = f"on {comparison.pairs:,} shared ids" if comparison.is_paired else "each on its own pairs"
    told = (
        f"{score_title(score)} differs from {baseline} by {signed(score.value)} "
        f"({signed(score.bounds[0])} to {signed(score.bounds[1])}), {on}."
    )
    if score.bounds[1] < -config.margin:
        return "worse", f"{told} It is worse."
    skipped = _skipped(comparison, config) if comparison.is_paired else None
    if (loss := comparison.loss) and loss.surprise >= (SURELY_LOST if skipped else LIKELY_LOST):
        what = f"accuracy for {loss.slice} =" if loss.slice else "recall of"
        told += (
            f" But its {what} {loss.name} is {decimal(loss.own)}, where the baseline's is "
            f"{decimal(loss.baseline)}."
        )
        if loss.surprise >= SURELY_LOST:
            return "worse", told
        return "undecided", f"{told} More pairs will tell whether that is chance."
    if skipped:
        return skipped
    # Unless a share is allowed, each id that it skipped is taken to be one more mistake.
    is_strict = comparison.is_paired and config.max_missing_share is None
    lowest = score.bounds[0] - (comparison.skips.share or 0) * is_strict
    if lowest <= -config.margin < score.bounds[0]:
        return "undecided", (
            f"{told} That would not hold if the {percent(comparison.skips.share)} of ids that it "
            "skipped were its mistakes. To allow for them, set `compare.max_missing_share`."
        )
    if lowest > 0:
        return "better", f"{told} It is better."
    if lowest > -config.margin:
        return "not_worse", f"{told} It is not worse by more than the margin of {config.margin:g}."
    return "undecided", f"{told} It is too early to say which is better."


def basis(task: TaskView, comparison: Comparison) -> str:
    """What the differences rest on."""
    if not comparison.is_paired:
        period = " Only the period in which both ran is used." if comparison.is_cut else ""
        return _WHY_UNPAIRED[comparison.basis] + period
    shared = f"Both are judged on the {comparison.pairs:,} labelled ids that they share."
    if skipped := _skipped(comparison, task.config.compare):
        return f"{shared} {skipped[1]}"
    count = comparison.skips.skipped
    return f"{shared} It did not predict {count:,} others of the baseline's." if count else shared


def _skipped(comparison: Comparison, config: CompareConfig) -> tuple[Standing, str] | None:
    """Why the shared ids cannot be trusted, if they cannot."""
    skips, most = comparison.skips, config.max_missing_share
    if skips.share is None:
        return "undecided", "It began too recently to tell whether it skips any ids."
    stated = USUAL_MISSING_SHARE if most is None else most
    if most is None:  # where mistakes are rare, a few skipped ids can hide them all
        accuracy = next(d.baseline for d in comparison.differences if d.score.name == "accuracy")
        most = min(stated, MISSING_FOR_A_MISTAKE * (1 - (accuracy or 0)))
    if skips.share > most:
        offered, skipped = skips.offered - skips.too_new, skips.skipped - skips.too_new
        if skipped <= most * offered:
            return "undecided", (
                f"It has not predicted the baseline's newest {skips.too_new:,} labelled ids, so it "
                "lags or has stopped."
            )
        why = ", since the baseline makes few mistakes on the shared ids" if most < stated else ""
        return "incomplete" if _is_beyond(skipped, most * offered, 2) else "undecided", (
            f"It did not predict {percent(skips.share)} of the baseline's labelled ids, and those "
            f"may be its mistakes. The most allowed is {most:.2%}{why}. If it has not been a "
            "full shadow all along, use a shorter window. To allow more, set "
            "`compare.max_missing_share`."
        )
    for name, (offered_of, skipped_of) in skips.by_class.items():
        if _is_beyond(skipped_of, max(stated, 2 * skips.share) * offered_of, 4):
            return "incomplete", (
                f"It did not predict about {percent(skipped_of / offered_of)} of the baseline's "
                f"cases of the class {name}, and those may be its mistakes."
            )
    return None


def _is_beyond(count: float, expected: float, standard_errors: float) -> bool:
    return count > expected + standard_errors * (math.sqrt(expected) + 1)


def why_not_compared(task: TaskView, model: str) -> str | None:
    """If `compare` is set, and this version is neither the baseline nor has one."""
    version = task.config.compare.baseline
    if version is None or split_model(model)[1] == version or task.baseline_of(model):
        return None
    if owners := sum(split_model(other)[1] == version for other in task.snapshot.models):
        return f"{owners} other models have a version {version}, so the baseline is unclear."
    return (
        f"No version in use is called {version}, so there is no baseline. Check `compare.baseline`."
    )

"""Checks for signs that valid events are misread, so that exact counts give wrong scores."""

import difflib
import unicodedata
from collections.abc import Callable, Iterator

from monitor.config.alerting import MATERIAL_SHARE
from monitor.decode.records import listed, verbatim
from monitor.engine.confusion import Confusion
from monitor.engine.events import INVALID, SEPARATOR, STREAMS
from monitor.engine.probabilities.coding import CHOSEN
from monitor.engine.windows import ALL
from monitor.findings.check import AlertSpec, JudgedVersion, version_check
from monitor.findings.finding import Found, plain, say
from monitor.findings.spellings import lookalikes, respellings
from monitor.findings.yaml_text import is_writable

IN_DOUBT = AlertSpec("ScoresInDoubt", "A model's events seem to be misread.", "15m")
LEAST_STRAYS = 10
LEAST_PAIRS = 30
LEAST_EVENTS = 100  # before it means anything that none has some value
LEAST_FLAWLESS = 1000  # pairs, before it is odd that none is wrong
MAX_LOOKALIKES = 5
_MAP_OR_LIST = "If they mean the same, say so in `class_map`; if not, list them under `classes`."


def _misreading(
    code: str, remedy: str
) -> Callable[[Callable[[JudgedVersion], Iterator[Found]]], None]:
    return version_check(code, "warning", remedy, "doubt", IN_DOUBT)


def _latest(version: JudgedVersion) -> str:
    """A service goes by its recent events, so that a finding ends once its cause is mended."""
    return version.judged_window if version.view.reading else ALL


def _strays(version: JudgedVersion) -> Iterator[Found]:
    """Classes of one side only, so many that they cannot be classes."""
    matrix, config = version.pairs_in(ALL), version.view.config
    if config.classes or config.is_multilabel:
        return
    least = max(LEAST_STRAYS, len(matrix.classes) * 0.75)
    unlabelled = sum(not matrix.support[name] for name in matrix.classes)
    unpredicted = sum(not matrix.predicted_pairs[name] for name in matrix.classes)
    if unlabelled >= least:
        yield Found(plain(f"{unlabelled:,} of the predicted classes are no pair's label."))
    elif unpredicted >= max(least, matrix.pairs * 0.9):
        text = (
            f"{unpredicted:,} of {matrix.pairs:,} labels are each a class that is never predicted."
        )
        yield Found(plain(text), remedy="If they are ids or other values, correct `labels.class`.")


_misreading(
    "stray_classes",
    "If they are ids or other values, correct `predictions.class`. If they are free text, list "
    "`classes`.",
)(_strays)


@_misreading("no_valid_answer", "Check `predictions.class`, and how `classes` spells them.")
def _(version: JudgedVersion) -> Iterator[Found]:
    """By the predictions too, since a misspelt list of classes rejects every label."""
    summary = version.view.windows[ALL][version.model]
    said = {*summary.predicted, *summary.confusion.predicted_pairs}
    if summary.predictions >= LEAST_STRAYS and {n for n in said if not n.startswith(SEPARATOR)} == {
        INVALID
    }:
        text = (
            f"None of its {summary.predictions:,} answers is a class, so each counts as a mistake."
        )
        yield Found(plain(text), is_certain=True)


def _sides(matrix: Confusion) -> tuple[set[str], set[str]]:
    """The classes that are predicted, and those that are true."""
    predicted = {name for name in matrix.classes if matrix.predicted_pairs[name]}
    return predicted, {name for name in matrix.classes if matrix.support[name]}


@_misreading("classes_mixed_up", "Correct the config.")
def _(version: JudgedVersion) -> Iterator[Found]:
    """Predictions, probabilities and labels do not mean the same by a name."""
    if (found := version.contradiction) and not any(_strays(version)):
        predicted, true = _sides(version.pairs_in(ALL))
        is_disjoint = bool(true) and not true & predicted
        yield found._replace(is_certain=found.is_certain or is_disjoint)


@_misreading("no_shared_class", _MAP_OR_LIST)
def _(version: JudgedVersion) -> Iterator[Found]:
    view, matrix = version.view, version.pairs_in(ALL)
    predicted, true = _sides(matrix)
    if view.config.classes or not true or not predicted or true & predicted:
        return
    is_explained = version.contradiction or lookalikes(predicted, true) or any(_strays(version))
    if not is_explained and (view.reading is None or matrix.pairs >= view.config.alerts.min_pairs):
        said, told = (listed(sorted(names), show=verbatim) for names in (predicted, true))
        text = f"No class is on both sides: predictions have {said}, and labels {told}."
        yield Found(plain(text), is_certain=True)


@_misreading("classes_look_alike", _MAP_OR_LIST)
def _(version: JudgedVersion) -> Iterator[Found]:
    if version.view.config.classes:
        return
    matrix = version.pairs_in(_latest(version))
    class_map = respellings(*_sides(matrix))
    for names in lookalikes(*_sides(matrix))[:MAX_LOOKALIKES]:
        uses = [matrix.support[name] + matrix.predicted_pairs[name] for name in names]
        if sum(uses) - max(uses) >= MATERIAL_SHARE * min(sum(uses), matrix.pairs):
            look_the_same = len({unicodedata.normalize("NFC", name) for name in names}) == 1
            shown = ", ".join(map(ascii, names)) if look_the_same else listed(names, show=verbatim)
            found = Found(plain(f"{shown} were counted as different classes."), {"class": names[0]})
            if class_map.keys() & names and is_writable(str(class_map)):
                settings = {"class_map": version.view.config.class_map | class_map}
                found = found._replace(settings=settings, is_certain=True)
            yield found


@_misreading(
    "labels_echo",
    "Check that `predictions.class` is the model's output, and that `labels.class` is no copy of "
    "it. If the model really makes no mistakes, give it an accuracy objective of 0.999 or more.",
)
def _(version: JudgedVersion) -> Iterator[Found]:
    """Fewer pairs will do if both streams' classes are read from a field of one name."""
    config, path = version.view.config, version.view.config.predictions.class_
    is_alike = (
        not path.is_default and path.steps and path.steps[-1:] == config.labels.class_.steps[-1:]
    )
    is_alike = is_alike and (config.labels.rows is None or not config.labels.class_.is_default)
    if config.alerts.objectives.get("accuracy", 0) >= 0.999:
        return
    # A shorter window may lack mistakes only because they are reported in batches.
    for window in [ALL, *(own.name for own in version.view.timed_windows[-1:])]:
        matrix = version.pairs_in(window)
        rarer = sum(sorted(matrix.support[name] for name in matrix.classes)[:-1])
        is_odd = matrix.pairs >= LEAST_FLAWLESS and rarer >= LEAST_EVENTS
        if window != ALL:  # it must once have made mistakes, and often enough to be missed
            ever = version.pairs_in(ALL)
            is_odd &= matrix.pairs * (ever.total - ever.right) >= LEAST_STRAYS * ever.total
        elif is_alike:
            is_odd = matrix.pairs >= LEAST_EVENTS and len(matrix.classes) > 1
        if is_odd and matrix.right == matrix.total:
            where = "" if window == ALL else f" in {window}"
            text = f"All {matrix.pairs:,} pairs{where} are right, as a copy of the truth would be."
            yield Found(plain(text), {"window": window})
            return


@_misreading(
    "scores_sorted",
    "If the model's scores are sorted, point `predictions.names` at their classes, or point "
    "`predictions.class` at the first of those classes and `predictions.confidence` at the first "
    "score.",
)
def _(version: JudgedVersion) -> Iterator[Found]:
    """Read by position, scores that are sorted always give the first class."""
    view, matrix = version.view, version.pairs_in(ALL)
    first = (view.config.classes or ("",))[0]
    is_always = matrix.predicted_pairs[first] == matrix.pairs >= LEAST_PAIRS
    is_positional = view.snapshot.health.by_position["predictions"] and not matrix.is_multilabel
    if is_positional and is_always and matrix.support[first] <= 0.8 * matrix.pairs:
        text = "In all {pairs:,} pairs the first score is the largest, so {} is always predicted."
        yield Found(say(text, first, pairs=matrix.pairs))


@_misreading(
    "scores_invalid",
    "`monitor check` says what is wrong with them, and which key to set.",
)
def _(version: JudgedVersion) -> Iterator[Found]:
    """Which scores are invalid may depend on their size, so the rest are no fair sample."""
    view, invalid = version.view, sum(version.view.snapshot.health.invalid_scores.values())
    if invalid < LEAST_STRAYS:
        return
    made = view.windows[window := _latest(version)][version.model].predictions
    most = view.config.alerts.max_rejected_share * made
    if invalid > most and (assessment := view.assessment(version.model, window)):
        scored = assessment.windows[window].predictions
        if scored and made - scored > max(most, LEAST_STRAYS):
            text = (
                f"Only {scored:,} of {made:,} predictions in {window} have valid probabilities, so "
                "ROC AUC and the other scores from them may be wrong."
            )
            yield Found(plain(text))


@_misreading("score_not_own", "If it is one class's probability, set `positive_class` too.")
def _(version: JudgedVersion) -> Iterator[Found]:
    """With two `classes` the decoder sees this. Here only the counts show that there are two."""
    view, config = version.view, version.view.config
    counts = view.snapshot.counts.get(version.model)
    is_stated = config.classes or config.predictions.score_of or config.predictions.confidence
    if is_stated or not counts or CHOSEN not in counts.numbering.scored:
        return
    window = _latest(version)
    if len(version.pairs_in(window).classes) == 2 and (
        own := view.assessment(version.model, window)
    ):
        low = [each for each in own.windows[window].reliability if each.claimed < 0.4]
        pairs = sum(each.pairs for each in low)
        if pairs >= LEAST_STRAYS and sum(each.observed * each.pairs for each in low) > pairs / 2:
            text = (
                f"{pairs:,} predictions with a score under 0.4 are mostly right, so the score may "
                "not be the predicted class's own."
            )
            yield Found(plain(text), settings={"predictions.score_of": "positive_class"})


@_misreading(
    "invalid_unweighted",
    "All such answers are taken to be audited. If fewer are, the scores are too high: add their "
    f"rate, like `{INVALID}: 0.1`.",
)
def _(version: JudgedVersion) -> Iterator[Found]:
    config, matrix = version.view.config, version.pairs_in(ALL)
    rates, pairs = config.labels.sample_rate, matrix.predicted_pairs[INVALID]
    if not isinstance(rates, dict) or INVALID in rates or not config.counts_invalid:
        return
    if pairs and pairs / min(rates.values(), default=1) >= MATERIAL_SHARE * matrix.total:
        text = f"{pairs:,} answers are no class, and `labels.sample_rate` has no rate for them."
        yield Found(plain(text))


@_misreading("class_misspelled", "Correct the name in the config.")
def _(version: JudgedVersion) -> Iterator[Found]:
    """Without `classes`, a setting for a class that no event has does nothing."""
    config, summary = version.view.config, version.view.windows[ALL][version.model]
    if config.classes or config.is_multilabel or summary.predictions < LEAST_EVENTS:
        return
    seen = {*summary.predicted, *summary.confusion.classes}
    settings: dict[str, object] = {
        f"{s}.sample_rate": config.stream(s).sample_rate for s in STREAMS
    }
    for key, names in (
        settings | {"alerts.class_objectives": config.alerts.class_objectives}
    ).items():
        if not isinstance(names, dict):
            continue
        others = {name.casefold(): name for name in sorted(seen - names.keys())}
        for name in sorted(names.keys() - seen):
            if near := difflib.get_close_matches(name.casefold(), others, n=1, cutoff=0.8):
                text = f"`{key}` names {verbatim(name)}, which no event has, so it has no effect."
                remedy = f"If {verbatim(others[near[0]])} is meant, write that."
                yield Found(plain(text), {"class": name, "key": key}, remedy=remedy)

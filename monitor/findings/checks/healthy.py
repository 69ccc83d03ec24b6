"""Whether a version has shown enough to be called healthy, and what it has shown."""

from collections.abc import Callable, Iterator

from monitor.engine.ticks.status import Change
from monitor.engine.windows import ALL
from monitor.findings.check import JudgedVersion, version_check
from monitor.findings.checks.scores import against, lost_classes
from monitor.findings.finding import Effect, Found, Sentence, plain, say
from monitor.findings.wording import counted, decimal, percent

STILL_LOW = 0.05  # under the usual accuracy or recall
WANTING_PAIRS = set[str]()  # codes that say nothing beside a critical finding


def _ended_faults(version: JudgedVersion) -> Iterator[tuple[Change, Change]]:
    """The raising and the clearing of each alarm of quality that a recovery ended, oldest first."""
    raised: dict[str | None, Change] = {}
    for change in version.view.snapshot.drift[version.model].history:
        if change.kind == "quality" and change.raised:
            raised[change.class_name] = change
        elif change.kind == "quality" and change.recent_rate and change.class_name in raised:
            yield raised[change.class_name], change


@version_check("recovering", "info", "Wait until the fault has left the window.", "no_evidence")
def _(version: JudgedVersion) -> Iterator[Found]:
    view, window = version.view, version.judged_window
    start, matrix = view.start_of(window), version.pairs_in(window)
    for fall, end in _ended_faults(version) if start and not version.drift.quality.active else ():
        right, total = matrix.right, matrix.total
        if name := fall.class_name:
            right, total = matrix.correct[name], matrix.true[name]
        if end.at_us > (start or 0) and right < ((fall.baseline_rate or 0) - STILL_LOW) * total:
            text = (
                f"It recovered at about {view.when(end.began_us)}. Its accuracy of "
                f"{decimal(matrix.right / matrix.total)} in {window} still includes the fault."
            )
            yield Found(plain(text), since=end.began_us)
            return


def _has_too_few(version: JudgedVersion) -> bool:
    """A file will get no more pairs, so it needs only as many as its objectives do."""
    limits, is_live = version.view.config.alerts, version.view.reading is not None
    return version.pairs_in(ALL).pairs < limits.min_pairs and (is_live or limits.has_objectives)


def _wanting_pairs(
    code: str, effect: Effect
) -> Callable[[Callable[[JudgedVersion], Iterator[Found]]], None]:
    """Declares a check whose findings only more pairs can settle."""

    def declare(look: Callable[[JudgedVersion], Iterator[Found]]) -> None:
        WANTING_PAIRS.add(code)

        @version_check(code, "info", "Wait for more pairs.", effect)
        def _(version: JudgedVersion) -> Iterator[Found]:
            remedy = None if version.view.reading else "Judge it on files with more pairs."
            if version.pairs_in(ALL).pairs and version.is_in_use:
                yield from (found._replace(remedy=remedy) for found in look(version))

    return declare


@_wanting_pairs("too_early", "no_evidence")
def _(version: JudgedVersion) -> Iterator[Found]:
    limits, quality = version.view.config.alerts, version.drift.quality
    pairs, is_live = version.pairs_in(ALL).pairs, version.view.reading is not None
    undecided = ((w, each) for w, each in version.objectives if each.verdict == "undecided")
    low = [(w, each) for w, each in undecided if (each.score.value or 0) < each.objective]
    is_decided = any(each.verdict != "undecided" for _, each in version.objectives)
    if _has_too_few(version):
        yield Found(plain(f"It has only {counted(pairs, 'pair')}, and needs {limits.min_pairs:,}."))
    elif low and low[0][1].score.bounds:
        yield against(low[0][1], low[0][0], "perhaps under")
    elif low:
        text = "{} is under its objective in {window}, but not in the newest pairs."
        yield Found(say(text, low[0][1].title, window=low[0][0]))
    elif is_live and quality.state == "learning" and not is_decided:
        text = (
            f"It meets no objective so far, and is still learning its baseline: {quality.events:,} "
            f"of {quality.events_needed:,} pairs."
        )
        yield Found(plain(text))


@_wanting_pairs("reference_untested", "no_evidence")
def _(version: JudgedVersion) -> Iterator[Found]:
    is_dated = version.task.is_dated
    is_untested = not is_dated or version.drift.quality.state == "learning"
    if version.view.config.drift.baseline_recall and is_untested:
        why = "too many labels are still to come" if is_dated else "its events have no times"
        if not version.view.config.drift.accept_at:  # which sets that baseline aside
            yield Found(plain(f"It is not tested against `drift.baseline_recall`, as {why}."))


@_wanting_pairs("class_unproven", "unproven")
def _(version: JudgedVersion) -> Iterator[Found]:
    """A class looks collapsed, on too few cases to page anyone, or as it may on a bad day."""
    for name, window, is_sure in lost_classes(version):
        if not is_sure:
            matrix = version.pairs_in(window)
            recall = matrix.correct[name] / matrix.true[name]
            is_few = matrix.support[name] < version.view.config.alerts.min_class_support
            text = "It finds {share} of {} in {window}, "
            text += "on only {cases}." if is_few else "which may be no more than a bad spell."
            cases = counted(matrix.support[name], "case")
            summary = say(text, name, share=percent(recall), window=window, cases=cases)
            yield Found(summary, {"window": window, "class": name}, figures={"recall": recall})


@_wanting_pairs("skill_unproven", "unproven")
def _(version: JudgedVersion) -> Iterator[Found]:
    # Of what a release goes by, only a class's objective can be met on too few pairs.
    is_held = _has_too_few(version) and not version.view.config.alerts.class_objectives
    if not is_held and version.periods and version.skill == "undecided":
        pairs = counted(version.pairs_in(ALL).pairs, "pair")
        yield Found(plain(f"Its {pairs} do not show that it beats guessing."))


def why_healthy(version: JudgedVersion) -> Sentence:
    """For a version against which no check has found anything."""
    good = ["quality is steady"] if version.drift.quality.state == "quiet" else []
    if judged := len(version.objectives):
        all_met = "its objective is met" if judged == 1 else "its objectives are met"
        is_met = all(each.verdict == "met" for _, each in version.objectives)
        good.append(all_met if is_met else "no objective is missed so far")
    window = version.judged_window
    pairs = counted(version.pairs_in(window).pairs, "pair")
    text = f"{' and '.join(good or ['no fault is found']).capitalize()}, on {pairs} in {window}."
    for _, end in list(_ended_faults(version))[-1:]:
        text += f" It recovered from a fall at about {version.view.when(end.began_us)}."
    return plain(text)

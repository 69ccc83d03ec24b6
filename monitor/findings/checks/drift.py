"""Checks that tell what the detectors have found.

A cause comes before its effects, so a broken input is first. Then a segment or a class says most.
"""

from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from monitor.engine.confusion import Confusion
from monitor.engine.ticks.status import Change
from monitor.findings import inputs, segments
from monitor.findings.check import AlertSpec, JudgedVersion, version_check
from monitor.findings.finding import Found, Sentence, plain, say
from monitor.findings.segments import fall
from monitor.findings.view import WHOLE_PERIOD, Bucket
from monitor.findings.wording import percent, what_changed

MAX_EXPLAINED = 10  # classes in alarm, whose commonest mistake is looked up
LEAST_PAIRS, AMPLE_PAIRS = 10, 200  # to say what an alarm's rate is now
_FIND_THE_CAUSE = "Find what changed then. If it is here to stay, set `drift.accept_at`."
_MEND = "Mend the field where it is made. If it is right as it is now, set `drift.accept_at`."


def _broken(version: JudgedVersion, with_predictions: bool) -> Iterator[Found]:
    view, mix = version.view, version.drift.prediction_mix.change
    for change in inputs.alarms(view, version.model) if version.is_predicting else ():
        # When the traffic moves, so do a slice's values and the predictions, and no harm is done.
        is_slice = change.input in view.config.only_slices
        may_harm = not is_slice or change.reason in ("missing", "type")
        may_harm &= not change.is_from_start
        if bool(may_harm and mix and inputs.began_together(change, mix)) == with_predictions:
            text = inputs.sentence(view, version.model, change)
            if mix and with_predictions:
                more = what_changed(mix)
                text = say("{text} The predictions changed with it: {}.", more, text=text)
            labels = {
                "input": inputs.name_of(change.input, view.config),
                "reason": str(change.reason),
            }
            share = f"{change.reason}_share"
            figures = {f"usual_{share}": change.baseline_rate, share: change.recent_rate}
            yield Found(text, labels, change.began_us, figures, grounds=change)


@version_check(
    "harmful_input",
    "critical",
    _MEND,
    alert=AlertSpec("InputHarmful", "An input has broken, and the predictions changed with it."),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    return _broken(version, with_predictions=True)


@version_check(
    "broken_input", "warning", _MEND, alert=AlertSpec("InputBroken", "An input has broken.")
)
def _(version: JudgedVersion) -> Iterator[Found]:
    return _broken(version, with_predictions=False)


@version_check("inputs_unwatched", "info", "If that is not meant, mend the field or `inputs`.")
def _(version: JudgedVersion) -> Iterator[Found]:
    """What is so from the start is learned as usual, and can raise no alarm."""
    for reason, text in inputs.unwatched(version.view, version.model):
        if version.is_predicting:
            yield Found(text, {"reason": reason})


def _found(
    version: JudgedVersion, summary: Sentence, change: Change, labels: dict[str, str], rate: str
) -> Found:
    delay_s = None if change.kind == "prediction_mix" else version.summary.delay_s(0.9)
    summary = Sentence(inputs.lead(version.view, version.model, change, delay_s or 0) + summary)
    figures = {f"usual_{rate}": change.baseline_rate, rate: change.recent_rate}
    return Found(summary, labels, change.began_us, figures, grounds=change)


def taken_for(matrix: Confusion, name: str) -> Sentence:
    """The commonest wrong answer for a class."""
    if matrix.is_multilabel or (other := matrix.commonest_mistakes.get(name)) is None:
        return Sentence()
    share = percent(matrix.weights[name, other] / matrix.true[name])
    return say(", and {share} of it is taken for {}", other, share=share)


@version_check(
    "segment_drift",
    "critical",
    _FIND_THE_CAUSE,
    alert=AlertSpec("SegmentDrift", "A model has become worse in one segment of its traffic."),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    for segment, change in segments.alarms(version.view, version.model):
        if version.is_in_use:
            text = segments.alarm_sentence(version.view, segment, change)
            yield _found(version, text, change, segment.labels, "accuracy")


@version_check(
    "quality_drift",
    "critical",
    _FIND_THE_CAUSE,
    alert=AlertSpec("QualityDrift", "A model is worse than it was."),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    if not version.is_in_use:
        return
    view, alarms, quality = version.view, version.drift.class_alarms, version.drift.quality
    for rank, name in enumerate(sorted(alarms, key=lambda name: _rise(alarms[name]))):
        change, taken = alarms[name], Sentence()
        if rank < MAX_EXPLAINED and (matrix := _newest_pairs(version, change, name)):
            change = replace(change, recent_rate=matrix.correct[name] / matrix.true[name])
            taken = taken_for(matrix, name)
        text = say("Recall of {} {fall}{taken}.", name, fall=fall(view, change), taken=taken)
        yield _found(version, text, change, {"class": name}, "recall")
    if (overall := quality.change) and overall.class_name is None:
        if matrix := _newest_pairs(version, overall, None):
            overall = replace(overall, recent_rate=matrix.right / matrix.total)
        yield _found(version, plain(f"Accuracy {fall(view, overall)}."), overall, {}, "accuracy")


def _newest_pairs(version: JudgedVersion, change: Change, name: str | None) -> Confusion | None:
    """The newest since the change that hold enough of the class, or of all. None if too few do."""
    view, found = version.view, None
    series = (
        [own for own in view.buckets(window, version.model) if own.end > change.began_us]
        for window in view.timed_windows
        if window.name in version.periods
    )
    of_file = [own for own in _file_buckets(version) if own.end > change.began_us]
    for buckets in chain(series, [of_file]):
        for count in sorted({min(4**power, len(buckets)) for power in range(4)} - {0}):
            counts = tuple(chain(*(own.counts for own in buckets[-count:])))
            matrix = version.summary.of(counts, (buckets[-count].start, None)).confusion
            size = matrix.pairs if name is None else matrix.support[name]
            if size >= LEAST_PAIRS and (matrix.total if name is None else matrix.true[name]):
                found = matrix
            if size >= AMPLE_PAIRS:
                break
        if found is not None:
            break
    return found


def _file_buckets(version: JudgedVersion) -> list[Bucket]:
    """Over all that files hold, oldest first. With an implied label, the newest are unfair."""
    view = version.view
    if not view.period or view.config.join.implied_label is not None:
        return []
    width_us, own = view.period.bucket_us, view.snapshot.counts[version.model].buckets[WHOLE_PERIOD]
    return [Bucket(n, n * width_us, (n + 1) * width_us, own[n]) for n in sorted(own)]


def _rise(change: Change) -> float:
    return (change.recent_rate or 0) - (change.baseline_rate or 0)


@version_check("usual_fall", "info", "Do nothing, unless it goes on.")
def _(version: JudgedVersion) -> Iterator[Found]:
    if version.is_in_use and (change := version.drift.usual_fall):
        name = change.class_name
        what = say("Recall of {}", name) if name else plain("Accuracy")
        text = "{what} {fall}. So far that is no more than this model may vary."
        summary = say(text, what=what, fall=fall(version.view, change))
        figures = {"usual_rate": change.baseline_rate, "rate": change.recent_rate}
        yield Found(summary, since=change.began_us, figures=figures)


@version_check("traffic_moved", "info", "The model is unchanged. Review its objectives.")
def _(version: JudgedVersion) -> Iterator[Found]:
    if version.is_in_use and (moved := segments.shift(version.view, version.model)):
        segment, shift = moved
        figures = {"share_before": shift.baseline_share, "share_now": shift.recent_share}
        yield Found(plain(segments.shift_sentence(*moved)), segment.labels, shift.new_us, figures)


def _mix(version: JudgedVersion, change: Change | None) -> Iterator[Found]:
    if change and version.is_in_use:
        since = version.view.when(change.began_us)
        text = f"The mix moved at about {since}: {what_changed(change)}."
        yield _found(version, plain(text), change, {}, "share")


@version_check(
    "class_mix_shift",
    "info",
    "Check that no source of labels has stopped. If the world has changed, set `drift.accept_at`.",
    alert=AlertSpec("ClassMixShift", "The shares of the true classes have moved."),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    return _mix(version, version.drift.class_mix.change)


@version_check(
    "prediction_mix_shift",
    "info",
    "Check the model's inputs and recent releases.",
    alert=AlertSpec("PredictionMixShift", "The shares of the predicted classes have moved."),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    return _mix(version, version.drift.prediction_mix.change)

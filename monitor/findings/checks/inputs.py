"""Checks that name a broken input. They need no label, and a cause comes before its effects."""

from collections.abc import Iterator

from monitor.findings import inputs
from monitor.findings.check import AlertSpec, version_check
from monitor.findings.finding import Found, say
from monitor.findings.subjects import JudgedVersion
from monitor.findings.wording import what_changed

_REMEDY = "Mend the field where it is made. If it is right as it is now, set `drift.accept_at`."
_IF_MEANT = "Mend the field where it is made. If this version is meant to differ, wait for a day."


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
            remedy = _IF_MEANT if change.is_from_start else None
            yield Found(text, labels, change.began_us, figures, remedy, grounds=change)


@version_check(
    "harmful_input",
    "critical",
    _REMEDY,
    alert=AlertSpec("InputHarmful", "An input has broken, and the predictions changed with it."),
)
def _(version: JudgedVersion) -> Iterator[Found]:
    return _broken(version, with_predictions=True)


@version_check(
    "broken_input", "warning", _REMEDY, alert=AlertSpec("InputBroken", "An input has broken.")
)
def _(version: JudgedVersion) -> Iterator[Found]:
    return _broken(version, with_predictions=False)

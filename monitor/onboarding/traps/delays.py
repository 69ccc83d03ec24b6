"""What a sample says of how late the labels come, and the horizon that would suit them."""

import math
from collections.abc import Iterator
from statistics import median

from monitor.engine.events import DAY_US, LONG_AGO, SECOND
from monitor.findings.finding import Finding
from monitor.findings.wording import duration, percent
from monitor.onboarding.advice import Setting, note, warning
from monitor.onboarding.survey import Survey

MAX_HORIZON_DAYS = 400  # a longer one is only named, since a wrong time may be the cause
EARLY_US = 900 * SECOND  # no clock is so far out, but a time zone is
_LEAST_LABELS = 30
_FAR_APART, _LEAST_DELAY_US = 2, 60 * SECOND  # the ratio of two delays, and the longer of them


def label_delays(found: Survey) -> Iterator[Finding]:
    task, delays = found.task, found.delays_us
    if not delays:
        return
    if (early_us := -delays[len(delays) // 2]) > EARLY_US:
        yield warning(
            "labels_before_predictions",
            f"Label delay: most labels are dated before their predictions, by a median of "
            f"{duration(early_us / SECOND)}. Check `predictions.time` and `labels.time`, and "
            "their zones.",
        )
        return
    usual, high, longest = (
        duration(max(0, delays[round(rank * (len(delays) - 1))]) / SECOND)
        for rank in (0.5, 0.95, 1)
    )
    text = f"Label delay: median {usual}, 95% within {high}, longest {longest}."
    yield note("delays", f"{text} join.horizon is {task.join.horizon.text}.")
    if task.basis == "prediction":
        if late := sum(task.settle.us < delay <= task.join.horizon.us for delay in delays):
            yield warning(
                "labels_after_settling",
                f"Windows: {percent(late / len(delays))} of labels come after join.settle "
                f"({task.settle.text}), so the newest cases are scored without them. Raise it.",
            )
    elif short := [w.text for w in task.windows if w.us < delays[len(delays) // 2]]:
        yield note(
            "windows",
            f"Windows: most labels take longer than {', '.join(short)}. Such a window scores the "
            "labels that came in it, whose predictions are older.",
        )


def by_outcome(found: Survey) -> Iterator[Finding]:
    """Of the cases whose labels were due, since the newest have only the quick ones."""
    waits: dict[bool, list[int]] = {False: [], True: []}
    for case in found.cohort.labelled:
        if case.id in found.truths and min(case.time, found.labelled[case.id]) > LONG_AGO:
            wait_us = max(0, found.labelled[case.id] - case.time)
            waits[found.truths[case.id] == case.name].append(wait_us)
    if min(map(len, waits.values())) < _LEAST_LABELS:
        return
    wrong, right = median(waits[False]), median(waits[True])
    if max(wrong, right) > max(_FAR_APART * min(wrong, right), _LEAST_DELAY_US):
        text = (
            f"Label delay: mistakes get their labels after a median of {duration(wrong / SECOND)}, "
            f"and successes after {duration(right / SECOND)}."
        )
        effect = "Scores" if found.task.basis == "label" else "Projections"
        yield note("delay_by_outcome", f"{text} {effect} will allow for that.")


def horizon(found: Survey) -> Iterator[Finding]:
    """It sets a longer one. A shorter one it only proposes, since a sample may lack slow labels."""
    if not (delays := found.delays_us) or (longest := delays[len(delays) * 999 // 1000]) < 0:
        return
    days, now = max(1, math.ceil(1.25 * longest / DAY_US)), found.task.join.horizon
    made = [time for time in found.matched.values() if time > LONG_AGO]
    is_long_enough = max(found.labelled.values()) - min(made) >= 2 * days * DAY_US
    text, settings = f"Horizon: 99.9% of labels came within {duration(longest / SECOND)}.", []
    if now.us < 1.25 * longest:
        text += f" That needs a join.horizon of {days}d, and more if some take longer."
        if days <= MAX_HORIZON_DAYS:
            settings = [Setting("join.horizon", f"{days}d", "the longest that a label may take")]
        else:
            text += " Check `predictions.time` and `labels.time` before you set one so long."
    elif now.us >= 2 * days * DAY_US and is_long_enough:
        text += f" A join.horizon of {days}d would do in place of {now.text}, and needs less disk."
    elif found.task.join.implied_label is None:
        return
    else:
        text += f" Raise join.horizon ({now.text}) if they can take longer than that."
    if found.task.join.implied_label is not None:
        text += " A case without a label counts only once the horizon has passed."
    yield note("horizon", text, *settings)

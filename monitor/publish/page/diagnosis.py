"""Says in plain words why there are no numbers, or why they should not be trusted yet."""

from monitor.core.events import STREAMS
from monitor.core.windows import ALL
from monitor.publish.view import TaskView

REJECTION_MEANINGS = {
    "undecodable": "not readable in the stream's format",
    "too_large": "larger than limits.event_bytes",
    "too_deep": "nested too deeply",
    "unknown_schema": "the schema registry has no such schema",
    "bad_schema": "the schema in the registry cannot be used",
    "no_id": "nothing at the id path",
    "bad_id": "the id is not short text or a number",
    "no_class": "nothing at the class path",
    "bad_class": "the class is a fraction, a list or too long",
    "unknown_class": "the class is not in the list of classes",
    "bad_model": "the model or version is not short text",
    "bad_weight": "the weight or sample rate is missing, negative, no number or out of range",
    "bad_time": "the time is not a clear date or an epoch number, from 1970 on",
    "future_time": "the time is more than join.max_future ahead",
    "too_many_classes": "more classes than limits.classes",
    "too_many_models": "more model versions than limits.models",
}


def reading_problem(task: TaskView) -> str | None:
    reading = task.reading
    if reading is None or reading.caught_up:
        return None
    backlog = sum(reading.lag.values())
    if task.serving.withheld:
        to_go = f"About {backlog:,} events are still to be counted." if backlog else None
        return " ".join(filter(None, [reading.trouble, task.serving.withheld, to_go]))
    if reading.trouble:
        return f"{reading.trouble} The numbers below are not being updated."
    to_go = f", with about {backlog:,} events to go" if backlog else ""
    return f"Still catching up{to_go}. Until then the numbers are partial, and nothing alerts."


def why_no_pairs(task: TaskView, window: str, model: str | None) -> str:
    """For a window in which the model has no pairs, or a task that has no model yet."""
    if task.reading and not task.reading.caught_up:
        return "No scores yet: the monitor has not caught up with the topics."
    if model and task.windows[ALL][model].confusion.pairs:
        return (
            f"No pairs in this window: the events are older than {window}. Choose a longer "
            "window, or check that predictions and labels still arrive."
        )
    health, config = task.snapshot.health, task.config
    for stream in STREAMS:
        topic, rejected = config.stream(stream).topic, health.rejected[stream]
        if stream in health.newest_event or (stream == "labels" and config.join.implied_label):
            continue
        if rejected:
            reason = max(rejected, key=lambda reason: rejected[reason])
            meaning = REJECTION_MEANINGS.get(reason, reason)
            return f"All the {stream} in topic {topic} were rejected, most as {reason}: {meaning}."
        if health.passed_over[stream]:
            return f"No {stream} yet: everything in topic {topic} was passed over by its filter."
        return f"No {stream} yet: topic {topic} has delivered none."
    if model is None:
        return "No model is in use: none has predicted for longer than the longest window."
    unmatched = health.matching_nothing()
    if not any(health.delay_counts) and unmatched["outside_horizon"]:
        return (
            "The ids match, but the labels are further from their predictions than join.horizon "
            f"({config.join.horizon.text}). Raise it, or check the time fields."
        )
    if not any(health.delay_counts) and unmatched["no_prediction"]:
        return (
            f"The ids don't match: {unmatched['no_prediction']:,} labels have been read, and none "
            "has the id of a prediction. Check both streams' id paths, and how the ids are spelled."
        )
    if task.windows[ALL][model].excluded_share == 1:
        return "Every prediction of this model version is excluded. Check predictions.exclude."
    if config.basis == "prediction":
        return f"Nothing has settled yet: a prediction counts once it is {config.settle.text} old."
    return "No labels yet for this model version."

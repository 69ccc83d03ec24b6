"""The dashboard's panels on findings, segments in alarm, and versions against the baseline."""

from monitor.findings.finding import SUBJECT_LABELS
from monitor.outputs.generate.grafana import Json, graph, label_table, table
from monitor.outputs.generate.queries import (
    MODEL,
    TASK,
    VERSIONS,
    gauge,
    highest,
    score_of,
    title_of,
)
from monitor.scores.scores import Headline


def findings() -> list[Json]:
    of_version, of_task = (f"classifier_finding{{{own}}}" for own in (MODEL, f'{TASK}, model=""'))
    return [
        label_table(
            "State",
            "Healthy needs recent evidence, and no critical or warning finding.",
            highest(f"classifier_state{{{VERSIONS}}}", "model_version, state"),
        ),
        label_table(
            "Findings",
            "Of this version and of its task. The monitor's status page explains each.",
            highest(f"{of_version} or {of_task}", ", ".join(["severity", "code", *SUBJECT_LABELS])),
        ),
    ]


def segments() -> list[Json]:
    def of_segment(name: str) -> str:
        return highest(f"classifier_slice_drift_{name}{{{MODEL}}}", "slice, slice_value")

    columns = {
        "Accuracy before": of_segment("baseline_accuracy"),
        "Accuracy since": of_segment("recent_accuracy"),
        "Since": f"{of_segment('start_timestamp_seconds')} * 1000",
    }
    description = "Segments that have fallen more than the rest. Empty while there is none."
    return [table("Segments in alarm", description, columns, {"Since": "dateTimeFromNow"})]


def inputs() -> list[Json]:
    return [
        label_table(
            "Broken inputs",
            "Empty while there is none. The monitor's status page shows each before and after.",
            highest(f"classifier_input_alarm{{{MODEL}}}", "input, reason"),
        ),
        graph(
            "Missing inputs",
            "The share of the newest predictions that lack each input or slice.",
            "percentunit",
            {"{{input}}": highest(f"classifier_input_missing_share{{{MODEL}}}", "input")},
        ),
    ]


def differences(headline: list[Headline]) -> list[Json]:
    lines = {"": "difference", ", lower": "difference_lower", ", upper": "difference_upper"}
    return [
        graph(
            f"{title_of(score)}, minus the baseline's",
            "A version is better once its lower bound is above 0, and worse once its upper bound "
            "is below. Empty unless the task has `compare`.",
            "percentunit",
            {
                "{{model_version}}" + legend: score_of(
                    score, f"comparison_{{}}_{name}", "model_version", VERSIONS
                )
                for legend, name in lines.items()
            },
        )
        for score in headline
    ]


def basis() -> list[Json]:
    names = {"Shared ids": "pairs", "Skipped": "missing_share", "Paired": "paired"}
    by = "model_version, baseline_version"
    return [
        table(
            "What the comparison rests on",
            "A shadow that skips many of the baseline's ids may be skipping its mistakes. A canary "
            "is not paired: it is judged on its own ids.",
            {title: gauge(f"comparison_{name}", by, VERSIONS) for title, name in names.items()},
            {"Shared ids": "short", "Paired": "bool_yes_no"},
        )
    ]

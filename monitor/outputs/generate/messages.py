"""The templates of alert descriptions. Names from events reach one only through printf's %q."""

from collections.abc import Iterator

from monitor.config.alerting import MATERIAL_SHARE
from monitor.config.task import TaskConfig
from monitor.findings.finding import SUBJECT_LABELS
from monitor.outputs.generate.promql import TaskSeries, quoted


def _name_in(label: str) -> str:
    return f'{{{{ $labels.{label} | printf "%q" }}}}'


def _segment(name: str, value: str) -> str:
    """Parts a crossed segment's names and values, unless a further + makes that ambiguous."""
    two = '"([^+]*)[+]([^+]*)"'
    parted = f'reReplaceAll `^{two} is {two}$` `"$1" is "$3" and "$2" is "$4"`'
    return f'{{{{ printf "%q is %q" {name} {value} | {parted} }}}}'


TASK = "task {{ $labels.task }}"
WHO = f"{_name_in('model')} version {_name_in('model_version')} ({TASK})"
CLASS = _name_in("class")
SLICE_VALUE = f"{_name_in('slice')} is {_name_in('slice_value')}"
VALUE = '{{ $value | printf "%.3f" }}'
SUBJECT = (
    "{{ if $labels.model }}" + WHO + "{{ else }}Task {{ $labels.task }}{{ end }}"
    "{{ if $labels.class }}, class " + CLASS + "{{ end }}"
    "{{ if $labels.input }}, input " + _name_in("input") + "{{ end }}"
    "{{ if $labels.slice }}, where "
    + _segment("$labels.slice", "$labels.slice_value")
    + "{{ end }}"
    "{{ with $labels.stream }}, {{ . }}{{ end }}{{ with $labels.score }}, {{ . }}{{ end }}"
    "{{ with $labels.window }}, window {{ . }}{{ end }}"
)

_FOUND = "{{ . | first | value | humanizePercentage }}"
_IS_MATERIAL = f" >= {MATERIAL_SHARE}"


def _query(form: str, name: str, labels: dict[str, str]) -> str:
    """Of the alert's model version. `form` has {} for the series, and the rest is in Go."""
    labels = {key: f"$labels.{key}" for key in ("task", "model", "model_version")} | labels
    matchers = ",".join(f"{key}=~%+q" if key == "code" else f"{key}=%+q" for key in labels)
    expr = form.format(f"classifier_%s{{{matchers}}}")
    return f'printf "{expr}" {name} {" ".join(labels.values())} | query'


def with_gauge(name: str, sentence: str, only_if: str = "", by: str = "", **labels: str) -> str:
    """The sentence, if the alert's model version has the gauge. Arguments are Go expressions."""
    query = _query(f"max by ({by}) ({{}}){only_if}", name, labels)
    return f"{{{{ with {query} }}}} {sentence}{{{{ end }}}}"


def figures(codes: list[str]) -> str:
    """Which finding it is, if the alert has several, its present figures, and when it began."""
    subject = {key: f"$labels.{key}" for key in SUBJECT_LABELS}
    own = {"code": quoted("|".join(codes)), **subject}
    values = _query("round(max by (figure) ({}), 0.001)", quoted("finding_figure"), own)
    since = _query("floor(min({}))", quoted("finding_start_timestamp_seconds"), own)
    each_code = _query("max by (code) ({})", quoted("finding"), own) + ' | sortByLabel "code"'
    which = f"{{{{ range {each_code} }}}} Finding: {{{{ .Labels.code }}}}.{{{{ end }}}}"
    return (
        f'{which if len(codes) > 1 else ""}{{{{ range {values} | sortByLabel "figure" }}}} '
        '{{ .Labels.figure | reReplaceAll "_" " " | title }}: {{ .Value }}.{{ end }}'
        f"{{{{ with {since} }}}} "
        "It began at {{ . | first | value | humanizeTimestamp }}.{{ end }}"
    )


def link(page_url: str) -> str:
    """To the view of the status page that the alert's labels name."""
    return (
        page_url.rstrip("/")
        + "/?task={{ $labels.task | urlquery }}{{ range $name, $value := $labels }}"
        '{{ if match "^(model|model_version|class|slice|slice_value|window)$" $name }}'
        "&{{ $name }}={{ $value | urlquery }}{{ end }}{{ end }}"
    )


def _label(name: str) -> str:
    """Of what a query found."""
    return f'{{{{ . | first | label "{name}" | printf "%q" }}}}'


class Context:
    """Writes the sentences without which a score in the alert's window cannot be judged."""

    def __init__(self, series: TaskSeries, config: TaskConfig) -> None:
        self._series = series
        self._config = config

    def of_score(self) -> str:
        coverage = self._with("label_coverage", f"Label coverage: {_FOUND}.")
        delay = self._with(
            "label_delay_median_seconds",
            "Median label delay: {{ . | first | value | humanizeDuration }}.",
        )
        delay += self._with(
            "plain_accuracy",
            "The scores are corrected for label delay. The plain accuracy is "
            '{{ . | first | value | printf "%.3f" }}.',
        )
        return "".join([*self._causes(), coverage, self._implied(), delay, *self._left_out()])

    def caveats(self) -> str:
        """What is assumed or left out, when that is enough to matter."""
        return "".join([self._implied(), *self._left_out()])

    def _causes(self) -> Iterator[str]:
        segment = _segment('(label "slice" (first .))', '(label "slice_value" (first .))')
        by = "slice, slice_value"
        yield "{{ if not $labels.input }}"
        broken = f"The input {_label('input')} is broken: {_label('reason')}."
        yield with_gauge(quoted("input_alarm"), broken, by="input, reason")
        yield "{{ end }}{{ if not $labels.slice }}"
        yield with_gauge(quoted("slice_drift_active"), f"It has fallen where {segment}.", by=by)
        moved = f"Traffic has moved to where {segment}, which was always hard: it is now {_FOUND}."
        yield with_gauge(quoted("slice_shift_recent_share"), moved, by=by)
        yield "{{ end }}"
        yield with_gauge(
            quoted("slice_drift_mistake_info"),
            f"Above all, {_label('true_class')} is mistaken for {_label('predicted_class')}.",
            by="true_class, predicted_class",
            slice="$labels.slice",
            slice_value="$labels.slice_value",
        )

    def _implied(self) -> str:
        sentence = f"{_FOUND} of the pairs have no label of their own, but the implied one."
        return self._with("implied_share", sentence, _IS_MATERIAL)

    def _left_out(self) -> Iterator[str]:
        if self._config.predictions.exclude:
            sentence = f"The scores leave out {_FOUND} of the predictions, which are excluded."
            yield self._with("excluded_share", sentence, _IS_MATERIAL)
        if self._config.counts_invalid:
            sentence = f"{_FOUND} of the answers are no class, and count as mistakes."
            yield self._with("invalid_share", sentence, _IS_MATERIAL)
        read, excluded, rejected = (
            f"increase({self._series.of_monitor(name)}[1h])"
            for name in ("events_total", "excluded_events_total", "rejected_events_total")
        )
        share = f"sum without (reason) ({rejected}) / ({read} - {excluded})"
        yield _events_left_out(share, "rejected")
        if self._config.labels.exclude:
            of_labels = self._series.of_monitor("events_total", stream="labels")
            yield _events_left_out(f"{excluded} / increase({of_labels}[1h])", "excluded")

    def _with(self, name: str, sentence: str, only_if: str = "") -> str:
        window = f"(or $labels.window {quoted(self._config.alert_window)})"
        return with_gauge(quoted(name), sentence, only_if, window=window)


def _events_left_out(share: str, why: str) -> str:
    query = quoted(f"max by (stream) ({share}){_IS_MATERIAL}")
    return (
        f'{{{{ range query {query} | sortByLabel "stream" }}}} The scores leave out '
        "{{ .Value | humanizePercentage }} of the task's {{ .Labels.stream }} of the last hour, "
        f"which were {why}.{{{{ end }}}}"
    )

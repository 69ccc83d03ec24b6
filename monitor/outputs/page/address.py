"""Which view a query string asks for. Its keys are those of the metrics' labels."""

from collections.abc import Mapping
from typing import NamedTuple, Self
from urllib.parse import quote, urlencode

from monitor.engine.events import SEPARATOR, split_model
from monitor.findings.finding import Finding


class PageAddress(NamedTuple):
    task: str | None = None
    model: str | None = None  # with its version
    class_name: str | None = None
    segment: tuple[str, str] | None = None  # a slice and its value
    case: str | None = None
    window: str | None = None
    period: str | None = None  # of the history, as in `monitor report`
    at: str | None = None

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        """Keys that do not belong to the view are dropped, so that it has one address."""
        task, window = query.get("task") or None, query.get("window") or None
        if task is None:
            return cls(window=window)
        if period := query.get("period"):
            return cls(task, period=period, at=query.get("at") or None)
        if case := query.get("id", "").strip():
            return cls(task, case=case, window=window)
        if "model" not in query:
            return cls(task, window=window)
        model = query["model"] + SEPARATOR + query.get("model_version", "")
        if query.get("class"):
            return cls(task, model, class_name=query["class"], window=window)
        if query.get("slice"):
            segment = query["slice"], query.get("slice_value", "")
            return cls(task, model, segment=segment, window=window)
        return cls(task, model, window=window)

    @property
    def query(self) -> str:
        values = {"task": self.task}
        if self.model is not None:
            values["model"], values["model_version"] = split_model(self.model)
        values["class"] = self.class_name
        if self.segment:
            values["slice"], values["slice_value"] = self.segment
        values |= {"id": self.case, "window": self.window, "period": self.period, "at": self.at}
        given = {key: value for key, value in values.items() if value is not None}
        return urlencode(given, quote_via=quote, errors="replace")

    def in_window(self, window: str) -> "PageAddress":
        return self._replace(window=window)

    def of_period(self, period: str, at: str | None = None) -> "PageAddress":
        return PageAddress(self.task, period=period, at=at)

    def of_version(self, model: str) -> "PageAddress":
        return PageAddress(self.task, model, window=self.window)

    def of_class(self, name: str) -> "PageAddress":
        return PageAddress(self.task, self.model, class_name=name, window=self.window)

    def of_segment(self, name: str, value: str) -> "PageAddress":
        return PageAddress(self.task, self.model, segment=(name, value), window=self.window)

    def of_finding(self, finding: Finding) -> "PageAddress | None":
        """That of the class or segment which it is about, if any."""
        version, labels = self._replace(model=finding.model), finding.labels
        if finding.model is None:
            return None
        if "slice_value" in labels:
            return version.of_segment(labels["slice"], labels["slice_value"])
        return version.of_class(labels["class"]) if "class" in labels else None

    def of_case(self, case: str) -> "PageAddress":
        return PageAddress(self.task, case=case, window=self.window)

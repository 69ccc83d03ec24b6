"""Findings in a sample, with the settings that cure them. `init` writes those into the config."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from monitor.findings.finding import Finding, Severity, plain
from monitor.findings.yaml_text import Value


class Setting(NamedTuple):
    key: str  # within the task, such as `join.horizon`
    value: Value
    comment: str = ""
    is_open: bool = False  # a suggestion, written as a comment until someone confirms it
    is_optional: bool = False  # also written as a comment, but it needs no answer

    @property
    def is_placeholder(self) -> bool:
        return self.value == "PATH" or (isinstance(self.value, dict) and "FIELD" in self.value)


class Cure(NamedTuple):
    """Changes to a task that go together. It is the `grounds` of a finding that calls for them."""

    settings: Sequence[Setting] = ()
    removes: Sequence[str] = ()


# A cure by itself is a guess, which only `init` has a use for.
Advice = Finding | Cure


def finding(
    severity: Severity,
    code: str,
    text: str,
    settings: Sequence[Setting] = (),
    removes: Sequence[str] = (),
) -> Finding:
    remedy = f"Remove {' and '.join(f'`{key}`' for key in removes)}." if removes else ""
    values = {own.key: own.value for own in settings if not own.is_optional}
    cure = Cure(settings, removes)
    return Finding(code, severity, None, None, {}, None, {}, plain(text), remedy, values, cure)


problem = partial(finding, "critical")
warning = partial(finding, "warning")
note = partial(finding, "info")


def doubt(code: str, text: str, settings: Sequence[Setting]) -> Finding:
    """The sample has two plausible readings. The settings give the likelier."""
    return warning(code, text, settings)._replace(effect="doubt")


def cure_of(advice: Advice) -> Cure:
    cure = advice.grounds if isinstance(advice, Finding) else advice
    return cure if isinstance(cure, Cure) else Cure()

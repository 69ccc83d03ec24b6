"""Findings in a sample, with the settings that cure them. `init` writes those into the config."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from monitor.findings.finding import Finding, Severity, plain
from monitor.findings.yaml_text import Value


class Setting(NamedTuple):
    key: str  # within the task, such as `join.horizon`
    value: Value = None
    comment: str = ""
    is_open: bool = False  # a suggestion, written as a comment until someone confirms it
    is_optional: bool = False  # also written as a comment, but it needs no answer
    is_removal: bool = False  # the key is to be left out

    @property
    def is_placeholder(self) -> bool:
        return self.value == "PATH" or (isinstance(self.value, dict) and "FIELD" in self.value)


ask = partial(Setting, is_open=True)
offer = partial(Setting, is_optional=True)
remove = partial(Setting, is_removal=True)

# A setting by itself is a guess, which only `init` has a use for.
Advice = Finding | Setting


def finding(severity: Severity, code: str, text: str, *settings: Setting) -> Finding:
    """The settings are its `grounds`."""
    removed = " and ".join(f"`{own.key}`" for own in settings if own.is_removal)
    remedy = f"Remove {removed}." if removed else ""
    values = {own.key: own.value for own in settings if not (own.is_optional or own.is_removal)}
    return Finding(code, severity, None, None, {}, None, {}, plain(text), remedy, values, settings)


problem = partial(finding, "critical")
warning = partial(finding, "warning")
note = partial(finding, "info")


def doubt(code: str, text: str, *settings: Setting) -> Finding:
    """The sample has two plausible readings. The settings give the likelier."""
    return warning(code, text, *settings)._replace(effect="doubt")


def settings_of(advice: Advice) -> Sequence[Setting]:
    if isinstance(advice, Setting):
        return [advice]
    return advice.grounds if type(advice.grounds) is tuple else ()

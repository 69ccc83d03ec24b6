"""The config that `init` is writing. Text from an event is quoted, and stays on its line."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

import yaml

from monitor.config.load import parse_config
from monitor.config.task import TaskConfig
from monitor.decode.records import field_name, listed
from monitor.errors import UsageError
from monitor.findings.finding import Finding
from monitor.findings.wording import printable
from monitor.findings.yaml_text import flow, is_writable
from monitor.onboarding.advice import Advice, Setting, doubt, settings_of
from monitor.sources.files.table import folded

COMMENT_COLUMN = 34
_SECTIONS = ("predictions", "labels", "", "inputs", "join", "drift", "alerts")
_PATH_KEYS = "id", "class", "time", "scores", "confidence"
_UNANSWERED = re.compile(r"(?m)^ *# TO DO: (.*\n(?: *#(?! TO DO).*\n)*?) *# ([a-z_]+): ")
_parsed = lru_cache(16)(parse_config)  # each guess asks for the task, and few change it

# By key: the setting that was given at the prompt, or None to leave the key out.
Answers = dict[str, Setting | None]


class Draft:
    """Settings by their keys within the task, and the findings that led to them."""

    def __init__(self, name: str, answers: Answers | None = None) -> None:
        self._name = name
        self.answers = answers or {}
        self.settings: dict[str, Setting] = {}
        self.findings: list[Finding] = []
        self.fields: dict[str, set[str]] = {}  # the paths in each stream's sample

    def add(self, settings: Iterable[Setting], section: str = "") -> None:
        """An answer takes the place of whatever is guessed for its key."""
        for setting in settings:
            key = f"{section}.{setting.key}".removeprefix(".")
            if setting.is_removal:
                self.settings.pop(key, None)
            elif (own := self.answers.get(key, setting)) and is_writable(flow(own.value)):
                self.settings[key] = own._replace(key=key)

    def follow(self, advice: Iterable[Advice]) -> bool:
        """Says whether there was any. What cannot stand until a question is answered, waits."""
        given = list(advice)
        self.add(settings := [own for each in given for own in settings_of(each)])
        if settings and not self._is_valid():
            keys = self.settings.keys() & {own.key for own in settings}
            for key in keys & self.answers.keys() or keys:
                own = self.settings[key]
                self.settings[key] = own._replace(is_open=not own.is_optional)
        known = {own.summary for own in self.findings}
        self.findings += [f for f in given if isinstance(f, Finding) and f.summary not in known]
        return bool(given)

    def is_open(self, *keys: str) -> bool:
        return any(setting.key in keys for setting in self.questions)

    @property
    def questions(self) -> list[Setting]:
        return [setting for setting in self._ordered() if setting.is_open]

    def task(self) -> TaskConfig:
        """As it is written."""
        return _parsed(self.text()).tasks[self._name]

    def suggested_task(self) -> TaskConfig:
        """As if each question were answered with the line that is suggested for it."""
        answered = self._with_suggestions()
        return answered.task() if answered._is_valid() else self.task()

    def try_out(self, answer: Setting) -> None:
        """Raises UsageError if no config can have that value. Other keys may have to follow it."""
        stream, _, key = answer.key.partition(".")
        if key in _PATH_KEYS and isinstance(path := answer.value, str) and path.isidentifier():
            known = {re.split(r"[.\[]", own)[0] for own in self.fields.get(stream, ())} - {""}
            if folded(path) not in map(folded, {*known, "scores"}):
                names = listed(sorted(known), 30, field_name)
                raise UsageError(f"The {stream} have no field `{path}`. They have {names}.")
        alone = Draft(self._name)
        alone.add([answer])
        answered = self._with_suggestions()
        answered.add([answer])
        if not alone._is_valid():
            answered.task()

    def _with_suggestions(self) -> "Draft":
        answered = Draft(self._name)
        answered.add(setting._replace(is_open=False) for setting in self.settings.values())
        return answered

    def text(self) -> str:
        text, last = ["tasks:", f"  {flow(self._name)}:"], ""
        for setting in self._ordered():
            section, _, key = setting.key.rpartition(".")
            if section and section != last:
                text.append(f"    {section}:")
            text += _lines(key, setting, 6 if section else 4)
            last = section
        return "\n".join(text) + "\n"

    def _ordered(self) -> list[Setting]:
        def place(setting: Setting) -> tuple[int, bool]:
            section, _, key = setting.key.rpartition(".")
            return _SECTIONS.index(section), key not in ("topic", "format", "id")

        return sorted(self.settings.values(), key=place)

    def _is_valid(self) -> bool:
        try:
            self.task()
        except UsageError:
            return False
        return True


def _lines(key: str, setting: Setting, indent: int) -> list[str]:
    margin, comment = " " * indent, printable(setting.comment)
    is_inactive = setting.is_open or setting.is_optional
    line = f"{margin}{'# ' if is_inactive else ''}{key}: {flow(setting.value)}"
    if is_inactive or len(comment) > 100 - COMMENT_COLUMN:
        parts = textwrap.wrap(f"TO DO: {comment}" if setting.is_open else comment, 96 - indent)
        return [*(f"{margin}# {part}" for part in parts), line]
    return [f"{line:<{COMMENT_COLUMN - 2}}  # {comment}" if comment else line]


def unanswered(path: Path | None, name: str) -> Iterator[Finding]:
    """Each TO DO of a valid config's task whose line is still a comment."""
    text = config_text(path) if path and path.is_file() else ""  # a pipe has been read
    node = yaml.compose(text, yaml.SafeLoader) if "# TO DO: " in text else None
    for key in ("tasks", name):
        entries = node.value if isinstance(node, yaml.MappingNode) else ()
        owner, node = next((each for each in entries if each[0].value == key), (None, None))
    if owner and node:
        for question, key in _UNANSWERED.findall(text, owner.end_mark.index, node.end_mark.index):
            words = " ".join(re.sub(r"(?m)^ *#", "", question).split())
            found = doubt("question_open", f"{path} has a TO DO for `{key}`: {words}")
            yield found._replace(remedy="Correct its line and remove the `#`, or delete both.")


def config_text(path: Path) -> str:
    raw = path.read_bytes()
    return raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n")


def without_tasks(text: str) -> str:
    """The rest of a valid config as it was written, with its comments and its ${NAME}s."""
    root = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(root, yaml.MappingNode):
        return ""
    kept = [(key, value) for key, value in root.value if key.value != "tasks"]
    if not kept:
        return ""
    has_anchors = any(isinstance(token, yaml.AnchorToken) for token in yaml.scan(text))
    if root.flow_style or root.start_mark.column or has_anchors:  # lines cannot just be cut out
        return str(yaml.serialize(yaml.MappingNode(root.tag, kept), allow_unicode=True))
    starts = [key.start_mark.index for key, _ in root.value] + [root.end_mark.index]
    parts = (
        text[start:end]
        for (key, _), start, end in zip(root.value, starts, starts[1:], strict=False)
        if key.value != "tasks"
    )
    return "".join(parts).rstrip() + "\n"

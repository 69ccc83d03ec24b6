"""`monitor init`: writes a config from a sample of the events."""

import os
import re
import shlex
import sys
import textwrap
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from monitor.config.load import load_config, parse_config
from monitor.errors import UsageError
from monitor.findings.wording import printable
from monitor.findings.yaml_text import flow
from monitor.onboarding.advice import Setting, settings_of
from monitor.onboarding.draft import Answers, Draft, config_text, without_tasks
from monitor.onboarding.drafting import drafted
from monitor.onboarding.guess_inputs import guess_inputs
from monitor.onboarding.history import long_history, proposal
from monitor.onboarding.reference import baseline, read_reference
from monitor.onboarding.samples import Effort, Places, opened
from monitor.sources.files.parts import Inputs

_DEFAULT_KAFKA = "kafka:\n  bootstrap_servers: ${KAFKA_BOOTSTRAP_SERVERS:-localhost:9092}\n"
# A secret that is not just a variable's name, even in a comment.
_WRITTEN_SECRET = re.compile(r"""(password|secret|token)["']?\s*:(?!\s*["']?\$\{\w+\})""")


_OFFER_OF_IDS = """
# To list recent mistakes and look up single cases, if whoever can open the page may see ids:
# http: {show_ids: true}
"""


def init(
    name: str,
    places: Places,
    base: Path | None,
    servers: str | None,
    output: Path,
    force: bool,
    effort: Effort,
    reference: Inputs | None = None,
) -> None:
    """`base` is a config whose settings, other than its tasks, are used and carried over."""
    if os.path.lexists(output) and not force:
        raise UsageError(f"{output} exists. Choose another --output, or replace it with --force.")
    head = _head(base, servers)
    config = parse_config(head, str(base))
    validation = None
    if reference:
        with opened(reference) as sources:
            own = drafted(name, config, sources, effort).draft
            validation = read_reference(config, own, sources, effort)
    with opened(places) as sources:
        answers: Answers = {}
        draft, found, read = drafted(name, config, sources, effort)
        while _is_at_terminal() and _ask(draft, answers):
            draft, found, read = drafted(name, config, sources, effort, answers)
        on_alerts = list(baseline(validation, draft.suggested_task(), found)) if validation else []
        # The answer to a question may change every score.
        if found and found.matched and not draft.questions:
            task = draft.task()
            on_alerts.append(proposal(task, long_history(config, task, found, effort)))
    draft.follow(own for each in on_alerts for own in settings_of(each))
    if found:
        draft.add(guess_inputs(found, draft.is_open("labels.class")))
    text = f"# Written by `monitor init`. `monitor check` tries it on the events.\n{head}"
    if not re.search(r"(?m)^\W*http:", head):
        text += _OFFER_OF_IDS
    text += "\n"
    text += draft.text()
    parse_config(text, "The config that these events call for")
    # What is carried over may hold a secret, so the new file is at least as private as the old.
    mode = base.stat().st_mode & 0o666 | 0o600 if base else 0o666
    _write(output, text, 0o600 if _WRITTEN_SECRET.search(head) else mode, force)
    print(*read, f"Wrote {output}.", sep="\n")
    _print_list(
        "In the sample, which may lack what is rare:", [str(own.summary) for own in draft.findings]
    )
    _print_list("For the alerts:", [str(own.summary) for own in on_alerts])
    _print_list(
        "The events cannot reveal these. Each is marked TO DO in the file:",
        [f"{setting.key}: {setting.comment}" for setting in draft.questions],
    )
    flags = ["--config", str(output)] if output != Path("config.yaml") else []
    files = places.arguments() if isinstance(places, Inputs) else []
    check = shlex.join(["monitor", "check", *flags, *files])
    run = shlex.join(["monitor", "evaluate" if files else "run", *flags, *files])
    print(f"\n{'Then' if draft.questions else 'Next'}:", check, run, sep="\n  ")


def _is_at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _ask(draft: Draft, answers: Answers) -> bool:
    """Says whether to draft again. It stops at an answer that later questions did not assume."""
    questions = [own for own in draft.questions if own.key not in answers]
    for question in questions:
        reasons = [str(own.summary) for own in draft.findings if question.key in own.settings]
        print("", *map(_wrapped, [*reasons, question.comment]), sep="\n")
        print(printable(f"  {question.key}: {flow(question.value)}"))
        answer = answers[question.key] = _answer(draft, question)
        if answer is None or answer.value != question.value:
            break
    return any(answers.get(own.key) != own for own in questions)


def _answer(draft: Draft, question: Setting) -> Setting | None:
    choices = "the value" if question.is_placeholder else "y to accept, another value"
    may_be_class = question.key.endswith(("_class", "constant", "implied_label"))
    while True:
        try:
            text = input(f"Type {choices}, n to leave it out, or Enter for a TO DO: ").strip()
        except EOFError:
            text = ""
        if text.lower() in ("y", "n", "yes", "no") and not may_be_class:
            text = text[0].lower()
        if text in ("", "n"):
            return None if text else question
        try:
            value = question.value if text == "y" else _value(yaml.compose(text, yaml.SafeLoader))
            answer = Setting(question.key, value, "as you answered")
            if answer.is_placeholder:
                raise UsageError("That line is only a pattern. Type the value.")
            draft.try_out(answer)
        except (UsageError, yaml.YAMLError) as error:
            print(_wrapped(str(error)))
        else:
            return answer


def _value(node: yaml.Node | None) -> Any:
    """Scalars stay text, as in a config."""
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): _value(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return list(map(_value, node.value))
    return None if node is None or node.tag.endswith(":null") else node.value


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(printable(text), 98, initial_indent=first, subsequent_indent=later)


def _print_list(title: str, items: Sequence[str]) -> None:
    if items:
        print(f"\n{title}")
    for item in items:
        print(_wrapped(item, "  ", "    "))


def _head(base: Path | None, servers: str | None) -> str:
    head = ""
    if base is not None:
        load_config(base)  # for its messages
        head = without_tasks(config_text(base))
    root = yaml.compose(head, yaml.SafeLoader)
    if root is None or all(key.value != "kafka" for key, _ in root.value):
        return (
            f"kafka:\n  bootstrap_servers: {flow(servers)}\n" if servers else _DEFAULT_KAFKA
        ) + head
    if servers:
        raise UsageError(
            f"{base} has a `kafka` section, which is carried over as it is. Set the servers there, "
            "and leave out --bootstrap-servers."
        )
    return head


def _write(output: Path, text: str, mode: int, force: bool) -> None:
    """A file that is replaced stays whole until the new one is."""
    replaces = force and output.is_file()
    final = output.resolve() if replaces else output
    new = final.with_name(f".{final.name}.{os.getpid()}") if replaces else final
    try:
        with open(new, "x", encoding="utf-8", opener=partial(os.open, mode=mode)) as file:
            file.write(text)
        new.replace(final)
    except OSError as error:
        raise UsageError(
            f"Cannot write {output}: {error.strerror}. Choose another --output."
        ) from None

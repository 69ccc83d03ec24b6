"""The alerts as a Prometheus rule file, or as PrometheusRules for the Prometheus Operator."""

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import yaml

from monitor.config.schema import Config
from monitor.config.values import Duration
from monitor.errors import UsageError
from monitor.outputs.generate.messages import link
from monitor.outputs.generate.promql import PREFIX, Alert, TaskSeries, duration, quoted
from monitor.outputs.generate.service_alerts import config_alerts, service_alerts
from monitor.outputs.generate.task_alerts import ObjectiveAlerts, finding_alerts

TAKEOVER = "2m"  # for a new exporter to rebuild its shards and be scraped
MAX_GROUP_RULES = 20  # Mimir's default limit
MAX_RESOURCE_BYTES = 500_000  # the Operator skips one that is over 512 KiB as it writes it
_NAME = "classifier-monitor"
_HEADER = "# Written by `monitor generate rules`. Change the monitor's config, not this file.\n"

_Yaml = dict[str, Any]


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def render_rules(config: Config, *, as_resource: bool = False) -> str:
    groups: dict[str | None, list[_Yaml]] = {
        task: list(rule_groups(task, config)) for task in config.tasks
    }
    shared = config_alerts(config.tasks, _digest(config))
    groups[None] = [{"name": _NAME, "rules": [_rule(alert, None, config) for alert in shared]}]
    if as_resource:
        return _HEADER + "---\n".join(_resource(task, own) for task, own in groups.items())
    return _HEADER + _dump({"groups": [group for own in groups.values() for group in own]})


def rule_digests(config: Config) -> dict[str, str]:
    """What a service that runs this config exports, by task, for RulesOutdated to check."""
    return dict.fromkeys(config.tasks, _digest(config))


def _digest(config: Config) -> str:
    """Of every task's alerts. Their links are left out, since they depend on where it listens."""
    alerts = {task: list(task_alerts(task, config)) for task in config.tasks}
    return sha256(json.dumps(alerts, sort_keys=True).encode()).hexdigest()[:16]


def _dump(document: _Yaml) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=100)


def _resource(task: str | None, groups: list[_Yaml]) -> str:
    """Each task has its own, which the Helm chart names in the same way."""
    name = _NAME
    if task is not None:
        words = re.findall("[a-z0-9]+", task.lower()[:40])
        name = "-".join([_NAME, *words, sha256(task.encode()).hexdigest()[:8]])
    text = _dump(
        {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "PrometheusRule",
            "metadata": {"name": name},
            "spec": {"groups": groups},
        }
    )
    if len(text) > MAX_RESOURCE_BYTES:
        raise UsageError(
            f"The PrometheusRule {name} would have {len(text):,} bytes, and the Prometheus "
            f"Operator takes about {MAX_RESOURCE_BYTES:,}. Give its task fewer "
            "alerts.class_objectives or alerts.ignore_versions, or use --format prometheus."
        )
    return text


def rule_groups(task: str, config: Config) -> Iterator[_Yaml]:
    """The Helm chart finds the task after the first dot of a group's name."""
    rules = [_rule(alert, task, config) for alert in task_alerts(task, config)]
    for number, start in enumerate(range(0, len(rules), MAX_GROUP_RULES), 1):
        stem = _NAME if number == 1 else f"{_NAME}-{number}"
        yield {"name": f"{stem}.{task}", "rules": rules[start : start + MAX_GROUP_RULES]}


def task_alerts(name: str, config: Config) -> Iterator[Alert]:
    task, is_cluster = config.tasks[name], bool(config.cluster.shards)
    series, length = TaskSeries(name, task, is_cluster=is_cluster), task.alerts.keep_firing_for
    if length is None and is_cluster:
        length = Duration.parse(config.cluster.session_timeout.text + TAKEOVER)
    keep = duration(length) if length and length.us else None
    for alert in (*ObjectiveAlerts(series, task), *finding_alerts(series, task)):
        yield alert._replace(keep_firing_for=keep)
    yield from service_alerts(series, task, keep)


def _rule(alert: Alert, task: str | None, config: Config) -> _Yaml:
    name, page_url = PREFIX + alert.name, config.page_url or config.http.local_url
    labels: dict[str, str] = {"severity": alert.severity}
    if task is not None:
        # Without the task, promtool takes two tasks' rules for duplicates. A label is a template.
        labels["task"] = f"{{{{ {quoted(task)} }}}}" if "{{" in task else task
        page_url = link(page_url)
    return {
        "alert": name,
        "expr": alert.expr,
        "for": alert.wait,
        **({"keep_firing_for": alert.keep_firing_for} if alert.keep_firing_for else {}),
        "labels": labels,
        "annotations": {
            "summary": alert.summary,
            "description": alert.description,
            "runbook_url": f"{config.runbook_url}#{name.lower()}",
            "page_url": page_url,
        },
    }

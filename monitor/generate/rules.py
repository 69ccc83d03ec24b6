"""The alerts as a Prometheus rule file, or as a PrometheusRule for the Prometheus Operator."""

from typing import Any

import yaml

from monitor.config.schema import Config
from monitor.generate.alerts import Alert, TaskAlerts

PREFIX = "Classifier"
_HEADER = "# Written by `monitor generate rules`. Change the monitor's config, not this file.\n"


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def render_rules(config: Config, *, as_resource: bool = False) -> str:
    document: dict[str, Any] = {
        "groups": [
            {
                "name": f"classifier-monitor.{name}",
                "rules": [_rule(alert, config.runbook_url) for alert in TaskAlerts(name, task)],
            }
            for name, task in config.tasks.items()
        ]
    }
    if as_resource:
        document = {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "PrometheusRule",
            "metadata": {"name": "classifier-monitor"},
            "spec": document,
        }
    return _HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=100)


def _rule(alert: Alert, runbook_url: str) -> dict[str, Any]:
    name = PREFIX + alert.name
    return {
        "alert": name,
        "expr": alert.expr,
        "for": alert.wait,
        **({"keep_firing_for": alert.keep_firing_for} if alert.keep_firing_for else {}),
        "labels": {"severity": alert.severity},
        "annotations": {
            "summary": alert.summary,
            "description": alert.description,
            "runbook_url": f"{runbook_url}#{name.lower()}",
        },
    }

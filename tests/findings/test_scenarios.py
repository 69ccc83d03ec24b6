"""Every output says the same of each scenario: the same findings, state and release verdict."""

import json

import pytest

from monitor.findings.judgement import judgement_of
from tests.scenarios import of_events
from tests.scenarios.scenario import MODEL, SCENARIOS, Expected, live_views, views_of_life
from tests.support.alerting import watching
from tests.support.commands import monitor
from tests.support.pages import judgement_in
from tests.support.service import get

pytestmark = pytest.mark.integration  # all of them, so that they share each scenario's views


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """All is asked at once, while the last samples are fresh."""
    views = {name: live_views(name) for name in SCENARIOS}
    with watching(tmp_path_factory.mktemp("prometheus"), views) as watched:
        return {
            name: (watched.codes(name, own.version), watched.rollouts(name, own.version))
            for name, own in SCENARIOS.items()
        }


def in_json(task, version):
    (state,) = (each["state"] for each in task["models"] if each["model_version"] == version)
    own = [f for f in task["findings"] if f["subject"].get("model_version") in (None, version)]
    return {each["code"] for each in own if each["severity"] != "info"}, state


def in_html(page, model):
    state, severities = judgement_in(page, model)
    return {code for code, severity in severities.items() if severity != "info"}, state


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_output_has_the_scenarios_findings_and_state(name, server, api, prometheus, tmp_path):
    own, (alerts, rollouts) = SCENARIOS[name], prometheus[name]
    which = "--model", MODEL, "--version", own.version
    server.view_cache.post([live_views(name)[-1]])
    gate = monitor("gate", "--url", server.url, *which).status
    files = own.write_files(tmp_path)
    gate_on_files = monitor("gate", *files, *which).status
    report, mailed = (monitor("evaluate", *files, "--format", f).output for f in ("json", "html"))
    found = {
        "page": Expected(*in_html(get(f"{server.url}/?task=t")[1], own.model), gate),
        "list of tasks": Expected(*in_json(api("tasks")["tasks"][0], own.version), gate),
        "report": Expected(*in_json(api("tasks/t"), own.version), gate),
        "alerts and Argo": Expected(alerts, own.live.state, rollouts["argo"]),
        "alerts and Flagger": Expected(alerts, own.live.state, rollouts["flagger"]),
    }
    assert found == dict.fromkeys(found, own.live)
    found = {
        "evaluate": Expected(*in_json(json.loads(report), own.version), gate_on_files),
        "mailed file": Expected(*in_html(mailed, own.model), gate_on_files),
    }
    assert found == dict.fromkeys(found, own.from_files)


@pytest.mark.parametrize("name", of_events.HEALTHY)
def test_late_or_partial_labels_give_no_warning_at_any_moment_of_a_tasks_life(name):
    found = (each for view in views_of_life(name) for each in judgement_of(view).findings)
    assert [each.summary for each in found if each.severity != "info"] == []

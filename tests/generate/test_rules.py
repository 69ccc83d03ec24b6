"""promtool runs each alert of deploy/rules.yaml on series that should and should not fire it."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from monitor.config.load import load_config, parse_config
from monitor.generate.dashboard import render_dashboard
from monitor.generate.rules import render_rules
from tests.support.programs import require

ROOT = Path(__file__).parents[2]
RULES = yaml.safe_load((ROOT / "deploy/rules.yaml").read_text())["groups"][0]["rules"]
MODEL = 'model="m",model_version="1"'
IN_5M, IN_24H = f'{MODEL},window="5m"', f'{MODEL},window="24h"'
PREDICTIONS, LABELS = 'stream="predictions"', 'stream="labels"'
NOW_MIN = 400  # later than the longest offset in any rule

CAUGHT_UP = "monitor_caught_up{}"
PROGRESS = "monitor_progress_timestamp_seconds{}"
BEHIND = {CAUGHT_UP: "0", PROGRESS: "-301+60"}
BAD_LABELS = f'{LABELS},reason="no_id"'


def low(score, objective, extra=""):
    upper, pairs = f"{score}_upper{{{IN_5M}{extra}}}", f"pairs{{{IN_5M}}}"
    firing = {f"{score}{{{IN_5M}{extra}}}": "0.5", upper: f"{objective - 0.01}", pairs: "200"}
    return firing, [{upper: f"{objective + 0.01}"}, {pairs: "199"}, BEHIND]


def drift(kind):
    active = f'drift_active{{{MODEL},kind="{kind}"}}'
    other = {f'drift_active{{{MODEL},kind="{k}"}}': "1" for k in ("quality", "class_mix")}
    return {active: "1"}, [other | {active: "0"}, BEHIND]


# Alert: (series that fire it, [changes to them, each of which makes it quiet]).
# A value is constant, or "start+step" a minute, or None for a series that is not there.
SCENARIOS = {
    "AccuracyLow": low("accuracy", 0.9),
    "BalancedAccuracyLow": low("balanced_accuracy", 0.8),
    "MacroF1Low": low("macro_f1", 0.8),
    "MacroFBetaLow": low("macro_fbeta", 0.8, ',beta="2"'),
    "EstimateLow": (
        {f"estimated_macro_f1{{{IN_5M}}}": "0.79", f"scored_predictions{{{IN_5M}}}": "200"},
        [
            {f"estimated_macro_f1{{{IN_5M}}}": "0.81"},
            {f"estimated_macro_f1{{{IN_5M}}}": None},
            {f"scored_predictions{{{IN_5M}}}": "199"},
            BEHIND,
        ],
    ),
    "QualityDrift": drift("quality"),
    "ClassMixShift": drift("class_mix"),
    "PredictionMixShift": drift("prediction_mix"),
    "ClassCollapsed": (
        {f'class_recall{{{IN_5M},class="a"}}': "0", f'class_support{{{IN_5M},class="a"}}': "30"},
        [
            {f'class_recall{{{IN_5M},class="a"}}': "0.5"},
            {f'class_support{{{IN_5M},class="a"}}': "29"},
            BEHIND,
        ],
    ),
    "PredictionsSilent": (
        {f"monitor_events_total{{{PREDICTIONS}}}": "7"},
        [{f"monitor_events_total{{{PREDICTIONS}}}": "7+1"}, BEHIND],
    ),
    "LabelsSilent": (
        {f"monitor_events_total{{{PREDICTIONS}}}": "0+9", f"monitor_events_total{{{LABELS}}}": "7"},
        [
            {f"monitor_events_total{{{LABELS}}}": "7+1"},
            {f"monitor_events_total{{{PREDICTIONS}}}": "9"},
            BEHIND,
        ],
    ),
    "CoverageLow": (
        {
            f"label_coverage{{{IN_24H}}}": "0.1",
            f"predictions{{{IN_24H}}}": "5000",
            f"window_complete{{{IN_24H}}}": "1",
        },
        [
            {f"label_coverage{{{IN_24H}}}": "0.9"},
            {f"predictions{{{IN_24H}}}": "10"},
            {f"window_complete{{{IN_24H}}}": "0"},
            BEHIND,
        ],
    ),
    "EventsRejected": (
        {
            f"monitor_events_total{{{LABELS}}}": "0+100",
            f"monitor_rejected_events_total{{{BAD_LABELS}}}": "0+2",
        },
        [
            {f"monitor_events_total{{{LABELS}}}": "0+1000"},
            {f"monitor_rejected_events_total{{{BAD_LABELS}}}": "5000"},
        ],
    ),
    "LabelsUnmatched": (
        {
            f"monitor_events_total{{{LABELS}}}": "0+100",
            'monitor_waiting_labels{reason="no_prediction"}': "0+15",
            'monitor_unmatched_labels_total{reason="no_prediction"}': "0+15",
        },
        [
            {'monitor_waiting_labels{reason="no_prediction"}': "9000"},
            {'monitor_unmatched_labels_total{reason="no_prediction"}': "9000"},
            BEHIND,
        ],
    ),
    "MonitorLagging": (
        BEHIND | {"monitor_broker_up{}": "1", "monitor_progress_timestamp_seconds{}": "0+30"},
        [
            {CAUGHT_UP: "1"},
            {"monitor_broker_up{}": "0"},
            {"monitor_progress_timestamp_seconds{}": "-100+60"},
        ],
    ),
    "ScoresWithheld": (
        {"monitor_stale_shards{}": "0x0" + " 0 2" * (NOW_MIN // 2)},
        [{"monitor_stale_shards{}": "0x0" + " 2 0 0 0" * (NOW_MIN // 4)}],
    ),
    "KafkaUnreachable": ({"monitor_broker_up{}": "0"}, [{"monitor_broker_up{}": "1"}]),
    "EventsLost": (
        {"monitor_last_gap_timestamp_seconds{}": f"{(NOW_MIN - 59) * 60}"},
        [
            {"monitor_last_gap_timestamp_seconds{}": f"{(NOW_MIN - 61) * 60}"},
            {"monitor_last_gap_timestamp_seconds{}": None},
        ],
    ),
    "MonitorDown": ({CAUGHT_UP: None}, [BEHIND]),
    "MonitorInstanceDown": (
        {'monitor_caught_up{instance="b"}': "1x100 stale", 'up{instance="b"}': "0"},
        [{'up{instance="b"}': "1"}, {CAUGHT_UP: None}],
    ),
}


def input_series(series, instance="a"):
    for selector, value in ({CAUGHT_UP: "1"} | series).items():
        name, labels = re.fullmatch(r"(\w+)\{(.*)\}", selector).groups()
        labels = [labels, 'job="j"', "" if "instance=" in labels else f'instance="{instance}"']
        if name != "up":
            name, labels = f"classifier_{name}", [*labels, 'task="default"']
        if value is not None:
            yield {
                "series": f"{name}{{{','.join(filter(None, labels))}}}",
                "values": value
                if "x" in value
                else f"{value}{'' if '+' in value else '+0'}x{NOW_MIN}",
            }


def case(series, expr, expected, minute=NOW_MIN):
    samples = [{"labels": labels, "value": value} for labels, value in expected.items()]
    check = {"expr": expr, "eval_time": f"{minute}m", "exp_samples": samples}
    return {"interval": "1m", "input_series": list(series), "promql_expr_test": [check]}


def counting(name, state="firing"):
    return f'count(ALERTS{{alertname="Classifier{name}", alertstate="{state}"}})'


def promtool(directory, name, cases, rules=RULES):
    require("promtool")
    rule = next(rule for rule in rules if rule["alert"] == f"Classifier{name}")
    (directory / "rule.yaml").write_text(json.dumps({"groups": [{"name": "g", "rules": [rule]}]}))
    (directory / "test.yaml").write_text(json.dumps({"rule_files": ["rule.yaml"], "tests": cases}))
    result = subprocess.run(
        ["promtool", "test", "rules", "test.yaml"], cwd=directory, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", [rule["alert"].removeprefix("Classifier") for rule in RULES])
def test_each_alert_fires_when_it_should_and_is_otherwise_quiet(name, tmp_path):
    firing, quietening = SCENARIOS[name]
    cases = [case(input_series(firing), counting(name), {"{}": 1})]
    cases += [case(input_series(firing | change), "count(ALERTS)", {}) for change in quietening]
    promtool(tmp_path, name, cases)


def test_an_alert_waits_before_it_fires_and_a_pair_of_monitors_pages_once(tmp_path):
    firing, _ = SCENARIOS["MacroF1Low"]
    both = [*input_series(firing, "a"), *input_series(firing, "b")]
    pending = case(both, counting("MacroF1Low", "pending"), {"{}": 1}, minute=0)
    promtool(tmp_path, "MacroF1Low", [pending, case(both, counting("MacroF1Low"), {"{}": 1})])


def test_a_monitor_that_trails_by_less_than_max_lag_still_alerts(tmp_path):
    series = SCENARIOS["MacroF1Low"][0] | {CAUGHT_UP: "0", PROGRESS: "-60+60"}
    promtool(tmp_path, "MacroF1Low", [case(input_series(series), "count(ALERTS)", {"{}": 1})])


def test_a_cluster_that_lacks_a_worker_says_so(tmp_path):
    series = {'monitor_worker_exports{instance="b"}': "0x100 stale", 'up{instance="b"}': "0"}
    firing = case(input_series(series), counting("MonitorInstanceDown"), {"{}": 1})
    promtool(tmp_path, "MonitorInstanceDown", [firing])


def test_a_cluster_that_withholds_its_scores_is_lagging(tmp_path):
    series = {CAUGHT_UP: "0", "monitor_broker_up{}": "1"}  # and no progress
    firing = case(input_series(series), counting("MonitorLagging"), {"{}": 1})
    promtool(tmp_path, "MonitorLagging", [firing])


@pytest.mark.parametrize(("keep", "expected"), [(None, {}), ("3m", {"{}": 1})])
def test_keep_firing_for_bridges_a_change_of_exporter(tmp_path, keep, expected):
    alerts = {"window": "5m", "objectives": {"macro_f1": 0.8}, "keep_firing_for": keep}
    config = parse_config(json.dumps({"tasks": {"default": {"alerts": alerts}}}))
    (group,) = yaml.safe_load(render_rules(config))["groups"]
    firing = SCENARIOS["MacroF1Low"][0] | {CAUGHT_UP: "1"}
    old = input_series({name: f"{value}x20 stale" for name, value in firing.items()}, "a")
    new = input_series({name: f"_x22 {value}x20" for name, value in firing.items()}, "b")
    cases = [case([*old, *new], counting("MacroF1Low"), expected, minute=25)]
    promtool(tmp_path, "MacroF1Low", cases, group["rules"])


def test_quality_drift_ends_for_a_version_that_is_out_of_use(tmp_path):
    firing, _ = SCENARIOS["QualityDrift"]
    cases = [
        case(input_series(firing | {f"pairs{{{IN_24H}}}": pairs}), "count(ALERTS)", expected)
        for pairs, expected in (("1", {"{}": 1}), ("0", {}))
    ]
    promtool(tmp_path, "QualityDrift", cases)


def test_with_an_implied_label_a_window_over_unread_labels_is_not_judged(tmp_path):
    alerts = {"window": "5m", "objectives": {"macro_f1": 0.8}}
    config = {"tasks": {"default": {"join": {"implied_label": "ok"}, "alerts": alerts}}}
    (group,) = yaml.safe_load(render_rules(parse_config(json.dumps(config))))["groups"]
    firing, _ = SCENARIOS["MacroF1Low"]
    cases = [
        case(
            input_series(firing | {f"window_complete{{{IN_5M}}}": value}), "count(ALERTS)", expected
        )
        for value, expected in (("1", {"{}": 1}), ("0", {}))
    ]
    promtool(tmp_path, "MacroF1Low", cases, group["rules"])


def test_quality_drift_names_the_class_and_pages_once(tmp_path):
    series = {
        f'drift_active{{{MODEL},kind="quality"}}': "1",
        f'class_drift_active{{{MODEL},class="cat"}}': "1",
        f'class_drift_active{{{MODEL},class="dog"}}': "0",
    }
    by_class = case(input_series(series), "count by (class) (ALERTS)", {'{class="cat"}': 1})
    promtool(tmp_path, "QualityDrift", [by_class])


def test_the_early_warning_waits_then_names_the_score_and_quotes_the_estimates_error(tmp_path):
    series = {
        f"estimated_accuracy{{{IN_5M}}}": "0.85",
        f"estimated_accuracy_error{{{IN_5M}}}": "0.012",
        f"estimated_macro_f1{{{IN_5M}}}": "0.85",
        f"scored_predictions{{{IN_5M}}}": "200",
    }
    rule = next(rule for rule in RULES if rule["alert"] == "ClassifierEstimateLow")
    description = (
        'The accuracy of "m" version "1" (task default) is estimated at 0.850 for the predictions '
        "of the window 5m, which is under its objective. The estimate was recently off by 0.012."
    )
    who = {"task": "default", "model": "m", "model_version": "1", "window": "5m"}
    alert = {
        "exp_labels": who | {"score": "accuracy", "severity": "warning"},
        "exp_annotations": rule["annotations"] | {"description": description},
    }
    pending = case(input_series(series), counting("EstimateLow", "pending"), {"{}": 1}, minute=0)
    firing = {"eval_time": "10m", "alertname": rule["alert"], "exp_alerts": [alert]}
    promtool(tmp_path, "EstimateLow", [pending | {"alert_rule_test": [firing]}])


def test_each_alert_has_a_runbook_section_and_each_section_an_alert():
    sections = re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    links = {rule["annotations"]["runbook_url"] for rule in RULES}
    assert links == {f"docs/runbook.md#{section.lower()}" for section in sections}


def test_the_files_in_deploy_are_the_generators_output():
    config = load_config(ROOT / "config.yaml")
    for name, text in {
        "rules.yaml": render_rules(config),
        "prometheusrule.yaml": render_rules(config, as_resource=True),
        "dashboard.json": render_dashboard(config),
    }.items():
        assert (ROOT / "deploy" / name).read_text() == text, f"{name} is stale: run `make deploy`"
    resource = yaml.safe_load(render_rules(config, as_resource=True))
    assert (resource["kind"], resource["spec"]["groups"][0]["rules"]) == ("PrometheusRule", RULES)


def test_prometheus_accepts_the_shipped_config_and_rules_for_awkward_settings(tmp_path):
    require("promtool")
    awkward = {"windows": ["1.5h"], "alerts": {"for": "0.5s", "objectives": {"macro_fbeta": 1e-7}}}
    config = parse_config(json.dumps({"tasks": {'a"b\\ {{ é': awkward, "b": {"windows": []}}}))
    (tmp_path / "rules.yaml").write_text(render_rules(config))
    subprocess.run(["promtool", "check", "rules", tmp_path / "rules.yaml"], check=True)
    subprocess.run(["promtool", "check", "config", ROOT / "deploy/prometheus.yaml"], check=True)

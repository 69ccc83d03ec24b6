"""promtool runs each alert on series that should and should not fire it."""

import json
import re
import subprocess

import pytest
import yaml

from monitor.config.load import load_config, parse_config
from monitor.errors import UsageError
from monitor.findings.check import AlertSpec, task_check, version_check
from monitor.findings.finding import Found, plain
from monitor.outputs.generate.dashboard import render_dashboard
from monitor.outputs.generate.promql import TaskSeries
from monitor.outputs.generate.rules import render_rules, task_alerts
from monitor.outputs.generate.task_alerts import finding_alerts
from tests.generate.promtool import (
    CAUGHT_UP,
    IN_5M,
    IN_24H,
    MODEL,
    NOW_MIN,
    PROGRESS,
    ROOT,
    RULES,
    assert_cases,
    case,
    counting,
    exported,
    input_series,
    page_url,
    promtool,
    rule_named,
    rules_for,
    rules_in,
    saying,
)
from tests.support.programs import require
from tests.support.task import Task, task_config

BEHIND = {CAUGHT_UP: "0", PROGRESS: "-301+60"}
OF_A, IN_FR = f'{IN_5M},class="a"', f'{IN_5M},slice="country",slice_value="FR"'

SHIPPED = yaml.safe_load((ROOT / "config.yaml").read_text())["tasks"]["default"]["alerts"]
MORE_OBJECTIVES = {
    "class_objectives": {"a": {"precision": 0.6, "recall": 0.6, "f1": 0.6}, "b": {"f1": 0.2}},
    "slice_objectives": {"accuracy": 0.6, "macro_fbeta": 0.6},
}


def every_rule(alerts=None, **settings):
    """The shipped alerts, and those that need more objectives."""
    alerts = SHIPPED | MORE_OBJECTIVES | (alerts or {})
    return rules_for(slices={"country": "country"}, alerts=alerts, **settings)


EVERY_RULE = every_rule()
(DIGEST,) = set(re.findall(r'digest="(\w+)"', rule_named("RulesOutdated", EVERY_RULE)["expr"]))
SAME_RULES, OTHER_RULES = (f'monitor_rules_info{{digest="{own}"}}' for own in (DIGEST, "other"))
RELOAD_OK = "monitor_config_reload_ok{}"
OF_FINDINGS = list(finding_alerts(TaskSeries("default", task_config()), task_config()))


def low(score, objective, extra=""):
    upper, pairs = f"{score}_upper{{{IN_5M}{extra}}}", f"pairs{{{IN_5M}}}"
    firing = {f"{score}{{{IN_5M}{extra}}}": "0.5", upper: f"{objective - 0.01}", pairs: "200"}
    return firing, [{upper: f"{objective + 0.01}"}, {pairs: "199"}, BEHIND]


def class_low(score, evidence):
    upper, pairs = f"class_{score}_upper{{{OF_A}}}", f"pairs{{{IN_5M}}}"
    firing = {f"class_{score}{{{OF_A}}}": "0.5", upper: "0.59", pairs: "200"}
    firing[count := f"class_{evidence}{{{OF_A}}}"] = "30"
    return firing, [{upper: "0.61"}, {pairs: "199"}, {count: "29"}, BEHIND]


def found(alert):
    """Of an alert that reads findings."""
    series = f'finding{{{MODEL},code="{alert.codes[-1]}"}}'
    quiet = [{series: None, f'finding{{{MODEL},code="other"}}': "1"}]
    is_of_a_version = any(check.code in alert.codes for check in version_check)
    return {series: "1"}, [*quiet, BEHIND] if is_of_a_version else quiet


# Alert: (series that fire it, [changes to them, each of which makes it quiet]).
# A value is constant, or "start+step" a minute, or None for a series that is not there.
SCENARIOS = {
    "AccuracyLow": low("accuracy", 0.9),
    "BalancedAccuracyLow": low("balanced_accuracy", 0.8),
    "MacroF1Low": low("macro_f1", 0.8),
    "MacroFBetaLow": low("macro_fbeta", 0.8, ',beta="2"'),
    "ClassRecallLow": class_low("recall", "support"),
    "ClassPrecisionLow": class_low("precision", "predicted_pairs"),
    "ClassF1Low": class_low("f1", "predicted_pairs"),
    "SliceScoreLow": (
        {
            f'slice_macro_fbeta{{{IN_FR},beta="2"}}': "0.5",
            f'slice_macro_fbeta_upper{{{IN_FR},beta="2"}}': "0.59",
            f"slice_pairs{{{IN_FR}}}": "200",
        },
        [
            {f'slice_macro_fbeta_upper{{{IN_FR},beta="2"}}': "0.61"},
            {f"slice_pairs{{{IN_FR}}}": "199", f"pairs{{{IN_5M}}}": "9000"},
            BEHIND,
        ],
    ),
    "EstimateLow": (
        {f"estimated_macro_f1{{{IN_5M}}}": "0.79", f"scored_predictions{{{IN_5M}}}": "200"},
        [
            {f"estimated_macro_f1{{{IN_5M}}}": "0.81"},
            {f"estimated_macro_f1{{{IN_5M}}}": None},
            {f"scored_predictions{{{IN_5M}}}": "199"},
            BEHIND,
        ],
    ),
    **{alert.name: found(alert) for alert in OF_FINDINGS},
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
    "ReloadRefused": (
        {RELOAD_OK: "0", OTHER_RULES: "1"},
        [{RELOAD_OK: "1"}, {OTHER_RULES: None, 'monitor_rules_info{task="theirs"}': "1"}],
    ),
    "RulesOutdated": (
        {OTHER_RULES: "1"},
        [{OTHER_RULES: None, SAME_RULES: "1"}, {OTHER_RULES: None}],
    ),
}


@pytest.mark.parametrize("name", [rule["alert"].removeprefix("Classifier") for rule in EVERY_RULE])
def test_each_alert_fires_when_it_should_and_is_otherwise_quiet(name, tmp_path):
    firing, quietening = SCENARIOS[name]
    cases = [case(input_series(firing), counting(name), {"{}": 1})]
    cases += [case(input_series(firing | change), "count(ALERTS)", {}) for change in quietening]
    promtool(tmp_path, name, cases, EVERY_RULE)


IN_RISK = 'job="j",namespace="risk"'
NAMESPACES = 'count by (namespace) (ALERTS{alertstate="firing"})'


def test_every_alert_keeps_its_targets_namespace(tmp_path):
    cases = []
    for rule in EVERY_RULE:
        name = rule["alert"].removeprefix("Classifier")
        firing = {CAUGHT_UP: "1x9 stale"} if name == "MonitorDown" else SCENARIOS[name][0]
        expr = f"group by (namespace) ({rule['expr']})"
        cases.append(case(input_series(firing, target=IN_RISK), expr, {'{namespace="risk"}': 1}))
    assert_cases(tmp_path, cases)


def test_a_pair_that_is_down_pages_its_namespace_once_for_as_long_as_it_is_down(tmp_path):
    series = {CAUGHT_UP: "1x9 stale _x1500 1x9"}
    both = [own for name in "ab" for own in input_series(series, name, IN_RISK)]
    down = {'{namespace="risk"}': 1}
    expected = {9: {}, 20: down, 1452: down, 1505: down, 1515: {}}
    cases = [case(both, NAMESPACES, own, minute) for minute, own in expected.items()]
    promtool(tmp_path, "MonitorDown", cases)


def fires(name, series, is_expected=True):
    """A case of the alert's own scenario, with these changes."""
    expected = {"{}": 1} if is_expected else {}
    return case(input_series(SCENARIOS[name][0] | series), "count(ALERTS)", expected)


@pytest.mark.parametrize(
    "name", ["MacroF1Low", "ClassF1Low", "SliceScoreLow", "EstimateLow", "QualityDrift"]
)
def test_an_ignored_version_raises_no_alert_and_others_still_do(name, tmp_path):
    ignored = ["1.*", 'a"b\\', "{{ $x }}|(", "é\n\u2028é"]
    rules = every_rule({"ignore_versions": ignored})
    versions = [*ignored, "1", "1.5"]
    series = {
        selector.replace('model_version="1"', f"model_version={json.dumps(version)}"): value
        for selector, value in SCENARIOS[name][0].items()
        for version in versions
    }
    others = {'{model_version="1"}': 1, '{model_version="1.5"}': 1}
    expr = 'count by (model_version) (ALERTS{alertstate="firing"})'
    promtool(tmp_path, name, [case(input_series(series), expr, others, minute=20)], rules)


def test_f1_is_judged_on_the_classs_support_however_wide_its_interval(tmp_path):
    series = {f"class_f1{{{OF_A}}}": "0.2", f"class_support{{{OF_A}}}": "30"}
    promtool(tmp_path, "ClassF1Low", [fires("ClassF1Low", series)], EVERY_RULE)


def test_each_class_is_held_to_its_own_objective(tmp_path):
    series = {
        selector.replace('class="a"', f'class="{name}"'): value
        for selector, value in SCENARIOS["ClassF1Low"][0].items()
        for name in "abc"
    }
    expected = {'{class="a", objective="0.6"}': 1}
    cases = [case(input_series(series), "count by (class, objective) (ALERTS)", expected)]
    promtool(tmp_path, "ClassF1Low", cases, EVERY_RULE)


def test_every_critical_or_warning_check_has_an_alert_with_a_section_in_the_runbook():
    config = parse_config(json.dumps({"tasks": {"t": {"alerts": SHIPPED}}}))
    runbook = (ROOT / "docs/runbook.md").read_text()
    for check in (*task_check, *version_check):
        alerts = [alert for alert in task_alerts("t", config) if check.code in alert.codes]
        if check.severity != "info" and check.code != "outage":  # which only files can have
            assert {alert.severity for alert in alerts} == {check.severity}, check.code
        assert all(f"## Classifier{alert.name}\n" in runbook for alert in alerts), check.code


def test_the_released_alerts_keep_their_severity_and_wait():
    released = {
        ("critical", "1m"): "QualityDrift SegmentDrift",
        ("critical", SHIPPED["for"]): "ClassCollapsed",
        ("warning", "0s"): "EventsLost",
        ("warning", "1m"): "PredictionsSilent LabelsSilent",
        ("warning", "5m"): "EventsRejected",
        ("warning", "15m"): "CoverageLow LabelsUnmatched IdsReused",
        ("info", "1m"): "ClassMixShift PredictionMixShift",
    }
    for expected, names in released.items():
        for name in names.split():
            (rule,) = (rule for rule in RULES if rule["alert"] == f"Classifier{name}")
            assert (rule["labels"]["severity"], rule["for"]) == expected, name


def test_new_checks_that_share_an_alert_get_one_rule_that_gives_their_figures(tmp_path):
    def look(_):
        labels = {"stream": "labels", "example": "Free text."}
        yield Found(plain("A sentence."), labels, 86_400_000_000, {"odd_share": 0.12345})
        yield Found(plain("Another."), labels | {"example": "More."})

    for code in ("odd", "odder"):
        task_check(code, "warning", "", alert=AlertSpec("Odd", "Events are odd."))(look)
    try:
        series, rule = list(exported(Task())), rule_named("Odd", rules_for("t"))
    finally:
        del task_check[-2:]
    assert sum('classifier_finding{code="odd"' in own["series"] for own in series) == 1
    assert not re.search("sentence|Free", str(series))
    text = "Task t, labels: Events are odd. Finding: odd. Finding: odder. Odd Share: 0.123."
    text += " It began at 1970-01-02 00:00:00 +0000 UTC."
    assert_cases(tmp_path, [saying(series, rule, ({"stream": "labels"}, text))], [rule])


@pytest.mark.parametrize(
    ("share", "said"),
    [("0.009", ""), ("0.01", " 1% of the pairs have no label of their own, but the implied one.")],
)
def test_low_coverage_gives_the_implied_share_of_its_own_window_from_one_percent(
    tmp_path, share, said
):
    implied = {f"implied_share{{{IN_24H}}}": share, f"implied_share{{{IN_5M}}}": "0.5"}
    series = input_series({f'finding{{{IN_24H},code="coverage_low"}}': "1"} | implied)
    labels = {"task": "default", "model": "m", "model_version": "1", "window": "24h"}
    description = f'"m" version "1" (task default), window 24h: Few predictions get a label.{said}'
    cases = [saying(series, rule_named("CoverageLow", RULES), (labels, description))]
    promtool(tmp_path, "CoverageLow", cases)


def test_an_alert_waits_before_it_fires_and_a_pair_of_monitors_pages_once(tmp_path):
    firing, _ = SCENARIOS["MacroF1Low"]
    both = [own for name in "ab" for own in input_series(firing, name, f'{IN_RISK},pod="{name}"')]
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
    series = {CAUGHT_UP: "0", "monitor_broker_up{}": "1"}  # and no watermark
    firing = case(input_series(series), counting("MonitorLagging"), {"{}": 1})
    promtool(tmp_path, "MonitorLagging", [firing])


@pytest.mark.parametrize(("keep", "expected"), [(None, {}), ("3m", {"{}": 1})])
def test_keep_firing_for_bridges_a_change_of_exporter(tmp_path, keep, expected):
    alerts = {"window": "5m", "objectives": {"macro_f1": 0.8}, "keep_firing_for": keep}
    config = parse_config(json.dumps({"tasks": {"default": {"alerts": alerts}}}))
    rules = rules_in(yaml.safe_load(render_rules(config)))
    firing = SCENARIOS["MacroF1Low"][0] | {CAUGHT_UP: "1"}
    old = input_series({name: f"{value}x20 stale" for name, value in firing.items()}, "a")
    new = input_series({name: f"_x22 {value}x20" for name, value in firing.items()}, "b")
    cases = [case([*old, *new], counting("MacroF1Low"), expected, minute=25)]
    promtool(tmp_path, "MacroF1Low", cases, rules)


@pytest.mark.parametrize("name", ["MacroF1Low", "ClassPrecisionLow", "SliceScoreLow"])
def test_with_an_implied_label_a_window_over_unread_labels_is_not_judged(tmp_path, name):
    complete = f"window_complete{{{IN_5M}}}"
    cases = [fires(name, {complete: "1"}), fires(name, {complete: "0"}, False)]
    promtool(tmp_path, name, cases, every_rule(join={"implied_label": "ok"}))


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
        "exp_annotations": rule["annotations"]
        | {"description": description, "page_url": page_url(who)},
    }
    pending = case(input_series(series), counting("EstimateLow", "pending"), {"{}": 1}, minute=0)
    firing = {"eval_time": "10m", "alertname": rule["alert"], "exp_alerts": [alert]}
    promtool(tmp_path, "EstimateLow", [pending | {"alert_rule_test": [firing]}])


def test_each_alert_links_to_its_section_of_the_runbook():
    for rule in EVERY_RULE:
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{rule['alert'].lower()}"


def test_the_files_in_deploy_are_the_generators_output():
    config = load_config(ROOT / "config.yaml")
    for name, text in {
        "rules.yaml": render_rules(config),
        "prometheusrule.yaml": render_rules(config, as_resource=True),
        "dashboard.json": render_dashboard(config),
    }.items():
        assert (ROOT / "deploy" / name).read_text() == text, f"{name} is stale: run `make deploy`"
    resources = list(yaml.safe_load_all(render_rules(config, as_resource=True)))
    assert {resource["kind"] for resource in resources} == {"PrometheusRule"}
    assert rules_in(*(resource["spec"] for resource in resources)) == RULES


def test_no_group_has_more_rules_than_mimir_takes_or_anothers_name():
    task = {"slices": {"country": "country"}, "alerts": SHIPPED | MORE_OBJECTIVES}
    config = parse_config(json.dumps({"tasks": dict.fromkeys(["a", "a.2", "2.a", "a-2"], task)}))
    groups = yaml.safe_load(render_rules(config))["groups"]
    assert max(len(group["rules"]) for group in groups) <= 20
    assert len({group["name"] for group in groups}) == len(groups)
    of_a = [rule for rule in rules_in({"groups": groups}) if rule["labels"].get("task", "a") == "a"]
    assert sorted(rule["alert"] for rule in of_a) == sorted(f"Classifier{n}" for n in SCENARIOS)


def test_a_task_that_the_operator_would_skip_is_refused():
    alerts = {"class_objectives": {f"class{n}": {"recall": 0.5} for n in range(2500)}}
    config = parse_config(json.dumps({"tasks": {"big": {"alerts": alerts}}}))
    with pytest.raises(UsageError, match=r"classifier-monitor-big-.* fewer alerts.class_obj"):
        render_rules(config, as_resource=True)


def test_prometheus_accepts_the_shipped_config_and_rules_for_several_awkward_tasks(tmp_path):
    require("promtool")
    awkward = {"windows": ["1.5h"], "alerts": {"for": "0.5s", "objectives": {"macro_fbeta": 1e-7}}}
    tasks = {
        'a"b\\ {{ é': awkward,
        "b": {"windows": []},
        "c": {"alerts": SHIPPED | {"window": "1h"}},
    }
    config = parse_config(json.dumps({"tasks": tasks}))
    (tmp_path / "rules.yaml").write_text(render_rules(config))
    subprocess.run(
        ["promtool", "check", "rules", "--lint-fatal", tmp_path / "rules.yaml"], check=True
    )
    subprocess.run(["promtool", "check", "config", ROOT / "deploy/prometheus.yaml"], check=True)

"""The dashboard in Grafana's own npm packages, on what a real Prometheus answers.

Grafana's Prometheus data source is not among them. `fill`, `offered` and `frames` do its part.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from monitor.config.load import parse_config
from monitor.outputs.generate.dashboard import render_dashboard
from tests.generate import jobs
from tests.generate.promtool import ROOT, exported
from tests.support.programs import require
from tests.support.prometheus import Prometheus

PACKAGES = ROOT / ".cache/tools/grafana/node_modules"
TSC = str(PACKAGES / ".bin/tsc")
NOW = 1_700_000_000
MODEL, BUSIEST = 'it\'s "m"} or \\', 'z\\"'
TASKS = {"t": {"alerts": {"window": "all"}}, "fraud": jobs.FRAUD, "tagger": jobs.TAGGER}
DASHBOARD = json.loads(render_dashboard(parse_config(json.dumps({"tasks": TASKS}))))

TYPES = """
import type { Dashboard, RowPanel } from "@grafana/schema";
import type * as stat from "@grafana/schema/dist/types/raw/composable/stat/panelcfg/x/StatPanelCfg_types.gen";
import type * as table from "@grafana/schema/dist/types/raw/composable/table/panelcfg/x/TablePanelCfg_types.gen";
import type * as timeseries from "@grafana/schema/dist/types/raw/composable/timeseries/panelcfg/x/TimeSeriesPanelCfg_types.gen";
// JSON has the value of an enum, and a panel fills in the options that are left out.
type Json<T> = T extends string ? `${T}` : T extends object ? { [K in keyof T]: Json<T[K]> } : T;
type Some<T> = T extends object ? { [K in keyof T]?: Some<T[K]> } : Json<T>;
"""  # noqa: E501


def typed_parts():
    yield "Json<Dashboard>", DASHBOARD
    for panel in DASHBOARD["panels"]:
        if panel["type"] == "row":
            yield "Json<RowPanel>", panel
            continue
        yield f"Some<{panel['type']}.Options>", panel["options"]
        for override in panel["fieldConfig"]["overrides"]:
            for own in override["properties"]:
                if own["id"].startswith("custom."):
                    setting = {own["id"].removeprefix("custom."): own["value"]}
                    yield f"Some<{panel['type']}.FieldConfig>", setting


def test_the_dashboard_and_its_panels_options_have_grafanas_types(tmp_path):
    require("node", TSC)
    (tmp_path / "node_modules").symlink_to(PACKAGES)
    parts = [
        f"const part{n}: {kind} = {json.dumps(value, indent=1)};"
        for n, (kind, value) in enumerate(typed_parts())
    ]
    (tmp_path / "dashboard.ts").write_text("\n".join([TYPES, *parts]))
    options = {"strict": True, "noEmit": True, "skipLibCheck": True, "types": [], "lib": ["es2020"]}
    (tmp_path / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    result = subprocess.run([TSC], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    def pairs(count, truth, predicted, version=BUSIEST):
        prediction = {"prediction": predicted, "model": MODEL, "model_version": version}
        return count, prediction, {"label": truth, "model": MODEL}

    task = jobs.having_read(
        {"classes": ["007", "1.1", "1e3"]},
        *(pairs(*own) for own in [(6, "007", "007"), (2, "007", "1e3"), (4, "1.1", "1.1")]),
        *(pairs(*own) for own in [(1, "1e3", "007"), (3, "1e3", "1e3")]),
        pairs(2, "007", "007", "1.10"),
        pairs(2, "007", "007", "a`} or vector(1) #"),
        (2, {"prediction": "007", "model": "a"}, {"label": "007", "model": "a"}),
    )
    lines = [f"{own['series']} {own['values'].split('+')[0]} {NOW}" for own in exported(task)]
    retired = f'task="t",model={json.dumps(MODEL)},model_version="0",window="all"'
    lines += [f"classifier_pairs{{{retired}}} 900 {NOW - 3600}", "# EOF\n"]
    server = Prometheus(tmp_path_factory.mktemp("prometheus"), {})
    (server.directory / "series").write_text("\n".join(lines))
    backfill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "series", "data"]
    subprocess.run(backfill, cwd=server.directory, check=True, capture_output=True)
    with server:
        yield server


def fill(expr, chosen):
    return re.sub(r"\$(\w+)|\$\{(\w+):raw\}", lambda match: chosen[match[1] or match[2]], expr)


def offered(prometheus, name, chosen):
    variable = next(own for own in DASHBOARD["templating"]["list"] if own["name"] == name)
    expr = re.fullmatch(r"query_result\((.+)\)", fill(variable["query"], chosen))[1]
    lines = [
        f'{{{label}="{text}"}} {value} {NOW}000'
        for labels, value in prometheus.query(expr, NOW)
        for label, text in labels.items()
    ]
    assert variable["sort"] == 0
    return [match[1] for line in lines if (match := re.search(variable["regex"][1:-1], line))]


CHOSEN = {"task": "t", "window": "all", "model": MODEL, "version": BUSIEST}
CHOSEN |= {"beta": "2", "__range": "6h"}


def test_it_opens_on_the_busiest_version_and_offers_no_name_that_would_end_a_string(prometheus):
    assert offered(prometheus, "model", CHOSEN) == [MODEL, "a"]
    assert offered(prometheus, "version", CHOSEN) == [BUSIEST, "1.10", "0"]


def frames(prometheus, panel):
    for target in panel["targets"]:
        if not (rows := prometheus.query(fill(target["expr"], CHOSEN), NOW)):
            continue
        name = "Value" if len(panel["targets"]) == 1 else f"Value #{target['refId']}"
        columns = [
            ("Time", "time", [NOW * 1000] * len(rows)),
            *((label, "string", [labels[label] for labels, _ in rows]) for label in rows[0][0]),
            (name, "number", [value for _, value in rows]),
        ]
        yield {"fields": [dict(zip(("name", "type", "values"), c, strict=True)) for c in columns]}


def test_tables_show_names_as_they_are_and_numbers_in_their_units(prometheus):
    require("node", TSC)
    panels = {panel["title"]: panel for panel in DASHBOARD["panels"]}
    tables = [
        {"panel": panels[title], "frames": list(frames(prometheus, panels[title]))}
        for title in ("Confusion matrix", "Per class", "Versions")
    ]
    output = subprocess.check_output(
        ["node", Path(__file__).with_name("grafana.cjs")],
        input=json.dumps(tables).encode(),
        env=os.environ | {"NODE_PATH": str(PACKAGES)},
    )
    matrix, classes, versions = json.loads(output)
    assert matrix == [
        ["true_class\\predicted_class", ["007", "1.1", "1e3"]],
        ["__invalid__", ["0", "0", "0"]],
        ["007", ["6", "0", "1"]],
        ["1.1", ["0", "4", "0"]],
        ["1e3", ["2", "0", "3"]],
    ]
    classes, versions = dict(classes), dict(versions)
    assert set(zip(classes["class"], classes["Recall"], classes["Support"], strict=True)) == {
        ("007", "75%", "8"),
        ("1.1", "100%", "4"),
        ("1e3", "75%", "4"),
    }
    assert dict(zip(versions["model_version"], versions["Pairs"], strict=True))["1.10"] == "2"

"""The pieces of Grafana's dashboard JSON that this project uses."""

from collections.abc import Iterable, Mapping
from typing import Any

Json = dict[str, Any]
Queries = Mapping[str, str]  # legend or column title: PromQL
Line = tuple[int, Iterable[Json | None]]  # a height, and the panels that share it

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
SHARE = "percentunit"
_DASHED = {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}}
_VALUE = "([^`]*)"  # of a variable. A backtick would end the raw string that holds it in a query


def _panel(kind: str, title: str, description: str, unit: str, targets: list[Json]) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": [
            {"refId": chr(ord("A") + number), "datasource": DATASOURCE, **target}
            for number, target in enumerate(targets)
        ],
        "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
        "options": {},
    }


def _override(name: str, properties: Json, matcher: str = "byName") -> Json:
    return {
        "matcher": {"id": matcher, "options": name},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def stat(title: str, description: str, expr: str, unit: str = SHARE) -> Json:
    """An instant query, so that an empty window shows no number rather than an old one."""
    panel = _panel("stat", title, description, unit, [{"expr": expr, "instant": True}])
    panel["fieldConfig"]["defaults"]["noValue"] = "none"
    panel["options"] = {"colorMode": "none", "graphMode": "none"}
    return panel


def graph(title: str, description: str, queries: Queries, unit: str = SHARE) -> Json:
    targets = [{"expr": expr, "legendFormat": legend} for legend, expr in queries.items()]
    panel = _panel("timeseries", title, description, unit, targets)
    panel["options"] = {"tooltip": {"mode": "multi"}}
    return panel


def banded_graph(title: str, description: str, queries: Queries) -> Json:
    """The queries are score, lower, upper, usual lower, usual upper and perhaps objective."""
    panel = graph(title, description, queries)
    blue = {"color": {"mode": "fixed", "fixedColor": "blue"}}
    edge = blue | {"custom.lineWidth": 0, "custom.showPoints": "never"}
    grey = edge | {"color": {"mode": "fixed", "fixedColor": "gray"}}
    panel["fieldConfig"]["overrides"] = [
        _override("score", blue | {"custom.lineWidth": 2}),
        _override("lower", edge),
        _override("upper", edge | {"custom.fillBelowTo": "lower", "custom.fillOpacity": 20}),
        _override("usual lower", grey),
        _override(
            "usual upper", grey | {"custom.fillBelowTo": "usual lower", "custom.fillOpacity": 15}
        ),
        _override("objective", _DASHED | {"color": {"mode": "fixed", "fixedColor": "red"}}),
    ]
    return panel


def graph_with_objectives(title: str, description: str, queries: Queries) -> Json:
    """Lines whose legend ends in objective are dashed, and those that end in upper are dotted."""
    panel = graph(title, description, queries)
    dotted = {"custom.lineStyle": {"fill": "dot", "dash": [0, 10]}}
    panel["fieldConfig"]["overrides"] = [
        _override("/(^|, )objective$/", _DASHED, "byRegexp"),
        _override("/, upper$/", dotted, "byRegexp"),
    ]
    return panel


def _table(title: str, description: str, unit: str, exprs: Iterable[str]) -> Json:
    targets = [{"expr": expr, "instant": True, "format": "table"} for expr in exprs]
    panel = _panel("table", title, description, unit, targets)
    # Or the class 007 would read 7, and the class 1 would read 100%.
    panel["fieldConfig"]["overrides"] = [_override("string", {"unit": "string"}, "byType")]
    return panel


def table(title: str, description: str, columns: Queries, units: Mapping[str, str] = {}) -> Json:
    """One row for each set of labels. Columns not in `units` are shares."""
    panel = _table(title, description, SHARE, columns.values())
    names = {
        f"Value #{t['refId']}": name for t, name in zip(panel["targets"], columns, strict=True)
    }
    panel["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": {"excludeByName": {"Time": True}, "renameByName": names}},
    ]
    panel["fieldConfig"]["overrides"] += [
        _override(name, {"unit": unit}) for name, unit in units.items()
    ]
    return panel


def label_table(title: str, description: str, expr: str) -> Json:
    """One row for each set of labels, without its value."""
    panel = _table(title, description, "none", [expr])
    hidden = {"excludeByName": {"Time": True, "Value": True}}
    panel["transformations"] = [{"id": "organize", "options": hidden}]
    return panel


def matrix(title: str, description: str, expr: str, rows: str, columns: str) -> Json:
    panel = _table(title, description, "none", [expr])
    fields = {"rowField": rows, "columnField": columns, "valueField": "Value"}
    panel["transformations"] = [
        {"id": "sortBy", "options": {"sort": [{"field": columns}]}},
        {"id": "groupingToMatrix", "options": fields | {"emptyValue": "zero"}},
        {"id": "sortBy", "options": {"sort": [{"field": f"{rows}\\{columns}"}]}},
    ]
    return panel


def _variable(name: str, query: str, regex: str) -> Json:
    return {
        "name": name,
        "type": "query",
        "datasource": DATASOURCE,
        "query": query,
        "regex": f"/^{regex}$/",
        "refresh": 2,
    }


def variable(name: str, series: str, label: str, first: str | None = None) -> Json:
    """The label's values, in alphabetical order."""
    current = {"current": {"text": first, "value": first}} if first else {}
    return _variable(name, f"label_values({series}, {label})", _VALUE) | {"sort": 1} | current


def ranked_variable(name: str, expr: str) -> Json:
    """The values of the query's one label, in the query's order. Grafana opens on the first."""
    return _variable(name, f"query_result({expr})", rf'\{{\w+="{_VALUE}"\}} \S+ \S+') | {"sort": 0}


def lay_out(sections: Mapping[str, Iterable[Line]]) -> list[Json]:
    """Each section is a title and its lines. Those without panels are left out."""
    panels: list[Json] = []
    top = 0
    for title, lines in sections.items():
        filled = [(height, own) for height, line in lines if (own := [*filter(None, line)])]
        heading = {"type": "row", "title": title, "collapsed": False, "panels": []}
        for height, line in [(1, [heading]), *filled] if filled else ():
            edges = [GRID_WIDTH * n // len(line) for n in range(len(line) + 1)]
            for panel, left, right in zip(line, edges, edges[1:], strict=False):
                place = {"x": left, "y": top, "w": right - left, "h": height}
                panels.append({"id": len(panels) + 1, **panel, "gridPos": place})
            top += height
    return panels

"""Whatever the config, every link leads to a view that exists."""

import html
import re
from urllib.parse import parse_qsl

import pytest

from monitor.outputs.page.render import render_file
from monitor.outputs.view_cache import ViewCache
from tests.support import shop
from tests.support.task import Task

SLICES = {"slices": {"a+b": "s", "size": {"path": "size", "bins": [10]}}}
OBJECTIVES = {
    "min_pairs": 5,
    "objectives": {"macro_f1": 0.99},
    "class_objectives": {"never seen": {"recall": 0.9}, "x": {"precision": 0.99}},
    "slice_objectives": {"accuracy": 0.99},
}


@pytest.mark.parametrize(
    "settings",
    [
        {"windows": [], "betas": [], **SLICES},
        {"alerts": OBJECTIVES, "compare": {"baseline": "1"}, **SLICES},
        {"compare": {"baseline": "gone"}, "unknown_predictions": "wrong", "classes": ["x", "y"]},
        {"join": {"implied_label": "x", "horizon": "1m"}, **SLICES},
        {"kind": "multilabel", "predictions": {"weight": "size"}, "alerts": OBJECTIVES, **SLICES},
    ],
)
def test_every_link_leads_to_a_view(settings):
    task = Task(kept_mistakes=2, **settings)
    as_class = (lambda name: [name]) if "kind" in settings else str
    for at in (0, 100):
        cases = [
            (
                as_class(truth) if size else None,
                *(
                    {"prediction": as_class(answer), "model_version": version, "s": s, "size": size}
                    for version in "12"
                ),
            )
            for truth in "xy"
            for answer in ("x", "z +&")
            for s, size in (("1+2", 3), ("", 20), (None, 0))
        ]
        shop.read(task, cases, at)
    task.now += 200
    (view_cache := ViewCache()).post([view := shop.view(task)])
    waiting, seen = {""}, set()
    while waiting:
        seen.add(query := waiting.pop())
        page = view_cache.page(dict(parse_qsl(query))).decode()
        assert "<h1>No such" not in page, query
        links = set(map(html.unescape, re.findall(r'href="\?([^"]*)"', page)))
        waiting |= {own for own in links if not re.search("window=(5m|24h|1h)", own)} - seen
    assert any("class=" in query for query in seen) and any("id=" in query for query in seen)
    assert b"<h1>No such" not in render_file(view, "all")

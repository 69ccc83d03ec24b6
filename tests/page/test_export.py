"""`monitor evaluate --format html` writes the views as one file."""

import json
import random

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn import metrics

from monitor import evaluate
from tests.scenarios.scenario import DAY, HOUR, cases
from tests.support import shop, weeks
from tests.support.commands import monitor
from tests.support.task import T0

MARKUP = "</script><img src=x>"


def write_report(directory, rows):
    config, events, report = (directory / name for name in ("c.yaml", "e.jsonl", "report.html"))
    config.write_text(json.dumps({"tasks": {"t": {"slices": {"shop": "shop"}}}}))
    events.write_text("".join(json.dumps(row) + "\n" for row in rows))
    outcome = monitor("evaluate", events, "--config", config, "--format", "html")
    assert outcome.status == 0
    report.write_text(outcome.output)
    return report


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    truths = rng.choice(shop.CATEGORIES, 3000).tolist()
    return [
        {"id": f"secret-{n}", "timestamp": T0 + n, "label": truth, "shop": MARKUP, "model": "m"}
        | {"prediction": shop.MISTAKEN_FOR if truth == shop.BROKEN else truth}
        for n, truth in enumerate(truths)
    ]


@pytest.fixture(scope="module")
def report(tmp_path_factory, rows):
    return write_report(tmp_path_factory.mktemp("report"), rows)


def test_the_file_leads_through_its_views_and_asks_for_nothing(page, report, rows):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    heading = page.locator("h1:visible")
    expect(heading).to_have_text("Task t")
    page.locator(".row .version a").click()
    macro_f1 = metrics.f1_score(
        *([row[key] for row in rows] for key in ("label", "prediction")), average="macro"
    )
    expect(page.locator(".tile strong:visible").nth(2)).to_have_text(f"{macro_f1:.3f}")
    page.locator(".slices a:visible").click()
    expect(heading).to_have_text(f"Segment shop = {MARKUP}")
    page.go_back()
    page.locator(".see:visible").click()
    expect(heading).to_have_text(f"Class {shop.BROKEN}")
    expect(page.locator(".readout:visible")).to_contain_text("Recall 0.000")
    dangling = "[...document.links].filter((a) => !document.getElementById(a.hash.slice(1))).length"
    assert page.evaluate(dangling) == 0
    assert requests == [report.as_uri()] and "secret-" not in report.read_text()


def test_the_file_names_its_period_and_charts_all_of_it_with_an_outage_and_a_past_fall(
    desk, tmp_path
):
    rng, start = random.Random(0), T0 - T0 % DAY
    parts = [(0, 3, 0.95), (3, 4, 0.4), (4, 5, 0.95), (8, 10, 0.95)]
    rows = [
        {"id": id_, "timestamp": start + time, "label": truth, "prediction": answer}
        for first, last, right in parts
        for id_, time, truth, answer in cases(rng, first * DAY, last * DAY, 60, right)
    ]
    desk.goto(write_report(tmp_path, rows).as_uri())
    expect(desk.locator(".period:visible")).to_contain_text(
        "from 2023-11-14 00:00:30 UTC to 2023-11-23 23:59:30 UTC"
    )
    desk.locator(".row .version a").click()
    expect(desk.locator(".mark.change:visible")).to_contain_text("cleared")
    chart = json.loads(desk.locator(".chart:visible").get_attribute("data-chart"))
    days = [(edge - start) / DAY for edge in chart["edges"]]
    steps = list(zip(days, days[1:], chart["series"][0]["points"], strict=False))
    assert sum(chart["pairs"]) == len(rows)
    assert [step[:2] for step in steps if step[2] is None] == [(5, 8)]
    fallen = [point[0] for first, last, point in steps if first < 4 and last > 3]
    assert fallen == pytest.approx([0.4] * len(fallen), abs=0.1) and fallen
    ((began, ended),) = chart["alarms"]
    assert (began - start, ended - start) == pytest.approx((3 * DAY, 4 * DAY), abs=2 * HOUR)


def test_a_table_of_the_file_is_sorted_by_its_numbers_and_says_what_it_leaves_out(desk, tmp_path):
    sizes = {f"c{n}": 3 * n for n in range(1, 40)} | {"large": 1200}
    truths = [name for name, size in sizes.items() for _ in range(size)]
    rows = [{"id": n, "label": truth, "prediction": "large"} for n, truth in enumerate(truths)]
    desk.goto(write_report(tmp_path, rows).as_uri())
    desk.locator(".row .version a").click()
    expect(desk.locator(".cut:visible")).to_contain_text("leaves out 9 rarer mistakes")
    shown, by_size = desk.locator(".classes tbody th > :first-child:visible"), list(sizes)
    at_first = shown.all_inner_texts()
    for expected in (by_size[:10], by_size[::-1][:10], at_first):
        desk.get_by_role("button", name="Support").click()
        expect(shown).to_have_text(expected)
    desk.get_by_role("checkbox", name="Show all 40 rows").check()
    desk.get_by_role("button", name="Class", exact=True).press("Enter")
    expect(shown).to_have_text(by_size)  # c2 comes before c10
    for _ in range(2):  # only one class has a precision
        desk.locator(".classes").get_by_role("button", name="Precision").press("Space")
        expect(shown.first).to_have_text("large")


def test_a_chart_draws_the_usual_range_of_the_window_that_is_like_its_steps(page, tmp_path):
    rows = [
        {"id": n, "timestamp": T0 - T0 % DAY + n // 10 * HOUR, "label": "ab"[n % 2]}
        | {"prediction": "ab"[(n + (n % 20 < 3 or n % 10 < 1)) % 2], "shop": "s"}
        for n in range(300)
    ]
    page.goto(write_report(tmp_path, rows).as_uri())
    page.get_by_role("link", name="version unknown").first.click()
    expect(page.locator(".mark.usual:visible")).to_have_text("usual for 1h")
    chart = json.loads(page.locator(".chart:visible").get_attribute("data-chart"))
    assert chart["series"][0]["usual"] == [0.7, 0.9]


def test_events_without_times_have_scores_and_no_chart(desk, tmp_path):
    rows = [{"id": n, "label": "a", "prediction": "ab"[n % 4 == 0]} for n in range(400)]
    desk.goto(write_report(tmp_path, rows).as_uri())
    desk.locator(".row .version a").click()
    expect(desk.locator(".tile strong:visible").first).to_have_text("0.750")
    expect(desk.locator(".period:visible")).to_contain_text("No counted event has a time")
    assert desk.locator(".chart, .drift").count() == 0


def test_the_history_leads_back_week_by_week_and_fits_a_phone(server, phone):
    task = weeks.read_weeks(weeks.steady(2), weeks.week(2, south=0.3))
    server.view_cache.post([task.view()])
    phone.goto("/?task=t")
    phone.get_by_role("link", name="History").click()
    expect(phone.locator("[data-attention=needed]")).to_be_visible()
    expect(phone.get_by_text("shop = south got worse")).to_be_in_viewport()
    expect(phone.locator(".readout")).to_contain_text("600 pairs")
    assert phone.evaluate("document.documentElement.scrollWidth") == 390
    phone.get_by_role("link", name="Earlier").click()
    expect(phone.locator("h1")).to_contain_text("Mon 2023-11-27 to Sun 2023-12-03")
    expect(phone.locator("[data-attention=none]")).to_be_visible()


def test_in_a_notebook_it_keeps_to_its_frame_and_names_stay_text(page, report):
    found = evaluate(report.parent / "e.jsonl", config=report.parent / "c.yaml")
    page.set_content(f"<h1>Notebook</h1>{found._repr_html_()}")
    frame = page.frame_locator("iframe")
    frame.locator(".slices a:visible").click()
    expect(frame.locator("h1:visible")).to_have_text(f"Segment shop = {MARKUP}")
    expect(page.locator("h1")).to_have_css("font-size", "32px")

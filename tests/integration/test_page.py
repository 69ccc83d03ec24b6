"""The status page in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from scipy.stats import binomtest

from monitor.config.values import Address
from monitor.publish.board import Board
from monitor.publish.server import HttpServer
from monitor.publish.view import Reading, RecentRejection
from tests.support.oracle import L, P
from tests.support.programs import require
from tests.support.task import Task

MARKUP = ["<script>window.ran=1</script>", '"><img src=x onerror="window.ran=1">', "a&amp;{{ b }}"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    require("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        yield page


@pytest.fixture
def server():
    with HttpServer(Address("127.0.0.1", 0), Board()) as server:
        yield server


def post(server, task, rejections=()):
    server.board.post([task.view(Reading(True, None, True, 1, 1, rejections=rejections))])


def test_markup_in_events_stays_text_and_nothing_else_is_fetched(page, server):
    task = Task(slices={"s": "s"})
    for name in MARKUP:
        task.read_pairs({(truth, name): 5 for truth in MARKUP}, model=name, s=name)
    post(server, task)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(server.url)
    card = page.locator("article").first
    assert sorted(card.locator(".heat tbody th").all_inner_texts()) == sorted(MARKUP)
    assert card.locator("h3").inner_text() == f"{min(MARKUP)}, version unknown"
    assert page.locator(".versions tbody tr").count() == 3
    assert (page.evaluate("window.ran"), page.locator("main img, main script").count()) == (None, 0)
    assert (set(requests), errors) == ({f"{server.url}/"}, [])


def test_the_page_follows_the_scores_and_admits_when_it_cannot(page):
    task = Task(alerts={"objectives": {"accuracy": 0.9}})
    task.read_pairs({("a", "a"): 90, ("b", "b"): 10})
    with HttpServer(Address("127.0.0.1", 0), Board()) as server:
        post(server, task)
        page.goto(server.url)
        accuracy = page.locator(".score").first
        expect(accuracy.locator("strong")).to_have_text("1.000")
        expect(page.locator(".context")).to_contain_text("label coverage 100.0%")
        expect(accuracy.locator("svg .line")).to_have_count(1)
        task.read_pairs({("b", "a"): 100})
        post(server, task, [RecentRejection(task.now_us, "no_id", "labels", 2, 41)])
        expect(accuracy.locator("strong.bad")).to_have_text("0.500")
        _, _, lower, _, upper = accuracy.locator("small").first.inner_text().split()
        wilson = binomtest(100, 200).proportion_ci(method="wilson")
        assert (float(lower), float(upper)) == pytest.approx(wilson, abs=0.001)
        expect(page.locator(".classes tbody th").first).to_have_text("b")
        expect(page.locator(".rejections")).to_contain_text("labels/2@41")
        expect(page.locator("#stale")).to_be_hidden()
    expect(page.locator("#stale")).to_be_visible()


def test_windows_can_be_chosen_and_the_page_fits_a_phone(page, server):
    task = Task(slices={"s": "s"})
    names = [f"{n} a very long name for a class" * 5 for n in range(14)]
    for model in ("m" * 200, "n"):
        task.read_pairs({(a, b): 1 for a in names for b in names}, model=model, s="v" * 200)
    task.now = 600
    post(server, task)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    expect(page.locator(".heat")).to_have_count(2)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="5m").click()
    expect(page.locator(".reason").first).to_contain_text("older than 5m")


def test_the_page_says_what_the_scores_leave_out_and_which_objectives_are_missed(page, server):
    task = Task(
        classes=["ok", "fraud"],
        unknown_predictions="wrong",
        predictions={"sample_rate": {"ok": 0.1}, "exclude": {"action": "declined"}},
        alerts={"class_objectives": {"fraud": {"recall": 0.9}}},
    )
    task.read_pairs({("ok", "ok"): 90, ("fraud", "fraud"): 50, ("fraud", "ok"): 5, ("ok", "?"): 55})
    task.read_pairs({("fraud", "fraud"): 50}, action="declined")
    post(server, task)
    page.goto(server.url)
    expect(page.locator(".caveats")).to_contain_text("leave out 20.0% of the predictions")
    expect(page.locator(".caveats")).to_contain_text("5.2% of the answers are no class")
    expect(page.locator(".objective")).to_contain_text("Recall of fraud is 0.500")
    assert page.locator(".heat thead th").all_inner_texts()[1:] == ["fraud", "ok", "__invalid__"]
    assert page.locator(".heat tbody td").all_inner_texts() == ["50", "50", "0", "0", "900", "55"]


def test_a_tagger_has_its_own_scores_and_no_matrix(page, server):
    task = Task(kind="multilabel")
    task.read(P(1, 0, ["a", "b"]), L(1, 0, ["b", "a"]), P(2, 0, []), L(2, 0, ["a"]))
    post(server, task)
    page.goto(server.url)
    expect(page.locator(".further")).to_have_text("Micro-F1 0.800 · Hamming loss 0.250")
    assert page.locator(".classes tbody th").all_inner_texts() == ["a", "b"]
    assert page.locator(".heat").count() == 0

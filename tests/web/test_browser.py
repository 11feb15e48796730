"""The pages in real Chromium, against `rakelight serve` on a real model."""

import os
import shutil

import pytest
from line.rig import rakelight, send, serving, toml_path
from services import wait_for

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program and not os.environ.get("CI"):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture(scope="module")
def line(model_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    products = (
        f'[[products]]\nname = "{name}"\nmodel = {toml_path(model_path)}\n' for name in ("one", "two")
    )
    (folder / "station.toml").write_text("review_sample = 1\nalarms.reject_run = 2\n" + "".join(products))
    with serving("station.toml", folder) as (_, client):
        yield client


@pytest.fixture
def visit(browser, line):
    """Opens a page as a new visitor. No page may throw, break its policy, or call another host."""
    contexts, faults = [], []

    def open_page(path, base=str(line.base_url), **options):
        contexts.append(browser.new_context(base_url=base, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(base) or faults.append(request.url))
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def submit(line, parts):
    def of_class(label, **tags):
        return send(line, min((parts / "train" / label).iterdir()).read_bytes(), **tags).json()

    return of_class


def test_the_live_view_follows_the_line_alarms_and_says_when_it_is_cut_off(visit, submit):
    page = visit("/")
    submit("good", part="<b>G1</b>")
    expect(page.locator(".verdict.pass dd")).to_have_text("<b>G1</b>")
    assert page.locator(".verdict h1").evaluate("h1 => parseFloat(getComputedStyle(h1).fontSize)") > 120
    for _ in range(2):
        submit("scratch")
    expect(page.locator(".verdict h1")).to_have_text("Fail")
    expect(page.locator(".photo img")).not_to_have_js_property("naturalWidth", 0)
    page.locator(".banner", has_text="2 rejects in a row").get_by_role("button").click()
    expect(page.locator(".banner")).to_have_count(0)
    page.context.set_offline(True)
    expect(page.locator("body.offline")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("body.offline")).to_have_count(0)


def test_review_by_keyboard_and_two_reviewers_at_once(visit, submit, line):
    older, newer = (submit("good", part=part) for part in ("R1", "R2"))
    ann = visit("/review?queue=sample")
    ann.fill("#my-name", "Ann")
    ann.keyboard.press("Enter")
    expect(ann.locator("#desk.ready h1")).to_have_text("R2")
    ann.keyboard.press("h")
    expect(ann.locator("#photo[src*=heatmap]")).not_to_have_js_property("naturalWidth", 0)
    ann.keyboard.press("+")
    assert "scale(1.5)" in ann.locator("#photo").get_attribute("style")
    for key in ("n", "p", "f", "Enter", "2"):
        ann.keyboard.press(key)
    expect(ann.locator("#desk.ready h1")).to_have_text("R1")
    review = line.get(f"/api/inspections/{newer['id']}").json()["review"]
    assert [review[key] for key in ("verdict", "label", "reviewer", "note")] == ["fail", "spot", "Ann", "pf"]

    bo = visit("/review?queue=sample")
    expect(bo.locator("h1", has_text="R1")).to_have_count(0)
    bo.goto(f"/parts/{older['id']}")
    bo.wait_for_selector("#desk.ready")
    with ann.expect_navigation():
        ann.keyboard.press("p")
    bo.keyboard.press("f")
    expect(bo.locator("#decisions")).to_contain_text("Ann")
    expect(bo.locator("#notice")).to_contain_text("Ann has already decided")
    assert line.get(f"/api/inspections/{older['id']}").json()["review"]["verdict"] == "pass"


def test_from_the_dashboard_to_a_batch_and_its_csv_in_chinese(visit, submit, line):
    for label in ("good", "spot"):
        submit(label, tray="托盘7", batch="甲/1", machine="M1")
    wait_for(lambda: line.get("/batches", params={"name": "甲/1"}).text.count("50.0%") > 1)
    page = visit("/dashboard", locale="zh-CN")
    expect(page.locator("h1")).to_have_text("看板")
    page.select_option("[name=by]", "batch")
    expect(page.locator("#control")).to_contain_text("甲/1")
    page.click("nav >> text=查询")
    page.fill("[name=tray]", "托盘7")
    page.keyboard.press("Enter")
    page.wait_for_url("**/search?*")
    expect(page.locator("#records .badge")).to_have_text(["不合格", "合格"])
    page.get_by_role("link", name="甲/1").first.click()
    expect(page.locator("h1")).to_have_text("批次报告 · 甲/1")
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert download.value.path().read_text("utf-8-sig").count("托盘7") == 2
    page.get_by_role("link", name="English").click()
    expect(page.locator("h1")).to_have_text("Batch report · 甲/1")


def test_uploading_photos_and_switching_product(visit, submit, parts, tmp_path):
    (tmp_path / "broken.png").write_text("not a photo")
    page = visit("/improve")
    page.set_input_files(
        "[name=image]", [tmp_path / "broken.png", *sorted((parts / "test/spot").iterdir())[:2]]
    )
    page.fill("[name=label]", "spot")
    page.get_by_role("button", name="Upload").click()
    expect(page.locator("#lessons figure")).to_have_count(2)
    expect(page.locator("#notice")).to_contain_text("broken.png")
    page.goto("/station")
    for product in ("two", "one"):
        page.get_by_role("button", name="Switch to this product").click()
        expect(page.locator("h2", has_text="Running")).to_contain_text(product)
        assert submit("good")["product"] == product


def test_signing_in(visit, model_path, tmp_path):
    (tmp_path / "s.toml").write_text(
        f'sign_in = true\n[[products]]\nname = "p"\nmodel = {toml_path(model_path)}'
    )
    added = rakelight("users", "add", "Ann", "--station", "s.toml", cwd=tmp_path, input="correct horse\n")
    assert added.returncode == 0, added.stderr
    with serving("s.toml", tmp_path) as (_, client):
        page = visit("/improve", str(client.base_url))
        page.fill("[name=name]", "Ann")
        page.fill("[name=password]", "correct horse")
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text("This needs an admin.")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator("h1")).to_have_text("Sign in")

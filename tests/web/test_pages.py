import re

import pytest
from playwright.sync_api import expect

from streamsfa.demo.pumps import SENSORS
from tests.web.browser import MARKUP, chart, drawn
from tests.web.site import BASELINE, Site


def test_an_empty_fleet_says_what_it_waits_for_and_then_fills_by_itself(site, page):
    page.goto(site.address)
    expect(page.locator("h1")).to_have_text("Waiting for data")
    expect(page.locator(".empty")).to_contain_text("log.csv")
    site.write("pump", BASELINE // 2)
    expect(page.locator(".asset")).to_contain_text("Learning its baseline: 50%")
    with (site.folder / "log.csv").open("a") as log:
        log.write("yesterday,pump,1,2,3,4,5,6\n")
    page.get_by_role("button", name="1 of 1 source working · 1 dead letter").click()
    expect(page.get_by_text("1 input could not be used")).to_be_visible()


def test_the_fleet_page_says_which_asset_and_why(plant, page):
    page.goto(plant.address)
    expect(page.locator("h1")).to_have_text("1 of 3 assets needs attention")
    expect(page.locator(".asset .name")).to_have_text(["zone/2 pump", "healthy", "new"])
    expect(page.locator(".asset .why").first).to_contain_text(re.compile(r"\d, expected \d"))
    page.get_by_role("searchbox").fill("heal")
    expect(page.locator(".asset .name")).to_have_text(["healthy"])
    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="Learning").click()
    expect(page.locator(".asset .name")).to_have_text(["new"])


def test_drilling_down_shows_the_alarm_and_zooms(plant, page):
    page.goto(plant.address)
    page.get_by_role("link", name="zone/2 pump").click()
    score = chart(page, "Score")
    assert max(drawn(score, "score")) > 1
    assert drawn(score, "alarm", "x")
    assert score.evaluate("e => e.layout.xaxis.range[0]").startswith(
        "2017-07-14 11:40"
    )  # the browser's zone
    assert drawn(chart(page, "Slow features"), "slow 1")

    def wait_for_points(least, most):
        test = "([e, a, b]) => a <= e.data.at(-1).x.length && e.data.at(-1).x.length <= b"
        page.wait_for_function(test, arg=[chart(page, "Score").element_handle(), least, most])

    page.get_by_role("button", name="1 h").click()
    wait_for_points(61, 61)
    box = score.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 50, steps=3)
    page.mouse.up()
    wait_for_points(10, 25)
    score.dblclick()
    wait_for_points(61, 61)
    page.go_back()
    expect(page.locator(".asset")).to_have_count(3)


def test_an_asset_page_updates_and_its_buttons_reach_the_daemon(site, page):
    site.add_alarming("pump")
    site.settle()
    page.goto(f"{site.address}/#asset=pump")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.locator(".heading").first).to_contain_text("Acknowledged")
    assert site.get("/api/fleet")["needing_attention"] == 0
    page.get_by_role("button", name="Re-baseline…").click()
    page.get_by_role("button", name="Cancel").click()
    assert site.get("/api/asset", asset="pump")["status"] == "alarm"
    page.get_by_role("button", name="Re-baseline…").click()
    page.get_by_role("button", name="Re-baseline", exact=True).click()
    expect(page.locator(".verdict")).to_contain_text("Learning its baseline: 0%")
    expect(page.locator(".episodes")).not_to_contain_text("ongoing")
    site.write("pump", BASELINE // 2)
    expect(page.locator(".verdict")).to_contain_text("Learning its baseline: 50%")


def test_names_full_of_markup_stay_text_and_rows_need_no_times(tmp_path, page):
    sensors = [f"{MARKUP}{name}" for name in SENSORS]
    with Site(tmp_path, sensors, timed=False).running() as site:
        site.add_alarming(MARKUP)
        page.goto(site.address)
        expect(page.locator(".asset .why")).to_contain_text(MARKUP)
        page.locator(".asset").click()
        expect(page.locator("h1")).to_have_text(MARKUP)
        chart(page, sensors[0]).hover()
        page.get_by_role("button", name="Acknowledge").click()
        expect(page.locator(".heading").first).to_contain_text("Acknowledged")
        assert page.locator("main img").count() == 0
        assert page.evaluate("window.injected") is None
        page.goto("about:blank")


@pytest.mark.parametrize("fragment", ["", "#asset=zone/2+pump"])
def test_pages_fit_a_phone(plant, page, fragment):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{plant.address}/{fragment}")
    page.locator(".asset, .scatterlayer").first.wait_for(state="attached")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_page_says_when_the_daemon_is_gone(tmp_path, watched):
    with Site(tmp_path).running() as site:
        watched.page.goto(site.address)
        expect(watched.page.get_by_role("status")).to_have_text("Live")
    expect(watched.page.get_by_role("alert")).to_contain_text("may be out of date")
    watched.page.close()
    watched.errors.clear()  # the browser logs the refused connection

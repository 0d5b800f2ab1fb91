"""The dashboard in a browser: finding an asset, and acting on it."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.web.browser import MARKUP, chart, drawn, rows_in_view, wait_for
from tests.web.machine import BASELINE, HEAT, SENSORS
from tests.web.site import Site


def act(page, label, confirm=None, note=None):
    page.get_by_role("button", name=f"{label}…", exact=True).click()
    if note:
        page.get_by_label("Note").fill(note)
    page.get_by_role("button", name=confirm or label, exact=True).click()


def test_an_empty_fleet_says_what_it_waits_for_and_then_fills_by_itself(site, page):
    page.goto(site.address)
    expect(page.locator("h1")).to_have_text("Waiting for data")
    expect(page.locator(".empty")).to_contain_text("log.csv")
    site.write("pump", BASELINE // 2)
    expect(page.locator(".asset")).to_contain_text("Learning its baseline: 50%")
    with (site.folder / "log.csv").open("a") as log:
        log.write("yesterday,pump,1,2,3,4\n")
    page.get_by_role("button", name="1 of 1 source working · 1 dead letter").click()
    expect(page.get_by_text("1 input could not be used")).to_be_visible()


def test_the_fleet_page_says_which_asset_and_why_with_units_and_display_names(plant, page):
    page.goto(plant.address)
    expect(page.locator("h1")).to_have_text("1 of 3 assets needs attention")
    expect(page.locator(".asset .name")).to_have_text(["zone/2 pump", "healthy", "new"])
    why = re.compile(r"Drive end is 7[\d.]+ °C, [\d.]+ more than expected")
    expect(page.locator(".asset .why").first).to_contain_text(why)
    page.get_by_role("button", name="Learning").click()
    expect(page.locator(".asset .name")).to_have_text(["new"])


def test_a_search_forgives_marks_and_accents_and_outlasts_a_reload(site, page):
    for name in "pump-17", "pump-2", "Süd":
        site.write(name, 5)
    page.goto(site.address)
    page.get_by_role("searchbox").fill("pump 17")
    expect(page.locator(".asset .name")).to_have_text(["pump-17"])
    page.get_by_role("searchbox").fill("sud")
    page.reload()
    expect(page.locator(".asset .name")).to_have_text(["Süd"])
    page.locator(".asset").click()
    page.get_by_role("link", name="← Fleet").click()
    expect(page.get_by_role("searchbox")).to_have_value("sud")


def test_drilling_down_shows_the_alarm_and_zooms(plant, page):
    page.goto(plant.address)
    page.get_by_role("link", name="zone/2 pump").click()
    expect(page.locator(".wide h3").first).to_have_text(re.compile(r"Drive end\s*°C"))
    assert drawn(chart(page, "Slow features"), "slow 1")
    score = chart(page, "Score")
    assert max(drawn(score, "score")) > 1
    assert drawn(score, "alarm", "x")
    page.get_by_role("button", name="1 h").click()
    rows_in_view(score, 61, 61)
    box = score.bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + 50, steps=3)
    page.mouse.up()
    rows_in_view(score, 10, 25)
    page.get_by_role("button", name="Reset zoom").click()
    rows_in_view(score, 61, 61)
    page.evaluate("history.back()")
    expect(page.locator(".asset")).to_have_count(3)


def test_yesterdays_short_alarm_shows_row_by_row(tmp_path, page):
    site = Site(tmp_path)
    site.add_alarming("pump")
    site.write("pump", 20_000)
    with site.running():
        site.settle()  # stopping writes the history, which thins it
    with site.running():
        page.goto(f"{site.address}/#asset=pump")
        expect(page.locator(".legend")).to_contain_text("Rolled up")
        page.locator(".episodes button").last.click()
        expect(page.locator(".legend")).to_contain_text("Every row is shown")
        wait_for(chart(page, "Score"), "line('score')[0] < 1 && Math.max(...line('score')) > 1")
        page.goto("about:blank")


def test_the_charts_of_an_open_episode_go_on(site, page):
    site.add_alarming("pump")
    site.settle()
    page.goto(f"{site.address}/#asset=pump")
    page.locator(".episodes button").click()
    rows_in_view(chart(page, "Score"), 60, 100)
    site.write("pump", 100, HEAT)
    rows_in_view(chart(page, "Score"), 160, 200)
    wait_for(chart(page, "Score"), "e.layout.xaxis.range[1] === e.data.at(-1).x.at(-1)")


def test_a_crew_acknowledges_mutes_accepts_undoes_and_removes(site, page):
    site.add_alarming("pump")
    site.settle()
    page.goto(f"{site.address}/#asset=pump")
    heading = page.locator(".heading").first
    act(page, "Acknowledge", note="Greased it")
    expect(heading).to_contain_text("Acknowledged")
    expect(page.locator(".verdict")).to_contain_text("Greased it")
    assert site.get("/api/fleet")["needing_attention"] == 0
    act(page, "Mute")
    expect(heading).to_contain_text(re.compile("Muted for (2 h|1[12]. min)"))
    act(page, "Unmute")
    expect(heading).not_to_contain_text("Muted for")
    act(page, "That was normal", "Learn it as normal")
    expect(page.locator(".episodes")).to_contain_text("then taken as normal")
    act(page, "Undo")
    expect(page.get_by_role("button", name="Undo…")).to_be_hidden()
    act(page, "Remove")
    expect(page.locator("h1")).to_have_text("Waiting for data")


def test_a_new_baseline_asks_first(site, page):
    site.add_alarming("pump")
    site.settle()
    page.goto(f"{site.address}/#asset=pump")
    act(page, "Re-baseline", "Cancel")
    assert site.get("/api/asset", asset="pump")["status"] == "alarm"
    act(page, "Re-baseline")
    expect(page.locator(".verdict")).to_contain_text("Learning its baseline: 0%")
    expect(page.locator(".episodes")).not_to_contain_text("ongoing")
    site.write("pump", BASELINE // 2)
    expect(page.locator(".verdict")).to_contain_text("Learning its baseline: 50%")


def test_a_hard_limit_is_forecast_and_then_critical(tmp_path, page):
    with Site(tmp_path, monitor='alarm_if = "bearing_t > 90"').running() as site:
        site.write("pump", BASELINE + 50)
        site.write("pump", 3000, np.linspace(0, 14, 3000))
        site.settle()
        page.goto(f"{site.address}/#asset=pump")
        expect(page.locator(".forecast")).to_contain_text(
            re.compile(r"bearing_t > 90 in .*(days|h)")
        )
        site.write("pump", 40, 35)
        expect(page.locator(".heading .pill").first).to_have_text("Critical")
        expect(page.locator(".verdict")).to_contain_text("It has reached a hard limit")
        page.goto("about:blank")


def test_names_full_of_markup_stay_text_and_rows_need_no_times(tmp_path, page):
    sensors = [f"{MARKUP}{name}" for name in SENSORS]
    with Site(tmp_path, sensors, clock=None).running() as site:
        site.add_alarming(MARKUP)
        page.goto(site.address)
        expect(page.locator(".asset .why")).to_contain_text(MARKUP)
        page.locator(".asset").click()
        expect(page.locator("h1")).to_have_text(MARKUP)
        chart(page, sensors[0]).hover()
        act(page, "Acknowledge", note=MARKUP)
        expect(page.locator(".verdict q")).to_have_text(MARKUP)
        assert page.locator("main img").count() == 0
        assert page.evaluate("window.injected") is None
        page.goto("about:blank")


@pytest.mark.parametrize("fragment", ["", "#asset=zone/2+pump"])
def test_pages_fit_a_phone(plant, page, fragment):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{plant.address}/{fragment}")
    page.locator(".asset, .scatterlayer").first.wait_for(state="attached")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_hard_limits_are_drawn_unless_they_would_flatten_their_sensor(tmp_path, page):
    rules = 'alarm_if = ["bearing_t > 75", "flow < -1000"]\nwarn_if = ["bearing_t >= 70.5"]'
    with Site(tmp_path, monitor=rules).running() as site:
        site.add_alarming("pump")
        site.settle()
        page.goto(f"{site.address}/#asset=pump")
        levels = "p => p.data.filter(t => t.name === 'limit').map(t => t.y[0]).sort()"
        axis = "p => p.layout.yaxis2.range"
        bearing, flow = chart(page, "bearing_t"), chart(page, "flow")
        assert drawn(bearing, "limit") and drawn(flow, "limit")
        assert bearing.evaluate(levels) == [70.5, 75]
        assert bearing.evaluate(axis)[1] > 75 and flow.evaluate(axis)[0] > 0
        expect(page.locator("figcaption .key:has(.limit)")).to_have_text(
            ["> 75", ">= 70.5", "< -1000"]
        )

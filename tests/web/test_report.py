import json
import re
import tracemalloc

import numpy as np
import pytest
from playwright.sync_api import expect

from streamsfa.demo.pumps import SENSORS, Pump
from streamsfa.fleet.fleet import Fleet
from streamsfa.fleet.output import Event, Output
from streamsfa.fleet.settings import AssetSettings
from streamsfa.monitor.readings import WILD
from streamsfa.report import Report, files
from streamsfa.report import report as limits
from streamsfa_connectors.records import Records
from tests.web.browser import MARKUP, chart, drawn
from tests.web.made import EPOCH, made
from tests.web.site import BASELINE, FAULT_ROWS


class Backtest:
    def __init__(self, folder):
        self.path = folder / "report.html"
        self.fleet = Fleet(lambda asset: AssetSettings(baseline=BASELINE))
        self.report = Report(MARKUP)

    def feed(self, asset, rows, fault_after=None, sensors=tuple(SENSORS), start=EPOCH):
        pump = Pump(0, fault_after and "cavitation", fault_after or 0)
        values = np.array([list(pump.step().values()) for _ in range(rows)])
        times = None if start is None else start + 60.0 * np.arange(rows)
        self.report.add(self.fleet.feed(Records(asset, sensors, values, times)))

    def write(self):
        self.report.write(self.path, self.fleet)
        return self.path.as_uri()

    def embedded(self, name):
        self.write()
        return json.loads(re.search(f'id="{name}">(.*?)</script>', self.path.read_text("utf-8"))[1])


@pytest.fixture
def backtest(tmp_path):
    return Backtest(tmp_path)


@pytest.mark.parametrize(
    ("start", "moment"),
    [(EPOCH, r"2017-07-15 04:\d\d:00"), (None, r"row 1,5\d\d"), (0, r"9\d,\d+ s")],
)
def test_one_asset_opens_on_its_findings(backtest, page, start, moment):
    sensors = tuple(f"{MARKUP}{name}" for name in SENSORS)
    backtest.feed(MARKUP, BASELINE + 50 + FAULT_ROWS, BASELINE + 50, sensors, start)
    page.goto(backtest.write())
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator(".verdict")).to_contain_text(re.compile(f"In alarm since {moment}"))
    expect(page.locator(".episodes")).to_contain_text(", expected ")
    score = chart(page, "Score")
    assert drawn(score, "alarm", "x")
    whole = score.evaluate("e => e.layout.xaxis.range[0]")
    page.locator(".episodes button").first.click()
    zoomed = "([e, whole]) => e.layout.xaxis.range[0] > whole"
    page.wait_for_function(zoomed, arg=[score.element_handle(), whole])
    expect(page.locator(".weights tbody tr")).to_have_count(len(SENSORS))
    assert page.locator(".barlayer .point").count() == len(backtest.fleet.monitor(MARKUP).slowness)
    assert page.locator("main img").count() == 0


def test_a_large_fleet_opens_on_a_list_with_the_worst_first(backtest, page):
    for number in range(260):
        backtest.feed(f"engine {number}", 20)
    backtest.feed("failing", BASELINE + 50 + FAULT_ROWS, BASELINE + 50)
    page.goto(backtest.write())
    expect(page.locator("h1")).to_have_text("1 of 261 assets drifted or raised an alarm")
    expect(page.locator(".asset .name").first).to_have_text("failing")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".asset")).to_have_count(100)
    page.get_by_role("searchbox").fill("engine 259")
    page.locator(".asset").click()
    expect(page.locator(".verdict")).to_contain_text("nothing was judged")
    assert len(drawn(chart(page, "flow_m3h"), "value")) == 2 * 20


def test_a_million_rows_make_a_small_page_in_bounded_memory_and_keep_their_spike(backtest, page):
    backtest.feed("pump", 1)
    tracemalloc.start()
    for first in range(2, 1_000_000, 10_000):
        backtest.report.add(made(first, 10_000, alarms=[654_321]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * limits.BACKLOG_BYTES
    page.goto(backtest.write())
    assert backtest.path.stat().st_size - files.plotly_script().stat().st_size < 1_500_000
    assert max(drawn(chart(page, "Score"), "score")) == 77
    assert drawn(chart(page, "Score"), "alarm", "x")
    assert min(drawn(chart(page, "a"), "value")) == -123


def test_endless_episodes_are_counted_and_the_longest_listed(backtest):
    backtest.feed("pump", 1)
    for start in range(10, 10_010, 10):
        end = Event("pump", "alarm_end", start + (9 if start == 500 else 1))
        backtest.report.add(Output("pump", events=[Event("pump", "alarm_start", start), end]))
    asset = backtest.embedded("asset-0")
    assert (asset["episode_count"], len(asset["episodes"])) == (1000, limits.EPISODES)
    assert 509 in [episode["end"]["seq"] for episode in asset["episodes"]]


def test_no_readings_still_make_a_page(backtest, page):
    page.goto(backtest.write())
    expect(page.locator("h1")).to_have_text("No readings")


def test_a_clock_that_starts_in_1970_does_not_squeeze_the_charts(backtest, page):
    backtest.feed("pump", 3, start=0)
    backtest.feed("pump", 100)
    page.goto(backtest.write())
    assert chart(page, "Wear").evaluate("e => e.layout.xaxis.range[0]").startswith("2017-07-14")


def test_a_wild_value_runs_off_its_chart_and_hides_nothing_on_the_others(backtest, page):
    backtest.feed("pump", 1)
    output = made(2, 100)
    output.readings.observed[50] = -7999, 9
    output.readings.fault_code[50, 0] = WILD
    backtest.report.add(output)
    page.goto(backtest.write())
    a, b = (chart(page, name).evaluate("e => e.layout.yaxis2.range") for name in "ab")
    assert min(drawn(chart(page, "a"), "value")) == -7999
    assert a[0] > -2 and b[1] > 9

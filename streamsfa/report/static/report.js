"use strict";
// The offline report: a list of assets if there are several, and a page for each.

Clock.utc = true;

// An asset's data is parsed only when it is shown, so a large fleet opens as quickly as one asset.
const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const report = embedded("report");

function findings(asset) {
  const { alarms, first_alarm, alarm_since, drifting_since, first_drift } = asset;
  const found = [
    drifting_since && `Drifting since ${moment(drifting_since)}`,
    !drifting_since && first_drift && `First drifted at ${moment(first_drift)}`,
    alarm_since && `In alarm since ${moment(alarm_since)}`,
    alarms > (alarm_since ? 1 : 0) &&
      `${count(alarms, "alarm")}${alarms > 1 ? ", the first" : ""} at ${moment(first_alarm)}`,
    asset.status === "learning" &&
      `The data ends ${Math.floor(100 * asset.progress)}% into the baseline, so nothing was judged`,
  ].filter(Boolean);
  return found.length ? found : ["No alarm and no drift"];
}

class FleetReport {
  constructor() {
    this.browser = new FleetBrowser(() => this.draw());
    this.element = this.browser.element;
  }

  draw() {
    const { search, condition, room } = this.browser;
    const counts = {};
    for (const asset of report.assets) counts[asset.condition] = (counts[asset.condition] ?? 0) + 1;
    const matching = report.assets.filter(
      (asset) =>
        [asset.condition, ""].includes(condition) &&
        asset.name.toLowerCase().includes(search.value.toLowerCase()),
    );
    const shown = matching.slice(0, room);
    const troubled = report.assets.filter(
      ({ alarms, first_drift }) => alarms || first_drift,
    ).length;
    const why = (asset) =>
      sentence(
        [
          ...findings(asset),
          ...asset.contributors.slice(0, 1).map(contributorWords),
          ...faultWords(asset.sensor_faults),
        ],
        4,
      );
    this.browser.draw(
      report.assets.length
        ? `${troubled} of ${count(report.assets.length, "asset")} drifted or raised an alarm`
        : "No readings",
      counts,
      shown.length
        ? assetList(shown, "Rows", why, (asset) => asset.seq.toLocaleString("en"))
        : null,
      matching.length - shown.length,
    );
  }
}

function weightCard({ inputs, weights, shares }) {
  const cell = (weight, share) => [h("progress", { value: share, max: 1 }), figure(weight)];
  const rows = inputs.map((name, i) => [
    name,
    ...weights[i].map((weight, k) => cell(weight, shares[i][k])),
  ]);
  rows.sort(([a], [b]) => byName(a, b));
  return card(
    "Weights",
    h(
      "p.hint",
      "Per unit of each sensor. Bars show the sensor's share, given its range in the baseline.",
    ),
    table("weights", ["Sensor", ...weights[0].map((_, k) => `Slow ${k + 1}`)], rows),
  );
}

function drawSpectrum(element, slowness) {
  const layout = baseLayout();
  Object.assign(layout, { dragmode: false, hovermode: "closest" });
  Object.assign(layout.xaxis, {
    fixedrange: true,
    tick0: 1,
    dtick: Math.ceil(slowness.length / 12),
  });
  const hovertemplate = "feature %{x}: %{y:.3g}<extra></extra>";
  const bars = {
    type: "bar",
    x0: 1,
    y: slowness,
    marker: { color: colour("series") },
    hovertemplate,
  };
  plot(element, [bars], layout);
}

class AssetReport {
  constructor(index) {
    const asset = (this.asset = { ...report.assets[index], ...embedded(`asset-${index}`) });
    this.charts = new AssetCharts(() => this.draw());
    this.spectrum = asset.model && h("div.plot");
    const [headline, ...details] = findings(asset);
    if (asset.contributors.length) details.push(h("span.why", "At the last row:"));
    const span = asset.time && `${moment(asset.first)} to ${moment(asset)}`;
    const left = asset.episode_count - asset.episodes.length;
    this.element = h(
      "div.stack",
      report.assets.length > 1 && h("div", h("a.back", { href: "#" }, "← All assets")),
      h(
        "div.heading",
        h("div.row", h("h1", asset.name), pill(asset.condition)),
        h("span.hint", span),
      ),
      verdict(asset, headline, details, [
        asset.wear != null &&
          fact("Last wear", figure(asset.wear), `limit ${figure(asset.wear_limit)}`),
        asset.peak_score != null && fact("Highest score", figure(asset.peak_score), "limit 1"),
        fact("Rows", asset.seq.toLocaleString("en")),
      ]),
      this.charts.top,
      episodeCard(
        asset.episodes,
        "to the end",
        left > 0 && `${count(left, "shorter episode")} left out; the charts shade them all.`,
      ),
      this.charts.rest,
      asset.model &&
        h(
          "div.pair",
          card(
            "Slowness spectrum",
            h("p.hint", "Each feature's mean squared step. Near 0 is slow; white noise has 2."),
            this.spectrum,
          ),
          weightCard(asset.model),
        ),
      h("div.pair", eventCard(asset.events), baselineCard(asset)),
    );
    onAction(this.element, { episode: (i) => this.charts.focus(asset.episodes[i], asset) });
  }

  draw() {
    const { history, model } = this.asset;
    this.charts.choose(
      history.sensors.map(({ name }) => name),
      suspects(this.asset),
    );
    this.charts.draw(history, new Clock(this.asset.time));
    if (model && !this.spectrum.on) drawSpectrum(this.spectrum, model.slowness);
  }

  remove() {
    this.charts.remove();
    if (this.spectrum) Plotly.purge(this.spectrum);
  }
}

const fleetReport = new FleetReport();
let page;

function route() {
  const index =
    report.assets.length === 1 ? 0 : report.assets.findIndex(({ name }) => name === linkedAsset());
  page?.remove?.();
  page = index < 0 ? fleetReport : new AssetReport(index);
  document.querySelector("main").replaceChildren(page.element);
  scrollTo(0, 0);
  page.draw();
}

addEventListener("hashchange", route);
route();

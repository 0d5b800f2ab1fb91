"use strict";
// The page of one asset.

const TIME_SPANS = {
  "5 min": 300,
  "1 h": 3600,
  "6 h": 21600,
  Day: 86400,
  Week: 604800,
  Month: 2678400,
  Year: 31622400,
};
const ROW_SPANS = { "300 rows": 300, "3,000": 3000, "30,000": 30000, "300,000": 300000, All: "" };
const HEADLINES = {
  alarm: "Not running as it normally does",
  drifting: "Drifting away from its healthy baseline",
  idle: "Stopped, so its rows are neither learned nor judged",
};

let plotlyLoading;

/** Fetch the chart library, which is large and which the fleet page does without. */
function loadPlotly() {
  plotlyLoading ??= new Promise((onload, fail) => {
    const onerror = () => {
      plotlyLoading = null;
      fail(new Error("the chart library did not load"));
    };
    document.head.append(
      Object.assign(h("script"), { src: "static/plotly.min.js", onload, onerror }),
    );
  });
  return plotlyLoading;
}

class AssetPage {
  static spans = { timed: TIME_SPANS.Week, untimed: ROW_SPANS["30,000"] }; // kept from page to page

  constructor(name) {
    this.name = name;
    this.charts = new AssetCharts(() => refresh());
    [this.state, this.buttons, this.chips] = [h("span.row"), h("div.row"), h("div.chips")];
    [this.verdict, this.episodes, this.remarks] = [h("div.stack"), h("div"), h("div.pair")];
    this.dialog = h(
      "dialog.card",
      h(
        "div.stack",
        h("h2", "Learn a new baseline?"),
        h(
          "p",
          h("b", name),
          "'s next rows will be taken as healthy, and wear will be measured from them. ",
          "There are no alarms while it learns, and the old baseline cannot be brought back. Do this after a repair.",
        ),
        h(
          "div.row",
          button("Cancel", "cancel"),
          button("Re-baseline", "rebaseline", { class: "primary" }),
        ),
      ),
    );
    this.body = h(
      "div.stack",
      { hidden: "" },
      this.verdict,
      this.chips,
      this.charts.top,
      this.episodes,
      this.charts.rest,
      this.remarks,
    );
    this.element = h(
      "div.stack",
      h("div", h("a.back", { href: "#" }, "← Fleet")),
      h("div.heading", h("div.row", h("h1", name), this.state), this.buttons),
      this.body,
      this.dialog,
    );
    document.title = `${name} · streamsfa`;
    onAction(this.element, {
      span: (span) => {
        AssetPage.spans[this.timing] = Number(span) || "";
        this.charts.onZoom(null);
      },
      episode: (index) => this.charts.focus(this.asset.episodes[index], this.asset),
      ack: () => this.command("ack"),
      confirm: () => this.dialog.showModal(),
      cancel: () => this.dialog.close(),
      rebaseline: () => {
        this.dialog.close();
        this.command("rebaseline");
      },
    });
  }

  async command(name) {
    try {
      await api(name, { asset: this.name }, "POST");
      this.failure = null;
    } catch (error) {
      this.failure = `That did not go through: ${error.message}`;
    }
    refresh();
  }

  async load() {
    const [asset] = await Promise.all([api("asset", { asset: this.name }), loadPlotly()]);
    this.timing = asset.time == null ? "untimed" : "timed";
    const zoom = this.charts.zoom;
    const query = [
      ["asset", this.name],
      ...(zoom
        ? [
            ["start", zoom[0]],
            ["end", zoom[1]],
          ]
        : [["span", AssetPage.spans[this.timing]]]),
      ...this.charts.choose(asset.sensors, suspects(asset)).map((name) => ["sensor", name]),
    ];
    return { ...asset, history: await api("history", query) };
  }

  draw(asset) {
    this.asset = asset;
    this.body.hidden = false;
    show(this.state, pill(asset.condition), asset.acknowledged && h("span.hint", "Acknowledged"));
    show(
      this.buttons,
      asset.needs_attention && button("Acknowledge", "ack", { class: "primary" }),
      button("Re-baseline…", "confirm"),
    );
    show(this.verdict, this.failure && h("p.banner.alarm", this.failure), this.explain(asset));
    const chip = ([label, span]) =>
      button(label, "span", {
        "data-value": span,
        "aria-pressed": !this.charts.zoom && span === AssetPage.spans[this.timing],
      });
    show(this.chips, Object.entries(this.timing === "timed" ? TIME_SPANS : ROW_SPANS).map(chip));
    show(this.episodes, episodeCard(asset.episodes, "ongoing"));
    show(this.remarks, eventCard(asset.events), baselineCard(asset));
    this.charts.draw(asset.history, new Clock(asset.time));
  }

  explain(asset) {
    const kind = { alarm: "alarm", drifting: "drift" }[asset.status];
    const open = asset.episodes.find((episode) => episode.kind === kind && !episode.end);
    let headline =
      HEADLINES[asset.status] ?? (asset.status === "ok" ? okWords : learningWords)(asset);
    if (asset.condition === "sensor_fault")
      headline = "A sensor needs attention; the others are still watched";
    if (asset.condition === "silent") headline = "No data is coming in";
    const details = [
      open && h("span.why", `Since ${moment(open.start)}, for ${lasted(open.start, asset)}`),
      asset.status === "learning" && learningBar(asset),
      asset.silent && asset.condition !== "silent" && "No data is coming in",
    ];
    return verdict(asset, headline, details, [
      asset.wear != null && fact("Wear", figure(asset.wear), `limit ${figure(asset.wear_limit)}`),
      asset.score != null && fact("Score", figure(asset.score), "limit 1"),
      fact("Rows", asset.seq.toLocaleString("en")),
      fact("Last seen", ago(asset.last_seen, asset.now)),
    ]);
  }

  remove() {
    this.charts.remove();
  }
}

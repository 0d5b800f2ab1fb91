"use strict";
// The lists, tables and panels that the dashboard and the report share.

const ASSETS_AT_ONCE = 50;

function pill(condition, label = CONDITIONS[condition]) {
  return h(`span.pill.${condition}`, label);
}

/** Wear's trend, from zero, with its limit dashed. */
function sparkline({ trend, wear_limit }) {
  if (trend.length < 2) return null;
  const top = Math.max(...trend, wear_limit ?? 0) || 1;
  const y = (wear) => (100 * (1 - wear / top)).toFixed(1);
  const line = trend.map((wear, i) => `${i ? "L" : "M"}${i} ${y(wear)}`).join("");
  const right = trend.length - 1;
  return h(
    "svg.spark",
    {
      viewBox: `0 0 ${right} 100`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": "Trend of wear",
    },
    wear_limit != null && h("path.level", { d: `M0 ${y(wear_limit)}H${right}` }),
    h("path.trend", { d: line }),
  );
}

function learningBar({ progress }) {
  return h("progress", { value: progress, max: 1, "aria-label": "Baseline learned" });
}

/** One row for each asset. `why` and `last` give an asset's reason and its last column. */
function assetList(assets, lastTitle, why, last) {
  const row = (asset) =>
    h(
      `a.asset.${asset.condition}${asset.acknowledged ? ".acknowledged" : ""}`,
      { href: assetLink(asset.name) },
      h("div.state", pill(asset.condition), asset.acknowledged && h("div.hint", "Acknowledged")),
      h("div.what", h("div.name", asset.name), h("div.why", why(asset))),
      h("div", asset.status === "learning" ? learningBar(asset) : sparkline(asset)),
      h(
        "div",
        asset.wear != null && [
          h("b", figure(asset.wear)),
          h("span.hint", ` / ${figure(asset.wear_limit)}`),
        ],
      ),
      h("div.hint", last(asset)),
    );
  const titles = ["Status", "Asset", "Wear trend", "Wear / limit", lastTitle];
  return h(
    "div.card.assets",
    h(
      "div.columns",
      titles.map((title) => h("div", title)),
    ),
    assets.map(row),
  );
}

/** A fleet's headline, filters, search box and list. `onChange` asks for a new `draw`. */
class FleetBrowser {
  constructor(onChange) {
    this.condition = "";
    this.room = ASSETS_AT_ONCE;
    this.headline = h("h1");
    this.chips = h("div.chips");
    this.list = h("div.stack");
    this.search = searchBox("Find an asset");
    this.aside = h("div");
    this.tools = h("div.heading", this.chips, this.search);
    this.element = h(
      "div.stack",
      h("div.heading", this.headline, this.aside),
      this.tools,
      this.list,
    );
    const change = (room, condition = this.condition) => {
      Object.assign(this, { room, condition });
      onChange();
    };
    this.search.addEventListener("input", () => change(ASSETS_AT_ONCE));
    onAction(this.element, {
      filter: (condition) => change(ASSETS_AT_ONCE, condition),
      more: () => change(this.room * 2),
    });
  }

  /** `counts` is by condition, over the whole fleet; `left` assets match but are not listed. */
  draw(headline, counts, list, left) {
    const total = Object.values(counts).reduce((sum, number) => sum + number, 0);
    const chip = (condition, label, number) =>
      button(
        [condition && h(`span.dot.${condition}`), label, h("b", number.toLocaleString("en"))],
        "filter",
        {
          "data-value": condition,
          "aria-pressed": this.condition === condition,
        },
      );
    const listed = Object.entries(CONDITIONS).filter(
      ([name]) => counts[name] || name === this.condition,
    );
    show(this.headline, headline);
    show(
      this.chips,
      chip("", "All", total),
      listed.map(([name, label]) => chip(name, label, counts[name] ?? 0)),
    );
    this.tools.hidden = !total;
    show(
      this.list,
      list ?? h("div.card.empty", "No asset matches."),
      left > 0 && h("div.more", button(`Show more (${left.toLocaleString("en")} left)`, "more")),
    );
  }
}

function fact(title, value, hint) {
  return h("div", h("dt", title), h("dd", h("b", value), hint && h("span.hint", ` ${hint}`)));
}

/** What is the matter with an asset, the sensors behind it, and its main figures. */
function verdict(asset, headline, details, facts) {
  const share = (sensor) =>
    h("progress", {
      value: sensor.share,
      max: 1,
      title: `${Math.round(100 * sensor.share)}% of the change`,
    });
  return h(
    `section.card.verdict.${asset.condition}`,
    h(
      "div",
      h("h2", headline),
      h(
        "ul",
        details.filter(Boolean).map((detail) => h("li", detail)),
        asset.contributors.map((sensor) => h("li", share(sensor), contributorWords(sensor))),
        faultWords(asset.sensor_faults).map((words) => h("li", h("span.dot.sensor_fault"), words)),
      ),
    ),
    h("dl.facts", facts),
  );
}

/** The sensors that a verdict names, each with a word on why. */
function suspects({ contributors, sensor_faults }) {
  return new Map([
    ...contributors.map(({ sensor, share }) => [
      sensor,
      `${Math.round(100 * share)}% of the change`,
    ]),
    ...Object.entries(sensor_faults),
  ]);
}

function table(kind, titles, rows) {
  const head =
    titles &&
    h(
      "thead",
      h(
        "tr",
        titles.map((title) => h("th", title)),
      ),
    );
  const body = h(
    "tbody",
    rows.map((cells) =>
      h(
        "tr",
        cells.map((cell) => h("td", cell)),
      ),
    ),
  );
  return h("div.scroll", h(`table.${kind}`, head, body));
}

/** Alarms and drifts. Each start is a button, whose action "episode" has the index as its value. */
function episodeCard(episodes, ongoing, note) {
  if (!episodes.length) return card("Episodes", h("p.hint", "No alarm and no drift."));
  const rows = episodes.map(({ kind, start, end, adopted, contributors }, index) => [
    kind === "alarm" ? pill("alarmed", "Alarm") : pill("drifting", "Drift"),
    button(moment(start), "episode", {
      class: "link",
      "data-value": index,
      title: "Show on the charts",
    }),
    end ? lasted(start, end) + (adopted ? ", then taken as normal" : "") : ongoing,
    h("span.why", sentence(contributors.map(contributorWords), 3)),
  ]);
  return card(
    "Episodes",
    note && h("p.hint", note),
    table("episodes", ["Kind", "Start", "Lasted", "Sensors behind it"], rows),
  );
}

function eventCard(events) {
  const rows = events.map((event) => [h("span.hint", moment(event)), event.message]);
  return rows.length > 0 && card("Log", table("events", null, rows));
}

function baselineCard({ notes, ignored }) {
  const left = Object.entries(ignored).map(([name, why]) => [h("b", name), ` is left out: ${why}`]);
  const items = [...notes, ...left].map((item) => h("li", item));
  return items.length > 0 && card("Notes", h("ul.scroll", items));
}

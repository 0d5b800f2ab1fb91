"use strict";
// The fleet page: which asset needs attention, and why.

function ago(time, now) {
  if (time == null) return "not yet";
  const seconds = (Date.parse(now) - Date.parse(time)) / 1000;
  return seconds < 5 ? "just now" : `${duration(seconds)} ago`;
}

function learningWords({ progress }) {
  return `Learning its baseline: ${Math.floor(100 * progress)}%`;
}

function okWords({ wear, wear_limit }) {
  return wear > wear_limit ? "Wear is over its limit, but has not lasted yet" : "Within its limits";
}

function reason(asset) {
  const findings = [
    asset.silent && "No data is coming in",
    asset.status === "learning" && learningWords(asset),
    ...asset.contributors.slice(0, 2).map(contributorWords),
    ...faultWords(asset.sensor_faults),
  ].filter(Boolean);
  if (!findings.length) findings.push(asset.status === "idle" ? "Stopped" : okWords(asset));
  if (asset.last_alarm && asset.status !== "alarm")
    findings.push(`last alarm ${moment(asset.last_alarm)}`);
  return sentence(findings, 4);
}

function connectionLine({ name, ok, detail, reconnects, waiting, ignored = {} }) {
  const findings = [
    detail,
    reconnects > 0 && count(reconnects, "reconnect"),
    waiting > 0 && `${count(waiting, "message")} waiting`,
    ...Object.entries(ignored).map(([field, why]) => `leaves out ${field} (${why})`),
  ];
  return h(
    "li",
    h(`span.dot.${ok ? "ok" : "alarm"}`),
    h("b", name),
    " ",
    h("span.why", sentence(findings.filter(Boolean), 6)),
  );
}

function deadLetterCard({ count: total, recent }, now) {
  const line = ({ origin, reason, content, time }) =>
    h(
      "li",
      h("b", origin),
      ` ${reason} `,
      h("span.hint", ago(time, now)),
      content && h("div", h("code", content)),
    );
  return card(
    "Dead letters",
    h(
      "p.hint",
      total
        ? `${count(total, "input")} could not be used. The latest:`
        : "None. All input could be used.",
    ),
    h("ul.scroll", recent.map(line)),
  );
}

/** A line at the top, since the cards that it sums up lie below a long list. */
function plumbingSummary(sources, deadLetters) {
  const working = sources.filter(({ ok }) => ok).length;
  const label = [
    h(`span.dot.${working === sources.length ? "ok" : "alarm"}`),
    `${working} of ${count(sources.length, "source")} working · ${count(deadLetters, "dead letter")}`,
  ];
  return button(label, "plumbing", { class: "link hint" });
}

class FleetPage {
  constructor() {
    this.browser = new FleetBrowser(() => refresh());
    this.failing = h("div.stack");
    this.plumbing = h("div.pair");
    this.element = h("div.stack", this.failing, this.browser.element, this.plumbing);
    onAction(this.element, { plumbing: () => this.plumbing.scrollIntoView() });
  }

  load() {
    const { search, condition, room } = this.browser;
    return api("fleet", { search: search.value, condition, limit: room });
  }

  draw({
    now,
    total,
    needing_attention: needy,
    acknowledged,
    counts,
    matching,
    assets,
    sources,
    sinks,
    dead_letters,
  }) {
    let headline = acknowledged ? "Nothing new needs attention" : "Nothing needs attention";
    if (needy)
      headline = `${needy} of ${count(total, "asset")} ${needy === 1 ? "needs" : "need"} attention`;
    else if (counts.learning === total) headline = "Learning what normal looks like";
    let list = assets.length
      ? assetList(assets, "Last seen", reason, (asset) => ago(asset.last_seen, now))
      : null;
    if (!total) {
      headline = "Waiting for data";
      list = h(
        "div.card.empty",
        h("p", "An asset appears here with its first row."),
        sources.map(({ name, detail }) => h("p", h("b", name), `: ${detail}`)),
      );
    }
    document.title = `${needy ? `(${needy}) ` : ""}Fleet · streamsfa`;
    this.browser.draw(headline, counts, list, matching - assets.length);
    show(this.browser.aside, plumbingSummary(sources, dead_letters.count));
    const connections = [...sources, ...sinks];
    show(
      this.failing,
      connections
        .filter(({ ok }) => !ok)
        .map(({ name, detail }) => h("p.banner.alarm", `${name}: ${detail}`)),
    );
    show(
      this.plumbing,
      card(
        sinks.length ? "Sources and sinks" : "Sources",
        h("ul.scroll", connections.map(connectionLine)),
      ),
      deadLetterCard(dead_letters, now),
    );
  }
}

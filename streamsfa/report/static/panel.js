"use strict";
// All the charts of one asset.

const SENSORS_AT_ONCE = 12;

/** Wear, score, sensors and slow features on one axis. `onChange` asks for a new `draw`. */
class AssetCharts {
  constructor(onChange) {
    this.zoom = this.episode = null;
    this.onZoom = (zoom) => {
      this.zoom = zoom;
      if (!zoom) this.episode = null;
      onChange();
    };
    this.wear = new Chart("Wear", "Distance from the healthy baseline", this.onZoom);
    this.score = new Chart("Score", "Sudden change, or changed dynamics", this.onZoom);
    this.slow = new Chart("Slow features", "", this.onZoom);
    this.spectra = new Spectra();
    this.sensors = new Map();
    this.room = SENSORS_AT_ONCE;
    this.ranges = h("div.chips"); // for the page to fill
    [this.reset, this.caption, this.more] = [h("div"), h("span"), h("div")];
    [this.suspects, this.others] = [h("div.small-charts.wide"), h("div.small-charts")];
    this.othersTitle = h("h2");
    this.search = searchBox("Find a sensor");
    this.search.addEventListener("input", onChange);
    this.blank = h(
      "p.card.empty",
      { hidden: "" },
      "No history yet. Charts begin with the next row.",
    );
    const keys = {
      limit: "Limit",
      expected: "Expected",
      alarm: "Alarm",
      drifting: "Drifting",
      idle: "Learning or idle",
    };
    this.measures = h("div.pair", this.wear.element, this.score.element);
    this.main = h(
      "div.stack",
      h("div.heading.tools", this.ranges, this.reset),
      this.measures,
      this.suspects,
      h(
        "p.legend",
        Object.entries(keys).map(([hue, label]) => key(hue, label)),
        this.caption,
      ),
    );
    this.top = h("div", this.blank, this.main);
    this.rest = h(
      "div.stack",
      h("div.heading", this.othersTitle, this.search),
      this.others,
      this.more,
      this.slow.element,
    );
    onAction(this.top, { reset: () => this.onZoom(null) });
    onAction(this.rest, {
      more: () => {
        this.room += SENSORS_AT_ONCE;
        onChange();
      },
    });
  }

  /** Lay out a chart for each of some sensors, with those behind `episode` first. Name them. */
  choose(names, { labels, conditions, sensor_faults, hard_limits }, episode) {
    this.limitsOf = (name) => hard_limits.filter(({ sensor }) => sensor === name);
    const { contributors = [], sensor } = episode ?? {};
    const tags = new Map([
      ...contributors.map(({ sensor, share }) => [
        sensor,
        `${Math.round(100 * share)}% of the change`,
      ]),
      ...(sensor ? [[sensor, "faulty"]] : []),
      ...Object.entries(sensor_faults),
    ]);
    const shownName = (name) => labels[name]?.name || name;
    const suspects = [...tags.keys()]
      .filter((name) => names.includes(name))
      .slice(0, SENSORS_AT_ONCE);
    const found = names
      .filter((name) => !suspects.includes(name))
      .filter((name) => matches(`${name} ${shownName(name)}`, this.search.value))
      .toSorted((a, b) => byName(shownName(a), shownName(b)));
    const others = found.slice(0, this.room);
    const chosen = [...suspects, ...others];
    for (const [name, chart] of this.sensors) {
      if (!chosen.includes(name)) {
        chart.remove();
        this.sensors.delete(name);
      }
    }
    const place = (grid) => (name, index) => {
      if (!this.sensors.has(name)) {
        this.sensors.set(name, new Chart("", "", this.onZoom));
        this.drawn = null;
      }
      const { element, title, tag } = this.sensors.get(name);
      if (grid.children[index] !== element)
        grid.insertBefore(element, grid.children[index] ?? null);
      show(title, shownName(name), labels[name]?.unit && h("span.unit", ` ${labels[name].unit}`));
      show(
        tag,
        tags.has(name)
          ? h("span.suspect", tags.get(name))
          : conditions.includes(name) && "condition",
        this.limitsOf(name).map(({ text }) => key("limit", text)),
      );
    };
    suspects.forEach(place(this.suspects));
    others.forEach(place(this.others));
    this.search.hidden = names.length <= SENSORS_AT_ONCE;
    show(
      this.othersTitle,
      names.length > suspects.length && (suspects.length ? "Other sensors" : "Sensors"),
    );
    show(this.more, showMore(found.length - others.length, "sensor"));
    return chosen;
  }

  draw(history) {
    const view = JSON.stringify([this.zoom, history.seq, history.end, history.score]);
    if (view === this.drawn) return; // most refreshes bring no new row
    this.drawn = view;
    const blank = !history.seq.length && !this.zoom;
    [this.blank.hidden, this.main.hidden, this.rest.hidden] = [!blank, blank, blank];
    this.measures.hidden = !this.zoom && history.score.max.every((score) => score == null);
    const timeline = new Timeline(history, this.zoom);
    show(this.reset, this.zoom && button("Reset zoom", "reset"));
    show(this.caption, timeline.caption, h("span.mouse", " Drag to zoom."));
    const one = history.seq.map(() => 1);
    const limits = {
      wear: { ...history.wear_limit, hue: "drifting" },
      score: { max: one, hue: "alarm" },
    };
    for (const [name, limit] of Object.entries(limits)) {
      this[name].draw(timeline, [[name, "series", history[name]]], { limit });
    }
    const slow = history.slow.map((values, i) => [`slow ${i + 1}`, `slow-${(i % 3) + 1}`, values]);
    show(
      this.slow.tag,
      slow.map(([name, hue]) => key(hue, name)),
    );
    this.slow.element.hidden = !slow.length;
    this.slow.draw(timeline, slow.toReversed());
    for (const [name, chart] of this.sensors) {
      const values = history.sensors.find((sensor) => sensor.name === name) ?? { max: [] };
      const expected = values.expected ? [["expected", "expected", values.expected]] : [];
      const options = { hardLimits: this.limitsOf(name), withoutWild: true };
      chart.draw(timeline, [...expected, ["value", "sensor", values]], options);
    }
  }

  /** Zoom to an episode, and put its sensors first. The view of an open one has no end. */
  focus(episode) {
    this.episode = episode;
    this.onZoom(episode.window);
    this.top.scrollIntoView({ behavior: "smooth" });
  }

  remove() {
    [this.wear, this.score, this.slow, this.spectra, ...this.sensors.values()].forEach((part) =>
      part.remove(),
    );
  }
}

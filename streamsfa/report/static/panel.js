"use strict";
// All the charts of one asset.

const SENSORS_AT_ONCE = 12;

function key(hue, label) {
  return h("span.key", h(`i.${hue}`), label);
}

/** Wear, score, slow features and sensors on one time axis. `onChange` asks for a new `draw`. */
class AssetCharts {
  constructor(onChange) {
    this.zoom = null;
    this.onZoom = (range) => {
      this.zoom = range;
      onChange();
    };
    this.wear = new Chart("Wear", "Distance from the healthy baseline", this.onZoom);
    this.score = new Chart("Score", "Sudden change, or changed dynamics", this.onZoom);
    this.slow = new Chart("Slow features", "", this.onZoom);
    this.sensors = new Map();
    this.room = SENSORS_AT_ONCE;
    this.caption = h("span");
    this.grid = h("div.small-charts");
    this.more = h("div.more");
    this.search = searchBox("Find a sensor");
    this.search.addEventListener("input", onChange);
    this.top = h(
      "div.stack",
      h("div.pair", this.wear.element, this.score.element),
      h(
        "p.legend",
        key("limit", "Limit"),
        key("alarm", "Alarm"),
        key("drifting", "Drifting"),
        key("idle", "Learning or idle"),
        this.caption,
      ),
    );
    this.rest = h(
      "div.stack",
      h("div.heading", h("h2", "Sensors"), this.search),
      this.grid,
      this.more,
      this.slow.element,
    );
    onAction(this.rest, {
      more: () => {
        this.room += SENSORS_AT_ONCE;
        onChange();
      },
    });
    this.beforePrint = () => this.all.forEach((chart) => chart.render(true));
    addEventListener("beforeprint", this.beforePrint);
  }

  get all() {
    return [this.wear, this.score, this.slow, ...this.sensors.values()];
  }

  /** Choose the sensors to chart. `suspects` maps a name to why it matters; those come first. */
  choose(names, suspects) {
    // The order is settled once, since charts that trade places are hard to follow.
    this.leading ??= names.length ? [...suspects.keys()] : null;
    const ordered = new Set([
      ...(this.leading ?? []).filter((name) => names.includes(name)),
      ...names.toSorted(byName),
    ]);
    const text = this.search.value.toLowerCase();
    const found = [...ordered].filter((name) => name.toLowerCase().includes(text));
    const chosen = found.slice(0, this.room);
    this.search.hidden = names.length <= SENSORS_AT_ONCE;
    show(
      this.more,
      found.length > this.room && button(`Show more (${found.length - this.room} left)`, "more"),
    );
    for (const [name, chart] of this.sensors) {
      if (!chosen.includes(name)) {
        chart.remove();
        this.sensors.delete(name);
      }
    }
    chosen.forEach((name, index) => {
      if (!this.sensors.has(name)) this.sensors.set(name, new Chart(name, "", this.onZoom));
      const { element, tag } = this.sensors.get(name);
      if (this.grid.children[index] !== element)
        this.grid.insertBefore(element, this.grid.children[index] ?? null);
      show(tag, suspects.has(name) && h("span.suspect", suspects.get(name)));
    });
    return chosen;
  }

  draw(history, clock) {
    const timeline = new Timeline(history, clock, this.zoom);
    show(
      this.caption,
      `${clock.caption}. `,
      h("span.mouse", "Drag to zoom, double-click to go back."),
    );
    this.wear.draw(timeline, [["wear", "series", history.wear]], {
      limit: { ...history.wear_limit, hue: "drifting" },
    });
    const one = history.seq.map(() => 1);
    this.score.draw(timeline, [["score", "series", history.score]], {
      limit: { max: one, hue: "alarm" },
    });
    const slow = history.slow.map((values, i) => [`slow ${i + 1}`, `slow-${(i % 3) + 1}`, values]);
    show(
      this.slow.tag,
      slow.map(([name, hue]) => key(hue, name)),
    );
    this.slow.draw(timeline, slow.toReversed());
    for (const [name, chart] of this.sensors) {
      const values = history.sensors.find((sensor) => sensor.name === name) ?? { max: [] };
      chart.draw(timeline, [["value", "sensor", values]], { withoutWild: true });
    }
  }

  /** Zoom to an episode, with as much again on each side. */
  focus({ start, end }, newest) {
    const clock = new Clock(start.time);
    const [from, to] = [start, end ?? newest].map(({ time, seq }) => clock.place(time, seq));
    const rows = Math.max((end ?? newest).seq - start.seq, 1);
    const margin = Math.max(to - from, 1e-3) * Math.max(1, 30 / rows);
    this.onZoom([from - margin, end ? to + margin : to]);
    this.top.scrollIntoView({ behavior: "smooth", block: "nearest" });
  }

  remove() {
    removeEventListener("beforeprint", this.beforePrint);
    this.all.forEach((chart) => chart.remove());
  }
}

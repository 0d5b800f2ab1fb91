"use strict";
// The charts of one asset. Plotly reads markup in its text, so it is given no name from data.

const GAP_STEPS = 10; // a line breaks where rows are this many usual steps apart
const GAP_SHARE = 0.005; // and the gap is wide enough to see
const LOG_ABOVE = 30; // times the limit; beyond it, a linear axis would flatten the limit to zero
const LOG_FLOOR = 0.03; // times the limit
const SENSORS_AT_ONCE = 12;

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function baseLayout() {
  const axis = () => ({ gridcolor: colour("grid"), linecolor: colour("line"), zeroline: false });
  return {
    margin: { l: 48, r: 8, t: 6, b: 34 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: {
      bgcolor: colour("card"),
      bordercolor: colour("line"),
      font: { color: colour("text") },
    },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // fingers must scroll
    xaxis: {
      ...axis(),
      showgrid: false,
      showline: true,
      spikethickness: 1,
      spikedash: "solid",
      tickangle: 0,
    },
    yaxis: { ...axis(), fixedrange: true, nticks: 5, automargin: true, exponentformat: "SI" },
  };
}

function plot(element, traces, layout) {
  const config = { displayModeBar: false, responsive: true, showTips: false, doubleClick: false };
  return Plotly.react(element, traces, layout, config);
}

/** The points of a history, placed on an axis. Each spans the rows that were rolled up into it. */
class Timeline {
  constructor(history, clock, range) {
    this.clock = clock;
    this.flags = history.flags;
    const place = (times) => history.seq.map((seq, i) => this.clock.place(times?.[i], seq));
    this.first = place(history.start);
    this.last = place(history.end ?? history.start);
    this.range = range ?? [this.first[0] ?? 0, this.last.at(-1) ?? 1];
    this.x = this.first.map((first, i) => this.clock.toAxis((first + this.last[i]) / 2));
    const steps = this.first.slice(1).map((first, i) => first - this.last[i]);
    const usual = steps.toSorted((a, b) => a - b)[steps.length >> 1];
    const gap = Math.max(GAP_STEPS * usual, GAP_SHARE * (this.range[1] - this.range[0]));
    this.breaks = [false, ...steps.map((step) => this.clock.kind !== "row" && step > gap)];
  }

  /** The unbroken runs of points that pass a test, each as a list of indices. */
  runs(test) {
    const runs = [];
    for (let i = 0; i < this.x.length; i++) {
      if (!test(i)) continue;
      if (this.breaks[i] || runs.at(-1)?.at(-1) !== i - 1) runs.push([]);
      runs.at(-1).push(i);
    }
    return runs;
  }

  /** A line that widens into a band where points cover several rows, and its hover labels. */
  band({ min, max }, name, hue, floor = -Infinity) {
    const [x, y] = [[], []];
    for (const run of this.runs((i) => max[i] != null)) {
      const back = run.toReversed();
      x.push(...[...run, ...back].map((i) => this.x[i]), null);
      y.push(...run.map((i) => Math.max(max[i], floor)));
      y.push(...back.map((i) => Math.max((min ?? max)[i], floor)), null);
    }
    const line = { color: colour(hue), width: 1.2, simplify: false };
    const text = max.map((high, i) =>
      min && min[i] !== high ? `${figure(min[i], 5)} to ${figure(high, 5)}` : figure(high, 5),
    );
    return [
      {
        x,
        y,
        name,
        mode: "lines",
        line,
        fill: "toself",
        fillcolor: `${line.color}55`,
        hoverinfo: "skip",
      },
      {
        x: this.x,
        y: max,
        text,
        mode: "lines",
        line,
        opacity: 0,
        hovertemplate: `${name} %{text}<extra></extra>`,
      },
    ];
  }

  /** Shading over the points that hold a status. Its outline keeps a single row visible. */
  shade(status, hue) {
    const marked = new Set(this.flags[status]);
    const [x, y] = [[], []];
    for (const run of this.runs((i) => marked.has(i))) {
      const next = run.at(-1) + 1;
      const end =
        next < this.x.length && !this.breaks[next] ? this.first[next] : this.last[next - 1];
      const [left, right] = [this.first[run[0]], end].map((place) => this.clock.toAxis(place));
      x.push(left, left, right, right, null);
      y.push(-1, 2, 2, -1, null);
    }
    const fillcolor = colour(`${hue}-shade`);
    const line = { width: 1.5, color: fillcolor };
    return {
      x,
      y,
      name: status,
      yaxis: "y",
      mode: "lines",
      line,
      fill: "toself",
      fillcolor,
      hoverinfo: "skip",
    };
  }

  /** The least and greatest value in view. Wild values run off the chart rather than flatten it. */
  extent(series, withoutWild) {
    const wild = new Set(withoutWild ? this.flags.wild : []);
    let [low, high] = [Infinity, -Infinity];
    for (const { min, max } of series) {
      max.forEach((value, i) => {
        if (
          value == null ||
          wild.has(i) ||
          this.last[i] < this.range[0] ||
          this.first[i] > this.range[1]
        )
          return;
        low = Math.min(low, (min ?? max)[i]);
        high = Math.max(high, value);
      });
    }
    if (low <= high) return [low, high];
    return wild.size ? this.extent(series, false) : [0, 1];
  }
}

function padded([low, high]) {
  const pad = 0.08 * (high - low || Math.abs(high) || 1);
  return [low - pad, high + pad];
}

/** One chart. It draws only while on screen, so a page with many sensors stays quick. */
class Chart {
  constructor(title, hint, onZoom) {
    this.plot = h("div.plot");
    this.tag = h("span.hint", hint);
    this.element = h(
      "figure.card",
      h("figcaption", h("h3", { title }, title), this.tag),
      this.plot,
    );
    this.onZoom = onZoom;
    this.watcher = new IntersectionObserver(
      (entries) => {
        this.visible = entries.at(-1).isIntersecting;
        this.render();
      },
      { rootMargin: "600px" },
    );
    this.watcher.observe(this.element);
  }

  /** Draw `series` ([name, hue, values] each), against `limit` if they have one. */
  draw(timeline, series, { limit, withoutWild } = {}) {
    this.waiting = { timeline, series, limit, withoutWild };
    this.render();
  }

  render(always = false) {
    if (!this.waiting || !(this.visible || always)) return;
    const { timeline, series, limit, withoutWild } = this.waiting;
    this.waiting = null;
    this.clock = timeline.clock;
    const extent = timeline.extent(
      series.map(([, , values]) => values),
      withoutWild,
    );
    const layout = baseLayout();
    const axis = {
      ...layout.yaxis,
      overlaying: "y",
      tickmode: "auto",
      nticks: 6,
      range: padded(extent),
    };
    const lines = [];
    let floor;
    if (limit) {
      const level = limit.max.findLast((value) => value > 0) ?? 1;
      const top = Math.max(extent[1], level);
      axis.range = [0, 1.12 * top];
      if (top > LOG_ABOVE * level) {
        floor = LOG_FLOOR * level;
        Object.assign(axis, { type: "log", range: padded([floor, top].map(Math.log10)) });
        Object.assign(axis, {
          tickmode: "linear",
          tick0: 0,
          dtick: Math.ceil(Math.log10(top / floor) / 5),
        });
      }
      const line = { color: colour(limit.hue), width: 1.2, dash: "4px,3px" };
      const hovertemplate = "limit %{y:.3g}<extra></extra>";
      lines.push({
        x: timeline.x,
        y: limit.max,
        name: "limit",
        mode: "lines",
        line,
        hovertemplate,
      });
    }
    lines.push(...series.flatMap(([name, hue, values]) => timeline.band(values, name, hue, floor)));
    // Shading takes the first y axis so that it lies under the lines.
    layout.yaxis = { visible: false, fixedrange: true, range: [0, 1] };
    layout.yaxis2 = axis;
    layout.xaxis.type = this.clock.kind === "date" ? "date" : "linear";
    layout.xaxis.hoverformat = this.clock.kind === "date" ? "%Y-%m-%d %H:%M:%S" : ",~f";
    layout.xaxis.range = timeline.range.map((place) => this.clock.toAxis(place));
    const shades = [
      ["learning", "idle"],
      ["idle", "idle"],
      ["drifting", "drifting"],
      ["alarm", "alarm"],
    ];
    const fresh = !this.plot.on;
    plot(
      this.plot,
      [
        ...shades.map(([status, hue]) => timeline.shade(status, hue)),
        ...lines.map((trace) => ({ ...trace, yaxis: "y2" })),
      ],
      layout,
    );
    if (fresh) this.listen();
  }

  listen() {
    this.plot.on("plotly_doubleclick", () => this.onZoom(null));
    this.plot.on("plotly_relayout", (change) => {
      const range = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (!range.includes(undefined)) this.onZoom(range.map((end) => this.clock.fromAxis(end)));
    });
  }

  remove() {
    this.watcher.disconnect();
    Plotly.purge(this.plot);
    this.element.remove();
  }
}

/** Wear, score, slow features and sensors on one time axis. `onChange` asks for a new `draw`. */
class AssetCharts {
  constructor(onChange) {
    this.zoom = null;
    this.onZoom = (range) => {
      this.zoom = range;
      onChange();
    };
    const key = (hue, label) => h("span.key", h(`i.${hue}`), label);
    this.wear = new Chart("Wear", "Distance from the healthy baseline", this.onZoom);
    this.score = new Chart("Score", "Sudden change, or changed dynamics", this.onZoom);
    this.slow = new Chart(
      "Slow features",
      [1, 2, 3].map((n) => key(`slow-${n}`, `${n}`)),
      this.onZoom,
    );
    this.sensors = new Map();
    this.room = SENSORS_AT_ONCE;
    this.caption = h("span");
    this.grid = h("div.small-charts");
    this.more = h("div.more");
    this.search = h("input", {
      type: "search",
      placeholder: "Find a sensor",
      "aria-label": "Find a sensor",
    });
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
      ...names,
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

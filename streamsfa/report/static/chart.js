"use strict";
// One chart. Plotly reads markup in its text, so it is given no name from data.

const LOG_ABOVE = 30; // times the limit; beyond it, a linear axis would flatten the limit to zero
const LOG_FLOOR = 0.03; // times the limit
// Plotly's own labels for hours carry the year, and run into each other on a phone.
const SHORT_HOURS = { dtickrange: [60_000, 86_399_000], value: "%H:%M\n%b %-d" };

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

function padded([low, high]) {
  const pad = 0.08 * (high - low || Math.abs(high) || 1);
  return [low - pad, high + pad];
}

/** It draws only while on screen, so a page with many sensors stays quick. */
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
    if (this.clock.kind === "date") layout.xaxis.tickformatstops = [SHORT_HOURS];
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

"use strict";
// A chart of readings over time.

const LOG_ABOVE = 30; // times the limit; beyond it, a linear axis would flatten the limit to zero
const LOG_FLOOR = 0.03; // times the limit
const LIMIT_SPANS = 4; // a hard limit further than this many times the values' range would flatten them
const SEVERITY_HUES = { critical: "alarm", warning: "drifting" };
const SHADES = { learning: "idle", idle: "idle", drifting: "drifting", alarm: "alarm" };

function padded([low, high]) {
  const pad = 0.08 * (high - low || Math.abs(high) || 1);
  return [low - pad, high + pad];
}

/** An axis from zero that holds a limit, or a logarithmic one from `floor` if `top` dwarfs it. */
function axisWithLimit(top, level) {
  if (top <= LOG_ABOVE * level) return { range: [0, 1.12 * Math.max(top, level)] };
  const floor = LOG_FLOOR * level;
  const range = padded([floor, top].map(Math.log10));
  const dtick = Math.ceil(Math.log10(top / floor) / 5);
  return { floor, type: "log", range, tickmode: "linear", tick0: 0, dtick };
}

/** Widen a range to hold those of the levels that are near it. */
function reaching([low, high], levels) {
  const reach = LIMIT_SPANS * (high - low);
  return bounds([low, high, ...levels.filter((y) => y >= low - reach && y <= high + reach)]);
}

function limitLine(x, y, hue) {
  const line = { color: colour(hue), width: 1.2, dash: "4px,3px" };
  const hovertemplate = "limit %{y:.4g}<extra></extra>";
  return { x, y, name: "limit", mode: "lines", line, hovertemplate };
}

class Chart extends Plot {
  constructor(title, hint, onZoom) {
    super(title, hint);
    this.onZoom = onZoom;
  }

  /** Draw `series` ([name, hue, values] each), against a `limit` or a sensor's `hardLimits`. */
  draw(timeline, series, { limit, hardLimits = [], withoutWild } = {}) {
    this.paint((layout) => {
      this.timeline = timeline;
      const extent = timeline.extent(
        series.map(([, , values]) => values),
        withoutWild,
      );
      const levels = hardLimits.map(({ level }) => level);
      const { floor, ...scale } = limit
        ? axisWithLimit(extent[1], limit.max.findLast((value) => value > 0) ?? 1)
        : { range: padded(reaching(extent, levels)) };
      const lines = series.flatMap(([name, hue, values]) =>
        timeline.band(values, name, hue, floor),
      );
      if (limit) lines.unshift(limitLine(timeline.x, limit.max, limit.hue));
      for (const { level, severity } of hardLimits) {
        const flat = timeline.x.map(() => level);
        lines.unshift(limitLine(timeline.x, flat, SEVERITY_HUES[severity]));
      }
      // Shading takes the first y axis so that it lies under the lines.
      layout.yaxis2 = { ...layout.yaxis, overlaying: "y", tickmode: "auto", nticks: 6, ...scale };
      layout.yaxis = { visible: false, fixedrange: true, range: [0, 1] };
      Object.assign(layout.xaxis, timeline.axis);
      return [
        ...Object.entries(SHADES).map(([status, hue]) => timeline.shade(status, hue)),
        ...lines.map((trace) => ({ ...trace, yaxis: "y2" })),
      ];
    });
  }

  listen() {
    this.plot.on("plotly_doubleclick", () => this.onZoom(null));
    this.plot.on("plotly_relayout", (change) => {
      const ends = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
      if (!ends.includes(undefined)) this.onZoom(this.timeline.zoomTo(ends));
    });
  }
}

"use strict";
// Turning a history into traces.

const GAP_STEPS = 10; // a line breaks where rows are this many usual steps apart
const GAP_SHARE = 0.005; // and the gap is wide enough to see
const WILD_SPANS = 20; // a wild value further off than this would leave the rest a flat line
const WRONG_CLOCK = 5 * 365 * 86400; // seconds; one reset to 1970 leaps further, and no stop does

/** The points of a history, placed on an axis. Each spans the rows that were rolled up into it. */
class Timeline {
  constructor(history, clock, range) {
    this.clock = clock;
    this.flags = history.flags;
    const place = (times) => history.seq.map((seq, i) => this.clock.place(times?.[i], seq));
    this.first = place(history.start);
    this.last = place(history.end ?? history.start);
    this.range = range ?? this.mainStretch();
    this.x = this.first.map((first, i) => this.clock.toAxis((first + this.last[i]) / 2));
    const steps = this.first.slice(1).map((first, i) => first - this.last[i]);
    const usual = steps.toSorted((a, b) => a - b)[steps.length >> 1];
    const gap = Math.max(GAP_STEPS * usual, GAP_SHARE * (this.range[1] - this.range[0]));
    this.breaks = [false, ...steps.map((step) => this.clock.kind !== "row" && step > gap)];
  }

  /** The span of the points, less any that a wrong clock put years away. */
  mainStretch() {
    let [start, best] = [0, [0, 0]];
    this.first.forEach((first, i) => {
      if (first - this.last[i - 1] > WRONG_CLOCK) start = i;
      if (i - start >= best[1] - best[0]) best = [start, i];
    });
    return [this.first[best[0]] ?? 0, this.last[best[1]] ?? 1];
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
    const line = { width: 1.5, color: status === "alarm" ? `${colour(hue)}88` : fillcolor };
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
    const [sound, doubtful] = [[], []];
    for (const { min, max } of series) {
      max.forEach((value, i) => {
        if (value == null || this.last[i] < this.range[0] || this.first[i] > this.range[1]) return;
        (wild.has(i) ? doubtful : sound).push(value, (min ?? max)[i]);
      });
    }
    if (!sound.length) return doubtful.length ? bounds(doubtful) : [0, 1];
    // A point is flagged when any sensor was wild, so this one's value there may well be real.
    const [low, high] = bounds(sound);
    const reach = WILD_SPANS * (high - low || Math.abs(high) || 1);
    return bounds([low, high, ...doubtful.filter((v) => v > low - reach && v < high + reach)]);
  }
}

function bounds(values) {
  return [values.reduce((a, b) => Math.min(a, b)), values.reduce((a, b) => Math.max(a, b))];
}

"use strict";
// Numbers, times and findings in plain words.

const CONDITIONS = {
  alarm: "Alarm",
  drifting: "Drifting",
  sensor_fault: "Sensor fault",
  silent: "Silent",
  alarmed: "Had alarms",
  ok: "OK",
  learning: "Learning",
  idle: "Idle",
};
const FAULT_WORDS = { missing: "gives no value", stuck: "is stuck", wild: "gives wild values" };
const ELAPSED_BELOW = Date.UTC(1980, 0); // earlier times count from the start of a log

const byName = new Intl.Collator("en", { numeric: true }).compare; // "s2" before "s10"

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

function figure(value, digits = 3) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  return size >= 10 ** digits - 0.5
    ? Math.round(value).toLocaleString("en")
    : value.toPrecision(digits);
}

/** "flow 29.1, expected 32.0", with as many digits as it takes to tell the two apart. */
function contributorWords({ sensor, observed, expected }) {
  if (observed == null || expected == null) return [h("b", sensor)];
  let digits = 3;
  while (digits < 7 && figure(observed, digits) === figure(expected, digits)) digits++;
  const name = h("b", /\d$/.test(sensor) ? `${sensor}:` : sensor); // or two numbers run together
  return [name, ` ${figure(observed, digits)}, expected ${figure(expected, digits)}`];
}

function duration(seconds) {
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(Math.max(seconds, 0) / size)} ${unit}`;
}

/** Places an asset's rows: by date, by seconds from the start of its log, or by row number. */
class Clock {
  static utc = false; // a report is read in many zones, and a dashboard where the machines are

  constructor(time) {
    this.kind = time == null ? "row" : Date.parse(time) < ELAPSED_BELOW ? "elapsed" : "date";
  }

  /** The number that the API calls a place: seconds since the epoch, or a row's `seq`. */
  place(time, seq) {
    return this.kind === "row" ? seq : Date.parse(time) / 1000;
  }

  toAxis(place) {
    if (this.kind !== "date" || place == null) return place;
    const offset = Clock.utc ? 0 : new Date(place * 1000).getTimezoneOffset() * 60;
    return new Date((place - offset) * 1000).toISOString().slice(0, -1).replace("T", " ");
  }

  fromAxis(value) {
    if (this.kind !== "date") return value;
    const [day, time = "00:00"] = value.split(" ");
    return Date.parse(`${day}T${time}${Clock.utc ? "Z" : ""}`) / 1000;
  }

  get caption() {
    if (this.kind !== "date")
      return this.kind === "row" ? "By row number" : "In seconds from the start";
    return `Times in ${Clock.utc ? "UTC" : Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  }
}

/** When something with a `time` and a `seq` happened. */
function moment({ time, seq }) {
  const clock = new Clock(time);
  const place = clock.toAxis(clock.place(time, seq));
  if (clock.kind === "date") return place.slice(0, 19);
  return clock.kind === "row"
    ? `row ${place.toLocaleString("en")}`
    : `${place.toLocaleString("en")} s`;
}

function lasted(start, end) {
  if (start.time == null || end.time == null) return count(end.seq - start.seq, "row");
  return duration((Date.parse(end.time) - Date.parse(start.time)) / 1000);
}

function faultWords(faults) {
  return Object.entries(faults).map(([sensor, kind]) => [h("b", sensor), ` ${FAULT_WORDS[kind]}`]);
}

/** Join findings into one line, leaving out those past `most`. */
function sentence(findings, most) {
  const shown = findings.slice(0, most).map((finding) => h("span.finding", finding));
  if (findings.length > most) shown.push(h("span.finding", `${findings.length - most} more`));
  return shown.flatMap((finding, index) => (index ? [h("span.between", " · "), finding] : finding));
}

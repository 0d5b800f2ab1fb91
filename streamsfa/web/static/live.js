"use strict";
// Showing the page that the address names, and keeping it fresh.

const REFRESH_MS = 2000;
const TIMEOUT_MS = 20000;

class Refusal extends Error {}

/** Call the API. `query` is a list of [name, value] pairs, or an object. */
async function api(path, query, method = "GET") {
  // Built from parts, since fetch refuses an address that was opened with a password in it.
  const url = new URL(
    `api/${path}?${new URLSearchParams(query)}`,
    location.origin + location.pathname,
  );
  const response = await fetch(url, { method, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response.json();
  throw new Refusal((await response.json().catch(() => ({}))).error ?? response.statusText);
}

const fleetPage = new FleetPage();
let page, timer, dragging;
let turn = 0; // answers to an earlier turn are stale, and are not drawn

function setPulse(tone, label, trouble) {
  show(document.getElementById("pulse"), h(`span.dot.${tone}`), label);
  show(
    document.getElementById("trouble"),
    trouble && h("p.banner.alarm", { role: "alert" }, trouble),
  );
}

async function refresh(now = true) {
  clearTimeout(timer);
  const mine = ++turn;
  // A hidden fleet page goes on, since its title counts the assets that need attention.
  if (now || !(dragging || (document.hidden && page !== fleetPage))) {
    try {
      const data = await page.load();
      if (mine !== turn) return;
      if (now || !dragging) page.draw(data);
      if (data.stuck)
        setPulse(
          "alarm",
          "Stuck",
          "The engine has stopped taking in rows, so this page may be out of date.",
        );
      else if (data.paused)
        setPulse(
          "drifting",
          "Paused",
          "Input is held back until a sink takes the messages that wait for it.",
        );
      else setPulse("ok", "Live");
    } catch (error) {
      if (mine !== turn) return;
      if (error instanceof Refusal) setPulse("idle", "Refused", error.message);
      else
        setPulse(
          "alarm",
          "Offline",
          "The daemon does not answer, so this page may be out of date. Trying again.",
        );
      if (!(error instanceof Refusal)) console.warn(error);
    }
  }
  timer = setTimeout(refresh, REFRESH_MS, false);
}

function route() {
  const name = linkedAsset();
  page?.remove?.();
  page = name === null ? fleetPage : new AssetPage(name);
  document.getElementById("page").replaceChildren(page.element);
  scrollTo(0, 0);
  refresh();
}

addEventListener("hashchange", route);
addEventListener("visibilitychange", () => refresh());
// Drawing under a pressed pointer would cancel a zoom, or move the row that is being clicked.
for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) {
  addEventListener(type, (event) => (dragging = event.buttons === 1), true);
}
route();

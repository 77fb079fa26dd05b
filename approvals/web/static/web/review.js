// Conveniences of the review pages. None of them is needed to read or to decide.

import { isBusy } from "./forms.js";
import { onKey } from "./keys.js";
import { hint } from "./notices.js";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const POLL = 4000;
const SETTLE = 600; // ms for which the next operation ignores decisions

for (const element of all("[data-script]")) element.hidden = false;

const ROW = "[data-selection] .operations > li, [aria-label=Groups] > li, [data-row]";
const rows = all(ROW);
const rowAt = (event) => event.target.closest(ROW);

function move(event, step) {
  const row = rows[Math.max(0, rows.indexOf(rowAt(event)) + step)];
  row?.querySelector(".title").focus();
}

// `selector` finds the control in the row that has the focus.
function pressInRow(event, selector) {
  const control = rowAt(event)?.querySelector(selector);
  if (control) control.click();
  else if (rowAt(event)) hint("That key was ignored: it does not apply to this one.");
  else hint("That key was ignored: move to an operation with j or k first.");
}

if (rows.length) {
  onKey("j", (event) => move(event, 1));
  onKey("k", (event) => move(event, -1));
  onKey("x", (event) => pressInRow(event, "[data-operation]"));
}

for (const summary of all(".reject-one summary")) {
  onKey("r", (event) => pressInRow(event, ".reject-one summary"));
  summary.addEventListener("click", (event) => {
    if (summary.parentElement.open) return;
    event.preventDefault(); // opened here, because a closed field cannot take the focus
    summary.parentElement.open = true;
    summary.parentElement.querySelector("textarea").focus();
  });
}

for (const form of all("[data-decision], [data-editor]")) {
  form.addEventListener("sending", () => sessionStorage.setItem("sendoff.decided", "yes"));
}
if (sessionStorage.getItem("sendoff.decided")) {
  sessionStorage.removeItem("sendoff.decided");
  const buttons = all("[data-decision] button:enabled");
  for (const button of buttons) {
    button.disabled = true;
    button.dataset.whyDisabled = "this operation has only just opened";
  }
  setTimeout(() => buttons.forEach((button) => (button.disabled = false)), SETTLE);
}

for (const form of all("[data-editor]")) {
  const warn = (event) => event.preventDefault();
  const release = () => removeEventListener("beforeunload", warn);
  form.addEventListener("input", () => addEventListener("beforeunload", warn));
  form.addEventListener("sending", release);
  form.querySelector("[data-discard]")?.addEventListener("click", release);
}

// Dates in a search are days in the same zone as the times on the page.
for (const form of all("form:has([data-zone])")) {
  form.addEventListener("submit", () => {
    const zone = form.querySelector("[data-zone]");
    zone.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
    zone.disabled = all("[type=date]", form).every((field) => !field.value);
  });
}

// Polling changes a count in place or offers a refresh. It never rearranges what someone may be about to press.
function poll(url, onAnswer, pause) {
  setTimeout(async () => {
    if (!document.hidden) {
      await fetch(url, { redirect: "error" }).then((reply) => reply.json()).then(onAnswer).catch(() => {});
    }
    poll(url, onAnswer, Math.min(POLL, pause * 1.5));
  }, pause);
}
const offerRefresh = () => (document.querySelector("[data-news]").hidden = false);

for (const tabs of all("[data-counts]")) {
  poll(tabs.dataset.counts, (counts) => {
    for (const badge of all("[data-tab]", tabs)) {
      const count = counts[badge.dataset.tab];
      if (count !== badge.dataset.count && badge.closest("[aria-current]")) offerRefresh();
      badge.textContent = badge.dataset.count = count;
    }
  }, POLL);
}

for (const review of all("[data-pulse]")) {
  const onItsWay = "follow" in review.dataset;
  poll(review.dataset.pulse, ({ mark }) => {
    if (mark === undefined || mark === review.dataset.mark) return;
    const inUse = isBusy() || review.querySelector(".side:is(:hover, :focus-within)") || document.querySelector("[role=alert]");
    if (onItsWay && !inUse) location.replace(location.pathname + location.search);
    else offerRefresh();
  }, onItsWay ? 500 : POLL);
}

// The editor's time is typed in the zone in which the page shows times, and its button says what will happen.
for (const field of all("input[name=send_at]")) {
  const { form } = field;
  if ("followsBrowser" in field.dataset) {
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    if (field.defaultValue) {
      const moment = new Date(`${field.defaultValue}Z`);
      field.defaultValue = new Date(moment - moment.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
    }
    form.elements.send_at_initial.value = field.defaultValue;
    form.elements.send_at_zone.value = form.querySelector("[data-zone-name]").textContent = zone;
  }
  field.addEventListener("input", () => {
    for (const label of all("[data-sends]", form)) label.textContent = `Save, approve and ${field.value ? "schedule" : label.dataset.sends}`;
  });
}

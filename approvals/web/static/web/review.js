// Conveniences of the review pages. None of them is needed to read or to decide.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const POLL = 4000;
const SETTLE = 600; // ms for which the next operation ignores a double click or a repeated key

for (const element of all("[data-script]")) element.hidden = false;

for (const box of all("[data-keys-switch]")) {
  box.checked = keysAreOn();
  box.addEventListener("change", () => localStorage.setItem("sendoff.keys", box.checked ? "on" : "off"));
}

for (const form of all("[data-selection]")) {
  const boxes = all("[name=item]", form);
  const master = form.querySelector("[data-all]");
  const update = () => {
    const count = boxes.filter((box) => box.checked).length;
    for (const button of all("[data-needs-selection]", form)) button.disabled = !count;
    for (const label of all("[data-selected]", form)) label.textContent = (!count && label.dataset.selected) || `${count} selected`;
    if (master) Object.assign(master, { checked: count > 0, indeterminate: count > 0 && count < boxes.length });
  };
  form.addEventListener("change", ({ target }) => {
    if (target === master) for (const box of boxes) box.checked = master.checked;
    update();
  });
  addEventListener("pageshow", update);
  update();
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat && !event.isComposing) {
    if (event.target.matches("textarea, input")) event.target.form?.querySelector("[data-default]")?.click();
  } else if (event.key === "Escape" && !event.isComposing) {
    event.target.blur();
  }
  const key = shortcutOf(event);
  const rows = all(".operations > li");
  const at = rows.indexOf(event.target.closest(".operations > li"));
  if (key === "j" || key === "k") rows[Math.max(0, at + (key === "j" ? 1 : -1))]?.querySelector(".title").focus();
  if (key === "x") rows[at]?.querySelector("[name=item]")?.click();
});

// A comment survives a refresh and the way to the editor.
for (const field of all("[data-draft]")) {
  const name = `sendoff.draft ${location.pathname.replace(/edit\/$/, "")}`;
  field.value ||= sessionStorage.getItem(name) ?? "";
  field.addEventListener("input", () => sessionStorage.setItem(name, field.value));
  field.form.addEventListener("submit", () => sessionStorage.removeItem(name));
}

for (const form of all("[data-decision], [data-editor]")) {
  let sentAt = 0;
  form.addEventListener("submit", (event) => {
    if (event.submitter?.formMethod === "dialog") return;
    if (Date.now() - sentAt < 2 * SETTLE) event.preventDefault();
    sentAt = Date.now();
    sessionStorage.setItem("sendoff.decided", "yes");
  });
}
if (sessionStorage.getItem("sendoff.decided")) {
  sessionStorage.removeItem("sendoff.decided");
  const buttons = all("[data-decision] button");
  for (const button of buttons) button.disabled = true;
  setTimeout(() => buttons.forEach((button) => (button.disabled = false)), SETTLE);
}

for (const form of all("[data-editor]")) {
  const warn = (event) => event.preventDefault();
  const release = () => removeEventListener("beforeunload", warn);
  form.addEventListener("input", () => addEventListener("beforeunload", warn));
  form.addEventListener("submit", release);
  form.querySelector("[data-discard]")?.addEventListener("click", release);
}

for (const frame of all("iframe.mail")) {
  const fit = () => {
    const root = frame.contentDocument?.documentElement;
    if (!root || frame.contentDocument.URL === "about:blank") return;
    frame.style.height = "4rem";
    frame.style.height = `${Math.min(root.scrollHeight + 20, 20000)}px`;
  };
  frame.addEventListener("load", fit);
  fit();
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
    const inUse = review.querySelector(".side:is(:hover, :focus-within)") || document.querySelector("[role=alert]");
    if (onItsWay && !inUse) location.replace(location.pathname + location.search);
    else offerRefresh();
  }, onItsWay ? 500 : POLL);
}

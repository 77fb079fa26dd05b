// Single-key shortcuts. data-key="x" makes X press a link or a button, or focus a field.
//
// A word that is typed outside a field must do nothing. So a key whose button sends a form only asks for Enter,
// and after a key that is no shortcut, every key counts as typing until Escape, Tab or a click.

import { isBusy, posts } from "./forms.js";
import { hint } from "./notices.js";

const FIELDS = "textarea, select, input:not([type=checkbox], [type=radio])";
const WORD_GAP = 1500; // ms; a key that follows another sooner than this is part of a word
const LAST_KEY = "sendoff.last-key"; // stored, because a word's first letter may have opened another page

const actions = new Map();
let typing = false;
let armed = null; // the button that Enter will press
let sendsComment = null; // the button that Ctrl+Enter will press instead of the form's default

export const onKey = (key, action) => actions.set(key, action);

const keysAreOn = () => localStorage.getItem("sendoff.keys") !== "off";

function labelOf(button) {
  const words = [...button.childNodes].filter((node) => node.nodeName !== "KBD");
  return words.map((node) => node.textContent).join("").trim();
}

function disarm() {
  armed?.classList.remove("armed");
  armed = null;
  hint("");
}

function reset() {
  disarm();
  typing = false;
  sessionStorage.removeItem(LAST_KEY);
}

function startTyping() {
  disarm();
  typing = true;
  if (keysAreOn() && document.querySelector("[data-keys-switch]")) {
    hint("That looked like typing, so the keys were ignored and nothing was decided. Press Esc to use shortcuts again.");
  }
}

// Says why, if it cannot be pressed.
function isReady(button) {
  if (isBusy()) hint("That key was ignored: your last choice is still on its way.");
  else if (button.disabled) hint(`That key was ignored: ${button.dataset.whyDisabled ?? "this is not possible now"}.`);
  return !isBusy() && !button.disabled;
}

// Sending back without saying why would leave the agent guessing.
function askForComment(button) {
  const comment = button.form.querySelector("[name=comment]");
  if (button.value !== "request_changes" || comment.value.trim()) return false;
  sendsComment = button;
  comment.focus();
  hint(`Say what should change. Ctrl+Enter then presses “${labelOf(button)}”.`);
  return true;
}

function arm(button) {
  if (!isReady(button) || askForComment(button)) return;
  armed = button;
  button.classList.add("armed");
  hint(`Press Enter for “${labelOf(button)}”. Any other key cancels.`);
}

function use(target, followsAnotherKey) {
  if (target.matches(FIELDS)) {
    target.closest("dialog")?.showModal();
    target.focus();
  } else if (!target.form || !posts(target.form, target)) {
    target.click();
  } else if (followsAnotherKey) {
    startTyping();
  } else {
    arm(target);
  }
}

// "" for a key that writes nothing. Under a Korean or Russian layout, the key's place stands for its letter.
function characterOf({ key, code }) {
  if (/^[ -~]$/.test(key)) return key;
  if (code.startsWith("Key")) return code.slice(3).toLowerCase();
  return [...key].length === 1 ? key : "";
}

function onCharacter(event, key) {
  const followsAnotherKey = Date.now() - sessionStorage.getItem(LAST_KEY) < WORD_GAP;
  sessionStorage.setItem(LAST_KEY, Date.now());
  const target = document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const isShortcut = keysAreOn() && (target || actions.has(key));
  if (!isShortcut || armed || (typing && key !== "/")) {
    startTyping();
    return;
  }
  event.preventDefault();
  hint("");
  if (actions.has(key)) actions.get(key)(event);
  else use(target, followsAnotherKey);
}

function onEnterOrSpace(event) {
  const button = armed;
  if (button && event.key === "Enter") {
    event.preventDefault();
    reset();
    if (isReady(button)) button.click();
  } else if (button || typing) {
    if (event.target.matches("button, input, a, summary")) event.preventDefault(); // it would press whatever has the focus
    startTyping();
  } else if (event.key === "Enter") {
    reset();
  }
}

// Ctrl+Enter presses the default button that is nearest to the field.
function sendFrom(field) {
  let button = field.closest(":has([data-default])")?.querySelector("[data-default]");
  if (sendsComment && field.name === "comment") button = sendsComment;
  if (button && button.form === field.form && isReady(button)) button.click();
}

document.addEventListener("keydown", (event) => {
  const inField = event.target.matches(FIELDS);
  const key = characterOf(event);
  if (event.repeat) {
    if (event.key === "Enter" && !inField) event.preventDefault(); // held down, it would press on from page to page
  } else if (event.isComposing && inField) {
    return;
  } else if (event.key === "Escape") {
    event.target.blur();
    reset();
  } else if (event.key === "Tab") {
    reset();
  } else if (event.ctrlKey || event.metaKey || event.altKey) {
    if (armed) disarm();
    if (event.key === "Enter" && inField && !event.altKey) sendFrom(event.target);
  } else if (inField) {
    return;
  } else if (event.key === "Enter" || key === " ") {
    onEnterOrSpace(event);
  } else if (key) {
    onCharacter(event, key);
  } else if (armed) {
    disarm();
  }
});

document.addEventListener("pointerdown", reset);
addEventListener("pagehide", disarm);

document.addEventListener("submit", (event) => {
  if (event.submitter && askForComment(event.submitter)) event.preventDefault();
}, { capture: true });

for (const box of document.querySelectorAll("[data-keys-switch]")) {
  box.checked = keysAreOn();
  box.addEventListener("change", () => localStorage.setItem("sendoff.keys", box.checked ? "on" : "off"));
}

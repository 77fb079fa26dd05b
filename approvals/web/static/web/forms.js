// Every POST form is sent once, and the person is told when it was not sent or got no answer.
//
// data-download on a form: its answer is a file, so the page stays in use.
// data-keeps-drafts on a button: it does not use what was typed, which therefore stays.

import { draftKeys, forget, keepDrafts, keptFields, person } from "./drafts.js";
import { alarm } from "./notices.js";

const SENT = "sendoff.sent";
const PATIENCE = 10_000; // ms
const MAX_REFERRER = 4096; // of a longer URL, browsers pass on only the origin
const NOTHING_HAPPENED = "Nothing was decided or saved, and what you typed is still here.";
const NOT_KNOWN = "so it is not known whether it took effect.";

let busy = false;
let checked = false;
let overdue;

export const isBusy = () => busy;

export function posts(form, button) {
  return (button?.getAttribute("formmethod") ?? form.getAttribute("method"))?.toLowerCase() === "post";
}

function setBusy(value) {
  busy = value;
  clearTimeout(overdue);
  document.documentElement.classList.toggle("busy", value);
}

// Asked first, because a form that leaves for a dead server or an ended session takes the page with it.
async function canSend(form) {
  const { sessionUrl, signInUrl } = document.body.dataset;
  const signIn = { text: "Sign in again", href: `${signInUrl}?${new URLSearchParams({ next: location.pathname + location.search })}` };
  try {
    const reply = await fetch(sessionUrl, { redirect: "manual", signal: AbortSignal.timeout(PATIENCE) });
    if (reply.type === "opaqueredirect") {
      alarm(`Your session has ended. ${NOTHING_HAPPENED}`, signIn);
      return false;
    }
    const session = await reply.json();
    if (session.person !== person) {
      alarm(`Someone else has signed in in this browser. ${NOTHING_HAPPENED}`);
      return false;
    }
    form.querySelector("[name=csrfmiddlewaretoken]").value = session.csrf_token; // a new sign-in changes it
    return true;
  } catch {
    alarm(`Sendoff cannot be reached. ${NOTHING_HAPPENED} Try again in a moment.`);
    return false;
  }
}

async function checkAndSend(form, button) {
  setBusy(true);
  const possible = await canSend(form);
  setBusy(false);
  if (!possible) return;
  checked = true;
  form.requestSubmit(button);
  checked = false;
}

function noteSending(form, button) {
  setBusy(true);
  const keys = button && "keepsDrafts" in button.dataset ? [] : draftKeys(form);
  sessionStorage.setItem(SENT, JSON.stringify({ from: location.href.split("#")[0], keys, typedInto: keptFields(form).length > 0 }));
  overdue = setTimeout(() => {
    alarm(`No answer has come yet, ${NOT_KNOWN} Keep waiting, or`, { text: "see how it stands", href: location.pathname + location.search });
  }, PATIENCE);
  form.dispatchEvent(new Event("sending"));
}

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (event.defaultPrevented || !posts(form, submitter) || "download" in form.dataset) return;
  if (busy) {
    event.preventDefault();
    return;
  }
  alarm("");
  if (!checked && keptFields(form).length) {
    event.preventDefault();
    checkAndSend(form, submitter);
  } else {
    noteSending(form, submitter);
  }
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  // The second half of a double click may land on a button of the next page.
  if (event.detail > 1 && button?.type === "submit" && button.form && posts(button.form, button)) event.preventDefault();
  // A link that leaves while a form is out does not lead to that form's answer.
  if (busy && event.target.closest("a[href]")) amendSent({ from: "" });
});

function amendSent(changes) {
  const sent = JSON.parse(sessionStorage.getItem(SENT));
  if (sent) sessionStorage.setItem(SENT, JSON.stringify({ ...sent, ...changes }));
}

// The browser's Stop button.
window.navigation?.addEventListener("navigateerror", () => {
  if (!busy) return;
  setBusy(false);
  alarm(`The page stopped waiting for an answer, ${NOT_KNOWN}`, { text: "See how it stands", href: location.pathname + location.search });
});

// Deals with the form that this tab sent last. Returns its drafts' keys if the server sent it back.
function takeAnswer(fromHistory) {
  const sent = JSON.parse(sessionStorage.getItem(SENT));
  sessionStorage.removeItem(SENT);
  if (!sent || !person) return [];
  const { type, redirectCount, responseStatus } = performance.getEntriesByType("navigation")[0] ?? {};
  const referrer = sent.from.length > MAX_REFERRER ? `${location.origin}/` : sent.from;
  const cameFromForm = Boolean(referrer) && document.referrer === referrer && !fromHistory && type !== "back_forward";
  if (cameFromForm && redirectCount > 0) {
    forget(sent.keys);
  } else if (cameFromForm && document.body.dataset.method === "POST") {
    const formIsBack = [...document.forms].flatMap(draftKeys).some((key) => sent.keys.includes(key));
    if (formIsBack) return sent.keys;
    if (responseStatus === 200) forget(sent.keys); // a page that shows the result, such as a new token
  } else if (sent.typedInto) {
    alarm(`No answer came to what you sent last, ${NOT_KNOWN} This page shows how things stand now. What you typed is kept.`);
  }
  return [];
}

keepDrafts(takeAnswer(false));

addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  setBusy(false);
  alarm("");
  // A page with drafts or ticks is about things that may have been decided since. Loading it again keeps both.
  if (document.querySelector("[data-draft], [data-selection]")) location.reload();
  else takeAnswer(true);
});

// Keeps what a person has typed until the server has taken it. A draft lives in this tab, for this person alone.
//
// data-drafts on a form keeps all its fields, for that page. data-draft="KEY" keeps one field, wherever KEY appears.

const WHOLE_FORMS = "[data-drafts], [data-editor]";
const TYPED_INTO = "textarea:not([data-secret]), select, input:is(:not([type]), [type=text], [type=email], [type=url], [type=number], [type=date])";

export const person = document.body.dataset.person;
if (person && sessionStorage.getItem("sendoff.person") !== person) {
  sessionStorage.clear();
  sessionStorage.setItem("sendoff.person", person);
}

export function keptFields(form) {
  if (!person) return [];
  const selector = form.matches(WHOLE_FORMS) ? TYPED_INTO : "[data-draft]";
  return [...form.querySelectorAll(selector)].filter((field) => field.name);
}

function keyOf(field) {
  return `sendoff.draft ${field.dataset.draft || `${location.pathname} ${field.form.dataset.drafts ?? ""} ${field.name}`}`;
}

// An edit fits only the version that it was typed over. A comment fits any.
function versionOf(field) {
  if ("draft" in field.dataset) return "";
  return field.form.querySelector("input[type=hidden][name=version]")?.value ?? "";
}

function save(field) {
  try {
    sessionStorage.setItem(keyOf(field), JSON.stringify({ value: field.value, version: versionOf(field) }));
  } catch {
    sessionStorage.removeItem(keyOf(field)); // too large for the browser, and an older draft would mislead
  }
}

export const draftKeys = (form) => keptFields(form).map(keyOf);
export const forget = (keys) => keys.forEach((key) => sessionStorage.removeItem(key));

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// An edit must not come back unnoticed, since the next click may approve it.
function announce(form, filled, outdated) {
  const banner = element("div", "banner info");
  banner.setAttribute("role", "status");
  if (filled.length) banner.append(element("p", "", "What you typed earlier is back in the form. It has not been saved."));
  if (outdated.length) banner.append(element("p", "", "You typed this over an earlier version. It has not been saved:"));
  for (const { field, value } of outdated) {
    banner.append(element("p", "wrap", element("b", "", `${field.labels[0]?.textContent ?? field.name}: `), value));
  }
  const discard = Object.assign(element("button", "small", "Discard what I typed"), { type: "button" });
  discard.addEventListener("click", () => {
    forget(draftKeys(form));
    form.reset();
    banner.remove();
  });
  banner.append(discard);
  form.before(banner);
}

function restore(form) {
  const filled = [];
  const outdated = [];
  for (const field of keptFields(form)) {
    const draft = JSON.parse(sessionStorage.getItem(keyOf(field)));
    if (!draft || draft.value === field.value) continue;
    if (draft.version !== versionOf(field)) {
      outdated.push({ field, value: draft.value });
      continue;
    }
    field.value = draft.value;
    field.closest("details")?.setAttribute("open", "");
    if (!("draft" in field.dataset)) filled.push(field);
  }
  if (filled.length || outdated.length) announce(form, filled, outdated);
}

// `returned` are the keys of a form that the server has just sent back. What it put into them is newer than any draft.
export function keepDrafts(returned) {
  for (const form of document.forms) {
    for (const field of keptFields(form)) {
      field.setAttribute("autocomplete", "off"); // the browser's own memory knows neither the person nor the version
      field.addEventListener("input", () => save(field));
      if (returned.includes(keyOf(field))) save(field);
    }
    restore(form);
    form.querySelector("[data-discard]")?.addEventListener("click", () => forget(draftKeys(form)));
  }
}

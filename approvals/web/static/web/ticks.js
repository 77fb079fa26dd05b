// A tick belongs to an operation as it was shown, which the box's name spells out (approvals/web/selection.py).
// This tab remembers each choice, so that it holds in the list and on the bulk page, through Back and reload.
//
// data-remembers on a form: its address does not name what it shows, so what it first ticked counts as a choice too.
// With data-again, it is being shown again, and ticks nothing that has arrived since.
// data-follows on a box: the name of the earlier version's box, whose tick still holds.

import "./drafts.js"; // drops what another person left in this tab

for (const form of document.querySelectorAll("[data-selection]")) {
  const boxes = [...form.querySelectorAll("[data-operation]")];
  const master = form.querySelector("[data-all]");
  const keyOf = (box) => `sendoff.tick ${form.dataset.selection} ${box.dataset.operation}`;
  const remember = (box) => sessionStorage.setItem(keyOf(box), box.checked ? box.name : "off");

  const showCount = () => {
    const count = boxes.filter((box) => box.checked).length;
    for (const button of form.querySelectorAll("[data-needs-selection]")) {
      button.disabled = !count;
      button.dataset.whyDisabled = "nothing is ticked";
    }
    for (const label of form.querySelectorAll("[data-selected]")) {
      label.textContent = (!count && label.dataset.selected) || `${count} selected`;
    }
    const ordinary = boxes.filter((box) => !("flagged" in box.dataset));
    if (master) Object.assign(master, { checked: count > 0, indeterminate: count > 0 && ordinary.some((box) => !box.checked) });
  };

  const recall = () => {
    for (const box of boxes) {
      const choice = sessionStorage.getItem(keyOf(box));
      const isSuggested = "suggested" in box.dataset && !("again" in form.dataset);
      box.checked = choice === null ? isSuggested : [box.name, box.dataset.follows].includes(choice);
      if (box.checked && "remembers" in form.dataset) remember(box);
    }
    showCount();
  };

  form.addEventListener("change", ({ target }) => {
    if (target === master) {
      for (const box of boxes) {
        box.checked = master.checked && !("flagged" in box.dataset);
        remember(box);
      }
    } else if (boxes.includes(target)) {
      remember(target);
    }
    showCount();
  });

  for (const box of boxes) box.setAttribute("autocomplete", "off");
  addEventListener("pageshow", recall);
  recall();
}

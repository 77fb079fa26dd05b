// A tick belongs to an operation as it was shown, which the box's name spells out (approvals/web/selection.py).
// This tab remembers each choice, so that it holds in the list and on the bulk page, through Back and reload.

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
      box.checked = choice === null ? "suggested" in box.dataset : choice === box.name;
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

// What a script has to tell the person. It floats above the page, so it is in view and moves nothing.

// `link` is an optional { text, href }. Without `text`, the notice is taken down.
function show(name, role, text, link) {
  document.querySelector(`[data-notice=${name}]`)?.remove();
  if (!text) return;
  const notice = document.createElement("p");
  notice.dataset.notice = name;
  notice.setAttribute("role", role);
  notice.append(text);
  if (link) {
    const anchor = Object.assign(document.createElement("a"), { textContent: link.text, href: link.href });
    notice.append(" ", anchor);
  }
  if (role === "alert") {
    const close = Object.assign(document.createElement("button"), { className: "quiet small", textContent: "Close" });
    close.addEventListener("click", () => notice.remove());
    notice.append(" ", close);
  }
  document.querySelector(".notices").append(notice);
}

export const hint = (text) => show("hint", "status", text);
export const alarm = (text, link) => show("alarm", "alert", text, link);

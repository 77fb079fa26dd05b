"use strict";

for (const frame of document.querySelectorAll("iframe.mail")) {
  const fit = () => {
    const root = frame.contentDocument?.documentElement;
    if (!root || frame.contentDocument.URL === "about:blank") return;
    frame.style.height = "4rem";
    frame.style.height = `${Math.min(root.scrollHeight + 20, 20000)}px`;
  };
  frame.addEventListener("load", fit);
  fit();
}

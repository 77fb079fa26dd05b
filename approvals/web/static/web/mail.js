// Fits the frame of an HTML mail to the mail, so that all of it is in view. Without this, the frame scrolls.
"use strict";

{
  const SCREEN_HEIGHT = 600; // pixels that the mail's 100vh stands for
  const MAX_HEIGHT = 20000;
  const MIN_SCALE = 0.3;
  const SLACK = 3; // pixels by which a box may overflow and lose nothing

  // A length in vh grows with the frame, so the frame could never catch up with it.
  function pinViewportUnits(style) {
    const css = style.cssText;
    const pinned = css.replace(/(?<![\w.])(\d*\.?\d+)[dls]?v(?:h|b|min|max)\b/gi, (_, number) => `${(number * SCREEN_HEIGHT) / 100}px`);
    if (pinned !== css) style.cssText = pinned;
  }

  function pinRules(rules) {
    for (const rule of rules) {
      if (rule.style) pinViewportUnits(rule.style);
      if (rule.cssRules) pinRules(rule.cssRules);
    }
  }

  function force(element, properties) {
    for (const [name, value] of Object.entries(properties)) element.style.setProperty(name, value, "important");
  }

  function cutsTextOff(element, style) {
    if (style.overflowX === "visible" && style.overflowY === "visible") return false;
    // A box with no size hides its text on purpose. The page lists that, as hidden text or as the preview text.
    if (element.clientHeight < SLACK || element.clientWidth < SLACK) return false;
    const overflows = element.scrollHeight > element.clientHeight + SLACK || element.scrollWidth > element.clientWidth + SLACK;
    return overflows && element.textContent.trim() !== "";
  }

  // Opens the boxes that cut text off, and says whether the recipient could not have scrolled to it.
  function uncut(mail) {
    let lostText = false;
    // Opening one box can make the one around it overflow.
    for (let round = 0; round < 4; round++) {
      const styled = [...mail.querySelectorAll("*")].map((element) => [element, mail.defaultView.getComputedStyle(element)]);
      const fixed = styled.filter(([, style]) => style.position === "fixed");
      const cutting = styled.filter(([element, style]) => cutsTextOff(element, style));
      lostText ||= cutting.some(([, style]) => /hidden|clip/.test(style.overflow));
      for (const [element] of fixed) force(element, { position: "absolute" });
      for (const [element] of cutting) {
        force(element, { overflow: "visible", height: "auto", "max-height": "none", "-webkit-line-clamp": "none" });
      }
      if (!cutting.length) break;
    }
    return lostText;
  }

  function setUp(frame) {
    const note = (name) => frame.parentElement.querySelector(`[data-${name}]`);
    const toggle = note("scaled").querySelector("button");
    let actualSize = false;
    let fittedWidth = 0;

    function fit() {
      const mail = frame.contentDocument;
      if (!mail?.body || mail.URL === "about:blank" || !frame.clientWidth) return;
      const root = mail.documentElement;
      fittedWidth = frame.clientWidth;
      for (const sheet of mail.styleSheets) pinRules(sheet.cssRules);
      for (const element of mail.querySelectorAll("[style]")) pinViewportUnits(element.style);

      frame.style.height = "4rem";
      force(root, { zoom: 1, overflow: "visible", "scrollbar-width": "none" });
      if (uncut(mail)) note("uncut").hidden = false;

      const tooWide = () => root.scrollWidth > root.clientWidth + 1;
      note("scaled").hidden = !tooWide();
      let scale = 1;
      // Margins and rounding do not shrink in step, so it can take more than one go.
      for (let round = 0; round < 5 && !actualSize && tooWide(); round++) {
        scale = Math.max(MIN_SCALE, (scale * root.clientWidth) / (root.scrollWidth + 12));
        force(root, { zoom: scale });
      }

      // The extra pixels are for the frame's border and a scroll bar.
      frame.style.height = `${Math.min(root.scrollHeight + (tooWide() ? 20 : 4), MAX_HEIGHT)}px`;
      const scrolls = tooWide() || root.scrollHeight > root.clientHeight + SLACK;
      if (scrolls) force(root, { "scrollbar-width": "auto" });
      note("scrolls").hidden = !scrolls;
    }

    toggle.addEventListener("click", () => {
      actualSize = !actualSize;
      toggle.textContent = actualSize ? "Scale to fit" : "Show actual size";
      toggle.previousSibling.textContent = actualSize ? "Actual size. " : "Scaled to fit. ";
      fit();
    });
    frame.addEventListener("load", fit);
    // Fitting changes the frame's height, which must not happen while the observer reports.
    new ResizeObserver(() => requestAnimationFrame(() => frame.clientWidth !== fittedWidth && fit())).observe(frame);
    fit();
  }

  document.querySelectorAll("iframe.mail").forEach(setUp);
}

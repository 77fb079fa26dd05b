// Keeps #live current while it has data-refresh (seconds). It waits while the reader is using that part of the page.
async function refresh() {
  const live = document.getElementById("live");
  if (!live?.dataset.refresh) return;
  await new Promise((resume) => setTimeout(resume, live.dataset.refresh * 1000));
  const busy = document.hidden || String(getSelection()) || live.querySelector(":focus-visible, :active");
  const response = busy ? null : await fetch(location.href).catch(() => null);
  if (response?.ok) {
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.getElementById("live");
    if (!fresh || response.redirected) return location.replace(response.url);
    // Times have been put into the reader's zone.
    for (const [n, time] of fresh.querySelectorAll("time[data-local=textContent]").entries()) {
      time.textContent = live.querySelectorAll("time[data-local=textContent]")[n]?.textContent ?? time.textContent;
    }
    const scrolled = [...live.querySelectorAll(".scroll, pre")].map((part) => [part.scrollLeft, part.scrollTop]);
    live.replaceWith(fresh);
    fresh.querySelectorAll(".scroll, pre").forEach((part, n) => part.scrollTo(...(scrolled[n] ?? [0, 0])));
  }
  refresh();
}

for (const canvas of document.querySelectorAll(".canvas")) {
  canvas.scrollTo((canvas.scrollWidth - canvas.clientWidth) / 2, 0);
}
refresh();

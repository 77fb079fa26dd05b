// Fetches the advice while it is awaited. Only the panel and the verdict change, so a comment being typed stays.
const LONGEST_PAUSE = 10_000;

async function refresh(pause) {
  const url = document.getElementById("advice-panel").dataset.awaited;
  if (!url) return;
  await new Promise((resume) => setTimeout(resume, pause));
  const response = document.hidden ? null : await fetch(url, { redirect: "error" }).catch(() => null);
  if (response?.status === 204) return; // the version has been replaced
  if (response?.ok) {
    const fetched = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const id of ["advice-panel", "verdict"]) {
      const shown = document.getElementById(id);
      const fresh = fetched.getElementById(id);
      if (shown && fresh && !shown.isEqualNode(fresh)) shown.replaceWith(fresh);
    }
  }
  refresh(Math.min(pause * 1.2, LONGEST_PAUSE));
}

refresh(1000);

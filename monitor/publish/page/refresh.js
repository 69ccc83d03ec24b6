// Swaps in a fresh copy of the page, keeping the reader's place, and says so when there is none.
async function refresh() {
  const selecting = !getSelection().isCollapsed;
  if (!document.hidden && !selecting) {
    let fresh = null;
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
      if (response.ok) {
        fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
      }
    } catch {}
    if (fresh) {
      const scrolls = [...document.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
      const focused = [...document.links].indexOf(document.activeElement);
      document.querySelector("main").replaceWith(fresh);
      document.querySelectorAll(".scroll").forEach((box, n) => (box.scrollLeft = scrolls[n] ?? 0));
      document.links[focused]?.focus({ preventScroll: true });
    }
    document.getElementById("stale").hidden = Boolean(fresh);
  }
  setTimeout(refresh, 3000);
}
setTimeout(refresh, 3000);

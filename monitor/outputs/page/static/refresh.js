// Keeps the page current by changing only what differs, so that focus, scrolling and selections
// stay. When it cannot, it keeps what it has, and says so.
(() => {
  if (!("live" in document.body.dataset)) return;
  const INTERVAL_MS = 3000;
  const [stale, pause, time] = ["stale", "pause", "time"].map((id) => document.getElementById(id));
  const main = document.querySelector("main");
  let isPaused = false;

  function admit(reason) {
    const text = reason ? `${reason} This page is from ${time.textContent || "earlier"}.` : "";
    if (stale.textContent !== text) stale.textContent = text;
    stale.hidden = !reason;
    document.body.classList.toggle("stale", Boolean(reason));
  }

  // What the reader or a chart has set is not the server's to undo.
  const callbacks = {
    beforeNodeMorphed: (old) => !old.matches?.("[data-ours], .held"),
    beforeAttributeUpdated: (name) => !["open", "checked", "aria-pressed"].includes(name),
  };

  // Each refresh may bring all new ids, which would leave no time to copy or follow one.
  function holdExamples() {
    const examples = document.getElementById("examples");
    const isSelected = !getSelection().isCollapsed && examples?.contains(getSelection().anchorNode);
    examples?.classList.toggle("held", Boolean(isSelected) || examples.matches(":hover, :focus-within"));
  }

  function show(fresh) {
    const freshMain = fresh.querySelector("main");
    const waitsFor = freshMain.dataset.waitsFor;
    if (waitsFor && !main.dataset.waitsFor) return admit(waitsFor);
    holdExamples();
    sortTables(freshMain);
    const focused = document.activeElement;
    const places = [focused.id, focused.closest(".scroll")?.id].filter(Boolean);
    Idiomorph.morph(main, freshMain, { callbacks });
    if (focused !== document.activeElement) {
      // If its row has gone, the focus stays in the table.
      places.map((id) => document.getElementById(id)).find(Boolean)?.focus({ preventScroll: true });
    }
    time.textContent = fresh.getElementById("time").textContent;
    document.title = fresh.title;
    admit(null);
    drawCharts();
  }

  async function fetchPage() {
    // The page of a large task may take longer. Giving up would stop the work on it.
    const late = setTimeout(() => admit("The monitor is not answering."), 10000);
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(120000) });
      return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
    } catch {
      return null;
    } finally {
      clearTimeout(late);
    }
  }

  let timer = setTimeout(refresh, INTERVAL_MS);
  async function refresh() {
    clearTimeout(timer);
    try {
      if (document.hidden || isPaused) return;
      const fresh = await fetchPage();
      if (isPaused) return;
      if (fresh?.getElementById("time")) show(fresh);
      else admit("The monitor is not answering.");
    } finally {
      clearTimeout(timer);
      timer = setTimeout(refresh, INTERVAL_MS);
    }
  }

  document.addEventListener("visibilitychange", refresh);
  pause.hidden = false;
  pause.addEventListener("click", () => {
    isPaused = !isPaused;
    pause.textContent = isPaused ? "Resume" : "Pause";
    if (isPaused) admit("Updates are paused.");
    else refresh();
  });
})();

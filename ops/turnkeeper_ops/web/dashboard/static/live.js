// Keeps the page current: fetches it again, and changes only what differs, so that focus, scrolling, open dialogs and
// half-written answers stay. A run's stream says when to look at once. A hidden tab holds no connection.
const live = (() => {
  const SHORTEST_GAP = 300;
  const main = document.getElementById("main");
  let timer, stream, isFetching, isStale, lastPage;
  let earliest = 0;

  // A form is matched by its action too, so that a button never turns into another under a finger.
  const keyOf = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? node.getAttribute?.("action") ?? ""}`;

  const OWN = ["data-toggled", "data-sending", "aria-disabled"];
  const isTyped = (field) => field.value !== field.defaultValue && (field.closest("dialog")?.open ?? true);

  // What a person is writing in stays, even if the page no longer has it. Sending it then says what became of it.
  function isInUse(node) {
    if (node.nodeType !== Node.ELEMENT_NODE) return false;
    const fields = [...node.querySelectorAll("form[method=post] :is(textarea, input:not([type=hidden]))")];
    return node.matches("dialog[open]") || node.querySelector("dialog[open]") || fields.some(isTyped);
  }

  function morph(shown, fresh) {
    if (shown.nodeType !== Node.ELEMENT_NODE) {
      if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
      return;
    }
    if (shown.isEqualNode(fresh) || shown.matches("dialog[open]")) return;
    for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name === "open" && shown.dataset.toggled) continue;
      if (OWN.includes(name)) continue;
      if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
      else if (shown.getAttribute(name) !== fresh.getAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
    }
    const spare = new Map();
    for (const child of shown.childNodes) {
      if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
      spare.get(keyOf(child)).push(child);
    }
    const pairs = [...fresh.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
    const staying = new Set([...spare.values()].flat().filter((it) => it.dataset?.problem === "" || isInUse(it)));
    for (const child of [...spare.values()].flat()) if (!staying.has(child)) child.remove();
    for (const child of staying) if (child.matches(".request")) child.dataset.gone = "";
    // Moving an element would take its focus and close its dialog, so the text around it gives way instead.
    let next = shown.firstChild;
    for (const [kept, child] of pairs) {
      const isKeptElement = kept?.nodeType === Node.ELEMENT_NODE;
      while (next !== kept && (staying.has(next) || (isKeptElement && next?.nodeType === Node.TEXT_NODE))) {
        const passed = next;
        next = next.nextSibling;
        if (!staying.has(passed)) passed.remove();
      }
      if (kept && kept === next) next = next.nextSibling;
      else shown.insertBefore(kept ?? child, next);
      if (kept) morph(kept, child);
    }
  }

  function show(html) {
    const page = new DOMParser().parseFromString(html, "text/html");
    const following = [...main.querySelectorAll(".log")].filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight < 8);
    localiseClocks(page);
    document.title = page.title;
    steady.across(() => ["sections", "main"].forEach((id) => morph(document.getElementById(id), page.getElementById(id))));
    for (const log of following) log.scrollTop = log.scrollHeight;
  }

  async function refresh() {
    const began = Date.now();
    let isOnline = false;
    [isFetching, isStale] = [true, false];
    try {
      const response = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30000) });
      const hasRecovered = "outage" in main.dataset && response.status < 500;
      if (hasRecovered || (response.redirected && !isInUse(main))) return location.reload();
      if ((isOnline = response.status < 500 && !response.redirected)) {
        const html = await response.text();
        if (html !== lastPage || main.querySelector("[data-gone]")) show((lastPage = html));
      }
    } catch (error) {
      isOnline = false;
      console.warn("The page could not be refreshed.", error);
    }
    document.getElementById("offline")?.toggleAttribute("hidden", isOnline);
    // A page that is slow to make is asked for less often.
    earliest = Date.now() + Math.max(SHORTEST_GAP, 2 * (Date.now() - began));
    isFetching = false;
    plan();
  }

  function plan() {
    clearTimeout(timer);
    if (document.hidden || !main.dataset.stream) {
      stream?.close();
      stream = null;
    } else if (!stream) {
      stream = new EventSource(main.dataset.stream);
      stream.onmessage = hurry;
    }
    if (document.hidden || isFetching || !main.dataset.refresh) return;
    timer = setTimeout(refresh, Math.max(earliest - Date.now(), isStale ? 0 : Number(main.dataset.refresh)));
  }

  function hurry() {
    isStale = true;
    plan();
  }

  document.addEventListener("click", (event) => {
    const details = event.target.closest("summary")?.parentElement;
    if (details) details.dataset.toggled = "yes";
  });
  document.addEventListener("visibilitychange", hurry);
  for (const log of main.querySelectorAll(".log")) log.scrollTop = log.scrollHeight;
  plan();
  return { hurry };
})();

// The login link, the keyboard, and times in the reader's zone.

function localiseClocks(within) {
  for (const clock of within.querySelectorAll("time.clock")) {
    clock.textContent = new Date(clock.dateTime).toLocaleTimeString([], { hourCycle: "h23" });
  }
}

function logInFromTheLink() {
  const form = document.getElementById("login");
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!form || !token) return;
  history.replaceState(null, "", location.pathname + location.search);
  form.elements.token.value = token;
  form.submit();
}

function moveBetweenRows(step) {
  const rows = [...document.querySelectorAll("a.row, .request header a")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
}

const KEYS = {
  "/": () => document.getElementById("search")?.focus(),
  j: () => moveBetweenRows(1),
  k: () => moveBetweenRows(-1),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
});
document.getElementById("back")?.addEventListener("click", () => history.back());
addEventListener("hashchange", logInFromTheLink);
logInFromTheLink();
localiseClocks(document);

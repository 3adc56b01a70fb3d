// Runs before the page is drawn, so that a chosen theme does not flash the other one first.
{
  const KEY = "turnkeeper-theme";
  const root = document.documentElement;
  try {
    root.dataset.theme = localStorage.getItem(KEY) ?? "";
  } catch {
    // With storage turned off, the system's theme holds.
  }
  document.addEventListener("click", (event) => {
    if (!event.target.closest("#theme")) return;
    const systems = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme || systems) === "dark" ? "light" : "dark";
    localStorage.setItem(KEY, root.dataset.theme === systems ? "" : root.dataset.theme);
  });
}

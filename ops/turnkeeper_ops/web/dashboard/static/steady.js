// A button that acts takes a click only once it has stood in its place for a moment. So a second click, or one that was
// aimed at what stood there before, decides nothing that has not been read.
const steady = (() => {
  const MOMENT = 1000;
  const ACTING = "main form[method=post] button:not([type=button])";
  const timers = new Map();

  function unsettle(button) {
    clearTimeout(timers.get(button));
    button.setAttribute("aria-disabled", "true");
    const settle = () => timers.delete(button) && button.removeAttribute("aria-disabled");
    timers.set(button, setTimeout(settle, MOMENT));
  }

  const buttons = (within = document) => [...within.querySelectorAll(ACTING)].filter((it) => !it.closest("#login"));
  const all = (within) => buttons(within).forEach(unsettle);

  // What a request says counts as its place too: a button may stay where it is while the text above it changes.
  function placeOf(button) {
    const { left, top } = button.getBoundingClientRect();
    return `${Math.round(left / 4)} ${Math.round(top / 4)} ${button.form.elements.request?.value}`;
  }

  function across(change) {
    const before = new Map(buttons().map((button) => [button, placeOf(button)]));
    change();
    for (const button of buttons()) if (before.get(button) !== placeOf(button)) unsettle(button);
  }

  document.addEventListener(
    "click",
    (event) => {
      const button = event.target.closest(ACTING);
      const isByKeyboard = event.detail === 0;
      if (!timers.has(button) || isByKeyboard) return;
      event.preventDefault();
      unsettle(button);
    },
    true,
  );
  addEventListener("pageshow", () => all());
  document.addEventListener("visibilitychange", () => all());
  all();
  return { all, across };
})();

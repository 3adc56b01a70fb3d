// Opens dialogs, and sends forms without leaving the page, so that an error comes beside what was typed.
{
  function tell(form, message) {
    form.querySelector("[data-problem]")?.remove();
    if (!message) return;
    const notice = Object.assign(document.createElement("p"), { className: "notice text bad", textContent: message });
    notice.setAttribute("role", "alert");
    notice.dataset.problem = "";
    form.insertBefore(notice, form.querySelector(":scope > .buttons.end"));
  }

  async function problemWith(form, submitter) {
    try {
      const response = await fetch(form.getAttribute("action"), {
        method: "POST",
        body: new URLSearchParams(new FormData(form, submitter)),
        headers: { Accept: "application/json" },
        redirect: "manual",
        signal: AbortSignal.timeout(60000),
      });
      return response.type === "opaqueredirect" ? null : (await response.json()).error.message;
    } catch {
      return "The server did not answer, so this may or may not have been done. Look before you send it again.";
    }
  }

  function close(dialog) {
    dialog?.close();
    steady.all();
  }

  document.addEventListener("submit", async (event) => {
    const form = event.target;
    if (!form.matches("main form[method=post]:not(#login)")) return;
    event.preventDefault();
    if (form.dataset.sending) return;
    form.dataset.sending = "yes";
    const problem = await problemWith(form, event.submitter);
    delete form.dataset.sending;
    steady.across(() => tell(form, problem));
    if (!problem) {
      form.reset();
      close(form.closest("dialog"));
    }
    live.hurry();
  });

  document.addEventListener("click", (event) => {
    const dialog = document.getElementById(event.target.closest("[data-opens]")?.dataset.opens);
    if (dialog) {
      dialog.showModal();
      steady.all(dialog);
    } else if (event.target.closest("[data-closes]")) {
      close(event.target.closest("dialog"));
    }
  });
  // For Escape. The event does not bubble.
  document.addEventListener("close", () => steady.all(), true);
}

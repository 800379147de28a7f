// What every page can ask for with an attribute, and the notice that the server has gone away.
(() => {
  const RETRY_MS = 2000;
  const GATEWAY_ERRORS = [502, 503, 504];
  const offline = document.getElementById("offline");
  const failed = document.getElementById("request-failed");

  async function waitForServer() {
    if (!offline.hidden) return;
    offline.hidden = false;
    do await new Promise((resume) => setTimeout(resume, RETRY_MS));
    while (!(await fetch("/healthz").then((response) => response.ok, () => false)));
    offline.hidden = true;
    htmx.trigger(document.body, "reconnected");
  }

  document.addEventListener("htmx:sendError", waitForServer);
  document.addEventListener("htmx:responseError", ({ detail }) => {
    if (GATEWAY_ERRORS.includes(detail.xhr.status)) waitForServer();
    else failed.hidden = false;
  });
  document.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (detail.successful) failed.hidden = true;
  });

  document.addEventListener("click", async ({ target }) => {
    const button = target.closest("[data-copy]");
    if (!button) return;
    const field = button.previousElementSibling;
    field.select();
    // Browsers offer the clipboard only over HTTPS and on localhost.
    await navigator.clipboard?.writeText(field.value);
    button.textContent = navigator.clipboard ? "Copied" : "Press Ctrl+C";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  });

  // Copies the text box after the button, which is first filled from the button's address if it has one.
  document.addEventListener("click", async ({ target }) => {
    const button = target.closest("[data-copy-text]");
    if (!button) return;
    const box = button.nextElementSibling;
    const label = (button.labelNodes ??= [...button.childNodes]);
    const say = (text) => {
      button.replaceChildren(text);
      setTimeout(() => button.replaceChildren(...label), 2000);
    };
    if (!box.value) {
      const response = await fetch(button.dataset.copyText).catch(() => null);
      // A session that has ended is sent on to the sign-in page.
      if (!response?.ok || response.redirected) return say("Could not fetch it");
      box.value = await response.text();
    }
    try {
      await navigator.clipboard.writeText(box.value);
      say("Copied");
    } catch {
      // There is no clipboard over plain HTTP, and Safari refuses it after a fetch.
      box.hidden = false;
      box.focus();
      box.select();
      say("Press Ctrl+C");
    }
  });

  // The second click of a double click must not create or delete a second time.
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (event.detail > 1 && button?.type === "submit" && button.form?.method === "post") event.preventDefault();
  });

  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-submit-on-change]")) target.form.requestSubmit();
  });

  document.addEventListener("submit", (event) => {
    const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
    if (question && !confirm(question)) event.preventDefault();
  });

  // The back button can bring a form back just as it was sent. Its version is then older than its own save, which the
  // next one would be told is someone else's change.
  let sentVersion = false;
  document.addEventListener("submit", ({ target, submitter }) => {
    sentVersion = Boolean(target.elements.lock_version?.value) && !submitter?.value.startsWith("export");
  });
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted && sentVersion) location.replace(location.pathname + location.search);
  });
})();

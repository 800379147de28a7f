// What every page can ask for with an attribute, and the notices that the server or the session has gone away.
const site = (() => {
  const RETRY_MS = 2000;
  const RESEND_MS = 10_000;
  const GATEWAY_ERRORS = [502, 503, 504];
  const SIGNED_OUT = [0, 401]; // The redirect to the sign-in page is not followed, and so has the status 0.
  const offline = document.getElementById("offline");
  const signedOut = document.getElementById("signed-out");
  const failed = document.getElementById("request-failed");

  const isDownload = (submitter) => submitter?.value.startsWith("export");
  const statusOf = (url) => fetch(url, { redirect: "manual" }).then(({ status }) => status, () => null);

  /** Shows the notice until `url` answers, and then tells the page to carry on. */
  async function waitFor(url, notice) {
    if (!notice.hidden) return;
    notice.hidden = false;
    do await new Promise((resume) => setTimeout(resume, RETRY_MS));
    while ((await statusOf(url)) !== 200);
    notice.hidden = true;
    htmx.trigger(document.body, "reconnected");
  }

  /** Whether a request got this status because the session has ended. If so, the page says what to do. */
  async function noticeSignOut(status) {
    if (!signedOut) return false; // The page needs no session.
    // A 403 may also mean a missing CSRF cookie, or something that this user may not do.
    const isSignedOut = SIGNED_OUT.includes(status === 403 ? await statusOf("/session/") : status);
    if (isSignedOut) waitFor("/session/", signedOut);
    return isSignedOut;
  }

  /** `fetch` for the site's scripts. It sends the CSRF token, and its response also has `isSignedOut`. */
  async function request(url, options = {}) {
    const headers = { ...options.headers, "X-CSRFToken": csrfToken() };
    const response = await fetch(url, { ...options, headers, redirect: "manual" });
    return Object.assign(response, { isSignedOut: await noticeSignOut(response.status) });
  }

  const waitForServer = () => waitFor("/healthz", offline);
  document.addEventListener("htmx:sendError", waitForServer);
  document.addEventListener("htmx:responseError", async ({ detail }) => {
    if (GATEWAY_ERRORS.includes(detail.xhr.status)) waitForServer();
    else if (!(await noticeSignOut(detail.xhr.status))) failed.hidden = false;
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
      const response = await request(button.dataset.copyText).catch(() => null);
      if (!response?.ok) return say("Could not fetch it");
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

  // The second click of a double click must not act again. It is stopped on its way down, before any script sees it.
  const ACTS = "form[method=post] button, form[hx-post] button, button[form], button[hx-get], [hx-post]:not(form)";
  document.addEventListener("click", (event) => {
    if (event.detail < 2 || !event.target.closest(ACTS)) return;
    event.preventDefault();
    event.stopPropagation();
  }, { capture: true });

  // Nor may a later click or Enter send the same again while a slow server is still answering. Nothing tells a page
  // that a download or a stopped request has left it where it was, hence the time limit.
  let sent = null;
  addEventListener("submit", (event) => {
    const { target: form, submitter, timeStamp } = event;
    if (event.defaultPrevented || form.getAttribute("method") !== "post" || isDownload(submitter)) return;
    const fields = String(new URLSearchParams(new FormData(form)));
    const isRepeat = sent?.form === form && sent.submitter === submitter && sent.fields === fields;
    if (isRepeat && timeStamp - sent.timeStamp < RESEND_MS) event.preventDefault();
    else sent = { form, submitter, fields, timeStamp };
  });
  addEventListener("pageshow", () => (sent = null));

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
    sentVersion = Boolean(target.elements.lock_version?.value) && !isDownload(submitter);
  });
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted && sentVersion) location.replace(location.pathname + location.search);
  });

  return { request };
})();

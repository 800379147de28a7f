// The spec forms: rows to add and remove, fields that apply to a choice, and the live preview.
// The server draws every input. Only a choice that changes defaults replaces any, so focus and typing are never disturbed.
(() => {
  const PAUSE_MS = 350;
  const form = document.getElementById("builder");
  const trouble = document.getElementById("trouble");
  const byId = (id) => document.getElementById(id);
  let unsaved = "unsaved" in form.dataset;
  let leaving = false;
  let edits = 0;
  let timer, pending;

  // Posts the form as it is now. Gives null, after saying why, if there is no answer to use.
  async function ask(extra, signal) {
    const body = new FormData(form);
    for (const [name, value] of Object.entries(extra)) body.set(name, value);
    let reason = "The server is not answering. Nothing that you typed is lost.";
    try {
      const response = await site.request(form.action, { method: "POST", body, signal });
      const html = await response.text();
      trouble.hidden = response.ok || response.isSignedOut;
      if (trouble.hidden) return response.ok ? html : null;
      reason = `The server could not read this form (${response.status}). Nothing that you typed is lost.`;
    } catch {
      if (signal?.aborted) return null;
    }
    trouble.textContent = reason;
    trouble.hidden = false;
    return null;
  }

  function changed() {
    unsaved = true;
    edits += 1;
    pending?.abort();
    clearTimeout(timer);
    form.setAttribute("data-previewing", "");
    timer = setTimeout(preview, PAUSE_MS);
  }

  async function preview() {
    const { signal } = (pending = new AbortController());
    const html = await ask({ do: "preview" }, signal);
    if (signal.aborted) return;
    if (html !== null) {
      htmx.swap("#preview-status", html, { swapStyle: "none" });
      applyNotes();
    }
    form.removeAttribute("data-previewing");
  }

  function applyNotes() {
    const { errors, sentences, suggestions } = JSON.parse(byId("preview-notes").textContent);
    for (const slot of form.querySelectorAll(".field-error")) {
      const name = slot.id.slice(0, -"-error".length);
      const input = byId(name);
      // A new row is not scolded for being empty; the list beside the form still names it.
      const isUntouched = "fresh" in input.dataset;
      const error = isUntouched ? "" : (errors[name] ?? "");
      if (slot.textContent === error) continue;
      slot.textContent = error;
      if (!input.matches("input, select, textarea")) continue;
      input.classList.toggle("is-invalid", Boolean(error));
      input.setAttribute("aria-invalid", Boolean(error));
    }
    for (const place of form.querySelectorAll("[data-sentence]")) {
      place.textContent = sentences[place.dataset.sentence] ?? place.textContent;
    }
    for (const [name, values] of Object.entries(suggestions)) {
      const list = byId(`suggest-${name}`);
      if ([...list.options].map((option) => option.value).join("\n") === values.join("\n")) continue;
      list.replaceChildren(...values.map((value) => new Option("", value)));
    }
  }

  function markFresh(root) {
    for (const input of root.querySelectorAll("input:not([type=hidden])")) if (!input.value) input.dataset.fresh = "";
  }

  function choose(select) {
    const choice = select.type === "checkbox" ? (select.checked ? "table" : "none") : select.selectedOptions[0].dataset.choice;
    const group = select.closest(".fields");
    if (group.matches(".choice") && select.closest(".field") === group.firstElementChild) showShape(group, choice);
    for (const field of group.querySelectorAll(`:scope > [data-only-with="${select.dataset.key}"]`)) {
      field.hidden = choice !== "" && !field.dataset.choices.split(" ").includes(choice);
      field.querySelector("input, select").disabled = field.hidden;
    }
  }

  function showShape(group, choice) {
    const shapes = [...group.querySelectorAll(":scope > [data-shape]")];
    const before = shapes.find((shape) => !shape.hidden);
    const after = shapes.find((shape) => shape.dataset.shape === choice);
    for (const shape of shapes) shape.hidden = shape.disabled = shape !== after;
    if (!after) return;
    // An incident keeps its time when its kind changes.
    for (const input of after.querySelectorAll("input[data-key]")) {
      input.value ||= before?.querySelector(`input[data-key="${input.dataset.key}"]`)?.value ?? "";
    }
    markFresh(after);
  }

  async function addRow(request, place) {
    const html = await ask(request);
    if (html === null) return;
    const row = document.createRange().createContextualFragment(html).firstElementChild;
    const wasTyping = document.activeElement.matches("input, textarea");
    place(row);
    markFresh(row);
    if (!wasTyping) row.querySelector("input:not([type=hidden]), select").focus();
    changed();
  }

  // A preset or a kind of scaler changes the defaults, so the policy is drawn again with all that is typed in it.
  async function redraw(select) {
    const policy = select.closest("[data-policy]");
    const request = { do: select.dataset.key === "preset" ? "preset" : "redraw", at: policy.id };
    // What is typed under a choice that the old preset made keeps that choice.
    for (const choice of policy.querySelectorAll(".choice > .field > select")) {
      const inputs = choice.closest(".choice").querySelectorAll(":scope > [data-shape]:not([hidden]) input");
      if ([...inputs].some((input) => input.value)) request[choice.name] = choice.selectedOptions[0].dataset.choice;
    }
    const asked = edits;
    const html = await ask(request);
    if (html === null || !select.isConnected) return;
    if (edits !== asked) return redraw(select);
    const focused = policy.contains(document.activeElement) && document.activeElement.id;
    const drawn = document.createRange().createContextualFragment(html).firstElementChild;
    const folds = policy.querySelectorAll("details");
    drawn.querySelectorAll("details").forEach((fold, place) => (fold.open ||= folds[place]?.open));
    policy.replaceWith(drawn);
    const input = focused && byId(focused);
    if (input) input.focus({ preventScroll: true });
    if (input?.type === "text") input.selectionStart = input.value.length;
    changed();
  }

  // In a long list, a folded row holds only its values until it is opened.
  async function draw(undrawn) {
    const html = await ask({ do: "redraw", at: undrawn.dataset.undrawn });
    if (html !== null && undrawn.isConnected) undrawn.replaceWith(document.createRange().createContextualFragment(html));
  }

  async function revealInput(name) {
    const undrawn = [...form.querySelectorAll("[data-undrawn]")].find((row) => `${name}.`.startsWith(`${row.dataset.undrawn}.`));
    if (undrawn) {
      await draw(undrawn);
      if (!undrawn.isConnected) revealInput(name); // It may lie in a long list inside that row.
      return;
    }
    delete byId(name).dataset.fresh;
    applyNotes();
    reveal(byId(name));
  }

  function load(select) {
    const isEdited = edits > 0 || "edited" in select.dataset;
    if (isEdited && !confirm("This replaces the scenario, and a system also replaces today's settings. Go on?")) select.value = "";
    if (select.value) form.requestSubmit(byId("load-chosen"));
  }

  // The server turns the ticks into rows, so it must be told which kind of ticks were shown.
  function expand() {
    form.elements.mode.value = form.querySelector("[data-mode]:not([hidden])").dataset.mode;
    form.requestSubmit(byId("expand"));
  }

  function reveal(element) {
    for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    element.scrollIntoView({ block: "center" });
    element.focus({ preventScroll: true });
  }

  const appendTo = (name) => (row) => byId(name).querySelector(":scope > .row-list").append(row);

  form.addEventListener("click", (event) => {
    const button = event.target.closest("button, a");
    if (!button) return;
    const { add, addPolicy, copyRow, remove, reveal: revealed } = button.dataset;
    const row = button.closest("[data-row]");
    if (add) addRow({ do: "add", at: add }, appendTo(add));
    if (addPolicy) addRow({ do: "add-policy", at: addPolicy }, appendTo("experiment.policies"));
    if (copyRow) addRow({ do: "copy", at: copyRow }, (copy) => row.after(copy));
    if (remove !== undefined) {
      row.closest("[data-rows]").querySelector("[data-add]").focus({ preventScroll: true });
      row.remove();
      changed();
    }
    if (revealed) {
      event.preventDefault();
      revealInput(revealed);
    }
  });

  form.addEventListener("input", ({ target }) => {
    if (target.type === "file") return;
    if (target.name === "load") return load(target);
    if (target.name === "mode" && target.value === "rows") return expand();
    delete target.dataset.fresh;
    if ("chooses" in target.dataset) choose(target);
    if (target.name === "mode") {
      for (const part of form.querySelectorAll("[data-mode]")) part.hidden = part.dataset.mode !== target.value;
    }
    const title = target.closest("[data-row]")?.querySelector(":scope > details > summary [data-row-title]");
    if (title && ["name", "key"].includes(target.dataset.key)) title.textContent = target.value || target.placeholder;
    changed();
    if ("redraws" in target.dataset) redraw(target);
  });

  form.addEventListener("toggle", ({ target }) => {
    const undrawn = target.open && target.querySelector(":scope > [data-undrawn]");
    if (undrawn) draw(undrawn);
  }, true);

  byId("file").addEventListener("change", ({ target }) => target.value && form.requestSubmit(byId("import")));

  form.addEventListener("submit", (event) => {
    leaving = true;
    // A download leaves the page where it is.
    setTimeout(() => (leaving = false), 1000);
    if (event.submitter?.value === "run") {
      // The server fills this address with what was run, for the back button.
      const query = new URLSearchParams(location.search);
      query.set("form", form.elements.token.value);
      history.replaceState(null, "", `?${query}`);
    }
  });
  document.body.addEventListener("reconnected", preview);
  addEventListener("beforeunload", (event) => unsaved && !leaving && event.preventDefault());
  addEventListener("pageshow", ({ persisted }) => {
    if (persisted) unsaved = false;
    // After Back the form is as it was before the choice was loaded.
    if (form.elements.load) form.elements.load.value = "";
  });

  applyNotes();
  const firstError = form.querySelector(".field-error:not(:empty)");
  if (firstError && unsaved && !form.querySelector(":scope > .alert")) reveal(byId(firstError.id.slice(0, -"-error".length)));
})();

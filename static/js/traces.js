// The upload page: each change asks for a preview, which is sent only the beginning of a large file.
const form = document.getElementById("upload");
const fileInput = document.getElementById("file");
const preview = document.getElementById("preview");
const statusLine = document.getElementById("reading");
let files = []; // A browser's dialogue chooses from one folder, so each choice adds to the last.
let isSaving = false;

function choose(chosen) {
  const isTooLarge = chosen.reduce((size, file) => size + file.size, 0) > form.dataset.mostMb * 1e6;
  document.getElementById("too-large").hidden = !isTooLarge;
  if (!isTooLarge) files = chosen;
  const list = new DataTransfer();
  files.forEach((file) => list.items.add(file));
  fileInput.files = list.files;
  document.getElementById("chosen").replaceChildren(...files.map(removeButton));
}

function removeButton(file) {
  const button = document.createElement("button");
  Object.assign(button, { type: "button", className: "btn btn-outline-secondary btn-sm text-break" });
  button.textContent = `${file.name} ×`;
  button.ariaLabel = `Remove ${file.name}`;
  button.addEventListener("click", () => {
    choose(files.filter((other) => other !== file));
    htmx.trigger(form, "preview");
  });
  return button;
}

// The boxes are not part of the preview, so that one which arrives late cannot undo what is being typed.
function markBoxes() {
  const { found, wrong } = JSON.parse(document.getElementById("marks")?.textContent ?? '{"found": {}, "wrong": []}');
  for (const box of form.querySelectorAll("[id^=option-]")) {
    const isWrong = wrong.includes(box.name);
    box.classList.toggle("is-invalid", isWrong);
    if (isWrong) box.closest("details").open = true;
    if (box.hasAttribute("list")) box.placeholder = found[box.name] ? `automatic: ${found[box.name]}` : "automatic";
  }
}

form.addEventListener("change", ({ target }) => {
  if (target === fileInput) {
    const added = [...fileInput.files];
    const isSame = (a, b) => a.name === b.name && a.size === b.size && a.lastModified === b.lastModified;
    choose([...files.filter((file) => !added.some((other) => isSame(file, other))), ...added]);
  }
  // Typed figures are checked when they are all there.
  if (target === fileInput || (files.length && target.closest("#mapping"))) htmx.trigger(form, "preview");
});

form.addEventListener("htmx:configRequest", (event) => {
  const { formData, triggeringEvent } = event.detail;
  if (isSaving) return event.preventDefault(); // A second click must not save a second copy.
  isSaving = triggeringEvent.type === "submit";
  statusLine.textContent = "Reading…";
  formData.delete("save");
  formData.delete("file");
  if (isSaving) formData.set("save", "1");
  const most = isSaving ? Infinity : Math.ceil(form.dataset.previewBytes / Math.min(files.length, 16));
  files.forEach((file, number) => {
    formData.append("file", file.size > most ? file.slice(0, most) : file, file.name);
    if (file.size > most) formData.append("cut", number);
  });
});

form.addEventListener("htmx:xhr:progress", ({ detail: { loaded, total } }) => {
  if (isSaving) statusLine.textContent = loaded < total ? `Sending: ${Math.floor((100 * loaded) / total)}%` : "Importing…";
});

form.addEventListener("htmx:afterRequest", (event) => {
  const wasSaving = isSaving;
  isSaving = Boolean(event.detail.xhr.getResponseHeader("HX-Redirect"));
  markBoxes();
  if (wasSaving) preview.querySelector("[role=alert]")?.scrollIntoView({ block: "center" });
});

addEventListener("pageshow", () => {
  isSaving = false;
  choose([...fileInput.files]);
  markBoxes();
});

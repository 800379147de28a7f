// The upload page: each change asks for a preview, which is sent only the beginning of a large file.
const form = document.getElementById("upload");
const fileInput = document.getElementById("file");
let isSaving = false;

fileInput.addEventListener("change", () => {
  const isTooLarge = fileInput.files[0]?.size > form.dataset.mostMb * 1e6;
  document.getElementById("too-large").hidden = !isTooLarge;
  document.getElementById("preview").replaceChildren(); // The mapping was for another file.
  if (isTooLarge) fileInput.value = "";
});

form.addEventListener("change", (event) => {
  if (event.target.name !== "name" && fileInput.files.length) htmx.trigger(form, "preview");
});

form.addEventListener("htmx:configRequest", (event) => {
  const { formData, triggeringEvent } = event.detail;
  if (isSaving) return event.preventDefault(); // A second click must not save a second copy.
  isSaving = triggeringEvent.type === "submit";
  formData.delete("save");
  const [file] = fileInput.files;
  if (isSaving) {
    formData.set("save", "1");
  } else if (file.size > form.dataset.previewBytes) {
    formData.set("file", file.slice(0, form.dataset.previewBytes), file.name);
    formData.set("cut", "1");
  }
});

form.addEventListener("htmx:afterRequest", (event) => {
  isSaving = Boolean(event.detail.xhr.getResponseHeader("HX-Redirect"));
});

addEventListener("pageshow", () => (isSaving = false));

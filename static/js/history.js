// Ticks live in the address, as `id`, so they outlast paging, sorting, searching and Back.
const ticked = () => [...document.querySelectorAll("[name=id]:checked")].map(({ value }) => value);

function withTicks(address) {
  const url = new URL(address);
  url.searchParams.delete("id");
  for (const id of ticked()) url.searchParams.append("id", id);
  return url.search || "?";
}

function keepTicks() {
  history.replaceState(null, "", withTicks(location.href));
  for (const link of document.querySelectorAll("main a[href^='?']")) link.href = withTicks(link.href);
}

const filters = document.querySelector("form.filters");
filters.addEventListener("formdata", ({ formData }) => ticked().forEach((id) => formData.append("id", id)));
document.addEventListener("change", ({ target }) => target.name === "id" && keepTicks());
// Back can bring the page up as it was left, with the filters that were chosen next.
addEventListener("pageshow", () => filters.reset());
if (ticked().length) keepTicks();

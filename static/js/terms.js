// Shows the chosen queue system's own word under each box of the home page's form.
(() => {
  const form = document.getElementById("figures");
  const terms = JSON.parse(document.getElementById("terms").textContent);

  function show() {
    for (const place of form.querySelectorAll("[data-term]")) {
      place.textContent = terms[form.elements.system.value]?.[place.dataset.term] ?? "";
    }
  }

  form.elements.system.addEventListener("change", show);
  addEventListener("pageshow", show);
})();

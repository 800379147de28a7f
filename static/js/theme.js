// Runs before the page is painted, so that it never flashes in the wrong theme.
(() => {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const systemTheme = () => (system.matches ? "dark" : "light");

  function apply() {
    // The admin shares this key, and stores "auto" in it.
    const chosen = localStorage.getItem("theme");
    root.dataset.bsTheme = ["light", "dark"].includes(chosen) ? chosen : systemTheme();
    document.dispatchEvent(new Event("themechange"));
  }

  document.addEventListener("click", (event) => {
    if (!event.target.closest("[data-theme-switch]")) return;
    const wanted = root.dataset.bsTheme === "dark" ? "light" : "dark";
    // Switching back to the system's theme follows the system again.
    if (wanted === systemTheme()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", wanted);
    apply();
  });
  system.addEventListener("change", apply);
  apply();
})();

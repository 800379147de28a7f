// Draws each [data-plot] from the JSON that follows it, in the page's theme. Plotly is fetched by the first chart.
(() => {
  const source = document.currentScript.dataset.plotly;
  const CONFIG = {
    displaylogo: false,
    showSendToCloud: false,
    modeBarButtons: [["toImage", "resetScale2d"]],
    toImageButtonOptions: { format: "svg", filename: "queuelab-chart" },
  };
  const ONE_LINE_LEGEND = 30;
  let loading;

  function plotly() {
    loading ??= new Promise((resolve, reject) => {
      if (window.Plotly) return resolve();
      document.head.append(Object.assign(document.createElement("script"), { src: source, onload: resolve, onerror: reject }));
    });
    return loading;
  }

  function template() {
    const style = getComputedStyle(document.body);
    const [text, muted, grid, surface] = ["--bs-body-color", "--ql-muted", "--ql-line", "--ql-surface"].map((name) =>
      style.getPropertyValue(name).trim(),
    );
    const axis = { gridcolor: grid, linecolor: grid, zerolinecolor: grid, automargin: true, ticklabelstandoff: 4, title: { standoff: 8 } };
    return {
      layout: {
        font: { family: style.fontFamily, size: 12, color: muted },
        paper_bgcolor: surface,
        plot_bgcolor: surface,
        margin: { l: 8, r: 12, t: 26, b: 8 },
        xaxis: axis,
        yaxis: axis,
        legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", maxheight: 400, font: { color: text } },
        hoverlabel: { bgcolor: surface, bordercolor: muted, font: { color: text }, namelength: -1 },
        modebar: { bgcolor: surface, color: muted, activecolor: text },
        // Dragging to zoom would stop a finger from scrolling the page.
        dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      },
    };
  }

  async function draw(plot) {
    await plotly();
    if (!plot.clientWidth) return;
    const { data, layout, link } = JSON.parse(plot.nextElementSibling.textContent);
    const size = { width: plot.clientWidth, height: plot.clientHeight };
    await Plotly.react(plot, data, { ...layout, ...size, template: template(), uirevision: "kept" }, CONFIG);
    // A legend that wraps makes the chart taller, not its curves flatter. The new size draws it again.
    const legend = plot.querySelector(".legend .bg")?.height.baseVal.value ?? 0;
    const height = Number(plot.dataset.plot) + Math.max(0, Math.round(legend) - ONE_LINE_LEGEND);
    if (Math.abs(height - size.height) > 1) return void (plot.style.height = `${height}px`);
    plot.removeAllListeners("plotly_click");
    plot.on("plotly_click", ({ points }) => {
      if (link && Number.isInteger(points[0].customdata)) location.assign(`${link}${points[0].customdata}/${location.search}`);
    });
    plot.dataset.ready = "1";
  }

  // It reports a chart when it first has a size, so one in a closed tab is drawn only once that opens.
  const sizes = new ResizeObserver((entries) => entries.forEach(({ target }) => draw(target)));
  const plotsIn = (root) => root.querySelectorAll("[data-plot]");

  document.addEventListener("DOMContentLoaded", () => plotsIn(document).forEach((plot) => sizes.observe(plot)));
  document.addEventListener("htmx:load", ({ target }) => plotsIn(target).forEach((plot) => sizes.observe(plot)));
  document.addEventListener("htmx:beforeCleanupElement", ({ target }) => {
    if (!target.matches?.("[data-plot]")) return;
    sizes.unobserve(target);
    window.Plotly?.purge(target);
  });
  document.addEventListener("themechange", () => plotsIn(document).forEach(draw));
})();

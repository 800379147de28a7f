// The replay page: ties the controls, the runs, the jobs and the log to one playhead, which lives in the URL.
import { Refusal, ask, filler } from "./client.js";
import { clock, counted, element, number, setText } from "./common.js";
import { Player } from "./player.js";
import { WindowBuffer } from "./window-buffer.js";
import { Scrubber } from "./scrubber.js";

const SPEEDS = [0.001, 0.01, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 300, 1800, 10800, 86400];
const [MIN_SECONDS_TO_WATCH, JOBS_A_SECOND] = [30, 30];
const [URL_MS, TYPING_MS] = [400, 250];
// The page opens this long before the runs part, so that the clock still reads earlier.
const LEAD_US = 1000;
const byId = (id) => document.getElementById(id);
const address = new URLSearchParams(location.search);
const panels = [...document.querySelectorAll(".run")];
const partingQuery = { cell: panels[0].dataset.cell, beside: panels[1]?.dataset.cell, type: address.get("type") ?? "" };
let player;

function remember(changes) {
  for (const [key, value] of Object.entries(changes)) value === null ? address.delete(key) : address.set(key, value);
  history.replaceState(null, "", `?${address}`);
}

addEventListener("unhandledrejection", (event) => {
  if (!(event.reason instanceof Refusal)) return;
  event.preventDefault();
  if (player) player.isPlaying = false;
  byId("loading").hidden = byId("player").hidden = true;
  if (event.reason.html) byId("refusal").innerHTML = event.reason.html;
  else byId("refusal").replaceChildren(element("p", "panel", event.reason.message));
});

// Back can bring the page up as it was left, with the selectors on the run that was chosen next.
addEventListener("pageshow", () => byId("runs").reset());

function watchableSpeed({ jobs, busy_us }) {
  const seconds = busy_us / 1e6;
  const fastest = Math.min(seconds / MIN_SECONDS_TO_WATCH, Math.max((JOBS_A_SECOND * seconds) / jobs, 1));
  return SPEEDS.findLast((speed) => speed <= fastest) ?? SPEEDS[0];
}

/** Gives the moment at which to open. */
function showParting({ time_us, text }, scrubber) {
  const [words, button] = byId("parting").children;
  const before = Math.max(time_us - LEAD_US, 0);
  setText(words, text);
  setText(button, `Go to ${clock(time_us)}`);
  button.dataset.seek = before;
  button.hidden = time_us === null;
  byId("parting").hidden = false;
  scrubber.mark(time_us);
  return before;
}

/** For large runs the exact moment comes later. The playhead follows, unless the reader has moved it. */
async function sharpenParting(opening, scrubber) {
  const response = await ask("parting", { ...partingQuery, exact: 1 }, () => {});
  const exact = showParting(await response.json(), scrubber);
  if (player.time === opening && !player.isPlaying) player.seek(exact);
}

function setUpPlayhead(buffers, parting) {
  const keys = [...byId("backlogs").children];
  const looks = keys.map(({ style, dataset }) => ({ colour: style.getPropertyValue("--tone"), isDashed: "dashed" in dataset }));
  const drawn = { outlines: buffers.map(({ outline }) => outline), looks, type: parting?.type };
  const scrubber = new Scrubber(byId("backlog"), byId("scrubber"), drawn, (time) => player.seek(time));
  let saving;
  player = new Player(buffers, () => {
    scrubber.show(player.time);
    setText(byId("clock"), clock(player.time));
    setText(byId("play"), player.isPlaying ? "Pause" : "Play");
    buffers.forEach((buffer, index) => {
      const totals = buffer.viewer.ariaBusy === "true" ? null : buffer.viewer.frame.totals;
      setText(keys[index].lastChild, totals ? `backlog ${number(totals.ready + totals.waiting + totals.taken)}${drawn.type ? " in all" : ""}` : "backlog …");
    });
    // Browsers limit how often the address may change.
    saving ??= setTimeout(() => {
      saving = null;
      remember({ t: player.time / 1e6 });
    }, URL_MS);
  });
  const asked = Number(address.get("speed"));
  player.speed = SPEEDS.includes(asked) ? asked : watchableSpeed(buffers[0].outline);
  byId("speed").append(...SPEEDS.map((speed) => new Option(`${number(speed)}×`, speed, false, speed === player.speed)));
  byId("speed").addEventListener("change", ({ target }) => {
    player.setSpeed(Number(target.value));
    remember({ speed: target.value });
  });
  setText(byId("end"), `of ${clock(player.end)}`);
  byId("play").addEventListener("click", () => (player.isPlaying ? player.pause() : player.play()));
  byId("step").addEventListener("click", () => player.step(1));
  byId("step-back").addEventListener("click", () => player.step(-1));
  for (const buffer of buffers) {
    buffer.viewer.addEventListener("workers-paged", ({ detail }) => {
      buffer.showPage(detail.page);
      player.seek(player.time);
    });
  }
  document.addEventListener("visibilitychange", () => document.hidden && player.pause());
  document.addEventListener("click", ({ target }) => {
    const time = target.closest("[data-seek]")?.dataset.seek;
    if (!time) return;
    player.isPlaying = false;
    player.seek(Number(time));
    if (!target.closest("#parting")) panels[0].scrollIntoView({ block: "nearest" });
  });
  byId("runs").addEventListener("formdata", ({ formData }) => {
    for (const key of ["speed", "job", "why", "type"]) if (address.get(key)) formData.set(key, address.get(key));
    // Other runs part at another moment.
    if (!formData.has("why") || !formData.get("beside")) formData.set("t", player.time / 1e6);
  });

  const opening = parting ? showParting(parting, scrubber) : 0;
  if (parting?.is_rough) sharpenParting(opening, scrubber);
  player.seek(address.has("t") ? Number(address.get("t")) * 1e6 || 0 : opening);
  if (!parting && !address.has("t") && !document.hidden && !matchMedia("(prefers-reduced-motion: reduce)").matches) player.play();
}

function setUpStories(cells) {
  const fill = filler(byId("story"), "story");
  async function open(job, cell) {
    remember({ job, of: cell === cells[0] ? null : cell });
    byId("story").hidden = false;
    await fill({ job, cell, beside: cells.find((other) => other !== cell) ?? "" });
    // Each story stays beneath its own run.
    const stories = byId("story").querySelector(".stories");
    if (cell !== cells[0]) stories?.append(stories.firstElementChild);
  }
  document.addEventListener("job-chosen", async ({ target, detail }) => {
    const cell = target.closest("[data-cell]")?.dataset.cell ?? target.closest("form")?.elements.cell.value;
    player.pause();
    await open(detail.job, cell);
    byId("story").focus({ preventScroll: true });
    byId("story").scrollIntoView({ block: "nearest" });
  });
  byId("story").addEventListener("click", ({ target }) => {
    if (!target.matches("[data-close]")) return;
    byId("story").hidden = true;
    remember({ job: null, of: null });
  });
  if (/^\d{1,10}$/.test(address.get("job"))) open(address.get("job"), cells.find((cell) => cell === address.get("of")) ?? cells[0]);
}

function setUpJobs(form) {
  const fill = filler(form.querySelector("[data-fill]"), "jobs");
  const load = (button) => fill(Object.fromEntries(new FormData(form, button)));
  let typing;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    load(event.submitter);
  });
  form.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => load(), TYPING_MS);
  });
  // Enter would press the form's first button, which is a tab.
  form.elements.search.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
  load();
}

function setUpLog(form, buffers) {
  const [list, part, size] = [form.querySelector("[data-fill]"), byId("log-part"), Number(byId("replay").dataset.logPart)];
  const [fill, choice] = [filler(list, "log"), form.elements.cell];
  function describe() {
    const { events } = buffers[choice.selectedIndex].outline;
    const label = (index) => `Events ${number(index * size)} to ${number(Math.min((index + 1) * size, events) - 1)}`;
    setText(byId("log-size"), counted(events, "event"));
    part.replaceChildren(...Array.from({ length: Math.ceil(events / size) }, (_, index) => new Option(label(index), index)));
    part.hidden = events <= size;
  }
  choice.addEventListener("change", () => {
    describe();
    if (list.children.length) form.requestSubmit();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    fill({ cell: choice.value, ...(event.submitter?.name ? { first: event.submitter.value } : { from: player.time }) });
  });
  byId("log-download").addEventListener("click", async ({ target }) => {
    target.disabled = true;
    const response = await ask("log.csv", { cell: choice.value, part: part.value }, (text) => setText(byId("log-note"), text));
    const [, download] = response.headers.get("Content-Disposition").match(/filename="(.*)"/) ?? [, "log.csv"];
    const href = URL.createObjectURL(await response.blob());
    Object.assign(element("a"), { href, download }).click();
    URL.revokeObjectURL(href);
    setText(byId("log-note"), "");
    target.disabled = false;
  });
  describe();
}

async function askFirst(what, query) {
  return (await ask(what, query, (text) => setText(byId("loading").lastChild, text))).json();
}

function bufferOf(panel, outline) {
  const { cell } = panel.dataset;
  setText(panel.querySelector("h2 .hint"), counted(outline.jobs, "job") + (outline.stopped ? `, stopped because ${outline.stop_reason}` : ""));
  return new WindowBuffer(cell, outline, panel.querySelector("replay-viewer"), (text) => setText(byId("waiting"), text));
}

async function start() {
  const cells = panels.map(({ dataset }) => dataset.cell);
  const [cell, beside] = cells;
  const parting = beside && address.get("why") ? await askFirst("parting", partingQuery) : null;
  const outlines = parting?.outlines ?? (await Promise.all(cells.map((cell) => askFirst("outline", { cell }))));
  const buffers = panels.map((panel, index) => bufferOf(panel, outlines[index]));
  await customElements.whenDefined("replay-viewer");
  byId("loading").hidden = true;
  byId("player").hidden = false;
  remember({ cell, beside: beside ?? null, case: null });
  setUpPlayhead(buffers, parting);
  setUpStories(cells);
  setUpJobs(byId("jobs"));
  setUpLog(byId("log"), buffers);
}

start();

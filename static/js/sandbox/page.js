// The live sandbox. It reads one view of it over and over, and acts on it through the API. No field is ever replaced.
import { clock, counted, number, setText } from "../replay/common.js";
import { patch } from "./patch.js";

const RUNNING_MS = 350;
const PAUSED_MS = 1000;
const NOTICE_MS = 5000;
const root = document.getElementById("sandbox");
const viewer = root.querySelector("replay-viewer");
const byId = (id) => document.getElementById(id);
const query = new URLSearchParams(location.search);
let shown, timer, noticeTimer;
let looks = 0;
let isSecondClick = false;

// The frame shows its notice that the server has gone, and says when it is back.
const serverIsGone = () => htmx.trigger(document.body, "htmx:sendError");

async function look(asked = false) {
  clearTimeout(timer);
  const mine = ++looks;
  const response = await site.request(`${root.dataset.live}?${query}`).catch(() => null);
  const view = response?.ok ? await response.json().catch(() => null) : null;
  if (mine !== looks || response?.isSignedOut) return;
  // Deleted or outdated: the page itself says which.
  if ([404, 409].includes(response?.status)) return location.reload();
  if (response?.status === 400) return location.replace(location.pathname);
  if (!response || response.status > 500) return serverIsGone();
  byId("request-failed").hidden = Boolean(view);
  if (view) show(view, asked);
  if (!document.hidden) timer = setTimeout(look, view?.running ? RUNNING_MS : PAUSED_MS);
}

function show(view, asked) {
  viewer.show(view.window, view.now_us);
  for (const part of root.querySelectorAll("[data-part]")) patch(part, view.parts[part.dataset.part], asked);
  setText(byId("clock"), clock(view.now_us).slice(0, -2));
  setText(byId("run"), view.running ? "Pause" : "Run");
  if (byId("generator")) showGenerator(view);
  setText(byId("used"), `${number(view.actions)} of ${counted(view.most_actions, "action")} used`);
  setText(byId("closed"), view.closed);
  byId("closed").hidden = !view.closed;
  if (view.speed !== shown?.speed) showSpeed(view.speed);
  for (const box of root.querySelectorAll("[data-size]")) {
    if (box !== document.activeElement && !box.dataset.edited) box.value = view.sizes[box.dataset.size];
  }
  shown = view;
}

function showGenerator({ generating, arrivals_ended }) {
  setText(byId("generator"), generating ? "Stop generator" : "Start generator");
  setText(byId("arrivals-ended"), arrivals_ended);
  byId("generator").hidden = Boolean(arrivals_ended);
  byId("arrivals-ended").hidden = !arrivals_ended;
}

function showSpeed(speed) {
  const select = byId("speed");
  if (![...select.options].some(({ value }) => Number(value) === speed)) select.add(new Option(`${speed}×`, speed));
  select.value = speed;
}

function say(output, text, failed = false) {
  output.textContent = text;
  output.classList.toggle("text-danger", failed);
  if (output !== byId("notice")) return;
  output.hidden = !text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (output.hidden = true), NOTICE_MS);
}

/** Do something, and tell in `output` what `done` makes of the answer, or why it was refused. */
async function act(path, keys, done, { output = byId("notice"), method = "POST", key = "" } = {}) {
  const headers = { "Content-Type": "application/json", "Idempotency-Key": key };
  const response = await site.request(root.dataset.api + path, { method, headers, body: JSON.stringify(keys) }).catch(serverIsGone);
  if (response?.isSignedOut) return say(output, "This was not done, as you are signed out.", true);
  const answer = await response?.json?.().catch(() => null);
  if (!answer) return say(output, "The server did not answer, so this may not have been done.", true);
  const problem = ({ field, message }) => {
    const box = [...(output.form?.elements ?? [])].find((each) => each.name === field && !each.matches(":disabled"));
    return `${box?.labels?.[0]?.textContent ?? field}: ${message}`;
  };
  say(output, response.ok ? done(answer) : answer.detail.map?.(problem).join(" ") ?? answer.detail, !response.ok);
  look(true);
}

const control = (keys) => act("", keys, () => "", { method: "PATCH" });

/** The server acts once for each key. A form keeps its key for a double click, and until a request with it succeeds. */
function idempotencyKey(form) {
  if (!form.requestKey || (form.hasActed && !isSecondClick)) {
    Object.assign(form, { requestKey: crypto.getRandomValues(new Uint32Array(4)).join("-"), hasActed: false });
  }
  return form.requestKey;
}

function keysOf(form) {
  const filled = [...form.elements].filter((field) => field.name && field.value.trim() && !field.matches(":disabled"));
  return Object.fromEntries(filled.map((field) => [field.selectedOptions?.[0].dataset.name ?? field.name, field.value]));
}

function ask(changes) {
  for (const [name, value] of Object.entries(changes)) value === "" ? query.delete(name) : query.set(name, value);
  history.replaceState(null, "", `?${query}`);
  return look(true);
}

function showIncident() {
  const kind = root.querySelector("select[name=kind]");
  for (const fields of root.querySelectorAll("[data-incident]")) fields.hidden = fields.disabled = fields.dataset.incident !== kind.value;
}

root.addEventListener("submit", (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  if (form.id === "jobs") return submitter?.name && ask({ page: "", [submitter.name]: submitter.value });
  const done = (answer) => {
    form.hasActed = true;
    delete form.querySelector("[data-size]")?.dataset.edited;
    return form.dataset.done ?? `Added job ${answer.id}.`;
  };
  act(`/${form.dataset.act}`, keysOf(form), done, { output: form.querySelector("output"), key: idempotencyKey(form) });
});

root.addEventListener("click", ({ target, detail }) => {
  // Enter in a field also clicks its form's button, so this comes before every submit.
  isSecondClick = detail > 1;
  if (isSecondClick) return;
  const { id, dataset } = target.closest("button") ?? { dataset: {} };
  if (id === "run" && shown) control({ running: !shown.running });
  if (id === "generator" && shown) control({ generating: !shown.generating });
  if (dataset.stop) act("/incidents", { kind: "cancel", job: dataset.stop }, () => `Stopped job ${dataset.stop}.`);
  if (dataset.sendBack === undefined) return;
  const sent = ({ jobs }) => (jobs.length === 1 ? `Job ${jobs[0].was} is back as job ${jobs[0].id}.` : `Sent back ${counted(jobs.length, "job")}.`);
  act("/dead-letters/send-back", dataset.sendBack ? { jobs: [dataset.sendBack] } : {}, sent);
});

root.addEventListener("input", ({ target }) => {
  if (target.id === "speed") control({ speed: target.value });
  if (target.name === "search") ask({ search: target.value, page: "" });
  if (target.name === "kind") showIncident();
  if (target.dataset.size) target.dataset.edited = "1";
});

// Enter in the search box would press the form's first button, which is a tab.
byId("jobs").elements.search.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());

root.addEventListener("job-chosen", async ({ detail }) => {
  await ask({ job: detail.job });
  byId("story").scrollIntoView({ block: "nearest" });
});

root.addEventListener("worker-chosen", ({ detail: { pool, number: worker } }) => {
  act("/incidents", { kind: "crash", pool, worker }, () => `Killed worker ${worker}.`);
});

document.addEventListener("visibilitychange", () => document.hidden || look());
document.body.addEventListener("reconnected", () => look());
showIncident();
customElements.whenDefined("replay-viewer").then(() => look());

// Where the jobs are, and what each worker is doing. Its elements are made once and then updated in place.
import { announce, counted, element, number, setText } from "./common.js";

const PLACES = {
  ready: "Ready", waiting: "Retry or delay", taken: "With workers", done: "Done", dead: "Dead", dropped: "Dropped",
  merged: "Merged",
};
const STATES = ["busy", "idle", "down", "cut_off", "ejected", "stopping"];
const COPIES = {
  running: "running", connecting: "waiting for a connection", refused: "being refused by a limit", prefetched: "prefetched",
  retained: "kept by a stopping worker", sleeping: "backing off in a worker", unacknowledged: "unacknowledged",
};
const SCALERS = { hpa: "the HPA", keda: "KEDA", lambda: "Lambda", horizon: "Horizon" };
const inWords = (state) => state.replace("_", " ");

export class RunMap {
  node = element("div", "run-map");
  #shape;
  #updates = [];

  constructor(choosesWorkers) {
    this.choosesWorkers = choosesWorkers;
  }

  show(frame, leftOut, incidents) {
    const names = [frame.queues, frame.pools, frame.dependencies].map((rows) => rows.map((row) => row.name));
    const shape = JSON.stringify([names, leftOut]);
    if (shape !== this.#shape) this.#build(frame, leftOut);
    this.#shape = shape;
    for (const update of this.#updates) update(frame, incidents);
  }

  #text(tag, className, textOf) {
    const node = element(tag, className);
    this.#updates.push((...now) => setText(node, textOf(...now)));
    return node;
  }

  #build(frame, leftOut) {
    this.#updates = [];
    const omitted = Object.entries(leftOut).filter(([, count]) => count).map(([noun, count]) => counted(count, `more ${noun}`));
    const copies = ({ copies }) => Object.keys(COPIES).filter((key) => copies[key]).map((key) => `${number(copies[key])} ${COPIES[key]}`);
    const places = Object.keys(PLACES).filter((place) => place in frame.totals);
    const held = ({ held_back }) => held_back.map(({ by, jobs }) => `${number(jobs)} by ${by}`).join(" · ");
    this.node.replaceChildren(
      element("dl", "places", ...places.map((place) => this.#place(place))),
      element(
        "p", "hint happening",
        this.#text("span", "copies", (now) => `Deliveries: ${copies(now).join(" · ") || "none"}`),
        this.#text("span", "tag tag-warn", (_, incidents) => incidents.join("; ")),
      ),
      frame.held_back ? this.#text("p", "hint held-back", (now) => `Held back: ${held(now) || "none"}`) : "",
      frame.queues.length > 1 ? this.#queues(frame.queues, places) : "",
      element("div", "pools", ...frame.pools.map((pool, index) => this.#pool(pool, index))),
      ...frame.dependencies.map((_, index) => this.#dependency(index)),
      omitted.length ? element("p", "hint", `Not drawn: ${omitted.join(", ").replace("cys", "cies")}. The totals count them.`) : "",
    );
  }

  #place(place) {
    const tile = element("div", "", element("dt", "", PLACES[place]), this.#text("dd", "", ({ totals }) => number(totals[place])));
    tile.dataset.place = place;
    this.#updates.push(({ totals }) => tile.classList.toggle("is-zero", !totals[place]));
    return tile;
  }

  #queues(queues, places) {
    const head = element("tr", "", ...["queue", ...places.map((place) => PLACES[place])].map((label) => element("th", "", label.toLowerCase())));
    const rows = queues.map(({ name }, index) => {
      const counts = places.map((place) => this.#text("td", "", ({ queues }) => number(queues[index][place])));
      return element("tr", "", element("td", "", name), ...counts);
    });
    const table = element("table", "table table-sm figures queues", element("thead", "", head), element("tbody", "", ...rows));
    return Object.assign(element("div", "table-responsive", table), { tabIndex: 0 });
  }

  #pool({ name, scaler }, index) {
    const [squares, legend] = [element("div", "workers"), element("p", "hint key")];
    for (const state of STATES) {
      const entry = this.#text("span", "", ({ pools }) => `${number(pools[index].counts[state])} ${inWords(state)}`);
      entry.dataset.key = state;
      this.#updates.push(({ pools }) => (entry.hidden = STATES.indexOf(state) > 1 && !pools[index].counts[state]));
      legend.append(entry);
    }
    legend.append(this.#text("span", "", ({ pools }) => {
      const { slots, concurrency, states } = pools[index];
      const drawn = states.filter((state) => STATES[state]).length;
      return drawn < slots / concurrency ? `${number(drawn)} of ${counted(slots / concurrency, "worker")} drawn` : "";
    }));
    this.#updates.push(({ pools }) => this.#showWorkers(squares, pools[index]));
    const load = this.#text("span", "hint", ({ pools }) => {
      const { busy, slots, resting } = pools[index];
      return `${number(busy)} of ${counted(slots, "slot")} busy${resting ? `, ${number(resting)} resting` : ""}`;
    });
    const scaling = scaler && this.#text("p", "hint scaling", ({ pools }) => {
      const { like, size, min, max } = pools[index].scaler;
      return `Autoscaled${like ? ` like ${SCALERS[like]}` : ""} to ${counted(size, "worker")}, between ${number(min)} and ${number(max)}`;
    });
    return element("section", "pool", element("h3", "", name, " ", load), scaling ?? "", squares, legend);
  }

  #showWorkers(squares, pool) {
    while (squares.children.length < pool.states.length) squares.append(this.#worker(pool.name, squares.children.length));
    squares.classList.toggle("is-crowded", pool.slots / pool.concurrency > 32);
    [...squares.children].forEach((square, place) => {
      const [state, busy, isBad] = [STATES[pool.states[place]], pool.loads[place], pool.bad.includes(place)];
      square.hidden = !state;
      if (!state) return;
      const load = pool.concurrency > 1 ? `, ${number(busy)} of ${number(pool.concurrency)} slots` : busy && state !== "busy" ? ", busy" : "";
      const label = `Worker ${place}: ${inWords(state)}${load}${isBad ? ", never acknowledges" : ""}`;
      if (square.title === label) return;
      Object.assign(square, { title: label, ariaLabel: label });
      square.dataset.state = state;
      square.classList.toggle("is-bad", isBad);
      square.style.setProperty("--load", `${(100 * busy) / pool.concurrency}%`);
    });
  }

  #worker(pool, place) {
    const square = element(this.choosesWorkers ? "button" : "span", "worker", String(place));
    if (!this.choosesWorkers) return Object.assign(square, { role: "img" });
    square.addEventListener("click", () => announce(square, "worker-chosen", { pool, number: place }));
    return Object.assign(square, { type: "button" });
  }

  #dependency(index) {
    const calls = this.#text("span", "hint", ({ dependencies }) => {
      const { calls, capacity, waiting } = dependencies[index];
      if (waiting !== undefined && capacity) return `${number(calls)} of ${counted(capacity, "connection")} in use, ${number(waiting)} waiting`;
      return `${counted(calls, "call")}${capacity ? ` of a capacity of ${number(capacity)}` : ""}`;
    });
    const circuit = element("span");
    this.#updates.push(({ dependencies }) => {
      const state = dependencies[index].circuit;
      setText(circuit, state ? `breaker ${state}` : "");
      circuit.className = `tag tag-${{ closed: "good", open: "bad" }[state] ?? "warn"}`;
    });
    return element("h3", "dependency", this.#text("span", "", ({ dependencies }) => dependencies[index].name), " ", calls, " ", circuit);
  }
}

// One run's windows: the one on show, and the next, which is fetched while that plays.
import { ask } from "./client.js";
import { countUpTo } from "./common.js";

// A window that can draw at least this share of its attempts is played only as far as they go.
const MIN_DRAWN = 0.15;

export class WindowBuffer {
  #windows = [];
  #fetching = null;
  #page = 0;

  constructor(cell, outline, viewer, tell) {
    Object.assign(this, { cell, outline, viewer, tell });
  }

  /** A window for that moment: one with its exact state, or else one for playing at that `reach`. */
  windowAt(time, reach) {
    const fits = reach
      ? (each) => each.reach === reach && each.at <= time && time < each.until
      : ({ at, exact_from_us, exact_to_us, timeline }) =>
          (timeline.from_us === null ? exact_from_us : at) <= time && time <= Math.min(exact_to_us, timeline.to_us);
    return this.#windows.find(fits);
  }

  showPage(page) {
    [this.#page, this.#windows, this.#fetching] = [page, [], null];
  }

  /** Fetches from `at` on, giving up any other fetch. */
  load(at, reach, end) {
    if (this.#fetching?.at !== at || this.#fetching.reach !== reach) {
      const fetching = (this.#fetching = { at, reach });
      fetching.done = this.#fetch(fetching, Math.min(at + reach, end));
    }
    return this.#fetching.done;
  }

  async #fetch(fetching, until) {
    const { at, reach } = fetching;
    const response = await ask("window", { cell: this.cell, at, until, page: this.#page }, this.tell, () => this.#fetching === fetching);
    const window = await response?.json();
    if (this.#fetching !== fetching) return;
    const drawn = window.timeline.to_us;
    if (drawn < until && drawn - at > MIN_DRAWN * (until - at)) until = drawn;
    else if (drawn < until) window.timeline.to_us = at;
    this.#windows = [Object.assign(window, { at, until, reach }), ...this.#windows.slice(0, 2)];
    this.#fetching = null;
    this.tell("");
  }

  /** The next or the previous moment at which something happens in this run. */
  async stepFrom(time, direction, reach, end) {
    const isAround = (each) => each.at === time || (each.exact_from_us < time && time < each.exact_to_us);
    if (!this.#windows.some(isAround)) await this.load(time, reach, end);
    const window = this.#windows.find(isAround);
    if (!window) return time;
    if (direction > 0) return window.steps[countUpTo(window.steps, time)] ?? window.next_us ?? end;
    return window.steps[countUpTo(window.steps, time - 1) - 1] ?? window.exact_from_us;
  }
}

// <replay-viewer> draws one run at one moment: `viewer.show(window, time)`, with a window from engine.replay.
// It raises "job-chosen", as does any [data-job] button. With the attribute choose-workers it also raises
// "worker-chosen", and with page-workers "workers-paged", to ask for another page of the timeline's workers.
import { announce, clock, countUpTo, element, setText } from "./common.js";
import { RunMap } from "./map.js";
import { Timeline } from "./timeline.js";

const FEED_LENGTH = 12;
const MAX_MOMENTARY = 3;
const MOMENTARY_US = 5e6;

class Feed {
  #lines = Array.from({ length: FEED_LENGTH }, () =>
    element("li", "", element("time"), element("span", "", Object.assign(element("button", "job-link"), { type: "button" }), element("span"))),
  );
  #empty = element("p", "hint", "Nothing has happened lately.");
  node = element("section", "feed", element("div", "viewer-head", element("h3", "", "Activity")), this.#empty, element("ol", "", ...this.#lines));

  show(feed, time) {
    const count = countUpTo(feed, time, ([at]) => at);
    this.#empty.hidden = count > 0;
    this.#lines.forEach((line, age) => {
      line.hidden = age >= count;
      if (line.hidden) return;
      const [at, job, text, tone] = feed[count - 1 - age];
      const [button, words] = line.lastChild.children;
      setText(line.firstChild, clock(at));
      setText(button, job === null ? "" : `Job ${job}`);
      setText(words, job === null ? text : ` ${text}`);
      words.title = text; // A long line is cut short.
      button.hidden = job === null;
      button.dataset.job = job;
      line.dataset.tone = tone;
    });
  }
}

/** Every incident that is going on, and then the latest few of those that took no time. */
function happening(incidents, time) {
  const begun = incidents.filter(({ from_us }) => from_us <= time);
  const lasting = begun.filter(({ to_us }) => time < to_us);
  const momentary = begun.filter(({ from_us, to_us }) => from_us === to_us && time < to_us + MOMENTARY_US);
  return [...lasting, ...momentary.slice(-MAX_MOMENTARY)].map(({ text }) => text);
}

class Viewer extends HTMLElement {
  #views;

  show(window, time) {
    if (!this.#views) {
      const [map, timeline] = [new RunMap(this.hasAttribute("choose-workers")), new Timeline(this.hasAttribute("page-workers"))];
      this.#views = { map, timeline, feed: new Feed() };
      this.replaceChildren(this.#views.map.node, element("div", "viewer-details", this.#views.timeline.node, this.#views.feed.node));
    }
    const frame = window.frames[Math.max(countUpTo(window.frames, time, (each) => each.time_us) - 1, 0)];
    this.#views.map.show(frame, window.left_out, happening(window.incidents, time));
    this.#views.timeline.show(window.timeline, time);
    this.#views.feed.show(window.feed, time);
    this.frame = frame;
    this.dataset.time = time;
  }
}

customElements.define("replay-viewer", Viewer);

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-job]");
  if (button) announce(button, "job-chosen", { job: Number(button.dataset.job) });
});

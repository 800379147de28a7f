// The client, which asks the server about a run. For a large run it answers 202 until a worker has the answer.
const [POLL_MS, RETRY_MS] = [300, 2000];
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
const { replication } = document.getElementById("replay").dataset;

/** The run cannot be shown. `html` says why, if the server did. */
export class Refusal extends Error {
  constructor({ problem, html }) {
    super(problem);
    this.html = html;
  }
}

/** The response, or null once `isWanted` says that it no longer is. `tell` hears why it is taking long. */
export async function ask(what, query, tell, isWanted = () => true) {
  const url = `${what}?${new URLSearchParams({ replication, ...query })}`;
  while (isWanted()) {
    const response = await site.request(url).catch(() => null);
    if (!isWanted()) break;
    if (!response || response.isSignedOut || [502, 503, 504].includes(response.status)) {
      tell(response?.isSignedOut ? "Waiting for you to sign in." : "The server is not answering. Trying again.");
      await pause(RETRY_MS);
    } else if (response.status === 202) {
      tell((await response.json()).waiting);
      await pause(POLL_MS);
    } else if (response.ok) {
      return response;
    } else {
      const problem = response.status === 404 ? "This run no longer exists." : "The server could not answer. Reload the page to try again.";
      throw new Refusal(await response.json().catch(() => ({ problem })));
    }
  }
  return null;
}

/** A function that fills `target` with a fragment. Of several asked for, the last wins; focus stays by its id. */
export function filler(target, what) {
  const note = Object.assign(document.createElement("p"), { className: "hint my-2", role: "status" });
  let latest;
  return async (query) => {
    const mine = (latest = {});
    const tell = (text) => target.before(Object.assign(note, { textContent: text }));
    target.ariaBusy = true;
    const html = await (await ask(what, query, tell, () => latest === mine))?.text();
    if (latest !== mine) return;
    const focused = target.contains(document.activeElement) && document.activeElement.id;
    note.remove();
    Object.assign(target, { innerHTML: html, ariaBusy: false });
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  };
}

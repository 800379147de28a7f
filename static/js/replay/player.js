// The one playhead that every buffer follows. It moves only as far as they all have windows.
const WINDOW_SECONDS = 15;
const LONGEST_TICK_MS = 250;
// While the playhead is dragged, only the places where it rests are fetched.
const REST_MS = 60;

export class Player {
  time = 0;
  speed = 1;
  isPlaying = false;
  #tickedAt = 0;
  #frame;
  #resting;
  #steps = Promise.resolve();

  constructor(buffers, changed) {
    Object.assign(this, { buffers, changed });
    this.end = Math.max(...buffers.map(({ outline }) => outline.end_us));
  }

  get #reach() {
    return Math.ceil(this.speed * WINDOW_SECONDS * 1e6);
  }

  play() {
    if (this.time >= this.end) this.time = 0;
    this.isPlaying = true;
    this.#tickedAt = performance.now();
    this.#show();
  }

  pause() {
    this.isPlaying = false;
    this.#show();
  }

  seek(time) {
    this.time = Math.min(Math.max(Math.round(time), 0), this.end);
    this.isPlaying &&= this.time < this.end;
    this.#show(REST_MS);
  }

  setSpeed(speed) {
    this.speed = speed;
    this.#show();
  }

  step(direction) {
    this.pause();
    this.#steps = this.#steps.then(async () => {
      clearTimeout(this.#resting);
      const from = this.time;
      const times = await Promise.all(this.buffers.map((buffer) => buffer.stepFrom(from, direction, this.#reach, this.end)));
      if (this.time === from) this.seek(direction > 0 ? Math.min(...times) : Math.max(...times));
    });
  }

  #show(restMs = 0) {
    cancelAnimationFrame(this.#frame);
    clearTimeout(this.#resting);
    const { time, end, isPlaying } = this;
    const windows = this.buffers.map((buffer) => buffer.windowAt(time, isPlaying && this.#reach));
    this.buffers.forEach((buffer, index) => {
      buffer.viewer.ariaBusy = !windows[index];
      if (windows[index]) buffer.viewer.show(windows[index], time);
    });
    this.changed();
    const lacking = this.buffers.filter((_, index) => !windows[index]);
    if (lacking.length) {
      this.#resting = setTimeout(async () => {
        await Promise.all(lacking.map((buffer) => buffer.load(time, this.#reach, end)));
        this.#tickedAt = performance.now();
        if (this.time === time) this.#show();
      }, restMs);
    } else if (isPlaying) {
      this.buffers.forEach((buffer, index) => {
        const { until } = windows[index];
        if (until < end && !buffer.windowAt(until, this.#reach)) buffer.load(until, this.#reach, end);
      });
      this.#frame = requestAnimationFrame(() => this.#tick(Math.min(...windows.map(({ until }) => until))));
    }
  }

  #tick(limit) {
    const elapsed = Math.min(performance.now() - this.#tickedAt, LONGEST_TICK_MS);
    this.#tickedAt = performance.now();
    this.time = Math.min(this.time + Math.ceil(elapsed * 1000 * this.speed), limit);
    this.isPlaying = this.time < this.end;
    this.#show();
  }
}

// The backlog of each run over its whole length, with its incidents and the playhead.
import { clock, number, redrawWhenNeeded, surface, ticks } from "./common.js";

const [TOP, AXIS] = [20, 18];
// A long, quiet wait for the last retries gets this share of the width.
const TAIL = 0.1;

export class Scrubber {
  #time = 0;
  #parting = null;

  /** `looks` has each run's `colour` and `isDashed`. `type` names the jobs drawn, if not all. */
  constructor(canvas, slider, { outlines, looks, type }, seek) {
    Object.assign(this, { canvas, slider, outlines, looks, type });
    [this.busy, this.end] = ["busy_us", "end_us"].map((key) => Math.max(...outlines.map((outline) => outline[key])));
    if (this.end <= this.busy / (1 - TAIL)) this.busy = this.end;
    this.incidents = [...new Map(outlines.flatMap(({ incidents }) => incidents).map((each) => [each.text, each])).values()];
    this.knee = this.busy < this.end ? 1 - TAIL : 1;
    slider.addEventListener("input", () => seek(this.#timeAt(slider.value / slider.max)));
    redrawWhenNeeded(canvas, () => this.#draw());
  }

  show(time) {
    this.#time = time;
    this.slider.value = this.#shareAt(time) * this.slider.max;
    this.slider.ariaValueText = clock(time);
    this.#draw();
  }

  mark(parting) {
    this.#parting = parting;
    this.#draw();
  }

  #shareAt(time) {
    const { busy, end, knee } = this;
    return time <= busy ? (time / busy) * knee : Math.min(knee + ((time - busy) / (end - busy)) * TAIL, 1);
  }

  #timeAt(share) {
    const { busy, end, knee } = this;
    return share === 1 ? end : share <= knee ? (share / knee) * busy : busy + ((share - knee) / TAIL) * (end - busy);
  }

  #draw() {
    const { pen, width, height, colour } = surface(this.canvas);
    const [most, floor] = [Math.max(1, ...this.outlines.flatMap(({ backlog }) => backlog)), height - AXIS];
    const x = (time) => 1 + this.#shareAt(time) * (width - 2);
    const y = (count) => floor - (count / most) * (floor - TOP);

    pen.fillStyle = colour("track");
    pen.fillRect(0, 0, width, floor);
    pen.fillStyle = colour("absent");
    pen.globalAlpha = 0.55;
    for (const { from_us, to_us } of this.incidents) pen.fillRect(x(from_us), 0, Math.max(x(to_us) - x(from_us), 2), floor);
    const lines = this.outlines.map(({ edges_us, backlog }, index) => {
      const line = new Path2D();
      line.moveTo(x(0), floor);
      edges_us.forEach((time, place) => {
        for (const edge of [time, edges_us[place + 1] ?? time]) line.lineTo(x(edge), y(backlog[place]));
      });
      const area = new Path2D(line);
      area.lineTo(x(edges_us.at(-1)), floor);
      [pen.fillStyle, pen.globalAlpha] = [this.looks[index].colour, 0.12];
      if (!this.looks[index].isDashed) pen.fill(area);
      return line;
    });
    // The lines come last, so that neither is tinted by the other's area.
    [pen.globalAlpha, pen.lineWidth, pen.lineJoin] = [1, 2, "round"];
    this.looks.forEach((look, index) => {
      pen.strokeStyle = look.colour;
      pen.setLineDash(look.isDashed ? [5, 5] : []);
      pen.stroke(lines[index]);
    });

    pen.fillStyle = colour("muted");
    const title = `backlog${this.type ? ` of ${this.type}` : ""}, up to ${number(most)}`;
    pen.fillText(title, 8, 10);
    let written = 8 + pen.measureText(title).width;
    for (const { from_us, text } of this.incidents) {
      const [kind, left] = [text.split(" ")[0], x(from_us) + 4];
      const right = left + pen.measureText(kind).width;
      if (left < written + 8 || right > width) continue;
      pen.fillText(kind, left, 10);
      written = right;
    }
    const tail = this.knee < 1 ? `… ${clock(this.end).slice(0, -4)}` : "";
    const room = width - (tail && pen.measureText(tail).width + 8);
    for (const [time, label] of ticks(0, this.busy, (width * this.knee) / 90)) {
      const size = pen.measureText(label).width;
      const left = Math.max(x(time) - size / 2, 0);
      if (left + size < room) pen.fillText(label, left, height - AXIS / 2);
    }
    pen.fillText(tail, room + 8, height - AXIS / 2);
    if (tail) for (let top = 0; top < floor; top += 6) pen.fillRect(x(this.busy), top, 1, 3);
    pen.fillStyle = getComputedStyle(this.canvas).color;
    if (this.#parting !== null) {
      pen.beginPath();
      for (const [right, up] of [[-6, 0], [6, 0], [0, 8]]) pen.lineTo(x(this.#parting) + right, floor - up);
      pen.fill();
    }
    pen.fillRect(x(this.#time) - 1, 0, 2, floor);
  }
}

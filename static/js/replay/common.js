// What the replay's views share. Times are microseconds.
const UNITS = [[172800e6, 86400e6, "d"], [7200e6, 3600e6, "h"], [120e6, 60e6, "min"], [1e6, 1e6, "s"], [0, 1e3, "ms"]];
const numbers = new Intl.NumberFormat("en");
const padded = (number, width) => String(Math.floor(number)).padStart(width, "0");

export const number = (value) => numbers.format(value);
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** As the `clock` template filter writes it. */
export function clock(us) {
  const seconds = Math.floor(us / 1e6);
  const [days, hours, minutes] = [Math.floor(seconds / 86400), Math.floor(seconds / 3600) % 24, Math.floor(seconds / 60) % 60];
  const start = seconds < 3600 ? minutes : `${days ? `${number(days)} d ` : ""}${hours}:${padded(minutes, 2)}`;
  return `${start}:${padded(seconds % 60, 2)}.${padded((us % 1e6) / 1000, 3)}`;
}

export function span(us) {
  const [, size, unit] = UNITS.find(([start]) => us >= start);
  return `${number(Number((us / size).toPrecision(3)))} ${unit}`;
}

/** Round times from `from` to `to`, about `count` of them, each with its label. */
export function ticks(from, to, count) {
  const least = (to - from) / Math.max(count, 1);
  const decimal = (unit) => [1, 2, 5, 10].map((step) => step * unit * 10 ** Math.floor(Math.log10(Math.max(least / unit, 1))));
  const clockwise = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200].map((seconds) => seconds * 1e6);
  const step = [...(least < 1e6 ? decimal(1e3) : []), ...clockwise, ...decimal(86400e6)].find((each) => each >= least);
  const first = Math.ceil(Math.max(from, 0) / step);
  return Array.from({ length: Math.max(Math.floor(to / step) - first + 1, 0) }, (_, index) => {
    const time = (first + index) * step;
    return [time, step >= 86400e6 ? span(time) : clock(time).slice(0, step >= 1e6 ? -4 : undefined)];
  });
}

/** How many of the sorted items come no later than `time`. */
export function countUpTo(items, time, timeOf = (item) => item) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timeOf(items[middle]) <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Children that are strings become text, never markup. */
export function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Writing only what has changed keeps a selection, and spares the layout. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function announce(node, name, detail) {
  node.dispatchEvent(new CustomEvent(name, { detail, bubbles: true }));
}

/** A cleared canvas whose units are CSS pixels, and the theme's colours. */
export function surface(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const [pen, style, known] = [canvas.getContext("2d"), getComputedStyle(canvas), {}];
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, height, colour: (name) => (known[name] ??= style.getPropertyValue(`--ql-${name}`).trim()) };
}

export function redrawWhenNeeded(canvas, draw) {
  new ResizeObserver(draw).observe(canvas);
  document.addEventListener("themechange", draw);
}

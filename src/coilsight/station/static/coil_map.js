// The zoomable map of a coil. Every defect is in the browser, so moving about needs no request.
// Loops over all defects count with an index: iterators take several times as long.

import { number, request } from "./common.js";

const SIDES = ["top", "bottom"];
/** With more defects than this in view, each is a dot written straight into the pixels. */
const MOST_SHAPES = 4000;
const MOST_RINGS = 300;
const REACH_PX = 14;

/** The columns that `/api/coils/{key}/map` packs, with its header's fields. */
export async function loadDefects(path) {
  const buffer = await (await request(`/api${path}/map`)).arrayBuffer();
  const size = new DataView(buffer).getUint32(0, true);
  const data = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, size)));
  data.columns.forEach((name, i) => (data[name] = new Float32Array(buffer, 4 + size + 4 * data.count * i, data.count)));
  data.numbers = new Float64Array(data.number_low);
  for (let i = 0; i < data.count; i++) data.numbers[i] += data.number_high[i] * 65536;
  return data;
}

/** From 0 to `size`, widened so that no position is left off. */
function extent(values, size) {
  let [low, high] = [0, size ?? 0];
  for (let i = 0; i < values.length; i++) {
    if (values[i] < low) low = values[i];
    if (values[i] > high) high = values[i];
  }
  return [low, high > low ? high : 1];
}

function ticks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= (high - low) / most);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => Number(((first + i) * step).toPrecision(10)));
}

export class CoilMap {
  /** `onPick` gets a clicked defect's number, and `onView` how many defects are in view. */
  constructor(canvas, coil, data, { onPick, onView }) {
    Object.assign(this, { canvas, coil, data, onPick, onView, hidden: new Set(), selected: -1 });
    const metric = !data.in_pixels;
    const [start, end] = extent(data.down, metric ? coil.length_m : 0);
    this.gaps = coil.gaps.map((gap) => [metric ? gap.from_m : gap.from_row, metric ? gap.to_m : gap.to_row, gap.side]);
    const reach = this.gaps.reduce((most, [from, to]) => Math.max(most, to ?? (from ?? 0) * 1.04), end);
    // A gap without a start or an end gets some room beyond the coil.
    const before = this.gaps.some(([from, to]) => from == null && to != null) ? 0.04 * (reach - start) : 0;
    this.whole = this.view = [start - before, reach];
    this.across = extent(data.cross, metric ? coil.width_mm : 0);
    this.sides = SIDES.includes(coil.sides) && data.side.every((side) => SIDES[side] === coil.sides) ? [coil.sides] : SIDES;
    this.offenders = new Set(coil.findings.filter(({ status }) => status === "broken").flatMap(({ defects }) => defects ?? []));
    // The most frequent class comes first, so that rare ones are drawn over it.
    this.members = data.classes.map(() => []);
    for (let i = 0; i < data.count; i++) this.members[data.kind[i]].push(i);
    this.listen();
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  zoomTo(from, to) {
    const [low, high] = this.whole;
    const span = Math.min(Math.max(to - from, this.data.in_pixels ? 50 : 0.2), high - low);
    const start = Math.min(Math.max((from + to - span) / 2, low), high - span);
    this.view = [start, start + span];
    this.redraw();
  }

  zoomBy(factor, about = (this.view[0] + this.view[1]) / 2) {
    this.zoomTo(...this.view.map((end) => about + (end - about) / factor));
  }

  panBy(share) {
    this.zoomTo(...this.view.map((end) => end + share * (this.view[1] - this.view[0])));
  }

  select(defect) {
    this.selected = this.data.numbers.indexOf(defect);
    this.redraw();
  }

  redraw() {
    this.pending ??= requestAnimationFrame(() => this.draw());
  }

  listen() {
    const { canvas } = this;
    let drag = null;
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY / 400), this.positionAt(event.offsetX));
    });
    canvas.onpointerdown = (event) => {
      drag = { x: event.offsetX, moved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!drag || (!drag.moved && Math.abs(event.offsetX - drag.x) < 4)) return;
      this.panBy((drag.x - event.offsetX) / this.width);
      drag = { x: event.offsetX, moved: true };
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.moved) this.pick(event.offsetX, event.offsetY);
      drag = null;
    };
    canvas.onkeydown = (event) => {
      const moves = { "+": () => this.zoomBy(2), "-": () => this.zoomBy(0.5), ArrowLeft: () => this.panBy(-0.25), ArrowRight: () => this.panBy(0.25) };
      moves[event.key]?.();
    };
  }

  positionAt(x) {
    return this.view[0] + ((x - this.left) / this.width) * (this.view[1] - this.view[0]);
  }

  x(position) {
    return this.left + ((position - this.view[0]) / (this.view[1] - this.view[0])) * this.width;
  }

  y(lane, cross) {
    const share = Number.isNaN(cross) ? 0.5 : (cross - this.across[0]) / (this.across[1] - this.across[0]);
    return lane.top + share * lane.height;
  }

  /** Call `visit(index, x, y, lane)` for each defect in view. One of no known side shows on every side. */
  eachInView(visit) {
    const { down, cross, long, side } = this.data;
    const [from, to] = this.view;
    this.members.forEach((members, kind) => {
      if (this.hidden.has(kind)) return;
      for (let at = 0; at < members.length; at++) {
        const i = members[at];
        const half = long[i] / 2 || 0;
        if (!(down[i] + half >= from && down[i] - half <= to)) continue;
        for (let place = 0; place < this.lanes.length; place++) {
          const lane = this.lanes[place];
          if (side[i] === lane.code || side[i] === 2) visit(i, this.x(down[i]), this.y(lane, cross[i]), lane);
        }
      }
    });
  }

  pick(x, y) {
    const scale = this.width / (this.view[1] - this.view[0]);
    let [best, least] = [-1, REACH_PX];
    this.eachInView((i, markX, markY) => {
      const along = Math.max(Math.abs(markX - x) - (this.data.long[i] * scale / 2 || 0), 0);
      const distance = Math.hypot(along, markY - y);
      if (distance <= least) [best, least] = [i, distance];
    });
    if (best >= 0) this.onPick(this.data.numbers[best]);
  }

  draw() {
    this.pending = null;
    const { canvas } = this;
    const style = getComputedStyle(canvas);
    const [em, ratio] = [parseFloat(style.fontSize), devicePixelRatio];
    Object.assign(canvas, { width: canvas.clientWidth * ratio, height: canvas.clientHeight * ratio });
    const context = canvas.getContext("2d");
    context.scale(ratio, ratio);
    context.font = `${0.85 * em}px ${style.fontFamily}`;
    this.left = Math.round(5 * em);
    this.width = canvas.clientWidth - this.left - Math.round(em);
    const pitch = (canvas.clientHeight - 2.4 * em) / this.sides.length;
    this.lanes = this.sides.map((name, i) => ({ name, code: SIDES.indexOf(name), top: Math.round(i * pitch + 1.4 * em), height: Math.round(pitch - 1.4 * em) }));
    this.drawFrame(context, em);
    context.beginPath();
    context.rect(this.left - 5, 0, this.width + 10, canvas.clientHeight);
    context.clip();
    this.drawGaps(context);
    this.drawDefects(context);
  }

  drawFrame(context, em) {
    const [alongUnit, acrossUnit] = this.data.in_pixels ? ["px", "px"] : ["m", "mm"];
    const along = ticks(...this.view, this.width / (7 * em));
    const text = (words, x, y, align) => {
      Object.assign(context, { fillStyle: "#9fadbd", textAlign: align, textBaseline: "middle" });
      context.fillText(words, x, y);
    };
    for (const lane of this.lanes) {
      context.fillStyle = "#e4e9ee";
      context.fillRect(this.left, lane.top, this.width, lane.height);
      context.fillStyle = "#cdd5dd";
      for (const tick of along) context.fillRect(Math.round(this.x(tick)), lane.top, 1, lane.height);
      text(lane.name.toUpperCase(), this.left, lane.top - 0.6 * em, "left");
      for (const tick of ticks(...this.across, 4)) text(`${number(tick)} ${acrossUnit}`, this.left - 0.4 * em, this.y(lane, tick), "right");
    }
    const bottom = this.canvas.clientHeight - 1.6 * em;
    for (const tick of along) text(`${tick.toLocaleString("en")} ${alongUnit}`, Math.min(this.x(tick), this.left + this.width - em), bottom, "center");
    const [start, end] = this.view.map((each) => (this.width * (each - this.whole[0])) / (this.whole[1] - this.whole[0]));
    context.fillStyle = "#323d4b";
    context.fillRect(this.left, bottom + em, this.width, 5);
    context.fillStyle = "#74b4f7";
    if (end - start < this.width - 1) context.fillRect(this.left + start, bottom + em, Math.max(end - start, 3), 5);
  }

  drawGaps(context) {
    const tile = new OffscreenCanvas(8, 8).getContext("2d");
    tile.fillStyle = "#ffe9b3";
    tile.fillRect(0, 0, 8, 8);
    tile.fillStyle = "#52606d";
    for (let i = 0; i < 8; i++) tile.fillRect(i, 7 - i, 2, 1);
    context.fillStyle = context.createPattern(tile.canvas, "repeat");
    for (const [from, to, side] of this.gaps) {
      const [start, end] = [Math.max(from ?? -Infinity, this.view[0]), Math.min(to ?? Infinity, this.view[1])].map((each) => this.x(each));
      for (const lane of this.lanes) {
        if (end >= start && (side === lane.name || !SIDES.includes(side))) context.fillRect(start, lane.top, Math.max(end - start, 2), lane.height);
      }
    }
  }

  drawDefects(context) {
    const { classes, colours, kind, long, numbers, wide } = this.data;
    const rings = [];
    let marks = 0;
    let defects = 0;
    let last = -1;
    this.eachInView((i, x, y) => {
      marks += 1;
      defects += i !== last;
      last = i;
      if (i === this.selected || (rings.length < MOST_RINGS && this.offenders.has(numbers[i]))) rings.push([i, x, y]);
    });
    const dense = marks > MOST_SHAPES;
    if (dense) this.drawDots(context, marks);
    const [alongScale, least] = [this.width / (this.view[1] - this.view[0]), marks > 600 ? 4 : 7];
    this.eachInView((i, x, y, lane) => {
      const length = long[i] * alongScale || 0;
      if (dense && length < 6) return;
      const [w, h] = [Math.max(length, least), Math.max((wide[i] * lane.height) / (this.across[1] - this.across[0]) || 0, least)];
      context.fillStyle = colours[classes[kind[i]]];
      context.beginPath();
      context.roundRect(x - w / 2, y - h / 2, w, h, 3);
      context.fill();
    });
    for (const [i, x, y] of rings) {
      Object.assign(context, i === this.selected ? { strokeStyle: "#0b5cc4", lineWidth: 3 } : { strokeStyle: "#11161c", lineWidth: 1.5 });
      context.beginPath();
      context.arc(x, y, i === this.selected ? 11 : 7, 0, 2 * Math.PI);
      context.stroke();
    }
    this.onView(defects);
  }

  /** Dots of common classes are small and faint, so that their density shows; those of rare ones stand out. */
  drawDots(context, marks) {
    const [width, height] = [this.canvas.clientWidth, this.canvas.clientHeight];
    const image = new ImageData(width, height);
    const pixels = image.data;
    const crowded = marks > (this.width * height) / 20;
    const inks = this.data.classes.map((name, kind) => {
      const share = this.members[kind].length / this.data.count;
      const rgb = [1, 3, 5].map((at) => parseInt(this.data.colours[name].slice(at, at + 2), 16));
      return share * marks < 2000 ? { rgb, size: 3, alpha: 255 } : { rgb, size: crowded ? 1 : 2, alpha: crowded ? 120 : 190 };
    });
    this.eachInView((i, x, y) => {
      const { rgb, size, alpha } = inks[this.data.kind[i]];
      if (x < this.left || x > this.left + this.width) return;
      const corner = Math.round(y - size / 2) * width + Math.round(x - size / 2);
      for (let cell = 0; cell < size * size; cell++) {
        const at = 4 * (corner + Math.floor(cell / size) * width + (cell % size));
        pixels[at] = rgb[0];
        pixels[at + 1] = rgb[1];
        pixels[at + 2] = rgb[2];
        pixels[at + 3] += alpha;
      }
    });
    const layer = new OffscreenCanvas(width, height);
    layer.getContext("2d").putImageData(image, 0, 0);
    context.drawImage(layer, 0, 0);
  }
}

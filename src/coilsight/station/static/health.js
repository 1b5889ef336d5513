import { $, coilPath, count, el, every, fill, fixed, get, number, percent, watchAlarms, words } from "./common.js";

const COILS = 40;
const LITTLE_HEADROOM = 0.15;
/** A rate stands out when it is this many times the median of the coils shown, and rests on enough defects. */
const UNUSUAL = { factor: 3, defects: 5 };
const SVG = "http://www.w3.org/2000/svg";

function trend(values, top = 1.2 * Math.max(...values, 1e-9)) {
  const [svg, line] = ["svg", "polyline"].map((name) => document.createElementNS(SVG, name));
  svg.setAttribute("class", "trend");
  svg.setAttribute("viewBox", `0 -0.08 ${Math.max(values.length - 1, 1)} 1.16`);
  svg.setAttribute("preserveAspectRatio", "none");
  line.setAttribute("points", values.map((value, i) => `${i},${1 - value / top}`).join(" "));
  svg.append(line);
  return svg;
}

function cameraRow(camera, history) {
  const missed = (each) => each.lost_frames + each.skipped_frames;
  const cell = (text, note, read, { top, tone = "" } = {}) =>
    el("td", {}, el(`b.${tone}`, {}, text), el("span.soft", {}, ` ${note}`), trend(history.map(({ cameras }) => read(cameras[camera.name])).filter((value) => value != null), top));
  const trouble = camera.trouble || (camera.blind && "blind");
  return el("tr", {},
    el("td", {}, el("b", {}, camera.name), el(trouble ? "span.fail" : "span.soft", {}, trouble || "seeing")),
    cell(fixed(camera.mpx_per_s, 1), "Mpx/s", (each) => each.mpx_per_s),
    cell(percent(camera.headroom), `buffer ${percent(camera.buffer_share)}`, (each) => each.headroom, { top: 1, tone: camera.headroom < LITTLE_HEADROOM ? "hold" : "" }),
    cell(fixed(camera.light_level), `threshold ${number(camera.threshold)}`, (each) => each.light_level),
    cell(fixed(missed(camera)), `of ${fixed(camera.frames + camera.lost_frames)}`, missed, { tone: missed(camera) ? "hold" : "" }));
}

async function showLine() {
  const { line, history } = await get("/health");
  const readout = (name, value, unit = "", tone = "") => el(`div.${tone}`, {}, el("span", {}, name), el("b", {}, value), el("i", {}, unit));
  const stale = Object.keys(line.inputs).filter((name) => line.inputs[name].stale);
  fill($("summary"),
    readout("Throughput", fixed(line.cameras.reduce((sum, camera) => sum + camera.mpx_per_s, 0)), "Mpx/s"),
    readout("Alarm delay, 99%", fixed(line.latency_ms.p99), "ms"),
    readout("Alarms", fixed(line.alarms_raised)),
    readout("Coils", fixed(line.coils_finished)),
    line.store.ok ? readout("Store", "working") : readout("Store", "failing", line.store.error, "fail"),
    Object.entries(line.plant).map(([name, link]) => readout(name, link.ok ? "connected" : "down", link.error, link.ok ? "" : "fail")),
    stale.length > 0 && readout("Stale inputs", stale.join(", "), "", "hold"));
  fill($("cameras"), line.cameras.map((camera) => cameraRow(camera, history)));
}

async function showRates() {
  const coils = (await get(`/coils?limit=${COILS}`)).reverse();
  const perKm = coils.some((coil) => coil.length_m > 0);
  const shown = coils.filter((coil) => !perKm || coil.length_m > 0);
  const total = (name) => shown.reduce((sum, coil) => sum + defectsOf(coil, name), 0);
  const defectsOf = (coil, name) => (Object.hasOwn(coil.classes, name) ? coil.classes[name] : 0);
  const names = [...new Set(shown.flatMap((coil) => Object.keys(coil.classes)))].sort((a, b) => total(b) - total(a));
  $("rates-note").textContent = `defects ${perKm ? "per km" : "per coil"} on the last ${count(shown.length, "coil")}, the newest on the right; amber is over ${UNUSUAL.factor} times the median`;
  fill($("rates"), !names.length && el("p.soft", {}, "No finished coil has a defect yet."), names.map((name) => {
    const rates = shown.map((coil) => defectsOf(coil, name) / (perKm ? coil.length_m / 1000 : 1));
    const median = rates.toSorted((a, b) => a - b)[rates.length >> 1];
    const tone = (i) => (rates[i] > UNUSUAL.factor * median && defectsOf(shown[i], name) >= UNUSUAL.defects ? "hold" : "");
    const bar = (coil, i) => el(`a.${tone(i)}`, { href: coilPath(coil.key), title: `${coil.coil}: ${number(rates[i])}`, style: { "--share": `${(100 * rates[i]) / Math.max(...rates)}%` } });
    return el("div", {},
      el("div.row", {}, el("b", {}, words(name)), el("span.soft", {}, "last ", el(`b.${tone(rates.length - 1)}`, {}, number(rates.at(-1))), ` · median ${number(median)}`)),
      el("div.bars", {}, shown.map(bar)));
  }));
}

if ($("cameras")) every(2000, showLine);
every(10000, showRates);
watchAlarms();

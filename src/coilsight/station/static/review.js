import { $, ask, coilPath, count, el, fill, fixed, get, number, onKeys, percent, person, post, signIn, toast, watchAlarms, words } from "./common.js";
import "./models.js";

const KEYS = "0123456789qwertyuipasdfghjklzxcvbm";
const WHY = {
  costly: "A mistake here would cost most",
  doubtful: "The model is in doubt",
  large: "One of the largest",
  sample: "Drawn at random, as a check",
};

const seen = new Set();
const done = [];
let queue = [];
let classes = [];
let labels = {};
let outline = true;
/** Key presses are handled in turn, so that each meets the candidate that followed the one before. */
let turn = Promise.resolve();

const address = (item) => `${coilPath(item.coil_key)}/defects/${item.defect}`;
const picture = (item) => `/api${address(item)}/picture?outline=${outline}`;
const inTurn = (work) => () => (turn = turn.then(work).catch((error) => toast(error.message)));

async function refill() {
  const state = await get(`/review?limit=${Math.min(48 + seen.size, 500)}`);
  ({ labels } = state);
  classes = [...new Set([...classes, ...state.classes])];
  queue = state.queue.filter((item) => !seen.has(address(item)));
  show();
}

function show() {
  const [item] = queue;
  $("progress").textContent = `${count(Object.values(labels).reduce((sum, each) => sum + each, 0), "label")} in the store`;
  $("work").hidden = !item;
  $("done").hidden = Boolean(item);
  fill($("next"), queue.slice(1, 11).map((next) => el("div.frozen", {}, el("img", { src: picture(next), alt: "" }))));
  if (!item) return;
  $("crop").src = picture(item);
  $("why").textContent = WHY[item.why];
  fill($("place"), el("a", { href: coilPath(item.coil_key) }, item.coil),
    ` · ${item.side} · ${fixed(item.down_m, 1)} m · ${number(item.length_mm)} × ${number(item.width_mm)} mm`);
  $("accept").disabled = !item.class;
  fill($("choices"), classes.map((name, place) => {
    const chance = item.probabilities[name];
    return el(name === item.class ? "button.decided" : "button", { onclick: inTurn(() => label(name)), style: { "--chance": `${100 * (chance ?? 0)}%` } },
      KEYS[place] && el("kbd", {}, KEYS[place].toUpperCase()),
      el("span.grow", {}, name === "none" ? "harmless" : words(name), el("small", {}, labels[name] > 0 && ` · ${fixed(labels[name])} so far`)),
      chance >= 0.005 && el("small", {}, percent(chance)));
  }));
}

/** Label the first candidate or, without a name, pass over it. */
async function label(name) {
  const [item] = queue;
  if (!item || (name && !(await signIn()))) return;
  if (name) {
    ({ label: name } = await post(`${address(item)}/label`, { label: name, person: person() }));
    labels[name] = (labels[name] ?? 0) + 1;
    if (!classes.includes(name)) classes.push(name);
  } else seen.add(address(item));
  done.push([queue.shift(), name]);
  await (queue.length ? show() : refill());
}

async function undo() {
  if (!done.length) return;
  const [item, name] = done.at(-1);
  if (name) {
    await post(`${address(item)}/label`, { label: null, person: person() });
    labels[name] -= 1;
  }
  done.pop();
  queue.unshift(item);
  show();
}

async function newClass() {
  const answer = await ask({ title: "Label with a new class", confirm: "Label", fields: { name: "Class" }, signed: true });
  if (answer) await label(answer.name);
}

const controls = {
  accept: ["Enter", () => queue[0]?.class && label(queue[0].class)],
  skip: ["ArrowRight", () => label(null)],
  undo: ["ArrowLeft", undo],
  outline: ["o", () => show((outline = !outline))],
  "new-class": ["n", newClass],
};
for (const [id, [, work]] of Object.entries(controls)) $(id).onclick = inTurn(work);
onKeys((key) => {
  const name = key.length === 1 && classes[KEYS.indexOf(key)];
  const work = name ? () => label(name) : Object.values(controls).find(([own]) => own === key)?.[1];
  return work && inTurn(work);
});
watchAlarms();
inTurn(refill)();
setInterval(inTurn(() => queue.length || refill()), 5000);

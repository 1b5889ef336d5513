// What every page shares: building elements, calling the API, asking the user, and following the line.
// Text only ever enters the page through text nodes, so nothing that a user typed can become markup.

export const $ = (id) => document.getElementById(id);

/** An element. `properties` are set on it, except `style` (CSS properties) and those with a dash (attributes). */
export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.className = classes.join(" ");
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.entries(value).forEach((pair) => element.style.setProperty(...pair));
    else if (key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

/** Set a text only if it has changed, so that a steady page costs no drawing. */
export function say(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

const formats = [0, 1, 2, 3].map((n) => new Intl.NumberFormat("en", { minimumFractionDigits: n, maximumFractionDigits: n }));
const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const moments = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

export const fixed = (value, digits = 0) => (value == null ? "–" : formats[digits].format(value));
export const number = (value) => (value == null || Math.abs(value) >= 100 ? fixed(value) : significant.format(value));
export const when = (time) => moments.format(new Date(time));
export const words = (name) => (name || "unclassified").replaceAll("_", " ");
export const count = (n, noun) => `${fixed(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
export const coilPath = (key) => `/coils/${encodeURIComponent(key)}`;

/** Only all shows as 100%, and only none as 0%. */
export function percent(share) {
  if (share == null) return "–";
  if (share === 0 || share === 1) return `${share * 100}%`;
  return share < 0.001 ? "<0.1%" : share > 0.999 ? ">99.9%" : `${fixed(100 * share, 1)}%`;
}

export function verdictBadge({ verdict, person, state }) {
  const names = person ? { pass: "released", fail: "rejected", hold: "held" } : { hold: "held" };
  const missing = state === "running" ? "running" : "not graded";
  return el(`span.badge.${verdict ?? "soft"}`, {}, names[verdict] ?? verdict ?? missing);
}

export const actionBadge = (action) => el(`span.badge.action.${action}`, {}, words(action));

/** The head of a long defect has reached the mill, and its tail has not. */
export const inMill = (alarm) => alarm.kind === "defect" && alarm.to_mill_m < 0 && !alarm.cleared_at;

export function timeLeft(alarm) {
  if (alarm.to_mill_m == null) return alarm.cleared_at ? "over" : "";
  if (alarm.to_mill_m < 0) return inMill(alarm) ? "now" : "passed";
  return alarm.to_mill_s == null ? `${fixed(alarm.to_mill_m)} m` : `${Math.floor(alarm.to_mill_s)} s`;
}

export async function request(path, options = {}) {
  const reply = await fetch(location.origin + path, options);
  if (!reply.ok) throw new Error((await reply.json().catch(() => ({}))).error ?? `The station answered ${reply.status}`);
  return reply;
}

export const get = async (path, options) => (await request(`/api${path}`, options)).json();
export const post = (path, body = {}) =>
  get(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

let toastTimer;
export function toast(text) {
  Object.assign($("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 8000);
}
addEventListener("unhandledrejection", (event) => toast(event.reason.message));

/** Run `work` now and then again and again. A failure is shown, and does not end it. */
export async function every(ms, work) {
  for (;;) {
    await work().catch((error) => toast(error.message));
    await sleep(ms);
  }
}

export const person = () => $("person").value.trim();

function setPerson(name) {
  $("person").value = name;
  localStorage.setItem("person", name);
}
$("person").value ||= localStorage.getItem("person") ?? "";
$("person").onchange = () => setPerson(person());

/** Ask for the `fields` ({name: label}), and with `signed` for a name if none is known. Null if cancelled. */
export function ask({ title, note = "", confirm, fields = {}, optional = false, signed = false }) {
  const dialog = $("ask");
  const wanted = Object.entries({ ...(signed && !person() ? { person: "Your name" } : {}), ...fields });
  const input = (name) => el("input", { name, required: name === "person" || !optional, pattern: ".*\\S.*", autocomplete: "off" });
  fill(dialog.querySelector(".fields"), wanted.map(([name, label]) => el("label", {}, label, input(name))));
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("p").textContent = note;
  dialog.querySelector("[value=ok]").textContent = confirm;
  dialog.querySelector("[value=cancel]").onclick = () => dialog.close();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => {
    dialog.onclose = () => {
      if (dialog.returnValue !== "ok") return answer(null);
      const values = Object.fromEntries(new FormData(dialog.querySelector("form")));
      if (values.person) setPerson(values.person.trim());
      answer({ ...values, person: person() });
    };
  });
}

/** True once the user's name is known. */
export const signIn = async () =>
  Boolean(person() || (await ask({ title: "Who is labelling?", note: "Your name is kept with each label.", confirm: "Go on", signed: true })));

/** Call `handlers[key]` for plain key presses outside fields and dialogs. A held key counts once. */
export function onKeys(handlers) {
  addEventListener("keydown", (event) => {
    const handler = handlers(event.key.length === 1 ? event.key.toLowerCase() : event.key);
    if (!handler || event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
    if (event.target.matches("button, a") && ["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    if (!event.repeat) handler();
  });
  // A clicked button must not keep the keys that the page uses.
  addEventListener("click", (event) => event.detail && event.target.closest("main button")?.blur());
}

/** Give `show` each state of the line: at once after an alarm, and at least every `seconds`. */
export async function followLine(seconds, show) {
  for (let seen = -1; ; ) {
    const state = await get(`/live?seen=${seen}&wait=${seconds}`, { signal: AbortSignal.timeout(4000) }).catch(() => null);
    $("offline").hidden = Boolean(state);
    document.body.classList.toggle("offline", !state);
    if (state) show(state);
    // The first alarm shows at once. In a flood, redrawing for each one would starve the line.
    await sleep(state ? (state.events === seen ? 0 : 250) : 1000);
    seen = state?.events ?? seen;
  }
}

/** Alarms reach whoever is on another page too. */
export function watchAlarms() {
  if (!("line" in document.body.dataset)) return;
  followLine(1, ({ alarms }) => {
    const waiting = alarms.filter((alarm) => !alarm.acknowledged_by && alarm.action !== "note");
    $("banner").hidden = !waiting.length;
    if (!waiting.length) return;
    const [first] = waiting;
    $("banner").className = `banner ${first.action}`;
    const others = waiting.length > 1 ? ` (and ${waiting.length - 1} more)` : "";
    say("banner", [words(first.action).toUpperCase(), timeLeft(first), first.message + others].filter(Boolean).join(" · "));
  });
}

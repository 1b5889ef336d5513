import {
  $, actionBadge, ask, coilPath, count, el, fill, fixed, followLine, get, inMill, onKeys, percent, person, post, say,
  sleep, timeLeft, toast, verdictBadge, words,
} from "./common.js";
import { showStrip } from "./strip_view.js";

const ROWS = 30;
/** A suspect must have been on screen this long to be acknowledged, so that a key meant for the last one misses. */
const SETTLE_MS = 400;
/** In a flood, a suspect stays on screen this long, unless one calls for another action. */
const HOLD_MS = 2000;
const LISTED = 100;
const TITLES = { blind: "Camera blind", spec: "Specification", roll: "Roll mark", store: "Store", coil_id: "Coil ID", plant: "Plant link" };

const figures = [...document.querySelectorAll("[data-side]")];
const rows = new Map();
let alarms = [];
let shown = null;
let shownAt = 0;
let picked = null;
let newest = null;
let coilKey = null;

const title = (alarm) => (alarm.kind === "defect" ? words(alarm.class_name || "defect") : TITLES[alarm.kind] ?? words(alarm.kind));
const waiting = () => alarms.filter((alarm) => !alarm.acknowledged_by);

function place(alarm) {
  const parts = [
    alarm.side === "both" ? "back-lit" : alarm.side,
    alarm.from_m != null && `${fixed(alarm.from_m, 1)} m`,
    alarm.cross_mm != null && `${fixed(alarm.cross_mm)} mm across`,
    alarm.defects > 1 && count(alarm.defects, "defect"),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** The countdown's two figures, each with its note. */
function countdown(alarm) {
  const metres = (value) => `${fixed(Math.max(value, 0))} m`;
  if (inMill(alarm)) return ["Now", "in the mill", metres(alarm.to_mill_m + alarm.to_m - alarm.from_m), "of it still to come"];
  if (alarm.to_mill_m < 0) return ["Passed", "the mill", metres(-alarm.to_mill_m), "beyond it"];
  const time = alarm.to_mill_s == null ? ["Stands", "the strip is not moving"] : [timeLeft(alarm), "to the mill"];
  return [...time, metres(alarm.to_mill_m), "of strip left"];
}

function showSuspect(line) {
  // An acknowledged defect keeps its countdown on screen until it has passed, whatever notes come meanwhile.
  const next = alarms.find(({ action, cleared_at }) => action !== "note" && !cleared_at) ?? waiting()[0];
  const held = performance.now() - shownAt < HOLD_MS && waiting().find(({ id, action }) => id === shown?.id && action === next.action);
  const alarm = alarms.find(({ id }) => id === picked) ?? (held || next) ?? alarms[0] ?? null;
  if (alarm?.id !== shown?.id || alarm?.action !== shown?.action) shownAt = performance.now();
  shown = alarm;
  $("suspect").className = `suspect ${alarm?.action ?? "calm"} ${alarm?.acknowledged_by ? "acknowledged" : ""}`;
  $("suspect").dataset.alarm = alarm?.id ?? "";
  $("frozen").hidden = !alarm?.picture;
  if (!alarm) {
    say("action", "No alarm");
    return say("message", !line.coil ? "Waiting for a coil" : line.speed_m_s ? "Inspecting" : "The strip stands");
  }
  const source = `/api/alarms/${encodeURIComponent(alarm.id)}/picture?${alarm.action}-${alarm.class_name}`;
  if (alarm.picture && $("frozen").getAttribute("src") !== source) $("frozen").src = source;
  say("action", words(alarm.action));
  say("message", alarm.picture ? "" : alarm.message);
  say("what", title(alarm) + (timeLeft(alarm) === "over" ? " (over)" : ""));
  say("where", [alarm.coil_key !== coilKey && alarm.coil, place(alarm), alarm.confidence != null && `${percent(alarm.confidence)} likely`].filter(Boolean).join(" · "));
  $("seconds").closest("div").hidden = alarm.to_mill_m == null;
  countdown(alarm).forEach((text, i) => say(["seconds", "seconds-note", "metres", "metres-note"][i], text));
  $("acknowledge").disabled = Boolean(alarm.acknowledged_by);
}

/** Rows are kept from one state to the next, so that a click is never lost to a redraw. */
function showQueue() {
  const listed = alarms.slice(0, ROWS);
  for (const id of rows.keys()) if (!listed.some((alarm) => alarm.id === id)) rows.delete(id);
  for (const alarm of listed) {
    const text = alarm.kind === "defect" ? `${title(alarm)} · ${place(alarm)}` : alarm.message;
    const look = [alarm.action, text, alarm.acknowledged_by].join();
    if (rows.get(alarm.id)?.look !== look) {
      const row = el(`div.item.${alarm.acknowledged_by ? "acknowledged" : "open"}`, { onclick: () => (picked = alarm.id) },
        actionBadge(alarm.action), el("span.grow", {}, text), alarm.acknowledged_by && `✓ ${alarm.acknowledged_by}`, el("b"));
      rows.set(alarm.id, { look, row });
    }
    const { row } = rows.get(alarm.id);
    if (row.lastChild.textContent !== timeLeft(alarm)) row.lastChild.textContent = timeLeft(alarm);
    row.ariaCurrent = alarm === shown;
  }
  const wanted = listed.map((alarm) => rows.get(alarm.id).row);
  const present = $("alarms").children;
  if (wanted.length !== present.length || wanted.some((row, i) => row !== present[i])) fill($("alarms"), wanted);
  say("alarm-count", waiting().length ? `${waiting().length}${waiting().length < LISTED ? "" : " or more"} to acknowledge` : "none to acknowledge");
  $("acknowledge-all").hidden = waiting().length < 2;
}

function showTrack() {
  const coming = alarms.filter((alarm) => alarm.to_mill_m != null && (alarm.to_mill_m >= 0 || inMill(alarm)));
  fill($("track"), coming.reverse().map((alarm) =>
    el(`i.${alarm.action}.${alarm.acknowledged_by ? "acknowledged" : "open"}`, { style: { left: `${100 * (1 - Math.max(alarm.to_mill_m, 0) / $("track").dataset.mill)}%` } })));
}

function show({ line, alarms: open }) {
  alarms = open;
  // A new alarm takes the screen back from one that the operator picked.
  if (newest !== line.alarms_raised) picked = null;
  newest = line.alarms_raised;
  coilKey = line.coil?.key ?? null;
  say("coil", line.coil ? line.coil.coil : "none");
  if (line.coil) $("coil").href = coilPath(line.coil.key);
  else $("coil").removeAttribute("href");
  say("position", fixed(line.coil?.length_m));
  say("speed", fixed(line.speed_m_s, 1));
  say("defects", fixed(line.coil?.defects));
  $("name").disabled = $("end").disabled = !line.coil;
  for (const figure of figures) {
    const blind = line.cameras.find((camera) => camera.side === figure.dataset.side && camera.blind);
    Object.assign(figure.querySelector("p"), { hidden: !blind, textContent: blind ? `${blind.name} is blind` : "" });
  }
  showSuspect(line);
  showQueue();
  if ($("track")) showTrack();
}

async function acknowledge(chosen) {
  picked = null;
  for (const alarm of chosen) {
    const { stored } = await post(`/alarms/${encodeURIComponent(alarm.id)}/acknowledge`, { person: person() });
    if (!stored) toast("Acknowledged, but not stored yet: the database is not answering.");
  }
}

function acknowledgeShown() {
  if (shown && !shown.acknowledged_by && performance.now() - shownAt > SETTLE_MS) return acknowledge([shown]);
}

async function showRecent() {
  for (let last = null; ; await sleep(2000)) {
    const coils = await get("/coils?limit=4").catch(() => null); // A lost store has its own alarm.
    if (!coils || last === (last = JSON.stringify(coils))) continue;
    const row = (coil) => el("a.item", { href: coilPath(coil.key) }, el("b.grow", {}, coil.coil), verdictBadge(coil));
    fill($("recent"), coils.length ? coils.map(row) : el("p.soft", {}, "None has finished yet."));
  }
}

function offer(id, question) {
  $(id).onclick = async () => {
    const meant = coilKey;
    const answer = await ask(question);
    if (answer && coilKey !== meant) toast("The coil changed while you were typing, so nothing was done.");
    else if (answer) await post(`/line/${id}`, { coil: answer.coil });
  };
}

offer("name", { title: "Set this coil's ID", confirm: "Set ID", fields: { coil: "Coil ID" } });
offer("begin", { title: "Begin the next coil", note: "This ends the running coil.", confirm: "Begin", fields: { coil: "Coil ID, if known" }, optional: true });
offer("end", { title: "End this coil", note: "It will be graded and stored.", confirm: "End coil" });
$("acknowledge").onclick = acknowledgeShown;
$("acknowledge-all").onclick = async () => {
  const chosen = waiting();
  if (await ask({ title: `Acknowledge ${count(chosen.length, "alarm")}`, confirm: "Acknowledge" })) await acknowledge(chosen);
};
onKeys((key) => key === " " && acknowledgeShown);
figures.forEach(showStrip);
followLine(0.2, show);
showRecent();

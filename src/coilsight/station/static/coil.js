import {
  $, actionBadge, ask, coilPath, count, el, fill, fixed, get, number, percent, person, post, signIn, verdictBadge,
  watchAlarms, when, words,
} from "./common.js";
import { CoilMap, loadDefects } from "./coil_map.js";

const MOST_ROWS = 200;
const OVERRIDES = { pass: "Release", fail: "Reject", hold: "Hold" };

const path = coilPath($("coil").dataset.key);
watchAlarms();
const [first, data, alarms] = await Promise.all([
  get(path),
  loadDefects(path),
  get(`/alarms?coil_key=${encodeURIComponent($("coil").dataset.key)}&limit=${MOST_ROWS}`),
]);
const map = new CoilMap($("map"), first, data, {
  onPick: showDefect,
  onView: (inView) => ($("in-view").textContent = `${fixed(inView)} of ${count(data.count, "defect")} in view`),
});
let wanted = null;

function stretch({ from_m, to_m }) {
  if (from_m == null) return to_m == null ? "place unknown" : `before ${fixed(to_m, 1)} m`;
  return `${fixed(from_m, 1)} ${to_m == null ? "m onward" : `to ${fixed(to_m, 1)} m`}`;
}

/** A button that moves the map to a stretch, and shows its first defect. */
function showButton({ from_m, to_m, defects }) {
  if (from_m == null || data.in_pixels) return null;
  const onclick = () => {
    const margin = Math.max(((to_m ?? from_m) - from_m) * 0.15, 1);
    map.zoomTo(from_m - margin, (to_m ?? map.whole[1]) + margin);
    if (defects?.length) return showDefect(defects[0]);
  };
  return el("button", { onclick }, "Show");
}

function list(id, items, row) {
  $(id).parentElement.hidden = !items.length;
  const more = items.length > MOST_ROWS && el("p.soft", {}, `and ${fixed(items.length - MOST_ROWS)} more`);
  fill($(id), items.slice(0, MOST_ROWS).map((item) => el("div.item", {}, row(item))), more);
}

function givenBy(verdict) {
  if (verdict.person) return verdict.person;
  return ["spec", "model"].filter((kind) => verdict[kind]).map((kind) =>
    [` ${kind} `, el("a", { href: `/api/documents/${verdict[kind]}` }, verdict[`${kind}_name`])]);
}

function showCoil(coil) {
  document.title = `${coil.coil} · coilsight`;
  $("name").textContent = coil.coil;
  fill($("verdict"), verdictBadge(coil));
  $("facts").textContent = [
    when(coil.started_at),
    coil.state === "interrupted" && "interrupted",
    coil.length_m != null && `${fixed(coil.length_m)} m`,
    coil.width_mm != null && `${fixed(coil.width_mm)} mm wide`,
    coil.coverage != null && `${percent(coil.coverage)} seen`,
    coil.risk != null && `risk ${percent(coil.risk)}`,
  ].filter(Boolean).join(" · ");
  for (const verdict of Object.keys(OVERRIDES)) $(verdict).disabled = coil.state === "running" || Boolean(coil.person && coil.verdict === verdict);

  const graded = coil.verdicts.findLast((verdict) => !verdict.person);
  const rest = coil.findings.reduce((text, { reason }) => text.replace(reason, ""), graded?.reason ?? "");
  const others = rest.split(/^; |(?:; )+/).filter(Boolean).join("; ");
  fill($("reasons"),
    coil.person && el("div.item", {}, verdictBadge(coil), el("span.grow", {}, `${coil.person}: ${coil.reason}`)),
    coil.findings.map((finding) => el("div.item", {},
      el(`span.badge.${finding.status === "broken" ? "fail" : "hold"}`, {}, finding.status), el("span.grow", {}, finding.reason), showButton(finding))),
    others && el("div.item", {}, others),
    !coil.verdicts.length && el("p.soft", {}, coil.state === "running" ? "The coil is still running." : "No specification has judged this coil."));
  list("rolls", coil.rolls, (train) => [
    el("b", {}, `every ${fixed(train.period_mm, 1)} mm`),
    el("span.grow", {}, [train.side, count(train.marks, "mark"), `${fixed(train.cross_mm)} mm across`, stretch(train), train.note].filter(Boolean).join(" · ")),
    showButton(train),
  ]);
  list("gaps", coil.gaps, (gap) => [
    el("b", {}, gap.from_m == null && gap.from_row != null ? `rows ${fixed(gap.from_row)} to ${fixed(gap.to_row)}` : stretch(gap)),
    el("span.grow", {}, [gap.side, gap.reason].filter(Boolean).join(" · ")),
    showButton(gap),
  ]);
  list("history", coil.verdicts.toReversed(), (verdict) => [
    el("span.soft", {}, when(verdict.time)), verdictBadge(verdict), el("span.grow", {}, givenBy(verdict), verdict.person && `: ${verdict.reason}`),
  ]);
}

function labelPicker(defect) {
  const label = defect.labels.at(-1)?.label ?? "";
  const known = Object.keys(defect).filter((name) => name.startsWith("p_")).map((name) => name.slice(2));
  const names = [...new Set(["none", ...known, ...data.classes, label])].filter(Boolean);
  const onchange = async ({ target: { value } }) => {
    try {
      if (await signIn()) await post(`${path}/defects/${defect.defect}/label`, { label: value || null, person: person() });
    } finally {
      await showDefect(defect.defect);
    }
  };
  const option = (value, text) => el("option", { value, selected: value === label }, text);
  return el("select", { onchange, "aria-label": "Label" }, option("", "not labelled"), names.map((name) => option(name, words(name))));
}

async function showDefect(picked) {
  map.select((wanted = picked));
  const defect = await get(`${path}/defects/${picked}`);
  if (wanted !== picked) return;
  const facts = {
    Side: defect.side === "both" ? "back-lit" : defect.side ?? "unknown",
    ...(data.in_pixels
      ? { Row: fixed(defect.row), Column: fixed(defect.col), Size: `${fixed(defect.height_px)} × ${fixed(defect.width_px)} px` }
      : { Along: `${fixed(defect.down_m, 2)} m`, Across: `${fixed(defect.cross_mm)} mm`, Size: `${number(defect.length_mm)} × ${number(defect.width_mm)} mm`, Area: `${number(defect.area_mm2)} mm²` }),
    Probability: percent(defect.confidence),
    Label: labelPicker(defect),
  };
  const picture = defect.picture ? el("img", { src: `/api${path}/defects/${picked}/picture`, alt: "The defect" }) : el("p.soft", {}, "No picture");
  fill($("defect"),
    el("h2", {}, words(defect.class), el("small", {}, `defect ${picked}`)),
    el("div.work", {}, el("div.frozen", {}, picture), el("dl", {}, Object.entries(facts).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]))));
}

fill($("legend"), data.classes.map((name, kind) => {
  const onclick = ({ currentTarget: button }) => {
    if (!map.hidden.delete(kind)) map.hidden.add(kind);
    button.ariaPressed = !map.hidden.has(kind);
    map.redraw();
  };
  return el("button", { onclick, "aria-pressed": true },
    el("i.swatch", { style: { background: data.colours[name] } }), words(name), el("span.soft", {}, ` ${fixed(map.members[kind].length)}`));
}));
list("alarms", alarms, (alarm) => [
  actionBadge(alarm.action), el("span.grow", {}, alarm.message), alarm.acknowledged_by && el("span.soft", {}, `✓ ${alarm.acknowledged_by}`), showButton(alarm),
]);
for (const [verdict, verb] of Object.entries(OVERRIDES)) {
  $(verdict).onclick = async () => {
    const note = "Your name and reason are kept with the coil.";
    const answer = await ask({ title: `${verb} ${first.coil}`, note, confirm: verb, fields: { reason: "Reason" }, signed: true });
    if (answer) showCoil(await post(`${path}/verdict`, { verdict, ...answer }));
  };
}
$("report").href = `/api${path}/report`;
$("table").href = `/api${path}/table.csv`;
$("zoom-in").onclick = () => map.zoomBy(2);
$("zoom-out").onclick = () => map.zoomBy(0.5);
$("zoom-all").onclick = () => map.zoomTo(...map.whole);
showCoil(first);

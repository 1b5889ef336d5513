import { $, coilPath, el, every, fill, fixed, get, percent, verdictBadge, watchAlarms, when } from "./common.js";

const PAGE = 100;
const FILTERS = { "": "All", hold: "Held", fail: "Failed", pass: "Passed" };

const address = new URLSearchParams(location.search);
let verdict = address.get("verdict") ?? "";
let limit = PAGE;
let asked = 0;
let drawn = "";

function row(coil) {
  const link = el("a", { href: coilPath(coil.key) }, coil.coil);
  const reason = coil.person ? `${coil.person}: ${coil.reason}` : coil.reason ?? "";
  return el("tr", { onclick: (event) => event.target === link || link.click() },
    el("td", {}, link),
    el("td", {}, verdictBadge(coil)),
    el("td.soft", {}, when(coil.started_at)),
    el("td.n", {}, coil.length_m == null ? "–" : `${fixed(coil.length_m)} m`),
    el("td.n", {}, percent(coil.coverage)),
    el("td.n", {}, fixed(coil.defects)),
    el("td.n", {}, percent(coil.risk)),
    el("td", { title: reason }, reason));
}

async function show() {
  const turn = ++asked;
  const query = new URLSearchParams(Object.entries({ q: $("search").value.trim(), verdict }).filter(([, value]) => value));
  const [coils, totals] = await Promise.all([get(`/coils?${query}&held_first=true&limit=${limit + 1}`), get("/totals")]);
  if (turn !== asked || drawn === (drawn = JSON.stringify([coils, totals, `${query}`, limit]))) return;
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  totals[""] = Object.values(totals).reduce((sum, each) => sum + each);
  fill($("filters"), Object.entries(FILTERS).map(([name, label]) =>
    el("button", { "aria-pressed": name === verdict, onclick: () => show((verdict = name)) }, `${label} ${fixed(totals[name])}`)));
  fill($("rows"), coils.slice(0, limit).map(row));
  $("more").hidden = coils.length <= limit;
  $("empty").hidden = coils.length > 0;
  $("empty").textContent = totals[""] ? "No coil matches." : "No coil has finished yet. “coilsight store import” brings in earlier results.";
}

$("search").value = address.get("q") ?? "";
$("search").oninput = show;
$("more").onclick = () => show((limit += PAGE));
every(3000, show);
watchAlarms();

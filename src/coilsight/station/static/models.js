// The review page's right half: retraining, the comparison on held-out coils, and changing the line's model.

import { $, ask, count, el, every, fill, get, number, percent, post, when, words } from "./common.js";

const hasLine = "line" in document.body.dataset;
let compared = null;
let drawn = "";

const forgotten = (about) =>
  about.forgotten?.length ? `The new model had no examples of ${about.forgotten.map(words).join(", ")}, and will never report them.` : "";

function cell(value, interval, format) {
  return el("td.n", {}, el("b", {}, format(value)), el("small", {}, interval?.map(format).join(" to ")));
}

function comparison({ name, about }, models) {
  const { scores, rows, constant_class, constant_cost, constant_false_alarms } = about.assessment;
  const names = { old: `Old: ${models.find(({ id }) => id === about.old)?.name}`, new: `New: ${name}` };
  const headers = ["Cost", "False alarms", "Alarms that are false"].map((text) => el("th.n", {}, text));
  const score = (each) => el("tr", {}, el("td", {}, names[each.name]), cell(each.cost, each.cost_interval, number),
    [each.false_alarms, each.false_share].map(({ rate, interval }) => cell(rate, interval, percent)));
  const constant = el("tr.soft", {}, el("td", {}, `Always “${words(constant_class)}”`),
    [number(constant_cost), percent(constant_false_alarms), ""].map((text) => el("td.n", {}, text)));
  return [
    el("table", {}, el("tr", {}, el("th", {}, `On ${count(rows, "label")} of ${count(about.held_out.length, "held-out coil")}`), headers), scores.map(score), constant),
    el("p.hold", {}, forgotten(about)),
    about.notes.map((note) => el("p", {}, note[0].toUpperCase() + note.slice(1))),
    el("p.soft", {}, `Trained on ${count(about.labels, "label")} and ${count(about.model_labelled, "model-labelled candidate")}. `,
      "Intervals are 95%. Reviewed candidates are the hard ones, so both models do better on the line than here."),
  ];
}

async function change(path, question, body = {}) {
  const note = `The line keeps running. ${question.note ?? ""}`;
  const answer = await ask({ ...question, note, fields: { reason: "Reason" }, optional: true, signed: true });
  if (answer) show(await post(path, { ...body, ...answer }));
}

function modelRow(model, state) {
  const last = state.switches.find((each) => each.model === model.id);
  const history = last && ` · chosen ${when(last.time)}${last.person ? ` by ${last.person}` : ""}${last.reason ? `: ${last.reason}` : ""}`;
  const use = () => change("/models/switch", { title: `Switch to ${model.name}`, note: forgotten(model.about), confirm: "Switch" }, { model: model.id });
  return el("div.item", {},
    el("span.grow", {}, el("b", {}, model.name), el("small", {}, el("a", { href: `/api/documents/${model.id}`, title: "Download" }, model.id), history)),
    model.about.assessment && el("button", { onclick: () => show(state, (compared = model.id)) }, "Compare"),
    model.id === state.active ? el("span.badge.pass", {}, "in use") : hasLine && el("button", { onclick: use }, "Switch"));
}

function show(state) {
  const { training, models } = state;
  if (training.state === "running") compared = null;
  if (drawn === (drawn = JSON.stringify([state, compared]))) return;
  $("retrain").disabled = training.state === "running";
  $("training").className = training.state === "failed" ? "hold" : "soft";
  $("training").textContent = training.state === "running" ? "Training, at low priority…" : training.error ?? "";
  const model = models.find(({ id, about }) => about.assessment && id === (compared ?? id));
  fill($("comparison"), model ? comparison(model, models) : el("p.soft", {}, "Label candidates on several coils. Some coils are then held out, to test the old and the new model on."));
  fill($("models"), models.length ? models.map((each) => modelRow(each, state)) : el("p.soft", {}, "No model yet: size and contrast decide."));
  $("rollback").hidden = !state.can_roll_back;
}

$("retrain").onclick = async () => {
  if (!$("budget").reportValidity()) return;
  show(await post("/models/retrain", { false_alarms: $("budget").value === "" ? null : $("budget").value / 100 }));
};
$("rollback").onclick = () => change("/models/rollback", { title: "Go back to the model before", confirm: "Roll back" });
every(1500, async () => show(await get("/models")));

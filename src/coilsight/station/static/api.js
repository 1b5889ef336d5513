// The API's reference, from the station's own OpenAPI description.

import { $, el, fill, request, watchAlarms } from "./common.js";

watchAlarms();
const { paths, components } = await (await request("/openapi.json")).json();

const prose = (text = "") => text.split("`").map((part, i) => (i % 2 ? el("code", {}, part) : part));

function kind(schema) {
  const plain = schema.anyOf?.[0] ?? schema;
  return plain.enum?.join(" | ") ?? plain.format ?? plain.type;
}

function route({ path, method, description, parameters = [], requestBody }) {
  const body = components.schemas[requestBody?.content["application/json"].schema.$ref.split("/").at(-1)];
  const fields = [
    ...parameters.filter((each) => each.in === "query").map((each) => [`?${each.name}`, each.schema, each.required]),
    ...Object.entries(body?.properties ?? {}).map(([name, schema]) => [name, schema, body.required?.includes(name)]),
  ];
  const field = ([name, schema, required]) => [
    el("dt", {}, el("code", {}, name)),
    el("dd.soft", {}, `${kind(schema)}${required ? ", required" : ""}. `, prose(schema.description)),
  ];
  const link = method === "get" && !path.includes("{") ? el("a", { href: path }, path) : path;
  return el("div.item.route", {}, el("b", {}, method.toUpperCase()), el("code", {}, link), el("div", {}, prose(description), el("dl", {}, fields.map(field))));
}

const routes = Object.entries(paths).flatMap(([path, methods]) => Object.entries(methods).map(([method, about]) => ({ path, method, ...about })));
const topics = [...new Set(routes.map(({ tags }) => tags[0]))];
fill($("routes"), topics.map((topic) => el("section", {}, el("h2", {}, topic), routes.filter(({ tags }) => tags[0] === topic).map(route))));

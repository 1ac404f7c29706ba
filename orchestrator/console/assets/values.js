// An argument's value as something to read, and as a form, so that nobody has to read or write JSON.
import { button, choice, el, fill, set, title } from "./dom.js";

const SCALAR = /"[^"\\]*(?:\\.[^"\\]*)*"|[^\s"[\]{}:,]+/g;
const NUMBER = "-?(0|[1-9]\\d*)(\\.\\d+)?([eE][+\\-]?\\d+)?";

// Gives arrays, Maps, and each scalar as its own JSON text. JSON.parse alone would round a long number and reorder keys.
export function parse(json) {
  const scalars = [];
  const shape = JSON.parse(json.replace(SCALAR, (scalar) => `"#${scalars.push(scalar) - 1}"`));
  const restore = (part) => {
    if (typeof part === "string") return scalars[part.slice(1)];
    return Array.isArray(part) ? part.map(restore) : new Map(Object.entries(part).map(([key, value]) => [JSON.parse(restore(key)), restore(value)]));
  };
  return restore(shape);
}

export const pairs = (entries) => el("dl", "pairs", entries.map(([name, value]) => [el("dt", "", name), el("dd", "", value)]));

export function readable(value) {
  if (value === '""' || value.size === 0 || value.length === 0) return el("i", "faint", "empty");
  if (value instanceof Map) return pairs([...value].map(([key, each]) => [key, readable(each)]));
  if (Array.isArray(value)) return el("ol", "", value.map((each) => el("li", "", readable(each))));
  if (value === "null") return el("i", "faint", "not set");
  return el("span", "text", value.startsWith('"') ? JSON.parse(value) : ({ true: "Yes", false: "No" }[value] ?? value));
}

// An editor is {node, json()}. A part that was not touched gives the JSON that it came with.
export function editor(value, label) {
  if (value instanceof Map) return mapEditor(value, label);
  if (Array.isArray(value)) return listEditor(value, label);
  if (value === "null") return unsetEditor(label);
  if (value.startsWith('"')) return textEditor(value, label);
  const node = ["true", "false"].includes(value)
    ? choice({ true: "Yes", false: "No" }, value)
    : set(el("input"), { value, required: true, pattern: NUMBER, title: "A number, such as 12 or 12.5" });
  return { node: set(node, { ariaLabel: label }), json: () => node.value };
}

function textEditor(json, label) {
  const text = JSON.parse(json);
  const node = set(el("textarea"), { value: text, ariaLabel: label, rows: Math.min(text.split("\n").length + Math.floor(text.length / 60), 12) });
  // A text box turns every line break into \n.
  const shown = node.value, lineBreak = text.includes("\r\n") ? "\r\n" : "\n";
  return { node, json: () => (node.value === shown ? json : JSON.stringify(node.value.replaceAll("\n", lineBreak))) };
}

function unsetEditor(label) {
  const kind = set(choice({ null: "Not set", '""': "Text", 0: "A number", true: "Yes or no", "[]": "A list" }, "null"), { ariaLabel: `Kind of ${label}` });
  const slot = el("div");
  let inner = null;
  kind.onchange = () => {
    inner = kind.value === "null" ? null : editor(parse(kind.value), label);
    fill(slot, inner?.node);
  };
  return { node: el("div", "stack", kind, slot), json: () => inner?.json() ?? "null" };
}

function mapEditor(map, label) {
  const parts = [...map].map(([key, value]) => [key, editor(value, `${label}: ${title(key)}`)]);
  return {
    node: map.size ? pairs(parts.map(([key, part]) => [key, part.node])) : readable(map),
    json: () => `{${parts.map(([key, part]) => `${JSON.stringify(key)}:${part.json()}`)}}`,
  };
}

function listEditor(values, label) {
  const parts = new Set(), list = el("div", "stack");
  let made = 0;
  const add = (value) => {
    const name = `${label} ${++made}`, part = editor(value, name);
    const remove = button("", () => (parts.delete(part), row.remove(), more.focus()), "Remove");
    const row = el("div", "entry", part.node, set(remove, { ariaLabel: `Remove ${name}` }));
    parts.add(part);
    list.append(row);
    return row;
  };
  // A new entry starts as a copy of the last, which is all that is known of the shape that the tool wants.
  const more = button("", () => add(values.at(-1) ?? "null").querySelector("input, textarea, select, button").focus(), "Add an entry");
  values.forEach(add);
  return { node: el("div", "stack", list, set(more, { ariaLabel: `Add an entry to ${label}` })), json: () => `[${[...parts].map((part) => part.json())}]` };
}

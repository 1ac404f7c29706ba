// Ways to put data on the page. Text only ever enters as a text node.
import { dollars as amount, number, plural, set, words } from "../report.js";

export { number, plural, set };
export const $ = (id) => document.getElementById(id);

// Characters that draw nothing, or that reorder their neighbours, could make a reader approve other than what they see.
// Joiners and direction marks are left alone after the letters and emoji that need them.
const INVISIBLE = /((?![\t\n\r]|(?<=\P{ASCII})[\u200c-\u200f\ufe0f])[\p{Cc}\p{Default_Ignorable_Code_Point}])/u;
const codePoint = (character) => "U+" + character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");

export function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(3).filter(Boolean)) {
    if (typeof child !== "string") node.append(child);
    else child.split(INVISIBLE).forEach((piece, n) => node.append(n % 2 ? el("mark", "", codePoint(piece)) : piece));
  }
  return node;
}

export function el(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  return fill(node, ...children);
}

export const button = (classes, onclick, ...children) => set(el("button", classes, ...children), { onclick, type: "button" });
export const link = (classes, href, ...children) => set(el("a", classes, ...children), { href });
export const field = (label, control) => el("label", "field", el("span", "", label), control);
export const empty = (title, hint) => el("div", "empty", el("b", "", title), hint && el("p", "faint", hint));
export const loading = () => set(el("p", "empty faint loading", "Loading\u2026"), { role: "status" });
export const heading = (title, ...rest) => el("div", "heading", el("h1", "", title), ...rest);

// Writing the same text again would drop the reader's selection, and a screen reader would repeat it.
export function write(node, text) {
  if (node.textContent !== text) fill(node, text);
}

export function choice(options, value = "") {
  const select = el("select", "", Object.entries(options).map(([value, label]) => set(el("option", "", label), { value })));
  return set(select, { value });
}

// Whether someone may be about to press something in it. A touch screen gives no warning, so there it always holds.
export const inUse = (node) => node.matches(":hover, :focus-within") || scrollY > 0 || matchMedia("(hover: none)").matches;

export const STATUSES = {
  running: "Running", needs_input: "Waiting", interrupted: "Interrupted", ok: "Done",
  failed: "Failed", refused: "Refused", timed_out: "Timed out", cancelled: "Cancelled",
};
export const badge = (status, label = STATUSES[status] ?? status) => el("span", `badge ${status}`, label);
export const title = (name) => words(name).replace(/^./, (first) => first.toUpperCase());
export const moment = (time) => new Date(time * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
export const dollars = (cost) => (cost === null ? "unknown" : amount(cost) || "$0.00");

export function age(seconds) {
  const [size, unit] = [[86400, "day"], [3600, "hour"], [60, "minute"]].find(([size]) => seconds >= size) ?? [];
  return size ? plural(Math.floor(seconds / size), unit) : "under a minute";
}

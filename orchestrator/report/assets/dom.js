// Ways to put data on the page. Text only ever enters as a text node.
function el(tag, classes, ...children) {
  const node = document.createElement(tag);
  if (classes) node.className = classes;
  for (const child of children.flat(2)) if (child) node.append(child);
  return node;
}
const set = (node, properties) => Object.assign(node, properties);
const styled = (node, style) => (Object.assign(node.style, style), node);
const button = (classes, onclick, ...children) => set(el("button", classes, ...children), { onclick });

const number = (n) => n.toLocaleString("en-US");
const plural = (n, one, many = one + "s") => `${number(n)} ${n === 1 ? one : many}`;
const words = (name) => name.replaceAll("_", " ");
const badge = (status, label = words(status)) => el("span", `badge ${status}`, label);
const moment = (time) => new Date(time * 1000).toISOString().slice(0, 19).replace("T", " ") + " UTC";
const dollars = (cost) => (!cost ? "" : cost < 0.0001 ? "<$0.0001" : "$" + cost.toFixed(cost < 1 ? 4 : 2));

function duration(seconds) {
  const s = Math.max(seconds, 0), whole = Math.floor;
  if (s < 1) return `${(s * 1000).toFixed(s < 0.01 ? 1 : 0)} ms`;
  if (s < 60) return `${s.toFixed(1)} s`;
  if (s < 3600) return `${whole(s / 60)}m ${whole(s % 60)}s`;
  if (s < 86400) return `${whole(s / 3600)}h ${whole((s % 3600) / 60)}m`;
  return `${whole(s / 86400)}d ${whole((s % 86400) / 3600)}h`;
}

function tally({ independent, supporters, opposed, exact }) {
  const least = exact ? "" : "at least ";
  return `${least}${number(independent)} independent of ${number(supporters)} for, ${least}${number(opposed)} against`;
}

const block = (text, classes = "") => text && el("pre", classes, text);

// Nodes that are unchanged stay, and with them the focus, the selected text and how far each was scrolled.
function patch(parent, ...children) {
  const fresh = children.filter(Boolean).map((child) => (typeof child === "string" ? new Text(child) : child)), old = [...parent.childNodes];
  const shell = (node) => node.nodeName + [...(node.attributes ?? [])].map(({ name, value }) => (name === "open" ? "" : ` ${name}=${value}`)).join("");
  fresh.forEach((node, n) => {
    if (!old[n]) parent.append(node);
    else if (shell(old[n]) !== shell(node)) old[n].replaceWith(node);
    else if (node instanceof Element) patch(old[n], ...node.childNodes);
    else if (old[n].data !== node.data) old[n].data = node.data;
  });
  old.slice(fresh.length).forEach((node) => node.remove());
}

export { el, set, button, number, plural, words, badge, dollars, duration, patch };

// The header, search and keys.
const strings = (value) => (typeof value === "string" ? value : value && typeof value === "object" ? Object.values(value).map(strings).join("\n") : "");
const searchable = new Map();
const isProblem = (call) => !["ok", "running", "suspended"].includes(call.status) || call.restarts;

function holds(item, terms) {
  if (!searchable.has(item)) searchable.set(item, strings([item, item.messages?.map((n) => messages[n])]).toLowerCase());
  return terms.every((term) => searchable.get(item).includes(term));
}

function search() {
  const terms = $("search").value.toLowerCase().split(/\s+/).filter(Boolean), problems = $("problems").ariaPressed === "true";
  const found = calls.filter((call) => (!problems || isProblem(call)) && (!terms.length || holds(call, terms)));
  tree.matches = terms.length || problems ? new Set(found) : null;
  $("found").textContent = tree.matches ? `${number(found.length)} of ${plural(calls.length, "call")}` : "";
  listRows();
  select(!tree.matches || tree.matches.has(tree.selected) ? tree.selected : found[0]);
  evidence.listed = statements.filter((statement) => !terms.length || holds(statement, terms));
  if (!evidence.listed.includes(evidence.statement)) Object.assign(evidence, { statement: evidence.listed[0], view: 0 });
  drawEvidence();
}

function show(view) {
  document.body.dataset.view = view;
  for (const each of $("views").children) each.ariaPressed = each.dataset.view === view;
}

function drawHeader() {
  const root = calls[0] ?? { calls: 0, tokens: 0 }, own = calls.filter((call) => !call.passedOn);
  const count = (...statuses) => own.filter((call) => statuses.includes(call.status)).length;
  const total = (label, value, tone = "") => value && el("div", `total ${tone}`, el("b", "", typeof value === "number" ? number(value) : value), el("span", "faint", label));
  document.title = `${run.name}: ${words(run.status)}`;
  $("title").append(el("h1", "", el("span", "", run.name), badge(run.status)), set(el("p", "", run.goal), { title: run.goal }), el("p", "faint", `Run ${run.id} \u00b7 ${moment(axis.start)}`));
  $("totals").append(...[
    total("elapsed", duration(axis.end - axis.start)),
    total("calls below", number(root.calls)),
    total("tokens", root.tokens),
    total("cost", root.unpriced ? "unknown" : dollars(root.cost)),
    total("refused", count("refused"), "refused"),
    total("failed", count("failed", "timed_out"), "failed"),
    total("waiting", calls.filter((call) => call.asked?.some((asked) => asked.pending)).length, "needs_input"),
  ].filter(Boolean));
}

const KEYS = {
  "/": () => $("search").focus(),
  "?": () => $("keys").click(),
  j: () => step(1),
  k: () => step(-1),
  p: () => $("problems").click(),
  t: () => $("theme").click(),
  z: zoom,
  1: () => show("overview"),
  2: () => show("timeline"),
  3: () => show("evidence"),
};

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("help").matches(":popover-open")) return;
  let action = event.target.matches("input, select") ? null : (event.target === $("tree") && TREE_KEYS[event.key]) || KEYS[event.key];
  if (event.target === $("search") && ["Enter", "ArrowDown"].includes(event.key)) action = () => $("tree").focus();
  if (event.key === "Escape") action = () => (set($("search"), { value: "" }), search(), $("tree").focus());
  if (!action) return;
  event.preventDefault();
  action(tree.selected ?? {});
};

$("search").oninput = search;
$("zoom").onclick = zoom;
$("tree").onscroll = drawTree;
$("problems").onclick = () => {
  $("problems").ariaPressed = $("problems").ariaPressed !== "true";
  search();
};
$("theme").onclick = () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
};
for (const each of $("views").children) each.onclick = () => show(each.dataset.view);

document.body.classList.toggle("free", !calls.some((call) => call.cost));
drawHeader();
show(statements.length ? "overview" : "timeline");
// Open on what needs attention: a wait for a person, or the call where the run's failure began.
tree.selected = calls.find((call) => call.asked?.some((asked) => asked.pending))
  ?? (calls[0]?.error && calls.findLast((call) => call.error === calls[0].error) || calls[0]);
search();
new ResizeObserver(() => (drawRuler(), drawTree())).observe($("tree"));
$("tree").focus({ preventScroll: true });

// The header, the views, the keys, and what the host page can do with the report.
const isWide = () => frame.classList.contains("wide");

function show(view) {
  frame.dataset.view = view;
  for (const each of Object.keys(VIEWS)) $(`view-${each}`).ariaPressed = each === view;
  widen(false);
}

function widen(wide) {
  frame.classList.toggle("wide", wide);
  if (tree.selected) drawDetails(tree.selected);
  announce();
}

function toggleDetails() {
  widen(!isWide());
  if (!isWide()) select(tree.selected);
  $(isWide() ? "details" : "tree").focus({ preventScroll: true });
  if (narrow.matches) $("body").scrollIntoView({ block: isWide() ? "start" : "nearest" });
}

// On a phone the details are far below, so they take the place of what was tapped.
function choose(call) {
  select(call);
  if (narrow.matches && !isWide()) toggleDetails();
}

function drawHeader() {
  const root = calls[0] ?? { calls: 0, tokens: 0 }, own = calls.filter((call) => !call.passedOn), { next } = run;
  const count = (...statuses) => own.filter((call) => statuses.includes(call.status)).length;
  const total = (label, value, tone = "") => value && el("div", `total ${tone}`, el("b", "", typeof value === "number" ? number(value) : value), el("span", "faint", label));
  const waiting = calls.flatMap((call) => call.asked ?? []).filter(isWaiting).length;
  patch($("title"), el("h1", "", el("span", "", run.name), badge(run.status, next?.label || words(run.status))),
    set(el("p", "", run.goal), { title: run.goal }), el("p", "faint", `Run ${run.id} \u00b7 ${moment(axis.start)}`));
  patch($("totals"),
    total("elapsed", duration(axis.end - axis.start)),
    total("calls below", number(root.calls)),
    total("tokens", root.tokens),
    total("cost", root.unpriced ? "unknown" : dollars(root.cost)),
    total("refused", count("refused"), "refused"),
    total("failed", count("failed", "timed_out"), "failed"),
    total("waiting", waiting, "needs_input"));
  patch($("next"), next && options.nextSteps !== false && el("p", "", el("b", "", "Next: "), next.text, " ", next.command && el("code", "command", next.command), " ",
    waiting && button("link", () => show("approvals"), "See what waits")));
  frame.classList.toggle("free", !calls.some((call) => call.cost));
}

const KEYS = {
  "/": () => $("search").focus(),
  "?": () => $("keys").click(),
  j: () => step(1),
  k: () => step(-1),
  p: () => $("problems").click(),
  t: () => options.onTheme?.(),
  w: toggleDetails,
  z: zoom,
  ...Object.fromEntries(Object.keys(VIEWS).map((view, n) => [n + 1, () => show(view)])),
};

function onKey(event) {
  const [target] = event.composedPath(), ours = frame.contains(target) || target === document.body;
  if (!run || !ours || event.ctrlKey || event.metaKey || event.altKey || help.matches(":popover-open")) return;
  // Arrows mean nothing to a button, so they move among the calls. Panels that scroll keep theirs.
  const amongCalls = $("tree").checkVisibility() && (target === $("tree") || (event.key !== "Enter" && target.matches("body, nav button, #ruler button")));
  let action = target.matches("input, select") ? null : (amongCalls && TREE_KEYS[event.key]) || KEYS[event.key];
  if (action && action === TREE_KEYS[event.key]) $("tree").focus();
  if (target === $("search") && ["Enter", "ArrowDown"].includes(event.key)) action = () => $("tree").focus();
  if (event.key === "Escape") action = isWide() ? toggleDetails : () => (set($("search"), { value: "" }), search(), $("tree").focus());
  if (!action) return;
  event.preventDefault();
  action(tree.selected ?? {});
}

function update(data) {
  const first = !run, anchor = topRow();
  absorb(data);
  report.cursor = data.cursor;
  for (const row of data.calls) searchable.delete(byId.get(row.id));
  if (data.statements) evidence.listed.forEach((statement) => searchable.delete(statement));
  measureAxis();
  frame.hidden = false;
  order(tree.sort);
  drawHeader();
  if (first) {
    go(address);
    if (document.activeElement === document.body) $(isWide() ? "details" : "tree").focus({ preventScroll: true });
  } else {
    tree.selected ??= byId.get(run.opening);
    filter();
    keepAtTop(anchor);
    drawRuler();
    if (tree.selected) drawDetails(tree.selected);
    if (data.statements) drawEvidence();
  }
}

$("search").oninput = search;
$("zoom").onclick = zoom;
$("tree").onscroll = drawTree;
$("problems").onclick = () => {
  $("problems").ariaPressed = $("problems").ariaPressed !== "true";
  search();
};
document.addEventListener("keydown", onKey);
const resizes = new ResizeObserver(() => run && requestAnimationFrame(() => frame.isConnected && (drawRuler(), listRows(), evidence.arrange?.())));
resizes.observe($("tree"));
resizes.observe($("evidence"));

function destroy() {
  document.removeEventListener("keydown", onKey);
  resizes.disconnect();
  frame.remove();
}

const report = { cursor: null, update, go, destroy };

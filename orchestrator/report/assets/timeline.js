// The invocation tree beside a time axis. Only the rows in sight exist.
const tree = { rows: [], selected: null, folded: new Set(), matches: null, zoom: null, sort: null };
const rowHeight = () => (narrow.matches ? 44 : 26); // as in the style sheet
let knots;

// A folded wait takes a fixed share of the width, however long it was.
function measureAxis() {
  const worked = axis.end - axis.start - axis.folds.reduce((sum, [a, b]) => sum + b - a, 0);
  const foldWidth = (worked || 1) * Math.min(0.07, 0.4 / axis.folds.length);
  knots = [[axis.start, 0]];
  for (const [a, b] of axis.folds) {
    const [time, x] = knots.at(-1);
    knots.push([a, x + a - time], [b, x + a - time + foldWidth]);
  }
  knots.push([axis.end, knots.at(-1)[1] + axis.end - knots.at(-1)[0]]);
}

function along(value, from, to) {
  let low = 0, high = knots.length - 1;
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (knots[middle][from] <= value) low = middle;
    else high = middle;
  }
  const a = knots[low], b = knots[high];
  return a[to] + (b[to] - a[to]) * ((value - a[from]) / (b[from] - a[from]) || 0);
}
const windowOf = ({ start, end }) => [along(start, 0, 1), along(end, 0, 1)];

function percent(time) {
  const [left, right] = windowOf(tree.zoom ?? axis);
  return Math.max(0, Math.min(100, ((along(time, 0, 1) - left) / (right - left || 1)) * 100));
}

function stretch(classes, start, end, title = "") {
  const { start: first, end: last } = tree.zoom ?? axis;
  if (end < first || start > last) return null;
  const left = percent(start);
  return styled(set(el("i", classes), { title }), { left: `${left}%`, width: `${percent(end) - left}%` });
}

function drawRuler() {
  $("zoom").ariaPressed = Boolean(tree.zoom);
  for (const key of Object.keys(MEASURES)) $(`sort-${key}`).ariaPressed = key === tree.sort;
  const [left, right] = windowOf(tree.zoom ?? axis), width = $("ticks").clientWidth, taken = [];
  const label = (classes, at, text) => {
    if (taken.some((other) => (Math.abs(other - at) / 100) * width < 78)) return null;
    taken.push(at);
    return styled(el("span", classes, text), { left: `${at}%`, translate: `-${at}%` });
  };
  // After a wait of days, only the time since then tells two ticks apart.
  const since = (time) => {
    const wait = axis.folds.findLast(([, b]) => b <= time);
    return wait ? `+${duration(time - wait[1])}` : duration(time - axis.start);
  };
  const waits = axis.folds.filter(([a, b]) => percent(b) > percent(a)).sort((x, y) => y[1] - y[0] - (x[1] - x[0]));
  $("ticks").replaceChildren(el("span", "",
    waits.map(([a, b]) => label("pause", (percent(a) + percent(b)) / 2, `${duration(b - a)} wait`)),
    [0, 100, 50, 25, 75].map((at) => label("", at, since(along(left + ((right - left) * at) / 100, 1, 0)))),
  ));
}

function badgesOf(call) {
  const asked = call.asked?.at(-1);
  return [
    call.status !== "ok" && [call.status, call.rule ?? words(call.status)],
    call.compactions && ["plain", `compacted ${call.compactions.length}`],
    call.restarts && ["restarted", `\u21bb ${call.restarts.length}`],
    wasRetried(call) && ["restarted", "retried"],
    asked?.decided && ["person", asked.state],
  ].filter(Boolean);
}

function drawRow(call, position) {
  const open = Boolean(tree.matches) || !tree.folded.has(call);
  const twist = el("span", "twist", call.branch && (open ? "\u25be" : "\u25b8"));
  twist.onclick = (event) => call.branch && (event.stopPropagation(), fold(call, !tree.folded.has(call)), select(call));
  const name = el("span", "name", twist, set(el("i", `kind ${call.kind}`), { title: call.kind }),
    el("span", "words", set(el("b", "", labelOf(call)), { title: labelOf(call) }),
      el("span", "notes", badgesOf(call).map((each) => badge(...each)), el("span", "faint", call.brief))));
  name.style.paddingLeft = `${narrow.matches ? Math.min(call.level, 6) * 8 : Math.min(call.level, 12) * 14}px`;
  const track = el("span", "track",
    stretch(`bar ${call.kind} ${call.status}`, call.start, call.end),
    (call.requests ?? []).map((each) => stretch(`request ${each.error && "failed"}`, each.start, each.end, each.model)),
    (call.asked ?? []).map((each) => stretch("bar held", each.time, each.decided ?? call.end, "Waiting for a person")),
    (call.compactions ?? []).map((each) => stretch("mark", each.time, each.time, "Compacted")),
    (call.restarts ?? []).map((each) => stretch("mark", each.time, each.time, "Restarted")));
  const row = el("div", `row ${tree.matches && !tree.matches.has(call) ? "context" : ""}`, name, track,
    el("span", "figure time", call.status === "interrupted" ? "" : duration(call.end - call.start)),
    el("span", "figure tokens", call.tokens && number(call.tokens)),
    el("span", "figure cost", call.unpriced ? "unknown" : dollars(call.cost)));
  set(row, { id: `call-${call.id}`, role: "treeitem", ariaLevel: call.level + 1, ariaSelected: call === tree.selected });
  if (call.branch) row.ariaExpanded = open;
  row.onclick = () => choose(call);
  return styled(row, { top: `${position * rowHeight()}px` });
}

function drawTree() {
  const { scrollTop, clientHeight } = $("tree"), first = Math.max(0, Math.floor(scrollTop / rowHeight()) - 5);
  const rows = tree.rows.slice(first, first + Math.ceil(clientHeight / rowHeight()) + 10);
  const backdrop = el("div", "row backdrop", el("span"), el("span", "track",
    axis.folds.map(([a, b]) => stretch("fold", a, b)),
    axis.marks.map(([kind, time]) => stretch("mark", time, time, kind))));
  patch($("rows"), set(backdrop, { ariaHidden: true }), ...rows.map((call, n) => drawRow(call, first + n)));
  if (!tree.rows.length) $("rows").append(el("p", "empty", calls.length ? "No call matches." : "No call has started."));
  $("tree").setAttribute("aria-activedescendant", rows.includes(tree.selected) ? `call-${tree.selected.id}` : "");
}

function listRows() {
  const shown = new Set();
  if (tree.matches) {
    for (const match of tree.matches) for (let at = match; at && !shown.has(at); at = parentOf(at)) shown.add(at);
  } else {
    for (const call of calls) {
      const parent = parentOf(call);
      if (!parent || (shown.has(parent) && !tree.folded.has(parent))) shown.add(call);
    }
  }
  tree.rows = calls.filter((call) => shown.has(call));
  $("rows").style.height = `${Math.max(tree.rows.length, 2) * rowHeight()}px`;
  drawTree();
}

function fold(call, shut) {
  tree.folded[shut ? "add" : "delete"](call);
  listRows();
}

function select(call) {
  if (!call) return;
  tree.selected = call;
  if (!tree.rows.includes(call)) {
    lineage(call).slice(0, -1).forEach((above) => tree.folded.delete(above));
    listRows();
  }
  const box = $("tree"), top = tree.rows.indexOf(call) * rowHeight();
  if (top >= 0) box.scrollTop = Math.min(top, Math.max(box.scrollTop, top + rowHeight() - box.clientHeight));
  drawTree();
  drawDetails(call);
  announce();
}

// Calls that start above those in sight must not push them down.
const topRow = () => $("tree").scrollTop > 0 && tree.rows[Math.floor($("tree").scrollTop / rowHeight())];

function keepAtTop(call) {
  const position = tree.rows.indexOf(call);
  if (position >= 0) $("tree").scrollTop = position * rowHeight() + ($("tree").scrollTop % rowHeight());
  drawTree();
}

function sortBy(key) {
  tree.sort = tree.sort === key ? null : key;
  order(tree.sort);
  $("tree").scrollTop = 0;
  drawRuler();
  listRows();
  announce();
}

function zoom() {
  tree.zoom = tree.zoom ? null : tree.selected;
  drawRuler();
  drawTree();
  announce();
}

function step(by) {
  select(tree.rows[Math.max(0, Math.min(tree.rows.length - 1, tree.rows.indexOf(tree.selected) + by))]);
}

const pageOfRows = () => Math.floor($("tree").clientHeight / rowHeight());
const TREE_KEYS = {
  ArrowDown: () => step(1),
  ArrowUp: () => step(-1),
  PageDown: () => step(pageOfRows()),
  PageUp: () => step(-pageOfRows()),
  Home: () => step(-Infinity),
  End: () => step(Infinity),
  ArrowRight: (call) => (tree.folded.has(call) ? fold(call, false) : call.branch && step(1)),
  ArrowLeft: (call) => (call.branch && !tree.matches && !tree.folded.has(call) ? fold(call, true) : select(parentOf(call))),
  Enter: () => $("details").focus(),
};

// The evidence graph: sources on the left, those who took a stand in the middle, the statement on the right.
const GAP = 7;
const COLUMNS = { source: [0, 24], stand: [31, 74], statement: [80, 100] };
// The statement is known by its text and the count by its name, since both lists change as a run goes on.
const evidence = { listed: [], text: null, basis: null, arrange: null };

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function edge(classes, from, y1, to, y2) {
  const x1 = COLUMNS[from][1], x2 = COLUMNS[to][0], middle = (x1 + x2) / 2;
  return svg("path", { class: classes, d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}` });
}

function placed(node, column) {
  const [left, right] = COLUMNS[column];
  return styled(node, { left: `${left}%`, width: `${right - left}%` });
}

const sourcesOf = (stand) => [...new Set([...stand.shared, ...(stand.cites ?? []), ...(stand.saw ?? [])])];
const isShared = (kind) => kind === "echo" || kind === "copy";
const toneOf = (stand) => (stand.role === "counted" ? (stand.supports ? "counted" : "against") : isShared(stand.role) ? "echo" : "flawed");

const tookNoStand = (stand) => stand.role === "unknown" || stand.role === "failed";
const basisOf = (view) => (view.decided ? `${view.decided.call}-${view.decided.time}` : "run");

function roleOf(stand) {
  const role = stand.kind === "HYPOTHESIS" ? "hypothesis" : stand.role;
  return stand.supports ? role : stand.role === "counted" ? "against" : `${role}, against`;
}

function nameOf(stand) {
  if (stand.more) return plural(stand.more, tookNoStand(stand) ? "judge" : stand.supports ? "supporter" : "opponent");
  return byId.has(stand.call) ? labelOf(byId.get(stand.call)) : stand.name;
}

function drawStand(stand, view) {
  const call = byId.get(stand.call);
  const unnamed = view.decided && stand.role === "counted" && !stand.supports ? "named under Whole run" : "not drawn one by one";
  const note = stand.more ? unnamed : stand.quote ? `\u201c${stand.quote}\u201d` : stand.reason || call?.brief;
  const body = [el("span", "head", el("b", "", nameOf(stand)), badge(toneOf(stand), roleOf(stand))), el("span", stand.quote || stand.reason ? "faint quote" : "faint", note)];
  const classes = `node stand ${toneOf(stand)}`;
  return set(call ? button(classes, () => choose(call), body) : el("div", classes, body), { title: note ?? "" });
}

function drawSource(source, readers) {
  const others = source.names.slice(1).join(", ");
  const note = source.copies > 1 ? `same text as ${others}` : readers > 1 ? `shared by ${number(readers)}` : "";
  const node = el("div", `node source ${readers > 1 ? "echo" : ""}`,
    el("span", "head", el("b", "", source.names[0]), source.given && badge("plain", "given"), source.copies > 1 && badge("echo", `\u00d7${number(source.copies)}`)),
    el("span", "faint", note));
  node.classList.toggle("copies", source.copies > 1);
  return set(node, { title: source.names.join("\n") });
}

function drawGraph(statement, view) {
  const sources = view.sources.map((source, index) => {
    const sharing = view.stands.filter((stand) => stand.shared.includes(index)).reduce((sum, stand) => sum + (stand.more ?? 1), 0);
    return placed(drawSource(source, sharing), "source");
  });
  const stands = view.stands.map((stand) => placed(drawStand(stand, view), "stand")), least = view.exact ? "" : "\u2265";
  const goal = placed(el("div", "node statement",
    el("strong", "", least + number(view.independent)),
    el("b", "", "independent"),
    el("span", "", `of ${plural(view.supporters, "supporter")}`),
    view.opposed > 0 && badge("against", `${least}${number(view.opposed)} against`),
    el("span", "faint", statement.text)), "statement");
  const lines = svg("svg", { preserveAspectRatio: "none", "aria-hidden": true }), graph = el("div", "graph", lines, sources, stands, goal);
  evidence.arrange = () => arrange(view, { graph, lines, sources, stands, goal });
  return graph;
}

// A quotation is shown whole, so nodes can be placed only once the page has measured them.
function arrange(view, { graph, lines, sources, stands, goal }) {
  const room = new Map([...sources, ...stands, goal].map((node) => [node, node.offsetHeight + GAP]));
  const total = (nodes) => nodes.reduce((sum, node) => sum + room.get(node), 0);
  const height = Math.max(total(stands), total(sources), room.get(goal)), goalY = Math.min(height / 2, 200);
  const standY = stands.map((node, n) => (height - total(stands)) / 2 + total(stands.slice(0, n)) + room.get(node) / 2);
  // Each source goes level with its readers, as far as its neighbours leave room.
  const sourceY = sources.map((_, source) => {
    const readers = standY.filter((_, n) => sourcesOf(view.stands[n]).includes(source));
    return readers.reduce((sum, y) => sum + y, 0) / readers.length;
  });
  const downwards = [...sourceY.keys()].sort((a, b) => sourceY[a] - sourceY[b]), half = (n) => room.get(sources[n]) / 2;
  downwards.reduce((top, n) => (sourceY[n] = Math.max(sourceY[n], top + half(n))) + half(n), 0);
  downwards.reduceRight((bottom, n) => (sourceY[n] = Math.min(sourceY[n], bottom - half(n))) - half(n), height);

  graph.style.height = `${height}px`;
  goal.style.top = `${goalY}px`;
  sources.forEach((node, n) => (node.style.top = `${sourceY[n]}px`));
  lines.setAttribute("viewBox", `0 0 100 ${height}`);
  lines.replaceChildren(...view.stands.flatMap((stand, n) => {
    const edges = sourcesOf(stand).map((source) => {
      const classes = `${stand.shared.includes(source) ? "echo" : ""} ${stand.more || stand.cites.includes(source) ? "" : "saw"}`;
      return edge(classes, "source", sourceY[source], "stand", standY[n]);
    });
    // Only those who count reach the statement.
    if (stand.role === "counted") edges.push(edge(toneOf(stand), "stand", standY[n], "statement", goalY));
    const light = (on) => () => edges.forEach((line) => line.classList.toggle("lit", on));
    set(styled(stands[n], { top: `${standY[n]}px` }), { onmouseenter: light(true), onfocus: light(true), onmouseleave: light(false), onblur: light(false) });
    return edges;
  }));
}

function drawEvidence() {
  const { listed } = evidence, box = $("evidence"), statement = listed.find((each) => each.text === evidence.text) ?? listed[0];
  if (!statement) return box.replaceChildren(el("p", "empty", statements.length ? "No statement matches." : "Nobody made a claim in this run."));
  evidence.text = statement.text;
  const view = statement.views.find((each) => basisOf(each) === evidence.basis) ?? statement.views[0];
  const controls = () => [...box.querySelectorAll("button, select")], focused = controls().indexOf(shadow.activeElement), { scrollTop } = box;
  const change = (changes) => {
    Object.assign(evidence, changes);
    drawEvidence();
    announce();
  };
  const choices = listed.map((each) => set(el("option", "", `${each.text.slice(0, 120)} (${tally(each.views[0])})`), { selected: each === statement }));
  const picker = set(el("select", "", choices), { ariaLabel: "Statement" });
  picker.onchange = () => change({ text: listed[picker.selectedIndex].text, basis: null });
  const views = statement.views.map((each) => {
    const label = each.decided ? `Decision by ${labelOf(byId.get(each.decided.call))}` : "Whole run";
    return set(button("", () => change({ basis: basisOf(each) }), label), { ariaPressed: each === view });
  });
  const echoes = view.stands.filter((stand) => stand.supports && stand.role === "echo").reduce((sum, stand) => sum + (stand.more ?? 1), 0);
  const { opposed } = statement.views.at(-1);
  const basis = view.decided ? `As counted for the decision at ${moment(view.decided.time)}` : "Counted over the whole run";
  box.replaceChildren(el("div", "",
    listed.length > 1 && picker,
    statementsLeftOut && el("p", "faint", `${plural(statementsLeftOut, "more statement")} can be found by search, under the calls that claimed them.`),
    el("div", "heading", el("h2", "", `\u201c${statement.text}\u201d`), echoes && badge("echo", plural(echoes, "echo", "echoes")),
      opposed > view.opposed && badge("against", `${number(opposed)} against in the whole run`),
      views.length > 1 && el("div", "switch", views)),
    el("p", "faint basis", `${basis}: ${tally(view)}.`),
    el("div", "canvas",
      el("div", "columns", ["Sources", "Who took a stand", "Statement"].map((title, n) => placed(el("h3", "", title), Object.keys(COLUMNS)[n]))),
      drawGraph(statement, view)),
    el("p", "legend faint", [["", "cites"], ["saw", "only saw"], ["echo", "shared, so they count as one"], ["counted", "counts for"], ["against", "counts against"]]
      .map(([classes, label]) => el("span", "", el("i", classes), label))),
    view.findings.map((finding) => [
      el("div", "finding", badge(isShared(finding.kind) ? "echo" : "plain", finding.kind), el("p", "", finding.text)),
      finding.passages.length > 0 && el("div", "passages", finding.passages.map(({ source, text }) =>
        el("figure", "", el("figcaption", "faint", source), el("blockquote", "", text)))),
    ]),
    view.findingsLeftOut && el("p", "faint", `And ${plural(view.findingsLeftOut, "more finding")}.`)));
  evidence.arrange();
  box.scrollTop = scrollTop;
  controls()[focused]?.focus({ preventScroll: true });
}

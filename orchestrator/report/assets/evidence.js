// The evidence graph: sources on the left, those who took a stand in the middle, the statement on the right.
const PITCH = 50;
const COLUMNS = { source: [0, 27], stand: [38, 71], statement: [81, 100] };
const evidence = { listed: statements, statement: statements[0], view: 0 };

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function edge(classes, from, y1, to, y2) {
  const x1 = COLUMNS[from][1], x2 = COLUMNS[to][0], middle = (x1 + x2) / 2;
  return svg("path", { class: classes, d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}` });
}

function placed(node, column, y) {
  const [left, right] = COLUMNS[column];
  return styled(node, { left: `${left}%`, width: `${right - left}%`, top: `${y}px` });
}

const sourcesOf = (stand) => [...new Set([...stand.shared, ...(stand.cites ?? []), ...(stand.saw ?? [])])];
const isShared = (kind) => kind === "echo" || kind === "copy";
const toneOf = (stand) => (stand.role === "counted" ? (stand.supports ? "counted" : "against") : isShared(stand.role) ? "echo" : "flawed");

function drawStand(stand, view) {
  const call = calls[stand.call], counted = stand.role === "counted";
  const role = stand.kind === "HYPOTHESIS" ? "hypothesis" : stand.role;
  const label = stand.supports ? role : counted ? "against" : `${role}, against`;
  const name = stand.more ? plural(stand.more, stand.supports ? "supporter" : "opponent") : stand.name;
  const unnamed = view.decided && counted && !stand.supports ? "named under Whole run" : "not drawn one by one";
  const note = stand.more ? unnamed : stand.quote ? `\u201c${stand.quote}\u201d` : call?.brief;
  const body = [el("span", "head", el("b", "", name), badge(toneOf(stand), label)), el("span", "faint", note)];
  const classes = `node stand ${toneOf(stand)}`;
  return set(call ? button(classes, () => select(call), body) : el("div", classes, body), { title: note ?? "" });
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
  const height = Math.max(view.stands.length, view.sources.length, 3) * PITCH;
  const standY = (n) => (height - view.stands.length * PITCH) / 2 + (n + 0.5) * PITCH;
  const readers = view.sources.map(() => []);
  view.stands.forEach((stand, n) => sourcesOf(stand).forEach((source) => readers[source].push(n)));
  // Each source goes level with its readers, as far as its neighbours leave room.
  const sourceY = readers.map((each) => each.reduce((sum, n) => sum + standY(n), 0) / each.length);
  const order = [...sourceY.keys()].sort((a, b) => sourceY[a] - sourceY[b]);
  order.reduce((least, n) => (sourceY[n] = Math.max(sourceY[n], least)) + PITCH, PITCH / 2);
  order.reduceRight((most, n) => (sourceY[n] = Math.min(sourceY[n], most)) - PITCH, height - PITCH / 2);

  const lines = svg("svg", { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none", "aria-hidden": true });
  const graph = styled(el("div", "graph", lines), { height: `${height}px` }), goalY = Math.min(height / 2, 4 * PITCH);
  const sources = view.sources.map((source, index) => {
    const sharing = view.stands.filter((stand) => stand.shared.includes(index)).reduce((sum, stand) => sum + (stand.more ?? 1), 0);
    return placed(drawSource(source, sharing), "source", sourceY[index]);
  });
  graph.append(...sources);
  view.stands.forEach((stand, n) => {
    const tone = toneOf(stand), node = placed(drawStand(stand, view), "stand", standY(n));
    const edges = sourcesOf(stand).map((source) => {
      const classes = `${stand.shared.includes(source) ? "echo" : ""} ${stand.more || stand.cites.includes(source) ? "" : "saw"}`;
      return edge(classes, "source", sourceY[source], "stand", standY(n));
    });
    // Only those who count reach the statement.
    if (stand.role === "counted") edges.push(edge(tone, "stand", standY(n), "statement", goalY));
    const light = (on) => () => edges.forEach((line) => line.classList.toggle("lit", on));
    set(node, { onmouseenter: light(true), onfocus: light(true), onmouseleave: light(false), onblur: light(false) });
    lines.append(...edges);
    graph.append(node);
  });
  const least = view.exact ? "" : "\u2265";
  graph.append(placed(el("div", "node statement",
    el("strong", "", least + number(view.independent)),
    el("b", "", "independent"),
    el("span", "", `of ${plural(view.supporters, "supporter")}`),
    view.opposed > 0 && badge("against", `${least}${number(view.opposed)} against`),
    el("span", "faint", statement.text)), "statement", goalY));
  return graph;
}

function drawEvidence() {
  const { listed, statement } = evidence, box = $("evidence");
  if (!statement) return box.replaceChildren(el("p", "empty", statements.length ? "No statement matches." : "Nobody made a claim in this run."));
  const view = statement.views[evidence.view];
  const change = (changes, focus) => {
    Object.assign(evidence, changes);
    drawEvidence();
    box.querySelector(focus).focus();
  };
  const options = listed.map((each) => set(el("option", "", `${each.text.slice(0, 120)} (${tally(each.views[0])})`), { selected: each === statement }));
  const picker = set(el("select", "", options), { ariaLabel: "Statement" });
  picker.onchange = () => change({ statement: listed[picker.selectedIndex], view: 0 }, "select");
  const views = statement.views.map((each, n) => {
    const label = each.decided ? `Decision by ${calls[each.decided.call].name}` : "Whole run";
    return set(button("", () => change({ view: n }, "[aria-pressed=true]"), label), { ariaPressed: each === view });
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
      el("div", "columns", ["Sources", "Who took a stand", "Statement"].map((title, n) => placed(el("h3", "", title), Object.keys(COLUMNS)[n], 0))),
      drawGraph(statement, view)),
    el("p", "legend faint", [["", "cites"], ["saw", "only saw"], ["echo", "shared, so they count as one"], ["counted", "counts for"], ["against", "counts against"]]
      .map(([classes, label]) => el("span", "", el("i", classes), label))),
    view.findings.map((finding) => [
      el("div", "finding", badge(isShared(finding.kind) ? "echo" : "plain", finding.kind), el("p", "", finding.text)),
      finding.passages.length > 0 && el("div", "passages", finding.passages.map(({ source, text }) =>
        el("figure", "", el("figcaption", "faint", source), el("blockquote", "", text)))),
    ]),
    view.findingsLeftOut && el("p", "faint", `And ${plural(view.findingsLeftOut, "more finding")}.`)));
}

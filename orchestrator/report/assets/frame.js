// The parts of the page that are there whatever the run holds.
const VIEWS = { overview: "Overview", timeline: "Timeline", evidence: "Evidence", approvals: "Approvals" };
const HELP = [
  ["\u2191 \u2193 j k", "Previous or next call; also Home, End, Page Up and Page Down"],
  ["\u2190 \u2192", "Fold or unfold"],
  ["Enter w", "Go to the details; give them the whole width"],
  ["/ Esc", "Search; clear it and return to the calls"],
  ["p z", "Problems only; zoom to the call"],
  ["1 2 3 4", "Overview, timeline, evidence, approvals"],
  ...(options.onTheme ? [["t", "Light or dark"]] : []),
];
const named = (tag, id, properties, ...children) => set(el(tag, "", ...children), { id, ...properties });
const sorter = (key, classes, ...label) =>
  named("button", `sort-${key}`, { className: `figure ${classes}`, title: "Sort by this, largest first", onclick: () => sortBy(key) }, ...label);

const help = named("div", "help", { popover: "auto" },
  el("h2", "", "Keys"), el("dl", "", HELP.map(([keys, effect]) => [el("dt", "", keys), el("dd", "", effect)])));
const frame = named("div", "report", {},
  el("header", "", named("div", "title"), named("div", "totals")),
  named("div", "next", { role: "status" }),
  named("nav", "tools", { ariaLabel: "Report" },
    named("div", "views", { className: "switch" }, Object.entries(VIEWS).map(([view, label], n) =>
      named("button", `view-${view}`, { title: `Key: ${n + 1}`, onclick: () => show(view) }, label))),
    named("input", "search", { type: "search", placeholder: "Search  ( / )", ariaLabel: "Search", autocomplete: "off" }),
    named("button", "problems", { ariaPressed: false, title: "Key: p" }, "Problems only"),
    named("span", "found", { role: "status" }),
    options.onTheme && named("button", "theme", { title: "Key: t", onclick: () => options.onTheme() }, "Theme"),
    named("button", "keys", { title: "Key: ?", popoverTargetElement: help }, "Keys")),
  named("div", "body", {},
    named("div", "panels", {},
      named("section", "timeline", { ariaLabel: "Timeline" },
        named("div", "ruler", { className: "row" },
          el("span", "", "Call ", named("button", "zoom", { title: "Key: z", ariaPressed: false }, "Zoom to call")),
          named("span", "ticks", { className: "track" }),
          sorter("time", "time", "Time"),
          sorter("tokens", "tokens", "Tokens", el("small", "", "with children")),
          sorter("cost", "cost", "Cost", el("small", "", "with children"))),
        named("div", "tree", { role: "tree", tabIndex: 0, ariaLabel: "Calls" }, named("div", "rows", { role: "none" }))),
      named("section", "evidence", { ariaLabel: "Evidence" }),
      named("section", "approvals", { ariaLabel: "Approvals" })),
    named("aside", "details", { tabIndex: 0, ariaLabel: "Details of the selected call" })),
  help);

// A shadow root keeps the host page's style out. A constructed sheet needs no exception in its policy.
const shadow = host.shadowRoot ?? host.attachShadow({ mode: "open" }), sheet = new CSSStyleSheet();
sheet.replaceSync(STYLE);
shadow.adoptedStyleSheets = [sheet];
shadow.replaceChildren(frame);
frame.hidden = true;
const $ = (id) => shadow.getElementById(id);
const narrow = matchMedia("(max-width: 860px)");

const BATCH = 100, batches = new Map();

function batched(key, items, draw, redraw) {
  const count = () => batches.get(key) ?? BATCH, left = items.length - count();
  const more = () => (batches.set(key, count() + BATCH), redraw());
  return el("div", "", items.slice(0, count()).map((item) => draw(item)),
    left > 0 && set(button("", more, `Show more (${number(left)} left)`), { name: key }));
}

// The list of runs. Rows change in place, and come or go only while nobody is about to press one.
import { address, follow, get, runAddress } from "./api.js";
import { age, badge, button, dollars, el, empty, fill, heading, inUse, link, moment, number, plural, write } from "./dom.js";
import { filtered, period } from "./filters.js";

const COLUMNS = { what: "Run", status: "Status", owner: "Owner", started: "Started", tokens: "Tokens", cost: "Cost" };

function drawRow(row, run, now) {
  const since = ["needs_input", "interrupted"].includes(run.status) ? age(now - run.updated) : "";
  const drawn = JSON.stringify([run, since]);
  if (row.drawn === drawn) return;
  row.drawn = drawn;
  fill(row,
    el("span", "what", el("b", "clipped", run.skill), el("span", "faint clipped", run.goal || run.id)),
    el("span", "status", badge(run.status), since && el("small", "faint clipped", since)),
    el("span", "owner clipped", run.owner ?? "\u2014"),
    el("span", "started faint clipped", moment(run.created)),
    el("span", "tokens faint", number(run.tokens)),
    el("span", "cost", dollars(run.cost)));
}

function results(page, refresh) {
  const { from, to, ...asked } = page.params, rows = new Map();
  const list = el("div"), pages = el("div", "buttons pages");
  const table = el("div", "panel runs", el("div", "row columns", Object.entries(COLUMNS).map(([name, label]) => el("span", name, label))), list);
  const nothing = Object.values(page.params).some(Boolean)
    ? empty("No run matches", link("", "#/runs", "Clear the filters"))
    : empty("No runs yet", "They appear here as they start.");
  let latest;

  function arrange() {
    const ids = new Set(latest.runs.map((run) => run.id));
    for (const id of rows.keys()) if (!ids.has(id)) rows.delete(id);
    fill(list, [...ids].map((id) => rows.get(id)));
    fill(pages, asked.cursor && link("button", address("runs", { ...page.params, cursor: "" }), "Newest runs"),
      latest.cursor && link("button", address("runs", { ...page.params, cursor: latest.cursor }), "Older runs"));
    fill(page.root, ids.size ? table : nothing, pages);
    refresh.classList.add("unseen");
  }

  refresh.classList.add("unseen");
  refresh.onclick = () => (arrange(), list.firstChild?.focus());
  follow(page, 2, () => get("runs", { ...asked, ...period({ from, to }) }), (data) => {
    const first = !latest;
    latest = data;
    for (const run of data.runs) {
      if (!rows.has(run.id)) rows.set(run.id, link("row", runAddress(run.id)));
      drawRow(rows.get(run.id), run, data.now);
    }
    const added = data.runs.filter((run) => !rows.get(run.id).isConnected).length;
    if (!first && !added && data.runs.length === list.children.length) return;
    if (!list.children.length || !inUse(page.root)) return arrange();
    write(refresh, added ? `Show ${plural(added, "new run")}` : "Update the list");
    refresh.classList.remove("unseen");
  });
}

export function runs(page) {
  const refresh = button("primary unseen", null, "Update the list");
  fill(page.root, heading("Runs", el("span", "grow"), refresh),
    filtered(page, "runs", ["search", "status", "owner", "skill", "from", "to"], (part) => results(part, refresh)));
}

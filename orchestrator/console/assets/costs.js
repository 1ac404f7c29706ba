// What was spent, by owner, skill and model.
import { address, follow, get, viewer } from "./api.js";
import { dollars, el, empty, fill, heading, inUse, link, number, plural, set } from "./dom.js";
import { filtered, period } from "./filters.js";

function table(by, rows, params) {
  const most = Math.max(...rows.map((row) => row.cost ?? 0)) || 1;
  const drawRow = ({ name, runs, tokens, cost, unpriced }) => {
    const label = name === null ? el("i", "faint", `no ${by}`) : by === "model" ? name : link("", address("runs", { ...params, [by]: name }), name);
    const share = el("div", "share");
    share.style.width = `${(100 * (cost ?? 0)) / most}%`;
    return el("tr", "", set(el("th", "", label, share), { scope: "row" }), [number(runs), number(tokens), dollars(cost) + (cost && unpriced ? "+" : "")].map((figure) => el("td", "", figure)));
  };
  return el("section", "panel", el("table", "",
    el("thead", "", el("tr", "", [`By ${by}`, "Runs", "Tokens", "Cost"].map((name) => set(el("th", "", name), { scope: "col" })))),
    el("tbody", "", rows.map(drawRow))));
}

function results(page) {
  let drawn;
  follow(page, 10, () => get("costs", { owner: page.params.owner, ...period(page.params) }), (data) => {
    if (drawn && (drawn === JSON.stringify(data) || inUse(page.root))) return;
    drawn = JSON.stringify(data);
    const tables = ["owner", "skill", "model"].filter((by) => data[by].length).map((by) => table(by, data[by], page.params));
    const { runs, tokens, cost, unpriced } = data.total;
    const total = el("p", "total", el("b", "", dollars(cost)), ` for ${plural(tokens, "token")} in ${plural(runs, "run")}`,
      unpriced > 0 && `. That leaves out the cost of ${plural(unpriced, "token")} from models with no price.`);
    fill(page.root, tables.length ? el("div", "cards", total, tables) : empty("Nothing was spent", "No run falls within these filters."));
  });
}

export function costs(page) {
  fill(page.root, heading("Costs", el("span", "faint", viewer.operator ? "of everyone's runs" : "of your runs")),
    filtered(page, "costs", ["owner", "from", "to"], results)).className = "narrow";
}

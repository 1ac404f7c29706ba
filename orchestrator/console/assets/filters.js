// A bar of filters that live in the address. It stays in place, with its focus, while what is below it is drawn anew.
import { address, viewer } from "./api.js";
import { STATUSES, choice, el, empty, field, fill, loading, set } from "./dom.js";

const input = (type, placeholder = "") => set(el("input"), { type, placeholder, autocapitalize: "none" });
const FIELDS = {
  search: () => field("Search", input("search", "Goal, skill or run id")),
  status: () => field("Status", choice({ "": "Any", ...STATUSES })),
  owner: () => viewer.operator && field("Owner", input("text", "Name")),
  skill: () => field("Skill", input("text", "Name")),
  from: () => field("From", input("date")),
  to: () => field("To", input("date")),
};

// The dates are whole days in the viewer's time zone.
export function period({ from, to }) {
  return { since: from && new Date(`${from}T00:00`) / 1000, until: to && new Date(`${to}T24:00`) / 1000 };
}

// Calls `show` with a page for the results, at once and after each change.
export function filtered(page, path, names, show) {
  const fields = names.map((name) => [name, FIELDS[name]()]).filter(([, each]) => each);
  for (const [name, each] of fields) set(each.lastChild, { name, value: page.params[name] ?? "" });
  const form = set(el("form", "filters", fields.map(([, each]) => each)), { role: "search" }), root = el("div");
  let current, timer;

  function start(params) {
    current?.abort();
    current = new AbortController();
    const fail = (error) => fill(root, empty("This cannot be shown", error.message));
    show({ root: fill(root, loading()), params, fail, signal: AbortSignal.any([page.signal, current.signal]) });
  }

  function apply() {
    if (page.signal.aborted) return;
    const params = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
    history.replaceState(null, "", address(path, params));
    start(params);
  }

  form.oninput = form.onsubmit = (event) => {
    event.preventDefault();
    clearTimeout(timer);
    timer = setTimeout(apply, 250);
  };
  start(page.params);
  return [form, root];
}

// What is on screen as a query string, so that a link or a reload leads back to it.
let address = options.address ?? "", announcing = false;

function announce() {
  if (!announcing) return;
  const parts = {
    view: frame.dataset.view, call: tree.selected?.id, wide: isWide() && 1, q: $("search").value,
    problems: $("problems").ariaPressed === "true" && 1, sort: tree.sort, zoom: tree.zoom?.id,
    statement: statements.findIndex((each) => each.text === evidence.text) > 0 && digest(evidence.text), count: evidence.basis,
  };
  const now = String(new URLSearchParams(Object.entries(parts).filter(([, value]) => value)));
  if (now !== address) options.onAddress?.((address = now));
}

// A statement's place in the list changes as the run goes on, and its text is too long for an address.
const digest = (text) => [...text].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) >>> 0, 7).toString(36);

function go(query) {
  address = query;
  if (!run) return;
  const parts = Object.fromEntries(new URLSearchParams(query));
  announcing = false;
  $("search").value = parts.q ?? "";
  $("problems").ariaPressed = Boolean(parts.problems);
  tree.sort = Object.hasOwn(MEASURES, parts.sort) ? parts.sort : null;
  tree.zoom = byId.get(parts.zoom);
  tree.selected = byId.get(parts.call) ?? byId.get(run.opening);
  evidence.text = parts.statement && statements.find((each) => digest(each.text) === parts.statement)?.text;
  evidence.basis = parts.count;
  show(Object.hasOwn(VIEWS, parts.view) ? parts.view : statements.length ? "overview" : "timeline");
  order(tree.sort);
  filter();
  drawRuler();
  drawEvidence();
  select(tree.selected);
  widen(Boolean(parts.wide));
  announcing = true;
}

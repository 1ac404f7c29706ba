// Search finds the run's own text, and the words that the page puts beside it.
const strings = (value) => (typeof value === "string" ? value : value && typeof value === "object" ? Object.values(value).map(strings).join("\n") : "");
const searchable = new Map();
const isProblem = (call) => !["ok", "running", "suspended"].includes(call.status) || call.restarts || wasRetried(call);

const callWords = (call) => [
  call, words(call.status), badgesOf(call),
  [call.instructions, ...(call.messages ?? [])].map((n) => messages[n]),
  call.asked?.map((asked) => [stateOf(asked), asked.steered && "untrusted text"]),
  call.claims?.map(stanceOf), call.restarts && "restarts", call.doubt && "outcome unknown", call.partial && "unfinished answer",
  call.error && "error", call.unpriced && "cost unknown", call.level === 0 && [run.id, run.constraints, run.cancelled]];
const statementWords = (statement) => [statement, statement.views.map((view) => view.stands.map((stand) => [roleOf(stand), nameOf(stand)]))];

function filter() {
  const terms = $("search").value.toLowerCase().split(/\s+/).filter(Boolean), problems = $("problems").ariaPressed === "true";
  const holds = (item, wordsOf) => {
    if (terms.length && !searchable.has(item)) searchable.set(item, strings(wordsOf(item)).toLowerCase());
    return terms.every((term) => searchable.get(item).includes(term));
  };
  const found = calls.filter((call) => (!problems || isProblem(call)) && holds(call, callWords));
  tree.matches = terms.length || problems ? new Set(found) : null;
  patch($("found"), tree.matches ? `${number(found.length)} of ${plural(calls.length, "call")}` : "");
  evidence.listed = statements.filter((statement) => holds(statement, statementWords));
  listRows();
  drawApprovals();
  return found;
}

function search() {
  const found = filter(), byItsId = byId.get($("search").value.trim());
  select(tree.matches?.has(byItsId) ? byItsId : !tree.matches || tree.matches.has(tree.selected) ? tree.selected : found[0]);
  drawEvidence();
  announce();
}
